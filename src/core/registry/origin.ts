import type { RelayError } from "../message/errors.ts";
import type { MessageView } from "../message/message_view.ts";
import type { WireText } from "../message/text.ts";

/** How a protocol with acknowledgements of its own learns that what it publishes is on the disk. */
export interface Confirmation {
  /** For a lone message with no `Nats-Msg-Id`: what logs know it by, should it come again. */
  readonly id?: WireText;
  /** Someone keeps some of the messages, and will call `settle` once they are synced or refused. */
  expect(): void;
  stored?(log: string, offset: number, isNew: boolean): void;
  /** `index` is the message's place in the list that was published. Without it, all have failed. */
  fail(error: RelayError, index?: number): void;
  settle(): void;
}

/** Where a message came from. */
export interface Origin {
  /** Whether it is the uplink, to which nothing that came from it may return. */
  readonly isRemote?: boolean;
  /** Aborts when nothing more can reach it. */
  readonly closed?: AbortSignal;
  /** If it is set during a publish, logs answer there, and leave the reply subject alone. */
  readonly confirmation?: Confirmation;
  /** Whether its reply subjects are for subscribers alone, so that no log answers there. */
  readonly wantsNoPubAcks?: boolean;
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
