import type { Broker } from "../../../core/broker/broker.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import { startsWith } from "../../../core/message/subject.ts";
import type { SubjectRule } from "../../../core/message/subject_rule.ts";
import { fromWire, type WireText } from "../../../core/message/text.ts";
import type { Origin } from "../../../core/registry/origin.ts";
import { NOBODY, Route } from "../../../core/registry/route.ts";
import type { Topic } from "../../../core/registry/topic.ts";
import type { ParsedMessage } from "../../../protocols/nats/wire/message_line.ts";
import { hasAckReply, unwrapDelivery } from "./frames.ts";
import { OWN_PREFIX } from "./local_interest.ts";
import type { LinkCounters, LinkSettings } from "./settings.ts";

/** Takes the hub's messages to the link's private inboxes, or to the site's subscribers. */
export class Inbound {
  /** By their prefixes. */
  readonly inboxes: Map<WireText, (message: MessageView) => void> = new Map();
  readonly dropTests: Set<(message: MessageView) => boolean> = new Set();

  readonly #inboxRoot = `_INBOX.${randomToken()}.`;
  readonly #rule: SubjectRule;
  readonly #broker: Broker;
  readonly #counters: LinkCounters;
  #inboxCount = 0;

  constructor(settings: LinkSettings, broker: Broker, counters: LinkCounters) {
    this.#rule = settings.inbound;
    this.#broker = broker;
    this.#counters = counters;
  }

  newInboxPrefix(): WireText {
    return `${this.#inboxRoot}${this.#inboxCount++}.` as WireText;
  }

  deliver(message: ParsedMessage, origin: Origin): void {
    const { bytes, subjectStart, subjectEnd } = message, { registry } = this.#broker;
    this.#counters.receivedMessages++;
    if (startsWith(bytes, subjectStart, subjectEnd, this.#inboxRoot)) {
      const subject = message.subject();
      const prefix = subject.slice(0, subject.indexOf(".", this.#inboxRoot.length) + 1);
      return this.inboxes.get(prefix as WireText)?.(message);
    }
    // An envelope from outside would reach clients unchecked, with any subjects inside it.
    if (!this.#fits(message) || startsWith(bytes, subjectStart, subjectEnd, OWN_PREFIX)) return;
    let route = registry.route(message, this.#rule);
    if (!route || this.#isDropped(message)) return;
    // The hub has chosen which queue groups this site serves. The others have their message.
    if (route.groups.length > 0) {
      const named = message.queues();
      route = route.narrow({ groups: route.groups.filter(([{ queue }]) => named.includes(queue)) });
    }
    this.#broker.send(
      unwrapDelivery(message) ? forDelivery(route, message) : route,
      message,
      origin,
    );
  }

  flush(): void {
    this.#broker.flush();
  }

  /** A consumer's deliveries are exempt: it asked for them, and must acknowledge each. */
  #isDropped(message: MessageView): boolean {
    if (message.headerSize === 0 || hasAckReply(message)) return false;
    for (const test of this.dropTests) if (test(message)) return true;
    return false;
  }

  #fits(message: MessageView): boolean {
    const { limits: { maxPayload, maxControlLine }, logger } = this.#broker, { size } = message;
    const lineBytes = message.subjectEnd - message.subjectStart + message.replyEnd -
      message.replyStart;
    if (size <= maxPayload && lineBytes <= maxControlLine) return true;
    this.#counters.refusedMessages++;
    logger.warn("Refused a message from the hub that is over the relay's limits", {
      subject: fromWire(message.subject()),
      size,
      limit: size > maxPayload ? "maxPayload" : "maxControlLine",
    });
    return false;
  }
}

/**
 * A consumer's delivery is allowed by the inbox that asked for it, and denied by its real subject
 * too. It is no new message for a log or a rollup.
 */
function forDelivery({ topics, groups }: Route, message: MessageView): Route {
  const allowed = (all: readonly Topic[]): Topic[] =>
    all.filter(({ rule }) => !rule?.denies(message));
  const kept = {
    topics: allowed(topics),
    groups: groups.map(allowed).filter(({ length }) => length),
  };
  return new Route({ ...NOBODY, ...kept }, true, true);
}

export function randomToken(): string {
  return crypto.randomUUID().replaceAll("-", "").slice(-12);
}
