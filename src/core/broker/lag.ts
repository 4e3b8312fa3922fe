import type { Origin } from "../registry/origin.ts";
import { settlesWithin } from "../time/waiting.ts";

/** A receiver's spell of being behind. Publishers wait for it, but only for so long. */
export class Lag {
  /** Unset once the receiver has had its time. */
  #released: Promise<void> | undefined;
  /** The last publisher that was asked to wait, so that a fan-out asks it once. */
  #held: Origin | undefined;

  constructor(caughtUp: Promise<unknown>, waitMs: number, onOverdue?: () => void) {
    this.#released = settlesWithin(caughtUp, waitMs).then((inTime) => {
      this.#released = this.#held = undefined;
      if (!inTime) onOverdue?.();
    });
  }

  get isOverdue(): boolean {
    return this.#released === undefined;
  }

  /** Tells whether `origin` was newly asked to wait. */
  slowDown(origin: Origin): boolean {
    if (!this.#released || origin === this.#held) return false;
    this.#held = origin;
    origin.hold(this.#released);
    return true;
  }
}
