import type { Outbox } from "../../../io/transport/outbox.ts";

/** A PING follows each run of this many bytes. */
const MARK_BYTES = 4 << 10;
/** The least is above MARK_BYTES, so that a full window always has a PONG on its way. */
const MIN_WINDOW_BYTES = 6 << 10, MAX_WINDOW_BYTES = 4 << 20;
/** The delay that background traffic may add to live traffic. */
const TARGET_DELAY_MS = 200;

interface Mark {
  /** All bytes since the mark before, and the background ones among them. */
  readonly bytes: number;
  readonly background: number;
  readonly sentAt: number;
  /** Whether so little was ahead of it that its round trip is the path's own. */
  readonly isClear: boolean;
  onRead?: (wasRead: boolean) => void;
}

/**
 * Follows how far the hub has read, by the PONGs to PINGs placed among the data. A socket cannot
 * tell: the system's buffer takes minutes' worth of a slow link at once, and nothing overtakes
 * what is in there. So background traffic gets a window, which shrinks when the PONGs come late.
 */
export class Pacer {
  /** The time that the last PING took. */
  rttMs: number | undefined = undefined;

  readonly #outbox: Outbox;
  readonly #now: () => number;
  readonly #marks: Mark[] = [];
  #markedBytes = 0;
  #unmarkedBackground = 0;
  #backgroundUnderWay = 0;
  #windowBytes = MIN_WINDOW_BYTES;
  #bestRttMs = Infinity;
  #room: PromiseWithResolvers<boolean> | undefined;

  constructor(outbox: Outbox, now: () => number = () => performance.now()) {
    this.#now = now;
    this.#outbox = outbox;
  }

  get hasRoom(): boolean {
    return this.#backgroundUnderWay < this.#windowBytes;
  }

  /** How much the hub must read before it next answers. */
  get bytesToNextPong(): number {
    return this.#marks[0]?.bytes ?? 0;
  }

  /** Resolves true once there is room, or false at `close`. */
  room(): Promise<boolean> {
    return this.hasRoom ? Promise.resolve(true) : (this.#room ??= Promise.withResolvers()).promise;
  }

  /** Call after each frame, with its size if it is background traffic. */
  onQueued(backgroundBytes: number = 0): void {
    this.#unmarkedBackground += backgroundBytes;
    this.#backgroundUnderWay += backgroundBytes;
    if (this.queuedBytes - this.#markedBytes >= MARK_BYTES) this.ping();
  }

  /** All that has ever been queued. */
  get queuedBytes(): number {
    return this.#outbox.sentBytes + this.#outbox.pendingBytes;
  }

  ping(): void {
    this.#outbox.send("PING\r\n");
    const bytes = this.queuedBytes - this.#markedBytes;
    const isClear = this.#marks.length === 0 && bytes < 2 * MARK_BYTES;
    this.#marks.push({ bytes, background: this.#unmarkedBackground, sentAt: this.#now(), isClear });
    this.#markedBytes += bytes;
    this.#unmarkedBackground = 0;
  }

  /** Resolves true once the hub has read all that is queued now, or false at `close`. */
  allRead(): Promise<boolean> {
    this.ping();
    return new Promise((resolve) => this.#marks.at(-1)!.onRead = resolve);
  }

  onPong(): void {
    const mark = this.#marks.shift();
    if (!mark) return;
    mark.onRead?.(true);
    const rttMs = this.rttMs = this.#now() - mark.sentAt;
    // A path can get longer, and its old time would then keep the window shut for good.
    this.#bestRttMs = mark.isClear ? rttMs : Math.min(this.#bestRttMs, rttMs);
    const spareMs = this.#bestRttMs + TARGET_DELAY_MS - rttMs;
    if (spareMs < 0) {
      this.#windowBytes = Math.max(this.#windowBytes - mark.background / 2, MIN_WINDOW_BYTES);
    } else if (2 * this.#backgroundUnderWay >= this.#windowBytes) {
      // On a slow link one mark's worth would overshoot by far, so it grows by what fits the time.
      const growth = Math.min(mark.background, this.#backgroundUnderWay * spareMs / (rttMs + 1));
      this.#windowBytes = Math.min(this.#windowBytes + growth, MAX_WINDOW_BYTES);
    }
    this.#backgroundUnderWay -= mark.background;
    if (this.hasRoom) this.#wake(true);
  }

  close(): void {
    for (const mark of this.#marks.splice(0)) mark.onRead?.(false);
    this.#wake(false);
  }

  #wake(hasRoom: boolean): void {
    this.#room?.resolve(hasRoom);
    this.#room = undefined;
  }
}
