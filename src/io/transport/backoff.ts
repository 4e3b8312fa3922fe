/** The pauses after failures in a row, which double up to a limit. */
export class Backoff {
  readonly #firstMs: number;
  readonly #maxMs: number;
  #failures = 0;

  constructor(firstMs: number, maxMs: number) {
    this.#firstMs = firstMs;
    this.#maxMs = maxMs;
  }

  nextMs(): number {
    return Math.min(this.#firstMs * 2 ** this.#failures++, this.#maxMs);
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
export function retryDelayMs(failingSince: number, maxMs: number): number {
  return Math.min(Math.max((performance.now() - failingSince) / 4, 200), maxMs);
}
