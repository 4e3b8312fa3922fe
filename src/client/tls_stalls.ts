const FREE_STALLS = 3;
const FIRST_PAUSE_MS = 2000, LAST_PAUSE_MS = 30_000;

/**
 * Spaces the attempts on one server whose TLS handshakes stall. Deno keeps a socket that is closed
 * in mid-handshake until the peer hangs up, so each of them may cost a file descriptor.
 */
export class TlsStalls {
  #inARow = 0;
  #dueAt = 0;

  get isPausing(): boolean {
    return performance.now() < this.#dueAt;
  }

  /** Settles as `handshake` does. It has stalled if `signal` aborted first. */
  async watch(handshake: Promise<unknown>, signal: AbortSignal): Promise<void> {
    try {
      await handshake;
    } finally {
      this.#inARow = signal.aborted ? this.#inARow + 1 : 0;
      if (this.#inARow >= FREE_STALLS) {
        const pauseMs = FIRST_PAUSE_MS * 2 ** (this.#inARow - FREE_STALLS);
        this.#dueAt = performance.now() + Math.min(pauseMs, LAST_PAUSE_MS);
      }
    }
  }
}
