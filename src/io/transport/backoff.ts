/** The pauses after failures in a row, which grow by `factor` up to a limit. */
export class Backoff {
  readonly #firstMs: number;
  readonly #maxMs: number;
  readonly #factor: number;
  #failures = 0;

  constructor(firstMs: number, maxMs: number, factor: number = 2) {
    this.#firstMs = firstMs;
    this.#maxMs = maxMs;
    this.#factor = factor;
  }

  nextMs(): number {
    return Math.min(this.#firstMs * this.#factor ** this.#failures++, this.#maxMs);
  }

  reset(): void {
    this.#failures = 0;
  }
}

/** Between half and all of `ms`, so that the peers of a restarted server do not return at once. */
export function jittered(ms: number): number {
  return ms * (1 + Math.random()) / 2;
}

/** Soon after a fresh failure, and rarely after a lasting one, which spares a metered link. */
export function gentleBackoff(maxMs: number): Backoff {
  return new Backoff(200, maxMs, 1.25);
}
