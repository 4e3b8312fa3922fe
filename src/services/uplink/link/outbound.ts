import { Lag } from "../../../core/broker/lag.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import { isValidFilter } from "../../../core/message/subject.ts";
import type { SubjectRule } from "../../../core/message/subject_rule.ts";
import { fromWire, type WireText } from "../../../core/message/text.ts";
import type { Origin } from "../../../core/registry/origin.ts";
import type { Route } from "../../../core/registry/route.ts";
import type { Outbox } from "../../../io/transport/outbox.ts";
import { frameOverhead, MAX_LINE_BYTES, putLeafMessage } from "./frames.ts";
import { ALWAYS_TAKEN, type HubInfo, toRule } from "./hub_info.ts";
import { unservedQueues } from "./hub_interest.ts";
import { LocalInterest } from "./local_interest.ts";
import type { Pacer } from "./pacer.ts";
import type { LinkContext } from "./settings.ts";

const REFUSALS = {
  forbidden: "Kept a message from the hub, which does not permit its subject",
  too_large: "Kept a message from the hub, which takes none so large",
};

/**
 * Only "sent" sends anything. "busy" asks for `room()` first; "forbidden" means that the hub's
 * permissions, or the form of the subject, rule it out.
 */
export type SendOutcome = "sent" | "down" | "busy" | "forbidden" | "too_large";

/** A request that is answered at the site is over by then. */
const INBOX_DELAY_MS = 100;

type Queues = readonly WireText[];

/** All that goes to a hub that has accepted the relay. Nothing passes that would make it hang up. */
export class Outbound {
  readonly maxPayload: number;
  readonly interest: LocalInterest;

  readonly #link: LinkContext;
  readonly #outbox: Outbox;
  readonly #pacer: Pacer;
  readonly #granted: SubjectRule;
  /** Set while the link is behind. */
  #lag: Lag | undefined;
  #interestIsWaiting = false;
  #inboxTimer: ReturnType<typeof setTimeout> | undefined;

  constructor(link: LinkContext, info: HubInfo, outbox: Outbox, pacer: Pacer) {
    const { settings, counters, broker: { logger } } = this.#link = link;
    this.#outbox = outbox;
    this.#pacer = pacer;
    this.#granted = toRule(info.export, ALWAYS_TAKEN);
    this.maxPayload = Math.min(info.max_payload || Infinity, settings.maxPayload);
    this.interest = new LocalInterest(settings, toRule(info.import), (filter) => {
      counters.refusedSubscriptions++;
      logger.warn("Kept a subscription from the hub, which does not permit it", {
        subject: fromWire(filter),
      });
    });
  }

  /** Sends the changes in `interest`. While the link is full they gather, and may cancel out. */
  advertise(): void {
    if (!this.interest.hasChanges || this.#interestIsWaiting) return;
    if (!this.#isFull) return this.#sendInterest();
    this.#interestIsWaiting = true;
    this.#outbox.taken(this.#link.settings.maxPending / 2).then((taken) => {
      this.#interestIsWaiting = false;
      if (taken) this.advertise();
    });
  }

  /** For an inbox of one request, which the hub need hear of only if that request goes there. */
  advertiseSoon(): void {
    this.#inboxTimer ??= setTimeout(() => {
      this.#inboxTimer = undefined;
      this.advertise();
    }, INBOX_DELAY_MS);
  }

  close(): void {
    clearTimeout(this.#inboxTimer);
  }

  /** `route` is the hub's. A message that is refused or dropped is counted and logged. */
  sendLive(message: MessageView, route: Route, served: Queues, origin: Origin): boolean {
    const { settings, counters, broker: { logger } } = this.#link,
      queues = unservedQueues(route, served);
    if (route.topics.length === 0 && !queues) return false;
    if (settings.prefix) message = settings.prefix.leave(message);
    const refusal = this.#check(message, route, queues);
    if (refusal) {
      counters.refusedMessages++;
      logger.warn(REFUSALS[refusal], { subject: fromWire(message.subject()), size: message.size });
      return false;
    }
    if (this.#isFull) {
      counters.droppedMessages++;
      logger.warn("Dropped a live message: the uplink is too slow", { limit: "uplink.maxPending" });
      return false;
    }
    this.#put(message, queues);
    this.#pacer.onQueued();
    if (this.#outbox.pendingBytes > settings.maxPending / 4) this.#slowDown(origin);
    return true;
  }

  /** What `sendLive` would do. "served" means that the site has served all who want it. */
  foresee(message: MessageView, route: Route, served: Queues): SendOutcome | "served" {
    const queues = unservedQueues(route, served), { prefix } = this.#link.settings;
    if (route.topics.length === 0 && !queues) return "served";
    return this.#check(prefix?.leave(message) ?? message, route, queues) ??
      (this.#isFull ? "busy" : "sent");
  }

  sendBackground(message: MessageView, route: Route, served: Queues): SendOutcome {
    const queues = unservedQueues(route, served), refusal = this.#check(message, route, queues);
    if (refusal) return refusal;
    if (!this.#pacer.hasRoom) return "busy";
    const before = this.#pacer.queuedBytes;
    this.#put(message, queues);
    this.#pacer.onQueued(this.#pacer.queuedBytes - before);
    return "sent";
  }

  get #isFull(): boolean {
    return this.#outbox.pendingBytes >= this.#link.settings.maxPending;
  }

  #check(message: MessageView, route: Route, queues: string): keyof typeof REFUSALS | undefined {
    if (message.size > this.maxPayload) return "too_large";
    if (frameOverhead(message, queues) > MAX_LINE_BYTES) return "too_large";
    // A wildcard may pass: the request that creates a consumer ends in that consumer's filter.
    const isValid = route.isLiteral || isValidFilter(message.subject());
    return isValid && this.#granted.passesMessage(message) ? undefined : "forbidden";
  }

  #put(message: MessageView, queues: string): void {
    // A request must not arrive before the subscription for its reply.
    if (this.interest.hasChanges) this.#sendInterest();
    const block = this.#outbox.reserve(frameOverhead(message, queues) + message.size);
    putLeafMessage(block, message, queues);
    this.#link.counters.sentMessages++;
  }

  #sendInterest(): void {
    this.interest.takeChanges((line) => {
      this.#outbox.send(line);
      this.#pacer.onQueued();
    });
  }

  /** A burst waits for the link, but only for so long: the site must not run at the link's pace. */
  #slowDown(origin: Origin): void {
    const outbox = this.#outbox, { maxStallMs } = this.#link.broker.limits;
    this.#lag ??= new Lag(
      outbox.taken(outbox.pendingBytes / 8).then(() => this.#lag = undefined),
      maxStallMs,
    );
    this.#lag.slowDown(origin);
  }
}
