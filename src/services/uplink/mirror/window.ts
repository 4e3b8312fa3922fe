const MIN_BYTES = 2 << 10, FIRST_BYTES = 4 << 10, MAX_BYTES = 4 << 20;
/** A pull that waits may be answered when the link has long since become slow. */
const MAX_WAITING_BYTES = 64 << 10;
/** The delay that a mirror may add to live traffic. */
const TARGET_DELAY_MS = 200;
const MAX_GROWTH = 4;

/** How many bytes to ask the hub for at once. Nothing on the link overtakes what has been asked for. */
export class Window {
  #bytes = FIRST_BYTES;
  #roundTripMs: number;

  constructor(roundTripMs: number) {
    this.#roundTripMs = roundTripMs;
  }

  bytesFor(pending: number): number {
    return pending > 0 ? this.#bytes : Math.min(this.#bytes, MAX_WAITING_BYTES);
  }

  /** `bytes` came within `tookMs` of the pull, and the hub had them all ready. */
  adapt(bytes: number, tookMs: number): void {
    this.#roundTripMs = Math.min(this.#roundTripMs, tookMs);
    const fitting = bytes * TARGET_DELAY_MS / Math.max(tookMs - this.#roundTripMs, 1);
    const most = Math.min(MAX_GROWTH * this.#bytes, MAX_BYTES);
    this.#bytes = Math.round(Math.max(Math.min(fitting, most), MIN_BYTES));
  }
}
