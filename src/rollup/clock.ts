/** The two clocks of a machine, in milliseconds. */
export interface Clock {
  /** Since the epoch. It may jump either way. */
  wall(): number;
  /** Since any moment. It never jumps. */
  elapsed(): number;
}

export const systemClock: Clock = { wall: Date.now, elapsed: () => performance.now() };

/** How fast time runs while it waits for a wall clock that was set back. */
const CATCH_UP_RATE = 0.9;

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
    const elapsed = this.#clock.elapsed();
    this.#wall = this.#clock.wall();
    this.now = Math.max(this.#wall, this.now + CATCH_UP_RATE * (elapsed - this.elapsed));
    this.elapsed = elapsed;
  }

  /** Carries on from an earlier run, which stopped at `now`, `aheadMs` before its wall clock. */
  resume(now: number, aheadMs: number): void {
    this.update();
    const downtime = Math.max(0, this.#wall - (now - aheadMs));
    this.now = Math.max(this.now, now + CATCH_UP_RATE * downtime);
  }
}
