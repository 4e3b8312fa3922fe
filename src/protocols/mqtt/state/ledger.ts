import { MAX_PACKET_ID } from "../wire/codes.ts";
import { type Kept, OVERHEAD_BYTES, type Store } from "./store.ts";

/** Some messages of a queue, with the sequence numbers from `first` on. */
export interface Slice {
  readonly kept: Kept;
  readonly first: number;
  readonly flags: number;
  readonly identifier: number;
  /** Set while a crash could still give their packet ids to others. */
  unsynced?: Promise<unknown>;
}

/** A packet id follows from the sequence number, so it is as durable as the message. */
export const packetIdOf = (sequence: number): number => sequence % MAX_PACKET_ID + 1;

/**
 * The messages with QoS 1 or 2 that one session is owed, numbered in order. Clients acknowledge in
 * order too, so three numbers nearly always say it all.
 */
export class Ledger {
  /** The first that is not settled, the next to be sent, and the next to be added. */
  floor = 0;
  next = 0;
  end = 0;
  /** The first that no connection was sent. */
  unseen = 0;
  inFlight = 0;
  bytes = 0;
  /** Those that are settled ahead of their turn, and those whose PUBREC has come. */
  early: Set<number> | undefined = undefined;
  released: Set<number> | undefined = undefined;

  readonly #store: Store;
  readonly #keepsSent: boolean;
  #slices: Slice[] = [];
  /** Places in the slices: of the oldest that is held, and of the one that `next` was last in. */
  #oldest = 0;
  #current = 0;

  /** Only a session that may have another connection `keepsSent` messages, to send them again. */
  constructor(store: Store, keepsSent: boolean) {
    this.#store = store;
    this.#keepsSent = keepsSent;
  }

  get unsettled(): number {
    return this.end - this.floor - (this.early?.size ?? 0);
  }

  get unsent(): number {
    return this.end - this.next;
  }

  /** The slice that holds `next`, which must be below `end`. */
  get current(): Slice {
    const slices = this.#slices;
    let at = Math.max(this.#current, this.#oldest);
    while (slices[at].first + slices[at].kept.count <= this.next) at++;
    return slices[this.#current = at];
  }

  /** For one that is empty. */
  startAt(sequence: number): void {
    this.floor = this.next = sequence;
    this.end = this.unseen = sequence;
  }

  slices(): Slice[] {
    return this.#slices.slice(this.#oldest);
  }

  /** How many more may be sent to a client that takes `window` at a time. */
  room(window: number): number {
    return Math.max(0, Math.min(window - this.inFlight, this.floor + MAX_PACKET_ID - this.next));
  }

  add(kept: Kept, flags: number, identifier: number): Slice {
    const slice = { kept, first: this.end, flags, identifier };
    this.#store.hold(kept);
    this.#slices.push(slice);
    this.bytes += OVERHEAD_BYTES + kept.packed.length;
    this.end += kept.count;
    return slice;
  }

  markSent(count: number): void {
    this.inFlight += count;
    this.next += count;
    this.unseen = Math.max(this.unseen, this.next);
  }

  /** The unsettled message that was sent with this packet id, or -1. */
  sequenceOf(id: number): number {
    const { floor } = this,
      sequence = floor + (id - packetIdOf(floor) + MAX_PACKET_ID) % MAX_PACKET_ID;
    return sequence < this.unseen && !this.early?.has(sequence) ? sequence : -1;
  }

  /** False means that it was ahead of its turn. */
  settle(sequence: number): boolean {
    if (sequence < this.next) this.inFlight--;
    this.released?.delete(sequence);
    if (sequence > this.floor) {
      (this.early ??= new Set()).add(sequence);
      return false;
    }
    do this.floor++; while (this.early?.delete(this.floor));
    if (this.next < this.floor) this.next = this.floor;
    return true;
  }

  /** Settles all before `floor`, and lets go of the slices that are then of no more use. */
  advance(floor: number = this.floor): void {
    if (floor > this.floor) {
      this.next = this.floor = Math.min(floor, this.end);
      for (const set of [this.early, this.released]) {
        for (const sequence of set ?? []) if (sequence < floor) set!.delete(sequence);
      }
      // Those of a damaged record count as settled, and no acknowledgement will come for them.
      while (this.early?.delete(this.floor)) this.next = ++this.floor;
    }
    const slices = this.#slices, needed = this.#keepsSent ? this.floor : this.next;
    for (let slice; (slice = slices[this.#oldest]); this.#oldest++) {
      if (slice.first + slice.kept.count > needed) break;
      this.#store.release(slice.kept);
      this.bytes -= OVERHEAD_BYTES + slice.kept.packed.length;
      delete slices[this.#oldest];
    }
    if (this.#oldest === 0 || 2 * this.#oldest < slices.length) return;
    this.#slices = slices.slice(this.#oldest);
    this.#current = Math.max(0, this.#current - this.#oldest);
    this.#oldest = 0;
  }

  /** All that is unsettled will be sent again. */
  rewind(): void {
    this.next = this.floor;
    this.inFlight = this.#current = 0;
  }
}
