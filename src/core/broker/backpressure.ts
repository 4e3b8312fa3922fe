import type { Outbox } from "../../io/transport/outbox.ts";
import { putRest } from "../../protocols/nats/wire/delivery.ts";
import { BlockPool, type PooledBlock } from "../message/block_pool.ts";
import type { MessageView } from "../message/message_view.ts";
import type { Origin } from "../registry/subscriber.ts";
import { settlesWithin } from "../time/waiting.ts";
import type { Counters, Limits } from "./settings.ts";

/** After one subscriber has used up its time, others get a quarter of it for this long. */
const IMPATIENT_MS = 10_000;
/** When memory is short, bodies from this size on are shared instead of copied. */
const MIN_SHARED_BYTES = 1024;

export interface Consumer {
  readonly outbox: Outbox;
  /** Set while it is above its mark. */
  lag: Lag | undefined;
  cutOff(limit: "maxPending" | "maxTotalPending"): void;
}

export interface Lag {
  /** What publishers wait for. Unset once the consumer has had its time. */
  released: Promise<void> | undefined;
  /** The last publisher that was asked to wait, so that a fan-out asks it once. */
  held: Origin | undefined;
}

/**
 * Decides what happens when subscribers read more slowly than publishers write. One that is above
 * its mark makes its publishers wait, for `maxStallMs` at most. If it has not caught up by then it
 * holds nobody up any longer, and is cut off when its backlog reaches the limit.
 */
export class Backpressure {
  readonly pool: BlockPool = new BlockPool();
  /** All whose backlog can still be dropped, which includes those that are closing. */
  readonly consumers: Set<Consumer> = new Set();

  readonly #limits: Limits;
  readonly #counters: Counters;
  readonly #highBytes: number;
  #impatientUntil = 0;
  #shared: { message: MessageView; serial: number; start: number; body: PooledBlock } | undefined;

  constructor(limits: Limits, counters: Counters) {
    this.#limits = limits;
    this.#counters = counters;
    this.#highBytes = limits.maxPending / 4;
    this.pool.strainedBytes = limits.maxTotalPending / 2;
  }

  /** A backlog that leaves room for a large message, with nobody held up or cut off for it. */
  get restingBytes(): number {
    return this.pool.isStrained ? 0 : this.#highBytes / 4;
  }

  /** Call after adding to a consumer's outbox. */
  check(consumer: Consumer, origin: Origin): void {
    const { pendingBytes } = consumer.outbox;
    if (
      pendingBytes > this.#highBytes || (this.pool.isStrained && pendingBytes > this.#shareBytes)
    ) {
      this.#relieve(consumer, origin);
    }
  }

  /** Copies for a large message's many subscribers could exceed the total limit in one fan-out. */
  shouldShare(message: MessageView): boolean {
    return this.pool.isStrained && message.size >= MIN_SHARED_BYTES;
  }

  /** One copy of `message` from `start` on, for all the outboxes that ask during its fan-out. */
  sharedBody(message: MessageView, start: number): PooledBlock {
    const last = this.#shared, { serial } = message;
    if (last?.message === message && last.serial === serial && last.start === start) {
      return last.body;
    }
    if (last) this.pool.release(last.body);
    else queueMicrotask(() => this.#forgetSharedBody());
    const body = this.pool.take(message.payloadEnd + 2 - start);
    body.shared = true;
    putRest(body, message, start);
    this.#shared = { message, serial, start, body };
    return body;
  }

  #forgetSharedBody(): void {
    this.pool.release(this.#shared!.body);
    this.#shared = undefined;
  }

  /** The mark when memory is short. All could reach it and still leave most of the room free. */
  get #shareBytes(): number {
    return (this.#limits.maxTotalPending - this.pool.lentBytes) / (8 * this.consumers.size);
  }

  #relieve(consumer: Consumer, origin: Origin): void {
    if (consumer.outbox.pendingBytes > this.#limits.maxPending) {
      return consumer.cutOff("maxPending");
    }
    const lag = consumer.lag ??= this.#beginLag(consumer);
    if (lag.released && lag.held !== origin) {
      this.#counters.stalls++;
      lag.held = origin;
      origin.hold(lag.released);
    }
    if (this.pool.lentBytes > this.#limits.maxTotalPending) this.#shed();
  }

  #beginLag(consumer: Consumer): Lag {
    const { outbox } = consumer, now = performance.now();
    const patienceMs = this.#limits.maxStallMs / (now < this.#impatientUntil ? 4 : 1);
    // Time without progress counts, so that subscribers that froze together run out together.
    const stuckMs = outbox.isWriting ? now - outbox.writeStartedAt : 0;
    const waitMs = Math.min(
      patienceMs,
      Math.max(this.#limits.maxStallMs - stuckMs, patienceMs / 8),
    );
    // A block is freed only by its last byte, so when memory is short all must go.
    const leftBytes = this.pool.isStrained ? 0 : outbox.pendingBytes / 8;
    const caughtUp = outbox.taken(leftBytes).then(() => consumer.lag = undefined);
    const released = settlesWithin(caughtUp, waitMs).then((inTime) => {
      lag.released = undefined;
      if (!inTime) this.#impatientUntil = performance.now() + IMPATIENT_MS;
    });
    const lag: Lag = { released, held: undefined };
    return lag;
  }

  /** Cuts off the largest backlogs, and enough of them not to be needed again at once. */
  #shed(): void {
    const largestFirst = [...this.consumers]
      .sort((a, b) => b.outbox.pendingBytes - a.outbox.pendingBytes);
    for (const consumer of largestFirst) {
      if (this.pool.lentBytes <= this.#limits.maxTotalPending * 7 / 8) break;
      if (consumer.outbox.pendingBytes > 0) consumer.cutOff("maxTotalPending");
    }
  }
}
