const SMALLEST_BYTES = 512;
/** What this much input causes for one subscriber fits one block of its outbox, and so one write. */
const LARGEST_BYTES = 224 << 10;
/** Up to this size a buffer grows freely. Above it, all connections share one allowance. */
const FREE_BYTES = 8 << 10;
const ALLOWANCE_BYTES = 32 << 20;
const SMALL_READS_TO_SHRINK = 32;
/** A read of such a size is NATS's PING or PONG, or MQTT's PINGREQ: all that an idle peer sends. */
const PING_BYTES = [6, 2];

let allowanceLeft = ALLOWANCE_BYTES;

/** Lowers the process's allowance to `bytes`, and gives a function that restores it. */
export function limitReadBuffers(bytes: number): () => void {
  allowanceLeft -= ALLOWANCE_BYTES - bytes;
  return () => allowanceLeft += ALLOWANCE_BYTES - bytes;
}

/** A connection's one read buffer. It grows while reads fill it, and shrinks when they do not. */
export class ReadBuffer {
  #buffer = new ArrayBuffer(SMALLEST_BYTES);
  #size = SMALLEST_BYTES;
  #smallReads = 0;
  /** How much to read next. Less than the size, if a fan-out multiplies it. */
  #readBytes = SMALLEST_BYTES;

  /** The view to read into. The read detaches it. */
  lend(): Uint8Array<ArrayBuffer> {
    return new Uint8Array(this.#buffer, 0, this.#readBytes);
  }

  isFullAtLargest(chunk: Uint8Array): boolean {
    return chunk.length === LARGEST_BYTES;
  }

  /**
   * Takes the buffer back from a read, and tells whether that read got all it asked for. `load` is
   * the output that the chunk caused, as `flushTouched` gives it.
   */
  recycle(chunk: Uint8Array<ArrayBuffer>, load: number): boolean {
    const filled = chunk.length === this.#readBytes;
    this.#buffer = chunk.buffer;
    if (8 * chunk.length > this.#size) this.#smallReads = 0;
    else this.#smallReads += PING_BYTES.includes(chunk.length) ? SMALL_READS_TO_SHRINK / 2 : 1;

    if (chunk.length === this.#size) this.#resize(Math.min(4 * this.#size, LARGEST_BYTES));
    else if (this.#smallReads >= SMALL_READS_TO_SHRINK) {
      this.#resize(Math.max(SMALLEST_BYTES, 2 ** Math.ceil(Math.log2(2 * chunk.length))));
    }
    const best = load > 0 ? chunk.length / load : Infinity;
    this.#readBytes = Math.max(SMALLEST_BYTES, Math.min(best, this.#size) | 0);
    return filled;
  }

  /** Returns its share of the allowance. */
  free(): void {
    allowanceLeft += charge(this.#size);
  }

  #resize(size: number): void {
    const extra = charge(size) - charge(this.#size);
    this.#smallReads = 0;
    if (size === this.#size || (extra > 0 && extra > allowanceLeft)) return;
    allowanceLeft -= extra;
    this.#size = size;
    // Unlike a new buffer, this frees the old one at once.
    this.#buffer = this.#buffer.transfer(size);
  }
}

function charge(size: number): number {
  return size > FREE_BYTES ? size : 0;
}
