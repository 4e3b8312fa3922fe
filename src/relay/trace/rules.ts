import { SubjectRule } from "../../core/message/subject_rule.ts";
import type { WireText } from "../../core/message/text.ts";

/** Names the part of a rule that has stopped `subject`. `spell` gives the option of either list. */
export function blame(
  subject: WireText,
  deny: readonly string[],
  spell: (list: "allow" | "deny") => string,
): string {
  const filter = deny.find((each) => !new SubjectRule(undefined, [each]).passes(subject));
  return filter ? `${spell("deny")} has "${filter}"` : `${spell("allow")} has no filter for it`;
}
