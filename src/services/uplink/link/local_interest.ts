import { covers, hasWildcard } from "../../../core/message/subject.ts";
import type { SubjectRule } from "../../../core/message/subject_rule.ts";
import type { WireText } from "../../../core/message/text.ts";
import { interestLine, MAX_LINE_BYTES } from "./frames.ts";
import type { LinkSettings } from "./settings.ts";

export const LOOP_PREFIX = "$LDS.";
/** The relay's own services, which stay on its side of the link. */
export const OWN_PREFIX = "$SKERRY.";
/** Naming one subject under these makes a hub close the link, whatever its INFO permits. */
const RESERVED_BY_HUB = /^\$(JS\.API|KV|OBJ|JSC|NRG)\./;

/** The site's subscriptions as one connection's hub may hear them, and what it has yet to hear. */
export class LocalInterest {
  readonly #site: Pick<LinkSettings, "inbound" | "prefix">;
  readonly #granted: SubjectRule;
  readonly #onRefused: (filter: WireText) => void;
  /** The local subscriptions on each filter and queue. */
  readonly #topics = new Map<string, number>();
  /** Their sums by what is advertised, since `allow` can narrow several topics to one filter. */
  readonly #totals = new Map<WireText, number>();
  /** What the hub last heard of each total that has changed. Churn therefore takes no memory. */
  readonly #unsent = new Map<WireText, number>();

  #muted: readonly WireText[] = [];

  constructor(
    site: Pick<LinkSettings, "inbound" | "prefix">,
    granted: SubjectRule,
    onRefused: (filter: WireText) => void,
  ) {
    this.#site = site;
    this.#granted = granted;
    this.#onRefused = onRefused;
  }

  get size(): number {
    return this.#totals.size;
  }

  get hasChanges(): boolean {
    return this.#unsent.size > 0;
  }

  update(filter: WireText, queue: WireText, change: number): void {
    if (filter.startsWith(OWN_PREFIX)) return;
    const suffix = queue ? ` ${queue}` : "", topic = filter + suffix;
    const had = this.#topics.get(topic) ?? 0, most = queue ? Infinity : 1;
    store(this.#topics, topic, had + change);
    // Outside a queue group, any number counts as one.
    const before = Math.min(had, most), now = Math.min(had + change, most);
    if (now === before) return;
    const { inbound, prefix } = this.#site;
    for (
      const part of inbound.narrow(filter).flatMap((each) => prefix?.filtersAtHub(each) ?? each)
    ) {
      if (part.startsWith(OWN_PREFIX)) continue;
      if (this.#isSafe(part, suffix)) this.#adjust(part + suffix as WireText, now - before);
      else if (before === 0) this.#onRefused(part);
    }
  }

  /** Advertises one of the link's own inboxes, or ceases to. The site's rules do not apply. */
  updateInbox(prefix: WireText, isOpen: boolean): void {
    const filter = `${prefix}>` as WireText;
    if (isOpen && !this.#totals.has(filter) && !this.#granted.passes(filter)) {
      this.#onRefused(filter);
    }
    this.#adjust(filter, isOpen ? 1 : -1);
  }

  /** Likewise for a filter that the link listens on. False if the hub does not permit it. */
  updateListener(filter: WireText, isOpen: boolean): boolean {
    const isGranted = this.#isSafe(filter, "") && this.#granted.passes(filter);
    if (isGranted) this.#adjust(filter, isOpen ? 1 : -1);
    return isGranted;
  }

  /** From now on it asks for nothing that lies within `filters`, which are the hub's. */
  mute(filters: readonly WireText[]): void {
    const before = this.#muted;
    this.#muted = filters;
    for (const key of this.#totals.keys()) {
      // Since no total is NaN, a later change cannot cancel this one.
      if (isWithin(before, key) !== isWithin(filters, key)) this.#unsent.set(key, NaN);
    }
  }

  #adjust(key: WireText, change: number): void {
    const before = this.#totals.get(key) ?? 0, now = before + change;
    const heard = this.#unsent.get(key) ?? before;
    store(this.#totals, key, now);
    const isNews = key.includes(" ") ? now !== heard : Math.sign(now) !== Math.sign(heard);
    if (isNews) this.#unsent.set(key, heard);
    else this.#unsent.delete(key);
  }

  /** Shows the lines that bring the hub up to date. */
  takeChanges(send: (line: string) => void): void {
    for (const [key, heard] of this.#unsent) {
      const isMuted = isWithin(this.#muted, key);
      if (!isMuted || heard !== 0) {
        send(interestLine(key, isMuted ? 0 : this.#totals.get(key) ?? 0));
      }
    }
    this.#unsent.clear();
  }

  /** The hub filters a wildcard, but closes the link over a single subject that it forbids. */
  #isSafe(filter: WireText, suffix: string): boolean {
    const longestLine = filter.length + suffix.length + "LS+  2147483647\r\n".length;
    if (longestLine > MAX_LINE_BYTES || filter.startsWith(LOOP_PREFIX)) return false;
    return hasWildcard(filter) || (!RESERVED_BY_HUB.test(filter) && this.#granted.passes(filter));
  }
}

function isWithin(filters: readonly WireText[], key: WireText): boolean {
  return filters.some((filter) => covers(filter, key.split(" ")[0]));
}

function store<Key>(counts: Map<Key, number>, key: Key, count: number): void {
  if (count > 0) counts.set(key, count);
  else counts.delete(key);
}
