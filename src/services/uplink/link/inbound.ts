import type { Logger } from "../../../core/logger.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import { startsWith } from "../../../core/message/subject.ts";
import { SubjectMemo } from "../../../core/message/subject_memo.ts";
import { fromWire, type WireText } from "../../../core/message/text.ts";
import type { Registry } from "../../../core/registry/registry.ts";
import type { Origin } from "../../../core/registry/subscriber.ts";
import { hasAckReply, unwrapDelivery } from "./frames.ts";
import { OWN_PREFIX } from "./local_interest.ts";
import type { LinkCounters, LinkSettings } from "./settings.ts";

const NONE: readonly never[] = [];

/** Takes the hub's messages to the link's private inboxes, or to the site's subscribers. */
export class Inbound {
  /** By their prefixes. */
  readonly inboxes: Map<WireText, (message: MessageView) => void> = new Map();
  readonly dropTests: Set<(message: MessageView) => boolean> = new Set();

  readonly #inboxRoot = `_INBOX.${randomToken()}.`;
  readonly #limits: LinkSettings["local"];
  readonly #registry: Registry;
  readonly #counters: LinkCounters;
  readonly #logger: Logger;
  readonly #mayEnter: SubjectMemo<boolean>;
  #inboxCount = 0;

  constructor(settings: LinkSettings, registry: Registry, counters: LinkCounters, logger: Logger) {
    this.#limits = settings.local;
    this.#registry = registry;
    this.#counters = counters;
    this.#logger = logger;
    // An envelope from outside would reach clients unchecked, with any subjects inside it.
    this.#mayEnter = new SubjectMemo((subject) =>
      !subject.startsWith(OWN_PREFIX) && settings.inbound.passes(subject)
    );
  }

  newInboxPrefix(): WireText {
    return `${this.#inboxRoot}${this.#inboxCount++}.` as WireText;
  }

  deliver(message: MessageView, origin: Origin): void {
    this.#counters.receivedMessages++;
    if (startsWith(message.bytes, message.subjectStart, message.subjectEnd, this.#inboxRoot)) {
      const subject = message.subject();
      const prefix = subject.slice(0, subject.indexOf(".", this.#inboxRoot.length) + 1);
      return this.inboxes.get(prefix as WireText)?.(message);
    }
    if (!this.#fits(message) || !this.#mayEnter.get(message)) return;
    if (this.#isDropped(message)) return;

    let route = this.#registry.route(message);
    // The hub has chosen which queue groups this site serves. The others have their message.
    if (route.groups.length > 0) {
      const named = message.queues();
      route = { ...route, groups: route.groups.filter(([{ queue }]) => named.includes(queue)) };
    }
    // A consumer's delivery is for that consumer, and is no new message for a log or a rollup.
    if (unwrapDelivery(message) && route.taps.length > 0) route = { ...route, taps: NONE };
    this.#registry.dispatch(route, message, origin);
    message.inboxEnd = 0;
  }

  /** A consumer's deliveries are exempt: it asked for them, and must acknowledge each. */
  #isDropped(message: MessageView): boolean {
    if (message.headerSize === 0 || hasAckReply(message)) return false;
    for (const test of this.dropTests) if (test(message)) return true;
    return false;
  }

  #fits(message: MessageView): boolean {
    const { maxPayload, maxControlLine } = this.#limits, { size } = message;
    const lineBytes = message.subjectEnd - message.subjectStart + message.replyEnd -
      message.replyStart;
    if (size <= maxPayload && lineBytes <= maxControlLine) return true;
    this.#counters.refusedMessages++;
    this.#logger.warn("Refused a message from the hub that is over the relay's limits", {
      subject: fromWire(message.subject()),
      size,
      limit: size > maxPayload ? "maxPayload" : "maxControlLine",
    });
    return false;
  }
}

export function randomToken(): string {
  return crypto.randomUUID().replaceAll("-", "").slice(-12);
}
