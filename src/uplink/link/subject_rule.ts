import { covers, matches, overlaps } from "../../protocol/subject.ts";
import { toWire, type WireText } from "../../protocol/text.ts";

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
