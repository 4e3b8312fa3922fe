import type { Broker } from "../../core/broker/broker.ts";
import type { Logger } from "../../core/logger.ts";
import { describe } from "../../core/message/errors.ts";
import { MessageList } from "../../core/message/message_list.ts";
import { composeMessage, type MessageView } from "../../core/message/message_view.ts";
import { toWire, type WireText } from "../../core/message/text.ts";
import { INTERNAL } from "../../core/registry/origin.ts";
import type { Answers } from "../logs/answers.ts";
import type { Account } from "./account.ts";
import { formatTime } from "./json.ts";
import { Outlet } from "./outlet.ts";

/** Each advisory's place under `$JS.EVENT.`, and its type. */
const EVENTS = {
  streamCreated: ["ADVISORY.STREAM.CREATED", "advisory.v1.stream_action"],
  streamUpdated: ["ADVISORY.STREAM.UPDATED", "advisory.v1.stream_action"],
  streamDeleted: ["ADVISORY.STREAM.DELETED", "advisory.v1.stream_action"],
  consumerCreated: ["ADVISORY.CONSUMER.CREATED", "advisory.v1.consumer_action"],
  consumerDeleted: ["ADVISORY.CONSUMER.DELETED", "advisory.v1.consumer_action"],
  paused: ["ADVISORY.CONSUMER.PAUSE", "advisory.v1.consumer_pause"],
  maxDeliveries: ["ADVISORY.CONSUMER.MAX_DELIVERIES", "advisory.v1.max_deliver"],
  naked: ["ADVISORY.CONSUMER.MSG_NAKED", "advisory.v1.nak"],
  terminated: ["ADVISORY.CONSUMER.MSG_TERMINATED", "advisory.v1.terminated"],
  acknowledged: ["METRIC.CONSUMER.ACK", "metric.v1.consumer_ack"],
  request: ["ADVISORY.API", "advisory.v1.api_audit"],
} as const;

export type EventKind = keyof typeof EVENTS;

interface Identity {
  readonly name: string;
  readonly domain: string | undefined;
  readonly hasHub: boolean;
}

interface About {
  readonly stream?: string;
  readonly consumer?: string;
  readonly [field: string]: unknown;
}

/** What the streams and consumers of one relay share, and their ways to reach its clients. */
export class Site {
  readonly broker: Broker;
  readonly logger: Logger;
  readonly answers: Answers;
  readonly account: Account;
  readonly outlet: Outlet = new Outlet();
  readonly name: string;
  /** Only with one can the hub's clients reach this JetStream. */
  readonly domain: string | undefined;
  /**
   * What acknowledgements have before the stream's name: the domain and the account of their longer
   * form. Beside a hub, the short one would also settle a message of a namesake elsewhere.
   */
  readonly qualifier: string;

  readonly #watchers = new Map<WireText, Set<() => void>>();
  readonly #changed = new Set<WireText>();

  constructor(
    broker: Broker,
    answers: Answers,
    account: Account,
    { name, domain, hasHub }: Identity,
  ) {
    this.broker = broker;
    this.logger = broker.logger;
    this.answers = answers;
    this.account = account;
    this.name = name;
    this.domain = domain;
    this.qualifier = hasHub ? `${domain ?? "_"}.skerry.` : "";
    broker.registry.onChange = (filter) => this.#noteChange(filter);
  }

  /** Runs a task that reads a stream and has nobody to throw to. False if it failed. */
  attempt(stream: string, task: () => void): boolean {
    try {
      task();
      return true;
    } catch (error) {
      this.logger.error("A stream could not be read", { stream, error: describe(error) });
      return false;
    }
  }

  /** What a consumer's subjects for acknowledgements, or for flow control, begin with. */
  prefixOf(kind: "ACK" | "FC", stream: string, consumer: string): WireText {
    return toWire(`$JS.${kind}.${this.qualifier}${stream}.${consumer}.`);
  }

  /** As a client would: logs, streams and the hub may take it too. */
  publish(message: MessageView): void {
    const list = MessageList.of(message);
    this.broker.send(this.broker.registry.route(list, 0)!, list, 0, INTERNAL);
  }

  /** It is published a moment later, since a stream may store it. */
  advise(kind: EventKind, about: About): void {
    const [place, type] = EVENTS[kind], names = [about.stream ?? [], about.consumer ?? []].flat();
    const subject = toWire(["$JS.EVENT", place, ...names].join("."));
    const { broker, domain } = this;
    queueMicrotask(() => {
      const whole = broker.registry.routeOf(subject);
      // Without a domain, the hub's clients would take it for news of the hub's own streams.
      const route = domain ? whole : whole.narrow({ remote: undefined });
      if (route.isEmpty) return;
      const id = crypto.randomUUID(), timestamp = formatTime(Date.now());
      const body = { type: `io.nats.jetstream.${type}`, id, timestamp, ...about, domain };
      broker.send(
        route,
        MessageList.of(composeMessage(subject, JSON.stringify(body))),
        0,
        INTERNAL,
      );
    });
  }

  /** Makes the tap's answer for `filters` count anew, and asks the hub for those it may reach. */
  claim(filters: readonly WireText[], advertised: readonly WireText[]): Disposable {
    const { registry } = this.broker;
    const invalidate = (): void => filters.forEach((filter) => registry.invalidate(filter));
    const ends = this.domain ? advertised.map((filter) => registry.advertise(filter)) : [];
    invalidate();
    return { [Symbol.dispose]: () => [invalidate, ...ends].forEach((end) => end()) };
  }

  /** Calls `watcher` soon after `subject` may have gained its first subscriber, or lost its last. */
  watchInterest(subject: WireText, watcher: () => void): Disposable {
    const watchers = this.#watchers.getOrInsert(subject, new Set()).add(watcher);
    return {
      [Symbol.dispose]: () => {
        if (watchers.delete(watcher) && watchers.size === 0) this.#watchers.delete(subject);
      },
    };
  }

  /** When the link comes or goes, everything changes. */
  #noteChange(filter: WireText): void {
    const subjects = filter === ">"
      ? this.#watchers.keys()
      : this.#watchers.has(filter)
      ? [filter]
      : [];
    for (const subject of subjects) {
      if (this.#changed.size === 0) queueMicrotask(() => this.#tellWatchers());
      this.#changed.add(subject);
    }
  }

  #tellWatchers(): void {
    const changed = [...this.#changed];
    this.#changed.clear();
    for (const subject of changed) {
      for (const watcher of this.#watchers.get(subject) ?? []) watcher();
    }
  }
}
