import type { MessageView } from "../../../core/message/message_view.ts";
import { startsWith } from "../../../core/message/subject.ts";
import { fromWire, type WireText } from "../../../core/message/text.ts";
import type { Origin } from "../../../core/registry/origin.ts";
import type { Route } from "../../../core/registry/route.ts";
import { FROM_HUB } from "../../../protocols/nats/wire/dialect.ts";
import type { ParsedMessages } from "../../../protocols/nats/wire/message_line.ts";
import { hasAckReply, unwrapDelivery } from "./frames.ts";
import { OWN_PREFIX } from "./local_interest.ts";
import type { LinkContext } from "./settings.ts";

/** Takes the hub's messages to the link's private inboxes, or to the site's subscribers. */
export class Inbound {
  /** By their prefixes. */
  readonly inboxes: Map<WireText, (message: MessageView) => void> = new Map();
  readonly dropTests: Set<(message: MessageView) => boolean> = new Set();

  readonly #inboxRoot = `_INBOX.${randomToken()}.`;
  readonly #link: LinkContext;
  #inboxCount = 0;

  constructor(link: LinkContext) {
    this.#link = link;
  }

  newInboxPrefix(): WireText {
    return `${this.#inboxRoot}${this.#inboxCount++}.` as WireText;
  }

  /** Takes the message at `from`, with those that go the same way, and gives the next index. */
  deliver(messages: ParsedMessages, from: number, origin: Origin): number {
    const message = messages.frameAt(from, FROM_HUB),
      { broker, settings: { inbound } } = this.#link;
    const routeAt = (index: number): Route | undefined =>
      this.#mayEnter(messages.at(index))
        ? broker.registry.route(messages, index, inbound)
        : undefined;
    let route = routeAt(from);
    if (!route) {
      this.#keepFromSite(message);
      return from + 1;
    }
    // The hub has chosen which queue groups this site serves. The others have their message.
    if (route.groups.length > 0) {
      const named = message.queues();
      route = route.narrow({ groups: route.groups.filter(([{ queue }]) => named.includes(queue)) });
    }
    if (unwrapDelivery(message)) {
      messages.put(from, message);
      return broker.send(route.forDelivery(message), messages, from, origin);
    }
    const plainRouteAt = (index: number): Route | undefined =>
      hasAckReply(messages.at(index)) ? undefined : routeAt(index);
    return broker.send(route, messages, from, origin, plainRouteAt);
  }

  #mayEnter(message: MessageView): boolean {
    const { bytes, subjectStart: start, subjectEnd: end } = message;
    // An envelope from outside would reach clients unchecked, with any subjects inside it.
    return !startsWith(bytes, start, end, OWN_PREFIX) &&
      !startsWith(bytes, start, end, this.#inboxRoot) &&
      !this.#brokenLimit(message) && !this.#isDropped(message);
  }

  #keepFromSite(message: MessageView): void {
    const subject = message.subject(), limit = this.#brokenLimit(message);
    if (subject.startsWith(this.#inboxRoot)) {
      const prefix = subject.slice(0, subject.indexOf(".", this.#inboxRoot.length) + 1);
      this.inboxes.get(prefix as WireText)?.(message);
    } else if (limit) {
      const { counters, broker: { logger } } = this.#link;
      const fields = { subject: fromWire(subject), size: message.size, limit };
      counters.refusedMessages++;
      logger.warn("Refused a message from the hub that is over the relay's limits", fields);
    }
  }

  /** A consumer's deliveries are exempt: it asked for them, and must acknowledge each. */
  #isDropped(message: MessageView): boolean {
    if (message.headerSize === 0 || hasAckReply(message)) return false;
    for (const test of this.dropTests) if (test(message)) return true;
    return false;
  }

  /** The relay's own limits hold for the hub as they do for a client. */
  #brokenLimit(
    { size, subjectStart, subjectEnd, replyStart, replyEnd }: MessageView,
  ): string | undefined {
    const { maxPayload, maxControlLine } = this.#link.broker.limits;
    if (size > maxPayload) return "maxPayload";
    if (subjectEnd - subjectStart + replyEnd - replyStart > maxControlLine) return "maxControlLine";
  }
}

export function randomToken(): string {
  return crypto.randomUUID().replaceAll("-", "").slice(-12);
}
