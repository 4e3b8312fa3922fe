import { RelayError } from "../../../core/message/errors.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import { startsWith } from "../../../core/message/subject.ts";
import { fromWire, toWire, type WireText } from "../../../core/message/text.ts";
import { pause } from "../../../core/time/waiting.ts";
import {
  createEphemeral,
  type Delivery,
  deliveryOf,
} from "../../../protocols/nats/jetstream/consumers.ts";
import { forbidden, type JetStreamRequester } from "../../../protocols/nats/jetstream/requester.ts";
import { headerIn, headersOf } from "../../jetstream/headers.ts";
import { NANOS_PER_MS } from "../../jetstream/json.ts";
import { unwrapDelivery } from "../link/frames.ts";
import { randomToken } from "../link/inbound.ts";
import type { HubStream } from "./origin.ts";
import { Window } from "./window.ts";

/** These two are all that an idle mirror costs between checks, so they are long. */
const HEARTBEAT_MS = 600_000, EXPIRY_MS = 6 * 3_600_000;
/** With no pull waiting for this long, the hub forgets the consumer. */
const INACTIVE_MS = 60_000;
const SILENCE_MS = 2000, TICK_MS = 500;
const MAX_BATCH = 1_000_000;
/** A pull ends so when it has had its bytes or its time. */
const PULL_ENDED = /^NATS\/1\.0 (408|409 (Message Size|Batch Completed))/;

export interface Query {
  readonly origin: HubStream;
  /** With none, everything. More than one needs nats-server 2.10. */
  readonly filters: readonly string[];
  readonly from: number;
  /** It goes in place of `from`. */
  readonly startTime?: string;
  readonly headersOnly?: boolean;
}

export interface Sink {
  /** The message is borrowed. If this throws, the requester ends. */
  take(message: MessageView, delivery: Delivery): void;
  /** Set while no more should be asked for. */
  congestion?(): Promise<unknown> | undefined;
}

/** A hub stream's messages in their order, from a sequence on. */
export interface Messages extends Disposable {
  /** How many the hub last said were still to come. */
  readonly pending: number;
  /** The hub has nothing more for it up to this sequence. */
  readonly passed: number;
  start(sink: Sink): void;
}

interface Pull {
  readonly reply: WireText;
  /** 0 asks for one message of any size. */
  readonly bytes: number;
  readonly sentAt: number;
  receivedBytes: number;
  /** Whether the hub has run out of messages meanwhile, so that its time says nothing of the link. */
  hasWaited: boolean;
}

/**
 * A consumer at the hub that needs no acknowledgements and lasts for one requester. It proves by
 * the deliveries' numbers that none is missing, and ends the requester at any doubt.
 */
export class Feed implements Messages {
  pending: number;
  passed: number;

  readonly #hub: JetStreamRequester;
  /** The stream's and the consumer's, as subjects have them. */
  readonly #names: string;
  readonly #origin: HubStream;
  readonly #window: Window;
  readonly #closing = new AbortController();
  readonly #ended: AbortSignal;
  #inbox: { prefix: WireText; close(): void } | undefined;
  /** The newest. Not set while the next one waits for room. */
  #pull: Pull | undefined;
  #pulls = 0;
  #serial = 0;
  /** Counts what was heard and asked, which is cheaper than to read the clock each time. */
  #signs = 0;

  static async open(hub: JetStreamRequester, query: Query): Promise<Feed> {
    const { origin, filters, from, startTime, headersOnly } = query, started = performance.now();
    const name = `skerry-${randomToken()}`;
    const { num_pending, cluster } = await createEphemeral(
      hub,
      { stream: origin.name, name },
      filters,
      {
        ...startTime
          ? { deliver_policy: "by_start_time", opt_start_time: startTime }
          : { deliver_policy: "by_start_sequence", opt_start_seq: from },
        ack_policy: "none",
        headers_only: headersOnly,
        inactive_threshold: INACTIVE_MS * NANOS_PER_MS,
        mem_storage: true,
        num_replicas: 1,
      },
    );
    const window = new Window(performance.now() - started);
    const feed = new Feed(hub, query, name, window, num_pending);
    if (!origin.laggards.includes(cluster?.leader ?? "")) return feed;
    feed[Symbol.dispose]();
    throw broken("it was put on a replica that is behind");
  }

  private constructor(
    hub: JetStreamRequester,
    { origin, from }: Query,
    name: string,
    window: Window,
    pending: number,
  ) {
    this.#hub = hub;
    this.#origin = origin;
    this.#names = `${origin.name}.${name}`;
    this.#window = window;
    this.pending = pending;
    this.passed = from - 1;
    this.#ended = AbortSignal.any([hub.signal, this.#closing.signal]);
  }

  start(sink: Sink): void {
    this.#inbox = this.#hub.transport.openInbox((message) => {
      try {
        if (!this.#ended.aborted) this.#receive(message, sink);
      } catch (error) {
        this.#hub.fail(error);
      }
    });
    this.#pullNext(sink, 0);
    this.#watch().catch((error) => this.#hub.fail(error));
  }

  [Symbol.dispose](): void {
    this.#closing.abort();
    this.#inbox?.close();
    // If this does not arrive, the hub forgets the consumer a little later.
    this.#hub.transport.send(toWire(`${this.#hub.api}.CONSUMER.DELETE.${this.#names}`), "");
  }

  #receive(message: MessageView, sink: Sink): void {
    const { subjectStart: start, subjectEnd: end } = message, reply = this.#pull?.reply;
    const isNewest = reply?.length === end - start && startsWith(message.bytes, start, end, reply);
    const pull = isNewest ? this.#pull : undefined;
    // No less than the hub counts, which says nothing when a message just fills a pull.
    const bytes = message.size + message.payloadStart - message.subjectStart;
    this.#signs++;
    if (!unwrapDelivery(message)) return this.#receiveStatus(headersOf(message), pull, sink);
    const delivery = deliveryOf(message.bytes, message.replyStart, message.replyEnd);
    if (delivery.serial !== ++this.#serial) throw broken("a delivery was lost");
    if (this.#mayHaveLeapt(message, delivery)) throw broken("a rollup may have moved it on");
    this.pending = delivery.pending;
    this.passed = delivery.seq;
    sink.take(message, delivery);
    if (!pull) return;
    pull.receivedBytes += bytes;
    // The next goes out halfway, so that the link does not stand still for a round trip.
    if (2 * pull.receivedBytes >= pull.bytes) this.#pullNext(sink, bytes);
    else pull.hasWaited ||= this.pending === 0;
  }

  /** nats-server 2.9.10 moves every consumer that is behind up to a new rollup, past all between. */
  #mayHaveLeapt(message: MessageView, { seq, pending }: Delivery): boolean {
    const { isOld, lastSeq, name } = this.#origin;
    return isOld && pending > 0 && seq > Math.max(lastSeq, this.passed + 1) &&
      (name.startsWith("OBJ_") || headerIn(headersOf(message), "Nats-Rollup") !== undefined);
  }

  #receiveStatus(headers: WireText, pull: Pull | undefined, sink: Sink): void {
    if (headers.startsWith("NATS/1.0 100")) {
      const last = (what: string): number => Number(headerIn(headers, `Nats-Last-${what}`));
      if (last("Consumer") !== this.#serial) throw broken("a delivery was lost");
      this.passed = Math.max(this.passed, last("Stream") || 0);
    } else if (!PULL_ENDED.test(headers)) {
      throw broken(`it says "${fromWire(headers).slice("NATS/1.0 ".length, 200).split("\r")[0]}"`);
    } else if (pull) {
      const isTooSmall = pull.receivedBytes === 0 && headers.startsWith("NATS/1.0 409");
      this.#pullNext(sink, isTooSmall ? Infinity : 0);
    }
  }

  /** `likelyBytes` is a guess at the size of the next message. */
  #pullNext(sink: Sink, likelyBytes: number): void {
    const last = this.#pull;
    if (last && last.receivedBytes > 0 && !last.hasWaited) {
      this.#window.adapt(last.receivedBytes, performance.now() - last.sentAt);
    }
    this.#pull = undefined;
    this.#sendPull(sink, likelyBytes).catch((error) => this.#hub.fail(error));
  }

  async #sendPull(sink: Sink, likelyBytes: number): Promise<void> {
    const hub = this.#hub, subject = toWire(`${hub.api}.CONSUMER.MSG.NEXT.${this.#names}`);
    for (let congestion; !this.#ended.aborted && (congestion = sink.congestion?.());) {
      await congestion;
    }
    if (this.#ended.aborted) return;
    const room = this.#window.bytesFor(this.pending), bytes = likelyBytes > room ? 0 : room;
    const reply = this.#inbox!.prefix + (++this.#pulls).toString(36) as WireText,
      hasWaited = this.pending === 0;
    const payload = JSON.stringify({
      batch: bytes > 0 ? MAX_BATCH : 1,
      max_bytes: bytes,
      expires: EXPIRY_MS * NANOS_PER_MS,
      idle_heartbeat: HEARTBEAT_MS * NANOS_PER_MS,
    });
    this.#signs++;
    this.#pull = { reply, bytes, sentAt: performance.now(), receivedBytes: 0, hasWaited };
    if (await hub.tell({ subject, payload, reply }) !== "sent") throw forbidden(subject);
  }

  /** A slow link must not pass for a dead consumer, so two round trips come before the verdict. */
  async #watch(): Promise<void> {
    const ended = this.#ended, hub = this.#hub;
    for (let signs = 0, silentMs = 0; !ended.aborted; await pause(TICK_MS, ended)) {
      silentMs = signs === this.#signs && this.#pull ? silentMs + TICK_MS : 0;
      signs = this.#signs;
      if (silentMs < (this.pending > 0 ? SILENCE_MS : 1.1 * HEARTBEAT_MS)) continue;
      await hub.flush();
      await pause(SILENCE_MS / 2, ended);
      await hub.flush();
      if (signs === this.#signs && !ended.aborted) throw broken("it has fallen silent");
    }
  }
}

/** A new consumer is likely to mend it. */
export function broken(why: string): RelayError {
  return new RelayError("connection_lost", `The mirror's consumer at the hub is of no use: ${why}`);
}
