// Decides whose parcel is next. It holds only sequences: the parcels themselves stay at the hub.
import type { Logger } from "../../core/logger.ts";
import { describe } from "../../core/message/errors.ts";
import { type Backoff, gentleBackoff } from "../../io/transport/backoff.ts";

/** Parcels in hand at once. Lanes that have failed take turns apart, so that they delay no other. */
const WORKERS = 8, RETRY_WORKERS = 4;
const MAX_RETRY_MS = 5000;
/** The logger thins out a burst of warnings, so a lane that still waits says so again. */
const REMINDER_MS = 60_000;
/** Subjects with parcels to unpack, and again those whose place is remembered afterwards. */
const MAX_SUBJECTS = 100_000;

/** The sequences of the parcel stream at which one subject may still have parcels. */
export interface Stretch {
  readonly subject: string;
  next: number;
  last: number;
}

/** One log of one relay. It has a subject for each run of that relay. */
interface Lane {
  readonly name: string;
  readonly stretches: Map<string, Stretch>;
  problem?: { text: string; backoff: Backoff; toldAt: number };
}

interface Pool {
  readonly queue: Set<Lane>;
  freeWorkers: number;
}

interface LaneWork {
  /**
   * Unpacks the first parcel of `stretch`, unless that lies past `upTo`. Resolves with the sequence
   * to go on from, or with undefined if there is no parcel.
   */
  step(stretch: Readonly<Stretch>, upTo: number): Promise<number | undefined>;
  /** Without a link every lane fails, which is no news about any of them. */
  isConnected(): boolean;
  readonly logger: Logger;
}

/** Works through each lane in order, and through different lanes side by side. */
export class Lanes implements AsyncDisposable {
  readonly #work: LaneWork;
  readonly #lanes = new Map<string, Lane>();
  /** Where finished subjects ended, the least recent first. */
  readonly #places = new Map<string, number>();
  readonly #fresh: Pool = { queue: new Set(), freeWorkers: WORKERS };
  readonly #retries: Pool = { queue: new Set(), freeWorkers: RETRY_WORKERS };
  readonly #turns = new Set<Promise<void>>();
  readonly #timers = new Set<ReturnType<typeof setTimeout>>();
  #subjects = 0;
  #stopped = false;

  constructor(work: LaneWork) {
    this.#work = work;
  }

  /** Where `subject` was left, if it has nothing to unpack and is remembered. */
  placeOf(subject: string): number | undefined {
    return this.#places.get(subject);
  }

  /** A subject that is already there keeps its own `next`. False means that there is no room. */
  add(name: string, { subject, next, last }: Stretch): boolean {
    const known = this.#lanes.get(name), stretch = known?.stretches.get(subject);
    if (stretch) stretch.last = Math.max(stretch.last, last);
    if (stretch || next > last) return true;
    if (this.#subjects === MAX_SUBJECTS) return false;
    const lane = known ?? { name, stretches: new Map() };
    lane.stretches.set(subject, { subject, next, last });
    this.#subjects++;
    this.#places.delete(subject);
    this.#lanes.set(name, lane);
    // Later, so that subjects which are added together are taken in their order.
    if (!known) queueMicrotask(() => this.#enqueue(lane, this.#fresh));
    return true;
  }

  /** Resolves once the parcels in hand are done. */
  async [Symbol.asyncDispose](): Promise<void> {
    this.#stopped = true;
    for (const timer of this.#timers) clearTimeout(timer);
    await Promise.all(this.#turns);
  }

  #enqueue(lane: Lane, pool: Pool): void {
    pool.queue.add(lane);
    this.#dispatch(pool);
  }

  #dispatch(pool: Pool): void {
    for (const lane of pool.queue) {
      if (this.#stopped || pool.freeWorkers === 0) return;
      pool.queue.delete(lane);
      pool.freeWorkers--;
      const turn = this.#takeTurn(lane).then(() => {
        this.#turns.delete(turn);
        pool.freeWorkers++;
        this.#reschedule(lane);
        this.#dispatch(pool);
      });
      this.#turns.add(turn);
    }
  }

  /** One parcel, so that a long backlog holds up nobody either. */
  async #takeTurn(lane: Lane): Promise<void> {
    const { logger } = this.#work;
    const [stretch, second] = [...lane.stretches.values()].sort((a, b) => a.next - b.next);
    try {
      const { last } = stretch;
      const next = await this.#work.step({ ...stretch }, second?.next ?? Infinity);
      // Finding none moves nothing on, since a new leader may not have caught up yet.
      stretch.next = next ?? stretch.next;
      if (lane.problem) logger.info("Unpacking has resumed", { lane: lane.name });
      lane.problem = undefined;
      if (next === undefined ? stretch.last === last : next > stretch.last) {
        this.#finish(lane, stretch);
      }
    } catch (error) {
      this.#report(lane, describe(error));
    }
  }

  #report(lane: Lane, text: string): void {
    const now = performance.now();
    const problem = lane.problem ??= {
      text: "",
      backoff: gentleBackoff(MAX_RETRY_MS),
      toldAt: now,
    };
    if (text === problem.text && now - problem.toldAt < REMINDER_MS) return;
    if (!this.#work.isConnected()) return;
    Object.assign(problem, { text, toldAt: now });
    this.#work.logger.warn("Unpacking is waiting, and the hub keeps the data", {
      cause: text,
      lane: lane.name,
    });
  }

  #finish(lane: Lane, { subject, next }: Stretch): void {
    lane.stretches.delete(subject);
    this.#subjects--;
    this.#places.set(subject, next);
    if (this.#places.size > MAX_SUBJECTS) this.#places.delete(this.#places.keys().next().value!);
  }

  #reschedule(lane: Lane): void {
    if (lane.stretches.size === 0 || this.#stopped) return void this.#lanes.delete(lane.name);
    if (!lane.problem) return this.#enqueue(lane, this.#fresh);
    const timer = setTimeout(() => {
      this.#timers.delete(timer);
      this.#enqueue(lane, this.#retries);
    }, lane.problem.backoff.nextMs());
    this.#timers.add(timer);
  }
}
