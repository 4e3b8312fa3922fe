import { covers, matches, overlaps } from "../../protocol/subject.ts";
import { toWire, type WireText } from "../../protocol/text.ts";

export type Extent = "all" | "some" | "none";

/** A subject passes if `allow` has it, or there is no such list, and `deny` does not. */
export class SubjectRule {
  readonly #allow: readonly WireText[] | undefined;
  readonly #deny: readonly WireText[];

  constructor(allow?: readonly string[], deny: readonly string[] = []) {
    this.#allow = allow?.map(toWire);
    this.#deny = deny.map(toWire);
  }

  passes(subject: WireText): boolean {
    const hit = (filter: WireText): boolean => matches(filter, subject);
    return (this.#allow?.some(hit) ?? true) && !this.#deny.some(hit);
  }

  /** The parts of `filter` that are worth asking for. One may still match a denied subject. */
  narrow(filter: WireText): WireText[] {
    const parts = this.#allow?.filter((allowed) => overlaps(allowed, filter))
      .map((allowed) => intersection(allowed, filter)) ?? [filter];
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
