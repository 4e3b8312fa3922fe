import type { LogFields } from "../logger.ts";
import type { RelayError } from "../message/errors.ts";
import type { MessageView } from "../message/message_view.ts";
import type { WireText } from "../message/text.ts";
import type { Origin } from "../registry/origin.ts";
import type { OpenRequests } from "./responses.ts";
import type { Traffic } from "./settings.ts";
import type { User } from "./users.ts";

/** A client, as the broker needs it to judge a message and to say what became of it. */
export interface Publisher extends Origin {
  readonly user: User;
  /** What it may answer though its user may not publish there. */
  readonly openRequests?: OpenRequests;
  readonly traffic: Traffic;
  readonly logFields: LogFields;
  /** Whether it has been asked to wait, or is closing. */
  readonly isHalted: boolean;
  /** Whether `onAccepted` must be called for each message, and not only for odd subjects. */
  readonly isToldOfEach: boolean;
  /** Calls `step` until it returns false, and heeds its holds between two calls. */
  stepThrough(step: () => boolean): Promise<void> | undefined;
  /** Called before the message is delivered. A subject that is not literal is accepted too. */
  onAccepted(isLiteral: boolean): void;
  /** Reports a permission violation, which does not end the connection. */
  refuse(violation: WireText): void;
  onBatchRefused(carrier: MessageView, error: RelayError): void;
}

/** Stock NATS clients parse this text. */
export function violation(
  action: "Publish" | "Subscription",
  subject: WireText,
  queue = "",
): WireText {
  const using = queue ? ` using queue ${JSON.stringify(queue)}` : "";
  return `Permissions Violation for ${action} to ${JSON.stringify(subject)}${using}` as WireText;
}
