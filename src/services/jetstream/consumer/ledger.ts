import type { Cursor } from "../../../log/index/cursor.ts";
import { NANOS_PER_MS } from "../json.ts";
import type { EventKind } from "../site.ts";
import { limitOf } from "../stream/config.ts";
import { type ConsumerConfig, MAX_ACK_PENDING } from "./config.ts";

/** In a stream with limits, nothing depends on an abandoned message, so only so many are remembered. */
const MAX_ABANDONED = 10_000;
/** A search for overdue messages is put off by a millisecond for each so many that it looks at. */
const SEARCHED_PER_MS = 1000;

interface Owner {
  /** Whether a message stays only until it is settled. */
  readonly isConsuming: boolean;
  tickAt(time: number): void;
  consumed(offset: number): void;
  advise(kind: EventKind, fields: Record<string, unknown>): void;
}

/** A consumer's unsettled messages: when each is overdue, and what an acknowledgement does to it. */
export class Ledger {
  readonly cursor: Cursor;
  maxPending = Infinity;

  readonly #owner: Owner;
  #settlesAll = false;
  #maxDeliveries = Infinity;
  /** How long each delivery of a message has. The last holds for all later ones. */
  #waitsMs: number[] = [];
  #samplePercent = 0;
  /** Those that are to be delivered again. The queue may also have some that no longer are. */
  readonly #overdue = new Set<number>();
  #queue: number[] = [];
  #queueStart = 0;
  #searchAt = Infinity;

  constructor(cursor: Cursor, owner: Owner) {
    this.cursor = cursor;
    this.#owner = owner;
  }

  get overdue(): number {
    return this.#overdue.size;
  }

  get isFull(): boolean {
    return this.cursor.pending.size >= this.maxPending;
  }

  /** When the last unsettled message will be overdue. */
  get lastDueAt(): number {
    const { pending } = this.cursor;
    let last = 0;
    for (let at = pending.start; at < pending.end; at++) {
      if (pending.deliveriesAt(at) > 0) last = Math.max(last, pending.dueAt(at));
    }
    return last;
  }

  configure(
    { ack_policy, ack_wait = 0, backoff, max_deliver, max_ack_pending, sample_freq }:
      ConsumerConfig,
  ): void {
    const { pending } = this.cursor, old = this.#waitsMs;
    this.#settlesAll = ack_policy === "all";
    this.#maxDeliveries = limitOf(max_deliver);
    this.maxPending = Math.min(limitOf(max_ack_pending), MAX_ACK_PENDING);
    this.#waitsMs = (backoff ?? [ack_wait]).map((wait) => wait / NANOS_PER_MS);
    this.#samplePercent = Number.parseInt(sample_freq ?? "0");
    const changeMs = this.#waitsMs[0] - (old[0] ?? this.#waitsMs[0]);
    for (let at = pending.start; changeMs !== 0 && at < pending.end; at++) {
      if (pending.deliveriesAt(at) > 0) this.cursor.postpone(at, pending.dueAt(at) + changeMs);
    }
    if (pending.size > 0) this.#searchBy(0);
  }

  deliver(offset: number, now: number): void {
    const dueAt = now + this.#waitsMs[0];
    this.cursor.deliver(offset, dueAt);
    if (dueAt < this.#searchAt) this.#searchBy(dueAt);
  }

  /** The place of the next message to be delivered again, or -1. */
  nextOverdue(): number {
    const { pending } = this.cursor;
    for (; this.#overdue.size > 0; this.#queueStart++) {
      const offset = this.#queue[this.#queueStart];
      if (!this.#overdue.has(offset)) continue;
      const place = pending.find(offset);
      if (pending.deliveriesAt(place) < this.#maxDeliveries) return place;
      this.#abandon(place);
    }
    return -1;
  }

  deliverAgain(place: number, now: number): void {
    const { pending } = this.cursor, dueAt = now + this.#waitAfter(pending.deliveriesAt(place) + 1);
    this.#overdue.delete(pending.offsetAt(place));
    this.cursor.deliverAgain(place, dueAt);
    this.#searchBy(dueAt);
  }

  acknowledge(offset: number, now: number): void {
    const { cursor } = this, { pending } = cursor, place = pending.find(offset);
    if (place >= 0 && this.#samplePercent > 100 * Math.random()) {
      const sentAt = pending.dueAt(place) - this.#waitAfter(pending.deliveriesAt(place));
      const ack_time = Math.round(Math.max(now - sentAt, 0) * NANOS_PER_MS);
      this.#advise("acknowledged", place, { ack_time });
    }
    this.#settle(offset, place);
  }

  terminate(offset: number, reason: string | undefined): void {
    const place = this.cursor.pending.find(offset);
    if (place >= 0) this.#advise("terminated", place, { reason });
    this.#settle(offset, place);
  }

  /** With no delay, the message is overdue at once. */
  decline(offset: number, now: number, delayMs: number): void {
    const place = this.cursor.pending.find(offset);
    if (place < 0) return;
    this.#advise("naked", place, {});
    this.#postpone(place, now + delayMs);
    if (delayMs <= 0) this.#enqueue(offset);
  }

  /** For when those who were given the messages can no longer be reached. */
  declineAll(): void {
    const { pending } = this.cursor;
    for (let at = pending.start; at < pending.end; at++) {
      if (pending.deliveriesAt(at) > 0) this.#postpone(at, 0);
    }
  }

  extend(offset: number, now: number): void {
    const { pending } = this.cursor, place = pending.find(offset);
    if (place >= 0) this.#postpone(place, now + this.#waitAfter(pending.deliveriesAt(place)));
  }

  needs(offset: number): boolean {
    return this.cursor.pending.find(offset) >= 0 || this.cursor.abandoned?.has(offset) === true;
  }

  /** True if the message was unsettled. */
  noteRemoved(offset: number): boolean {
    const { cursor } = this, place = cursor.pending.find(offset);
    cursor.settleAbandoned(offset);
    if (place < 0) return false;
    this.#advise("terminated", place, { reason: "Unacknowledged message was deleted" });
    this.#overdue.delete(offset);
    cursor.settle(place);
    return true;
  }

  /** Gives how many were unsettled. */
  clear(): number {
    const { cursor } = this, { pending } = cursor, { size } = pending;
    while (pending.size > 0) cursor.settle(pending.start);
    for (const offset of cursor.abandoned ?? []) cursor.settleAbandoned(offset);
    this.#overdue.clear();
    return size;
  }

  /** Finds the messages that have become overdue, and gives the time to look again. */
  tick(now: number): number {
    const { pending } = this.cursor;
    if (now < this.#searchAt) return this.#searchAt;
    let next = Infinity;
    for (let at = pending.start; at < pending.end; at++) {
      const deliveries = pending.deliveriesAt(at), dueAt = pending.dueAt(at);
      if (deliveries === 0 || this.#overdue.has(pending.offsetAt(at))) continue;
      if (dueAt > now) next = Math.min(next, dueAt);
      else if (deliveries < this.#maxDeliveries) this.#enqueue(pending.offsetAt(at));
      else this.#abandon(at);
    }
    pending.shrink();
    return this.#searchAt = Math.max(next, now + pending.size / SEARCHED_PER_MS);
  }

  #settle(offset: number, place: number): void {
    const { cursor } = this, { pending } = cursor;
    if (this.#settlesAll) {
      while (pending.size > 0 && pending.offsetAt(pending.start) <= offset) {
        this.#settleOne(pending.start);
      }
      for (const each of cursor.abandoned ?? []) if (each <= offset) this.#settleAbandoned(each);
    } else if (place >= 0) this.#settleOne(place);
    else this.#settleAbandoned(offset);
  }

  #settleOne(place: number): void {
    const offset = this.cursor.pending.offsetAt(place);
    if (this.#overdue.size > 0) this.#overdue.delete(offset);
    this.cursor.settle(place);
    this.#owner.consumed(offset);
  }

  #settleAbandoned(offset: number): void {
    if (this.cursor.settleAbandoned(offset)) this.#owner.consumed(offset);
  }

  #abandon(place: number): void {
    const { cursor } = this, offset = cursor.pending.offsetAt(place);
    this.#owner.advise("maxDeliveries", {
      stream_seq: offset,
      deliveries: cursor.pending.deliveriesAt(place),
    });
    this.#overdue.delete(offset);
    cursor.abandon(place);
    if (cursor.abandoned!.size > MAX_ABANDONED && !this.#owner.isConsuming) {
      cursor.settleAbandoned(offset);
    }
  }

  #enqueue(offset: number): void {
    const overdue = this.#overdue;
    if (this.#queue.length > 2 * overdue.size + 16) {
      this.#queue = [...overdue];
      this.#queueStart = 0;
    }
    this.#queue.push(offset);
    overdue.add(offset);
  }

  #postpone(place: number, dueAt: number): void {
    this.#overdue.delete(this.cursor.pending.offsetAt(place));
    this.cursor.postpone(place, dueAt);
    this.#searchBy(dueAt);
  }

  #searchBy(time: number): void {
    this.#searchAt = Math.min(this.#searchAt, time);
    this.#owner.tickAt(this.#searchAt);
  }

  #waitAfter(deliveries: number): number {
    return this.#waitsMs[Math.min(deliveries, this.#waitsMs.length) - 1];
  }

  #advise(kind: EventKind, place: number, fields: Record<string, unknown>): void {
    const { pending } = this.cursor;
    this.#owner.advise(kind, {
      consumer_seq: pending.numberAt(place),
      stream_seq: pending.offsetAt(place),
      deliveries: pending.deliveriesAt(place),
      ...fields,
    });
  }
}
