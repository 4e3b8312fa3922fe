import type { WireText } from "../message/text.ts";

export interface RuleSettings {
  readonly allow?: readonly string[];
  readonly deny?: readonly string[];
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
