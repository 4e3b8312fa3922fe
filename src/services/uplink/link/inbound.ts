import type { FilterSet } from "../../../core/message/filter_set.ts";
import { MessageList } from "../../../core/message/message_list.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import { matches, startsWith } from "../../../core/message/subject.ts";
import { fromWire, type WireText } from "../../../core/message/text.ts";
import type { Origin } from "../../../core/registry/origin.ts";
import type { Route } from "../../../core/registry/route.ts";
import { FROM_HUB } from "../../../protocols/nats/wire/dialect.ts";
import type { ParsedMessages } from "../../../protocols/nats/wire/message_line.ts";
import { hasAckReply, unwrapDelivery } from "./frames.ts";
import { OWN_PREFIX } from "./local_interest.ts";
import type { LinkContext } from "./settings.ts";

/** Hears the hub's messages on a filter under `$`, before the site does. */
export interface Listener {
  readonly filter: WireText;
  /** The message is borrowed. It must not throw. */
  onMessage(message: MessageView): void;
  /** The hub that has just been joined does not permit the filter. */
  onRefused?(): void;
}

const DOLLAR = 36, DOT = 46;

/** Takes the hub's messages to the link's private inboxes, or to the site's subscribers. */
export class Inbound {
  /** By their prefixes. */
  readonly inboxes: Map<WireText, (message: MessageView) => void> = new Map();
  readonly listeners: Set<Listener> = new Set();
  readonly dropTests: Set<(message: MessageView) => boolean> = new Set();
  /** The hub's subjects that reach the site by way of a mirror, and so must not come live too. */
  mirrored: FilterSet | undefined = undefined;

  /** The hub tells every leaf of each subscription, so all inboxes share one, under this. */
  readonly inboxRoot: WireText = `_INBOX.${randomToken()}.` as WireText;
  readonly #link: LinkContext;
  #inboxCount = 0;
  /** The next message is likely to be for the same, and then needs no string. */
  #lastInbox = `${this.inboxRoot}0.` as WireText;

  constructor(link: LinkContext) {
    this.#link = link;
  }

  newInboxPrefix(): WireText {
    return `${this.inboxRoot}${this.#inboxCount++}.` as WireText;
  }

  /** Takes the message at `from`, with those that go the same way, and gives the next index. */
  deliver(messages: ParsedMessages, from: number, origin: Origin): number {
    const message = messages.frameAt(from, FROM_HUB), { broker, settings: { prefix } } = this.#link;
    if (message.bytes[message.subjectStart] === DOLLAR) this.#tellListeners(message);
    let route = this.#routeAt(messages, from);
    if (!route) {
      this.#keepFromSite(messages.at(from));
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
    if (prefix) {
      const copy = prefix.enterReply(message);
      if (copy) return from + broker.send(route, copy, 0, origin);
      messages.put(from, message);
    }
    const plainRouteAt = (index: number): Route | undefined =>
      this.#goesAlone(messages.at(index)) ? undefined : this.#routeAt(messages, index);
    return broker.send(route, messages, from, origin, plainRouteAt);
  }

  /** For what a mirror publishes. It spells the message as the site does, unless that is not to see it. */
  routeOfCopy(message: MessageView): Route | undefined {
    const { broker, settings: { prefix, inbound } } = this.#link;
    if (prefix?.enter(message) === false) return undefined;
    const isOurs = this.#mayEnter(message);
    if (this.#brokenLimit(message)) this.#keepFromSite(message);
    return isOurs && !inbound.denies(message)
      ? broker.registry.route(MessageList.of(message), 0)
      : undefined;
  }

  /** It leaves the row with its subject as the site spells it, and may be asked again. */
  #routeAt(messages: ParsedMessages, index: number): Route | undefined {
    const { broker, settings: { inbound, prefix } } = this.#link, message = messages.at(index);
    const { bytes, subjectStart, subjectEnd } = message;
    // A blank lies before a subject, until its prefix is taken off.
    if (bytes[subjectStart - 1] !== DOT) {
      if (this.mirrored?.matches(bytes, subjectStart, subjectEnd)) return undefined;
      if (prefix?.enter(message) === false) return undefined;
      if (prefix) messages.put(index, message);
    }
    return this.#mayEnter(message) ? broker.registry.route(messages, index, inbound) : undefined;
  }

  #goesAlone(message: MessageView): boolean {
    return (this.#link.settings.prefix ? message.hasReply : hasAckReply(message)) ||
      (this.listeners.size > 0 && message.bytes[message.subjectStart] === DOLLAR);
  }

  #tellListeners(message: MessageView): void {
    if (this.listeners.size === 0) return;
    const subject = message.subject();
    for (const each of this.listeners) if (matches(each.filter, subject)) each.onMessage(message);
  }

  #mayEnter(message: MessageView): boolean {
    const { bytes, subjectStart: start, subjectEnd: end } = message;
    // An envelope from outside would reach clients unchecked, with any subjects inside it.
    return !startsWith(bytes, start, end, OWN_PREFIX) &&
      !startsWith(bytes, start, end, this.inboxRoot) &&
      !this.#brokenLimit(message) && !this.#isDropped(message);
  }

  #keepFromSite(message: MessageView): void {
    const { bytes, subjectStart: start, subjectEnd: end } = message,
      limit = this.#brokenLimit(message);
    if (startsWith(bytes, start, end, this.inboxRoot)) {
      if (!startsWith(bytes, start, end, this.#lastInbox)) {
        const subject = message.subject(), dot = subject.indexOf(".", this.inboxRoot.length);
        if (dot < 0) return;
        this.#lastInbox = subject.slice(0, dot + 1) as WireText;
      }
      this.inboxes.get(this.#lastInbox)?.(message);
    } else if (limit) {
      const { counters, broker: { logger } } = this.#link;
      const fields = { subject: fromWire(message.subject()), size: message.size, limit };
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
