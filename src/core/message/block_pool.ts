import { Block, free } from "./block.ts";

const SMALLEST_BYTES = 512;
/** Sizes double up to this, and go up in steps of it from there. */
export const STANDARD_BYTES = 256 << 10;

export class PooledBlock extends Block {
  /** The outboxes that hold it. */
  holders = 0;
  /** Whether it is a message's body that several outboxes send, each after a line of its own. */
  shared = false;
}

/** Lends write buffers in size classes, so that an idle connection holds none. */
export class BlockPool {
  /** The memory behind all pending output. */
  lentBytes = 0;
  /** Above this, memory is short. */
  strainedBytes = Infinity;
  readonly #idle = new Map<number, PooledBlock[]>();
  readonly #keptBytes: number;
  #idleBytes = 0;

  /** Blocks are kept while there are fewer than `keptBytes` in all, as new ones cost page faults. */
  constructor(keptBytes: number = 8 << 20) {
    this.#keptBytes = keptBytes;
  }

  get isStrained(): boolean {
    return this.lentBytes > this.strainedBytes;
  }

  take(minBytes: number): PooledBlock {
    const capacity = sizeClass(minBytes);
    // A larger one that is at hand is cheaper than a new one, unless memory is short.
    let block = this.#takeIdle(capacity);
    if (!this.isStrained) block ??= this.#takeIdle(2 * capacity) ?? this.#takeIdle(4 * capacity);
    if (!block) {
      // The idle blocks are of sizes that the traffic no longer needs.
      if (this.#isFull) this.trim();
      block = new PooledBlock(capacity);
    }
    this.lentBytes += block.bytes.length;
    block.holders = 1;
    return block;
  }

  release(block: PooledBlock): void {
    if (--block.holders > 0) return;
    const capacity = block.bytes.length;
    this.lentBytes -= capacity;
    block.length = 0;
    block.shared = false;
    if (this.#isFull) return free(block.bytes);
    this.#idleBytes += capacity;
    const idle = this.#idle.get(capacity);
    if (idle) idle.push(block);
    else this.#idle.set(capacity, [block]);
  }

  /** Frees the blocks that nobody is using. */
  trim(): void {
    for (const blocks of this.#idle.values()) for (const { bytes } of blocks) free(bytes);
    this.#idle.clear();
    this.#idleBytes = 0;
  }

  #takeIdle(capacity: number): PooledBlock | undefined {
    const block = this.#idle.get(capacity)?.pop();
    if (block) this.#idleBytes -= capacity;
    return block;
  }

  get #isFull(): boolean {
    return this.#idleBytes > Math.max(this.#keptBytes - this.lentBytes, this.#keptBytes / 8);
  }
}

function sizeClass(bytes: number): number {
  if (bytes <= SMALLEST_BYTES) return SMALLEST_BYTES;
  if (bytes <= STANDARD_BYTES) return 1 << (32 - Math.clz32(bytes - 1));
  return Math.ceil(bytes / STANDARD_BYTES) * STANDARD_BYTES;
}
