import { Buffer } from "node:buffer";
import { FilterSet } from "./filter_set.ts";
import type { MessageView } from "./message_view.ts";
import { covers, overlaps, splits, startsWith } from "./subject.ts";
import { toWire, type WireText } from "./text.ts";

/** A gateway puts one of these, and hashes of a fixed length, before a request's reply subject. */
const GATEWAY_PREFIXES = [["_GR_.", 19], ["$GR.", 9]] as const;
const UNDERSCORE = 95, DOLLAR = 36, DOT = 46;

/** nats-server gives a request that crosses accounts one of these in place of its inbox. */
export const IMPORTED_REPLIES = "_R_.>";

/** Adds `others` to a list that allows inboxes, since replies take those subjects too. */
export function withReplies(
  allow: readonly string[] | undefined,
  others: readonly string[],
): readonly string[] | undefined {
  return allow?.some((filter) => /^_INBOX\.[*>]/.test(filter)) ? [...allow, ...others] : allow;
}

export type Extent = "all" | "some" | "none";

/** A subject passes if `allow` has it, or there is no such list, and `deny` does not. */
export class SubjectRule {
  readonly #allow: readonly WireText[] | undefined;
  readonly #deny: readonly WireText[];
  readonly #allowed: FilterSet | undefined;
  readonly #denied: FilterSet | undefined;

  constructor(allow?: readonly string[], deny: readonly string[] = []) {
    this.#allow = allow?.map(toWire);
    this.#deny = deny.map(toWire);
    this.#allowed = this.#allow && new FilterSet(this.#allow);
    this.#denied = deny.length > 0 ? new FilterSet(this.#deny) : undefined;
  }

  /** As in nats-server, a wildcard counts as a plain token. */
  passes(subject: WireText): boolean {
    return this.#judge(Buffer.from(subject, "latin1"), 0, subject.length);
  }

  passesMessage({ bytes, subjectStart, subjectEnd }: MessageView): boolean {
    return this.#judge(bytes, subjectStart, subjectEnd);
  }

  denies({ bytes, subjectStart, subjectEnd }: MessageView): boolean {
    return this.#denied?.matches(bytes, subjectStart, subjectEnd) ?? false;
  }

  /** Whether it might pass some subjects of `filter` and not others. */
  splits(filter: WireText): boolean {
    return GATEWAY_PREFIXES.some(([prefix]) => filter.startsWith(prefix)) ||
      splits(this.#allow ?? [], filter) || splits(this.#deny, filter);
  }

  #judge(bytes: Uint8Array, start: number, end: number): boolean {
    const first = bytes[start], allowed = this.#allowed, denied = this.#denied;
    // A reply that crosses a gateway goes by two subjects.
    const inner = first === UNDERSCORE || first === DOLLAR ? afterGateway(bytes, start, end) : 0;
    if (denied && hasEither(denied, bytes, start, inner, end)) return false;
    return !allowed || hasEither(allowed, bytes, start, inner, end);
  }

  /** The parts of `filter` that are worth asking for. One may still match a denied subject. */
  narrow(filter: WireText): WireText[] {
    const parts = this.#allow ? partsWithin(this.#allow, filter) : [filter];
    return [...new Set(parts)].filter((part) => !this.#deny.some((denied) => covers(denied, part)));
  }

  /** How many of the subjects that `filters` match pass. */
  extent(filters: readonly WireText[]): Extent {
    const lengths = [...this.#allow ?? [], ...this.#deny].map((each) => each.split(".").length);
    const samples = (filter: WireText) => samplesOf(filter, Math.max(0, ...lengths) + 1);
    const passes = (subject: WireText): boolean => this.passes(subject);
    if (!filters.flatMap((each) => this.narrow(each)).flatMap(samples).some(passes)) return "none";
    const isDenied = filters.some((each) => this.#deny.some((denied) => overlaps(denied, each)));
    return !isDenied && filters.flatMap(samples).every(passes) ? "all" : "some";
  }
}

/**
 * One subject of each length that `filter` matches, with a token that no rule can name for each
 * wildcard. A rule that matches a sample matches all of the filter's subjects of that length.
 */
function samplesOf(filter: WireText, maxTail: number): WireText[] {
  const tokens = filter.split("."), isOpen = tokens.at(-1) === ">";
  const shortest = tokens.map((token) => token === "*" || token === ">" ? " " : token).join(".");
  return Array.from(
    { length: isOpen ? maxTail : 1 },
    (_, i) => shortest + ". ".repeat(i) as WireText,
  );
}

function hasEither(
  filters: FilterSet,
  bytes: Uint8Array,
  start: number,
  inner: number,
  end: number,
): boolean {
  return filters.matches(bytes, start, end) || (inner > 0 && filters.matches(bytes, inner, end));
}

/** Where the requester's own reply subject starts in one that crossed a gateway, or 0. */
function afterGateway(bytes: Uint8Array, start: number, end: number): number {
  for (const [prefix, length] of GATEWAY_PREFIXES) {
    if (!startsWith(bytes, start, end, prefix)) continue;
    if (end - start > length && bytes[start + length - 1] === DOT) return start + length;
  }
  return 0;
}

/** The parts of `filter` that lie within `bounds`. */
export function partsWithin(bounds: readonly WireText[], filter: WireText): WireText[] {
  return bounds.filter((each) => overlaps(each, filter)).map((each) => intersection(each, filter));
}

/** The filter for the subjects that two overlapping filters share. */
function intersection(first: WireText, second: WireText): WireText {
  const a = first.split("."), b = second.split("."), shared: string[] = [];
  for (let i = 0; i < a.length; i++) {
    if (a[i] === ">") return shared.concat(b.slice(i)).join(".") as WireText;
    if (b[i] === ">") return shared.concat(a.slice(i)).join(".") as WireText;
    shared.push(a[i] === "*" ? b[i] : a[i]);
  }
  return shared.join(".") as WireText;
}
