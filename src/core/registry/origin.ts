import type { MessageView } from "../message/message_view.ts";
import type { WireText } from "../message/text.ts";

/** Where a message came from. */
export interface Origin {
  /** Whether it is the uplink, to which nothing that came from it may return. */
  readonly isRemote?: boolean;
  /** Aborts when nothing more can reach it. */
  readonly closed?: AbortSignal;
  /** Asks it to take no further message until `released` settles. */
  hold(released: Promise<void>): void;
  /** Whether it may be shown messages on `subject`. */
  maySee(subject: WireText): boolean;
  /** For a message that it sent under another subject. If it may not, it has been told. */
  mayPublish?(message: MessageView): boolean;
  /** Nobody who could answer has taken this request of its. */
  onNoResponders?(request: MessageView): void;
  /** Resolves when it has taken enough of what it was sent for a large answer to follow. */
  roomForAnswer?(): Promise<unknown>;
}

/** The origin of messages that start inside the relay, and cannot wait. */
export const INTERNAL: Origin = { hold(): void {}, maySee: (): boolean => true };
