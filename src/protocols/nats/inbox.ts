import type { MessageView } from "../../core/message/message_view.ts";
import { matches, overlaps } from "../../core/message/subject.ts";
import type { WireText } from "../../core/message/text.ts";
import type { ClientSubscription } from "./client_subscription.ts";

const DOT = 46;

/**
 * A connection's subscriptions on the subjects of one filter that ends in `*`. Each request has a
 * new subject there, which would be a miss in the route cache.
 */
export class Inbox {
  readonly #filter: WireText;
  readonly #subscriptions: readonly ClientSubscription[];

  private constructor(filter: WireText, subscriptions: readonly ClientSubscription[]) {
    this.#filter = filter;
    this.#subscriptions = subscriptions;
  }

  /** `all` are the connection's. Where one takes only some of the subjects, each must be routed. */
  static of(filter: WireText, all: Iterable<ClientSubscription>): Inbox {
    const near = [...all].filter(({ topic }) => !topic!.queue && overlaps(topic!.filter, filter));
    return new Inbox(filter, near.every(({ topic }) => matches(topic!.filter, filter)) ? near : []);
  }

  /** Whether a subscription on `filter` that begins or ends makes this out of date. */
  dependsOn(filter: WireText): boolean {
    return overlaps(filter, this.#filter);
  }

  /** Those that want `answer`, if its subject is known to be one of this inbox. */
  subscriptionsFor(answer: MessageView): readonly ClientSubscription[] | undefined {
    return this.#subscriptions.length > 0 && this.#holds(answer) ? this.#subscriptions : undefined;
  }

  #holds({ bytes, subjectStart, subjectEnd }: MessageView): boolean {
    const filter = this.#filter, tokenStart = subjectStart + filter.length - 1;
    if (tokenStart >= subjectEnd) return false;
    for (let at = subjectStart; at < tokenStart; at++) {
      if (bytes[at] !== filter.charCodeAt(at - subjectStart)) return false;
    }
    for (let at = tokenStart; at < subjectEnd; at++) if (bytes[at] === DOT) return false;
    return true;
  }
}
