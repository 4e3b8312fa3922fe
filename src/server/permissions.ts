import type { MessageView } from "../protocol/message_view.ts";
import { matches } from "../protocol/subject.ts";
import { SubjectMemo } from "../protocol/subject_memo.ts";
import { toWire, type WireText } from "../protocol/text.ts";

export interface RuleSettings {
  readonly allow?: readonly string[];
  readonly deny?: readonly string[];
}

/** One user's allow and deny lists for publishing, or for subscribing. A deny wins. */
export class Rule {
  readonly #allow: readonly WireText[] | undefined;
  readonly #deny: readonly WireText[];
  readonly #known = new SubjectMemo((subject) => this.permits(subject));

  constructor({ allow, deny = [] }: RuleSettings) {
    this.#allow = allow?.map(toWire);
    this.#deny = deny.map(toWire);
  }

  /** As in nats-server, a wildcard counts as a plain token. Each delivery is checked as well. */
  permits(subject: WireText): boolean {
    const isMatch = (filter: WireText): boolean => matches(filter, subject);
    return (this.#allow?.some(isMatch) ?? true) && !this.#deny.some(isMatch);
  }

  permitsMessage(message: MessageView): boolean {
    return this.#known.get(message);
  }
}

/** The text of the -ERR, which stock clients parse. */
export function violation(
  action: "Publish" | "Subscription",
  subject: WireText,
  queue = "",
): WireText {
  const using = queue ? ` using queue ${JSON.stringify(queue)}` : "";
  return `Permissions Violation for ${action} to ${JSON.stringify(subject)}${using}` as WireText;
}
