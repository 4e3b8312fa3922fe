// The interfaces by which the parts of a relay meet.
import type { MessageView } from "../message/message_view.ts";
import type { WireText } from "../message/text.ts";
import type { Topic } from "./topic.ts";

/** Where a message came from. */
export interface Origin {
  /** Whether it is the uplink, to which nothing that came from it may return. */
  readonly isRemote?: boolean;
  /** Asks it to read no further message until `released` settles. */
  hold(released: Promise<void>): void;
  /** Calls `step` until it returns false, and heeds its holds between two calls. */
  stepThrough?(step: () => boolean): Promise<void> | undefined;
  /** Delivers the relay's own answer to a request of its. False leaves that to the registry. */
  answer?(message: MessageView): boolean;
  /** Resolves when it has taken enough of what it was sent for a large answer to follow. */
  roomForAnswer?(): Promise<unknown>;
  /** Aborts when nothing more can reach it. */
  readonly closed?: AbortSignal;
  /** Whether it may be shown messages on `subject`. */
  maySee(subject: WireText): boolean;
}

/** The origin of messages that start inside the relay, and cannot wait. */
export const INTERNAL: Origin = { hold(): void {}, maySee: (): boolean => true };

/** A compressed batch on its way through the relay. It is borrowed, like a message. */
export interface Envelope {
  /** The message that carries it, with the producer's reply subject if it wants an answer. */
  readonly carrier: MessageView;
  readonly subjects: readonly WireText[];
  readonly count: number;
  /**
   * Shows each inner message, or returns false and shows none if the envelope is damaged. However
   * many call this, it is expanded only once.
   */
  forEach(visit: (message: MessageView, subjectIndex: number) => void): boolean;
}

/** Takes messages. It copies what it keeps, and never awaits or throws. */
export interface Subscriber {
  /** Set while a tap is too far behind for more. Whoever can wait does so before publishing. */
  readonly congestion?: Promise<void> | undefined;
  /** True means that it took the message and could answer it. */
  deliver(message: MessageView, origin: Origin): boolean;
  /**
   * True means that it has dealt with the envelope; otherwise it gets the inner messages. A tap is
   * offered it if any of its subjects match, and by taking it promises to answer its reply subject.
   */
  deliverEnvelope?(envelope: Envelope, origin: Origin): boolean;
}

/** A subscriber on one filter, which the uplink advertises. */
export abstract class Subscription implements Subscriber {
  /** Set by the registry while it is subscribed. */
  topic: Topic | undefined = undefined;
  /** Its place in the topic's array. */
  slot = -1;

  abstract deliver(message: MessageView, origin: Origin): boolean;

  /** Offered only outside queue groups, when the filter matches all the envelope's subjects. */
  deliverEnvelope(_envelope: Envelope, _origin: Origin): boolean {
    return false;
  }
}

/** The other side of the uplink, which gets a message once however many want it there. */
export interface Remote {
  /** `served` names the queue groups that a local member took it for. True means it was sent. */
  offer(message: MessageView, origin: Origin, served: readonly WireText[]): boolean;
  /** Whether `offer` might send a message on `subject`, so that an envelope must be expanded. */
  wants(subject: WireText): boolean;
  /** The local subscriptions on a filter and queue have changed to `members`. */
  onInterest(filter: WireText, queue: WireText, members: number): void;
}
