import { BlockPool, type PooledBlock } from "../message/block_pool.ts";
import type { Run } from "../message/message_list.ts";
import type { Origin } from "../registry/origin.ts";
import { Lag } from "./lag.ts";
import type { Counters, Limits } from "./settings.ts";

/** After one subscriber has used up its time, others get a quarter of it for this long. */
const IMPATIENT_MS = 10_000;
/** When memory is short, bodies from this size on are shared instead of copied. */
const MIN_SHARED_BYTES = 1024;
const MAX_RUN_BYTES = 64 << 10, MAX_KEPT_BYTES = 40 << 20;

/** What flow control needs of an outbox. */
export interface Output {
  readonly pendingBytes: number;
  /** For how long its socket has taken nothing. */
  readonly stuckMs: number;
  taken(leftBytes?: number): Promise<boolean>;
  dropBacklog(): void;
  discard(): void;
}

export interface Consumer {
  readonly outbox: Output;
  /** Set while it is above its mark. */
  lag: Lag | undefined;
  cutOff(limit: "maxPending" | "maxTotalPending"): void;
}

/**
 * Decides what happens when subscribers read more slowly than publishers write. One that is above
 * its mark makes its publishers wait, for `maxStallMs` at most. If it has not caught up by then it
 * holds nobody up any longer, and is cut off when its backlog reaches the limit.
 */
export class Backpressure {
  readonly pool: BlockPool;
  /** All whose backlog can still be dropped, which includes those that are closing. */
  readonly consumers: Set<Consumer> = new Set();

  readonly #limits: Limits;
  readonly #counters: Counters;
  readonly #highBytes: number;
  #impatientUntil = 0;
  #shared: { run: Run; start: number; end: number; body: PooledBlock } | undefined;

  constructor(limits: Limits, counters: Counters) {
    this.#limits = limits;
    this.#counters = counters;
    this.#highBytes = limits.maxPending / 4;
    this.pool = new BlockPool(Math.min(MAX_KEPT_BYTES, limits.maxTotalPending / 2));
    this.setShort(false);
  }

  /** Memory is short anyway above half of the total limit. */
  setShort(isShort: boolean): void {
    this.pool.strainedBytes = isShort ? 0 : this.#limits.maxTotalPending / 2;
    this.pool.trim();
  }

  /** A backlog that leaves room for a large message, with nobody held up or cut off for it. */
  get restingBytes(): number {
    return this.pool.isStrained ? 0 : this.#highBytes / 4;
  }

  /**
   * How large a run for so many subscribers may get. No limit is looked at within a run, so it takes
   * a small part of what each has left. A block may be twice the size of what it holds.
   */
  roomForRun(subscribers: number): number {
    const { maxPending, maxTotalPending } = this.#limits, { isStrained, lentBytes } = this.pool;
    const shareBytes = (maxTotalPending - lentBytes) / 3 / subscribers;
    return isStrained ? 0 : Math.min(MAX_RUN_BYTES, maxPending / 8, shareBytes) | 0;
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
  shouldShare(run: Run): boolean {
    return this.pool.isStrained && run.count === 1 && run.bodyBytes >= MIN_SHARED_BYTES;
  }

  /** One copy of a lone message in part, for all the outboxes that ask during its fan-out. */
  sharedBody(run: Run, start: number, end: number): PooledBlock {
    const last = this.#shared;
    if (last?.run === run && last.start === start && last.end === end) return last.body;
    if (last) this.pool.release(last.body);
    else queueMicrotask(() => this.#forgetSharedBody());
    const body = this.pool.take(end - start);
    body.shared = true;
    body.putRange(run.messages.view.words, start, end);
    this.#shared = { run, start, end, body };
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
      return this.#cutOff(consumer, "maxPending");
    }
    const lag = consumer.lag ??= this.#beginLag(consumer);
    if (lag.slowDown(origin)) this.#counters.stalls++;
    if (this.pool.lentBytes > this.#limits.maxTotalPending) this.#shed();
  }

  #beginLag(consumer: Consumer): Lag {
    const { outbox } = consumer, now = performance.now();
    const patienceMs = this.#limits.maxStallMs / (now < this.#impatientUntil ? 4 : 1);
    // Time without progress counts, so that subscribers that froze together run out together.
    const waitMs = Math.min(
      patienceMs,
      Math.max(this.#limits.maxStallMs - outbox.stuckMs, patienceMs / 8),
    );
    // A block is freed only by its last byte, so when memory is short all must go.
    const leftBytes = this.pool.isStrained ? 0 : outbox.pendingBytes / 8;
    const caughtUp = outbox.taken(leftBytes).then(() => consumer.lag = undefined);
    return new Lag(caughtUp, waitMs, () => this.#impatientUntil = performance.now() + IMPATIENT_MS);
  }

  #cutOff(consumer: Consumer, limit: "maxPending" | "maxTotalPending"): void {
    this.consumers.delete(consumer);
    consumer.cutOff(limit);
  }

  /** Cuts off the largest backlogs, and enough of them not to be needed again at once. */
  #shed(): void {
    const largestFirst = [...this.consumers]
      .sort((a, b) => b.outbox.pendingBytes - a.outbox.pendingBytes);
    for (const consumer of largestFirst) {
      if (this.pool.lentBytes <= this.#limits.maxTotalPending * 7 / 8) break;
      if (consumer.outbox.pendingBytes > 0) this.#cutOff(consumer, "maxTotalPending");
    }
  }
}
