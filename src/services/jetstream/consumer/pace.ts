import type { ConsumerConfig } from "./config.ts";

/** Holds a consumer to its rate limit, and to the gaps between its messages if it replays those. */
export class Pace {
  readonly #bytesPerMs: number;
  /** Messages up to this offset are replayed with their gaps. */
  readonly #replayedUpTo: number;
  readonly #burstBytes: number;
  /** When the bytes sent so far will have been paid for. */
  #paidAt = 0;
  #last: { stamp: number; sentAt: number } | undefined;

  /** Gives nothing for a consumer that goes as fast as it can. */
  static of(config: ConsumerConfig, lastOffset: number, burstBytes: number): Pace | undefined {
    const { rate_limit_bps: bits = Infinity, replay_policy } = config;
    if (bits === Infinity && replay_policy === "instant") return undefined;
    return new Pace(bits / 8000, replay_policy === "original" ? lastOffset : 0, burstBytes);
  }

  private constructor(bytesPerMs: number, replayedUpTo: number, burstBytes: number) {
    this.#bytesPerMs = bytesPerMs;
    this.#replayedUpTo = replayedUpTo;
    this.#burstBytes = burstBytes;
  }

  /** The earliest time for a message. */
  timeFor(offset: number, stamp: number, bytes: number): number {
    const last = offset <= this.#replayedUpTo ? this.#last : undefined;
    const byRate = this.#paidAt + Math.min(bytes - this.#burstBytes, 0) / this.#bytesPerMs;
    return Math.max(
      this.#bytesPerMs < Infinity ? byRate : 0,
      last ? last.sentAt + stamp - last.stamp : 0,
    );
  }

  note(stamp: number, bytes: number, now: number): void {
    this.#paidAt = Math.max(this.#paidAt, now) + bytes / this.#bytesPerMs;
    this.#last = { stamp, sentAt: now };
  }
}
