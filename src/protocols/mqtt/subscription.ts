import { ClientSubscription } from "../../core/broker/connection.ts";
import type { Run } from "../../core/message/message_list.ts";
import type { WireText } from "../../core/message/text.ts";
import type { Origin } from "../../core/registry/origin.ts";
import type { Subscription, Topic } from "../../core/registry/topic.ts";
import type { Manner } from "./outlet.ts";
import type { Store } from "./state/store.ts";
import { qosOf, RETAIN } from "./wire/codes.ts";
import { NO_LOCAL, RETAIN_AS_PUBLISHED } from "./wire/requests.ts";

const DOLLAR = 36;
/** What other protocols publish counts as having QoS 1. */
const FOREIGN_FLAGS = 2;

/** An MQTT client or its will, while it publishes. */
export interface MqttOrigin extends Origin {
  /** The QoS and the retain flag of its messages. */
  readonly mqttFlags: number;
}

interface Taker {
  readonly store: Store;
  readonly clientId: WireText;
  take(run: Run, manner: Manner, origin: Origin): void;
}

/**
 * One filter of a session, or the parent of one that ends in `#`. Its owner is the connection,
 * and it has none while the client is away.
 */
export class MqttSubscription extends ClientSubscription {
  declare owner: Origin | undefined;
  readonly id: WireText;
  options: number;
  identifier: number;
  readonly #taker: Taker;

  constructor(
    taker: Taker,
    owner: Origin | undefined,
    id: WireText,
    { options, identifier }: { options: number; identifier: number },
  ) {
    super(owner);
    this.#taker = taker;
    this.id = id;
    this.options = options;
    this.identifier = identifier;
  }

  get clientId(): WireText {
    return this.#taker.clientId;
  }

  /** It keeps its place in its topic, so a fan-out that is under way reaches it exactly once. */
  orphan(): void {
    this.owner = undefined;
    this.topic!.changes++;
  }

  deliver(run: Run, origin: Origin): number {
    const { options, owner, identifier } = this, { filter, queue } = this.topic!;
    if (origin === owner && (options & NO_LOCAL) !== 0) return 0;
    const published = (origin as Partial<MqttOrigin>).mqttFlags ?? FOREIGN_FLAGS;
    const qos = Math.min(qosOf(published), options & 3);
    if (!owner && (qos === 0 || (queue && this.#hasLivePeer(run)))) return 0;
    const retain = (options & RETAIN_AS_PUBLISHED) === 0 ? 0 : published & RETAIN;
    const manner = { flags: qos << 1 | retain, identifier, ageMs: 0 };
    if (filter[0] === "*" || filter[0] === ">") {
      return this.#deliverButReserved(run, manner, origin);
    }
    this.delivered += run.count;
    this.#taker.take(run, manner, origin);
    return run.count;
  }

  /** A filter that starts with a wildcard matches no topic that starts with `$`. */
  #deliverButReserved(run: Run, manner: Manner, origin: Origin): number {
    const { messages, from, to } = run, before = this.delivered;
    for (let start = from, end; start < to; start = end + 1) {
      for (end = start; end < to; end++) {
        const { bytes, subjectStart } = messages.at(end);
        if (bytes[subjectStart] === DOLLAR) break;
      }
      if (end === start) continue;
      this.delivered += end - start;
      const isWhole = end - start === run.count;
      this.#taker.take(isWhole ? run : run.slice(start - from, end - start), manner, origin);
    }
    return this.delivered > before ? run.count : 0;
  }

  /** A member of a shared subscription that is away takes messages only if all are. */
  #hasLivePeer({ messages, from }: Run): boolean {
    const { groups } = this.#taker.store.broker.registry.routeOf(messages.at(from).subject());
    const group = groups.find(([{ queue }]) => queue === this.topic!.queue) ?? [];
    return group.some(hasLiveMember);
  }
}

/** Every member that is away asks this for every run, so the last search is remembered. */
const searches = new WeakMap<Topic, { changes: number; found: Subscription | undefined }>();

function hasLiveMember(topic: Topic): boolean {
  const last = searches.get(topic), { changes, members } = topic;
  if (last?.changes === changes && (!last.found || isLive(last.found))) return Boolean(last.found);
  const found = members.find(isLive);
  searches.set(topic, { changes, found });
  return Boolean(found);
}

function isLive({ owner, topic }: Subscription): boolean {
  return owner !== undefined && topic !== undefined;
}
