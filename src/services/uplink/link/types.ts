// What the link offers to the part that forwards a log over it.
import type { MessageView } from "../../../core/message/message_view.ts";
import type { Extent } from "../../../core/message/subject_rule.ts";
import type { WireText } from "../../../core/message/text.ts";

/** These run inside the link's read loop, so they must not throw. */
export interface LinkWatcher {
  /** The hub has accepted the relay, and its interest is known. */
  onUp?(): void;
  /**
   * Whatever was sent and not answered may or may not have arrived. If the link ended because an
   * upload held up its pings, `stuckBytes` is the size of that upload, give or take a few KiB.
   */
  onDown?(stuckBytes: number): void;
  /** While the link is up, the hub has begun or ceased to want `filter`. */
  onInterest?(filter: WireText, wanted: boolean): void;
}

/** Subjects on which the hub can answer, and which no local subscriber sees. */
export interface LinkInbox {
  /** Ends in a dot. Add one token to make a reply subject. It outlasts reconnects. */
  readonly prefix: WireText;
  close(): void;
}

/**
 * Only "sent" sends anything. "busy" asks for `room()` first; "forbidden" means that the hub's
 * permissions, or the form of the subject, rule it out.
 */
export type SendOutcome = "sent" | "down" | "busy" | "forbidden" | "too_large";

export interface HubLink {
  readonly isUp: boolean;
  /** The most that the hub takes in one message, headers included. 0 while the link is down. */
  readonly maxPayload: number;
  /** Returns a function that ends it. A link that is already up is not announced. */
  watch(watcher: LinkWatcher): () => void;
  /** Whether a stream or any other subscriber at the hub wants `subject`. False while down. */
  hasInterest(subject: WireText): boolean;
  /** Whether the site's own `allow` and `deny` let `subject` leave. `send` does not ask this. */
  mayLeave(subject: WireText): boolean;
  /** The same for all the subjects that `filters` match. */
  leaving(filters: readonly WireText[]): Extent;
  /**
   * Copies a message to the link, whatever the hub's interest. Messages keep their order. Only a
   * fraction of a second's worth may be under way at once, so that live traffic overtakes the rest.
   */
  send(
    subject: WireText,
    payload: string | Uint8Array,
    options?: { reply?: WireText; headers?: Uint8Array },
  ): SendOutcome;
  /** Resolves true when `send` has room for a message of any size, or false if the link is down. */
  room(): Promise<boolean>;
  /** Resolves true once the hub has read all that was sent, or false if the link goes down first. */
  flush(): Promise<boolean>;
  /**
   * Keeps from the site those of the hub's messages with headers for which `test` is true. Returns
   * a function that ends it.
   */
  dropInbound(test: (message: MessageView) => boolean): () => void;
  /** `onMessage` gets a borrowed message, and must not throw. */
  openInbox(onMessage: (message: MessageView) => void): LinkInbox;
  /** Keeps local messages on `filters` off the live link. Returns a function that ends it. */
  withhold(filters: readonly WireText[]): () => void;
}
