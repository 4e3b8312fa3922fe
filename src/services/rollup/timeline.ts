import { type Clock, isCredible, STEP_MS } from "../../io/storage/clock.ts";

/** How fast time runs while it waits for a wall clock that was set back. */
const CATCH_UP_RATE = 0.9;
const HOUR_MS = 36e5;
/** Catching up with more would take over ten days. */
const MAX_AHEAD_MS = 24 * HOUR_MS;
/** A clock that is behind at the start gets this long to be set, unless the gap is absurd. */
const UNSET_CLOCK_GRACE_MS = HOUR_MS, ABSURD_MS = 365 * 24 * HOUR_MS;

/**
 * The wall clock, made never to go back or stand still: the first would repeat windows, and the
 * second would keep them open. When the wall clock is set back, this runs slow until they meet.
 */
export class Timeline {
  /** Since the epoch, as of the last update. */
  now: number;
  elapsed: number;

  readonly #clock: Clock;
  #wall: number;
  /** Until then, by `elapsed`, an earlier run's time is trusted over the wall clock. */
  #graceEnd = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.now = this.#wall = clock.wall();
    this.elapsed = clock.elapsed();
  }

  get aheadMs(): number {
    return Math.floor(this.now - this.#wall);
  }

  /** Like `update`, but reads the second clock only once a millisecond. */
  refresh(): void {
    if (this.#clock.wall() !== this.#wall) this.update();
  }

  update(): void {
    const elapsed = this.#clock.elapsed(), wall = this.#clock.wall();
    const passedMs = elapsed - this.elapsed;
    if (Math.abs(wall - this.#wall - passedMs) >= STEP_MS) this.#graceEnd = 0;
    this.now = Math.max(wall, this.now + CATCH_UP_RATE * passedMs);
    this.#wall = wall;
    this.elapsed = elapsed;
  }

  /** Carries on from an earlier run. The downtime is unknown, as the clock may have been set. */
  resume(now: number): void {
    this.update();
    this.now = Math.max(this.now, now);
    this.#graceEnd = this.elapsed + UNSET_CLOCK_GRACE_MS;
  }

  /** Goes back to a wall clock that is too far behind to wait for, and tells whether it did. */
  rewindIfFarAhead(): boolean {
    const limitMs = this.elapsed < this.#graceEnd ? ABSURD_MS : MAX_AHEAD_MS;
    if (this.aheadMs <= limitMs || !isCredible(this.#wall)) return false;
    this.now = this.#wall;
    return true;
  }
}
