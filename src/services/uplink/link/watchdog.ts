/** Silence is counted in ticks, so that a stall of this process is not held against the hub. */
export const TICKS_PER_TIMEOUT = 12;
const PING_TICK = 4, PROBE_TICKS = 5, DEAD_TICKS = 2 * PROBE_TICKS;
/** One message must cross at least this fast. */
const MIN_BYTES_PER_MS = 1;

interface Watched {
  /** Whether any byte has come since the last call, or reading is paused. */
  hasStirred(): boolean;
  /** How much the hub must read before it next answers. */
  bytesToNextPong(): number;
  ping(): void;
  /** Whether the hub greets a second connection before `signal` aborts. */
  probe(signal: AbortSignal): Promise<boolean>;
  /** `isReachable` means that the hub is there, and this connection was too slow. */
  onDead(isReachable: boolean): void;
}

/**
 * Tells a dead link from a slow one. Any input is a sign of life. The hub is rightly silent only
 * while it reads one large message, and then a second connection shows whether it is still there.
 */
export class Watchdog {
  readonly #tickMs: number;
  readonly #link: Watched;
  #silentTicks = 0;
  #probe: { readonly control: AbortController; answered: boolean } | undefined;

  constructor(tickMs: number, link: Watched) {
    this.#tickMs = tickMs;
    this.#link = link;
  }

  tick(): void {
    if (this.#link.hasStirred()) {
      this.#silentTicks = 0;
      return this.endProbe();
    }
    if (++this.#silentTicks === PING_TICK) this.#link.ping();
    if (this.#silentTicks % PROBE_TICKS !== 0) return;

    const excusedTicks = this.#link.bytesToNextPong() / MIN_BYTES_PER_MS / this.#tickMs;
    const isReachable = this.#probe?.answered ?? false;
    const isExcused = isReachable && this.#silentTicks < excusedTicks;
    this.endProbe();
    if (this.#silentTicks >= DEAD_TICKS && !isExcused) return this.#link.onDead(isReachable);
    if (excusedTicks <= DEAD_TICKS) return;
    const probe = this.#probe = { control: new AbortController(), answered: false as boolean };
    this.#link.probe(probe.control.signal).then((answered) => probe.answered = answered);
  }

  endProbe(): void {
    this.#probe?.control.abort();
    this.#probe = undefined;
  }
}
