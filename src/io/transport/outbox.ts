import type { Block } from "../../core/message/block.ts";
import { type BlockPool, PooledBlock, STANDARD_BYTES } from "../../core/message/block_pool.ts";
import { endTurnToCopy, GOOD_WRITE_BYTES, noteCopy, touch, turnToCopy } from "./flush.ts";
import type { Socket } from "./socket.ts";

/** Stands for "no open block". It has no room, so nothing is ever written to it. */
const SEALED = new PooledBlock(0);

/** Frames that many outboxes send, each with its own id in them. */
interface Original {
  readonly block: PooledBlock;
  put(to: Block, id: string): void;
}

/** One outbox's copy of them, which is made only to be written. */
interface Copy {
  readonly length: number;
  readonly original: Original;
  readonly id: string;
}

interface OutboxOptions {
  minBlockBytes?: number;
  /** For an owner that writes between `await`s: its flush waits for every promise that is ready. */
  isPatient?: boolean;
}

interface Waiter {
  position: number;
  resolve(taken: boolean): void;
}

/**
 * The bytes waiting for one socket. One write is in flight while the next gathers, and no timer is
 * involved. A block ends where a frame does, unless a shared body follows it. The outbox has no
 * limit of its own: its owner watches `pendingBytes`.
 */
export class Outbox {
  readonly #pool: BlockPool;
  readonly #minBlockBytes: number;
  readonly #isPatient: boolean;
  #socket: Socket | undefined;
  /** Blocks in order, of which the last may be `#open`. */
  #blocks: (PooledBlock | Copy)[] = [];
  #open = SEALED;
  /** Positions in the stream of all bytes ever queued: where `#open` starts, and how far is sent. */
  #sealedBytes = 0;
  #sentBytes = 0;
  /** How much of the first block is sent. */
  #offset = 0;
  /** The size of the last flush, as a guess at the next. */
  #lastFlushBytes = 0;
  #writeStartedAt = 0;
  #touched = false;
  #writing = false;
  #failed = false;
  #waiters: Waiter[] | undefined;

  /** Without a socket it only gathers, for `discard` to hand over. */
  constructor(pool: BlockPool, socket?: Socket, options: OutboxOptions = {}) {
    this.#pool = pool;
    this.#socket = socket;
    this.#minBlockBytes = options.minBlockBytes ?? 0;
    this.#isPatient = options.isPatient ?? false;
  }

  get pendingBytes(): number {
    return this.#sealedBytes + this.#open.length - this.#sentBytes;
  }

  get sentBytes(): number {
    return this.#sentBytes;
  }

  get startsWithCopy(): boolean {
    return this.#blocks.length > 0 && !(this.#blocks[0] instanceof PooledBlock);
  }

  /** A copy takes no block, so no limit on memory would see a long backlog of them. */
  get takesCopies(): boolean {
    return this.pendingBytes < 2 * GOOD_WRITE_BYTES;
  }

  get isWriting(): boolean {
    return this.#writing;
  }

  /** For how long the write in flight has been so. */
  get stuckMs(): number {
    return this.#writing ? performance.now() - this.#writeStartedAt : 0;
  }

  /** Gives a block with room for `maxBytes`. Write whole frames to it at once, and keep no hold. */
  reserve(maxBytes: number): Block {
    const open = this.#open;
    return open.room >= maxBytes ? open : this.#openBlock(maxBytes, this.#guessBytes());
  }

  /** Like `reserve`, when little or nothing will follow in the block, so spare room would be wasted. */
  reserveExactly(maxBytes: number): Block {
    const open = this.#open;
    return open.room >= maxBytes ? open : this.#openBlock(maxBytes, 0);
  }

  /** Queues wire text or ASCII. */
  send(text: string): void {
    this.reserve(text.length).putWire(text);
  }

  /** Queues what other outboxes send too: whole frames, or the body for the line just written. */
  share(part: PooledBlock | Copy): void {
    this.#seal();
    blockOf(part).holders++;
    this.#blocks.push(part);
    this.#sealedBytes += part.length;
    if (part !== blockOf(part)) noteCopy(this.pendingBytes);
    this.#touch();
  }

  flush(): void {
    this.#touched = false;
    if (this.#writing || !this.#socket || this.#blocks.length === 0) return;
    this.#lastFlushBytes = this.pendingBytes;
    this.#write();
  }

  /** Resolves true once all but `leftBytes` of what is pending now is sent, or false on failure. */
  taken(leftBytes: number = 0): Promise<boolean> {
    if (this.#failed) return Promise.resolve(false);
    if (this.pendingBytes <= leftBytes) return Promise.resolve(true);
    const position = this.#sentBytes + this.pendingBytes - leftBytes;
    return new Promise((resolve) => (this.#waiters ??= []).push({ position, resolve }));
  }

  /** Drops the backlog, but for the block being sent: a frame is never cut. */
  dropBacklog(): void {
    this.#seal();
    const [, second] = this.#blocks, kept = second instanceof PooledBlock && second.shared ? 2 : 1;
    for (const block of this.#blocks.splice(kept)) {
      this.#sealedBytes -= block.length;
      this.#pool.release(blockOf(block));
    }
    this.#wake(Infinity, false);
  }

  /**
   * Ends the outbox, whose socket must be closed. `salvage` is shown each block that is not wholly
   * sent, with the count of its bytes that are.
   */
  discard(salvage?: (bytes: Uint8Array, sentBytes: number) => void): void {
    this.#fail();
    this.#seal();
    const blocks = this.#blocks.splice(0).map(blockOf);
    blocks.forEach((block, i) => salvage?.(block.view(), i === 0 ? this.#offset : 0));
    for (const block of blocks) this.#pool.release(block);
    this.#sealedBytes = this.#sentBytes;
  }

  #guessBytes(): number {
    // In a fan-out all guess alike, so when memory is short nobody borrows far ahead.
    return this.#pool.isStrained
      ? this.pendingBytes / 8
      : Math.max(this.#lastFlushBytes, 2 * this.#open.length, this.#minBlockBytes);
  }

  #openBlock(minBytes: number, guess: number): Block {
    this.#seal();
    this.#open = this.#pool.take(Math.max(minBytes, Math.min(guess, STANDARD_BYTES)));
    this.#blocks.push(this.#open);
    // An open block is always due to be written, so only opening one needs to say so.
    this.#touch();
    return this.#open;
  }

  #touch(): void {
    if (this.#touched || this.#writing) return;
    this.#touched = true;
    touch(this, this.#isPatient);
  }

  /** Makes one block of the copies that come first. */
  #makeCopies(): PooledBlock {
    const blocks = this.#blocks, end = blocks.findIndex((part) => part instanceof PooledBlock);
    const copies = blocks.splice(0, end < 0 ? Infinity : end) as Copy[];
    const block = this.#pool.take(copies.reduce((sum, { length }) => sum + length, 0));
    for (const { original, id } of copies) {
      original.put(block, id);
      this.#pool.release(original.block);
    }
    blocks.unshift(block);
    return block;
  }

  #seal(): void {
    this.#sealedBytes += this.#open.length;
    this.#open = SEALED;
  }

  async #write(): Promise<void> {
    this.#writing = true;
    try {
      while (this.#socket && this.#blocks.length > 0) {
        let block = this.#blocks[0];
        if (block === this.#open) this.#seal();
        this.#writeStartedAt = performance.now();
        if (!(block instanceof PooledBlock)) {
          await turnToCopy();
          endTurnToCopy();
          if (this.#failed) break;
          block = this.#makeCopies();
        }
        const count = await this.#socket.write(block.bytes.subarray(this.#offset, block.length));
        if (this.#failed) break;
        this.#sentBytes += count;
        if ((this.#offset += count) === block.length) {
          this.#offset = 0;
          this.#blocks.shift();
          this.#pool.release(block);
        }
        if (this.#waiters) this.#wake(this.#sentBytes, true);
      }
    } catch {
      // The owner learns of a broken socket from its read loop, which may still have input to read.
      this.#fail();
    }
    this.#writing = false;
  }

  #fail(): void {
    this.#failed = true;
    this.#socket = undefined;
    this.#wake(Infinity, false);
  }

  #wake(position: number, taken: boolean): void {
    const waiting = this.#waiters?.filter((waiter) => {
      if (waiter.position <= position) waiter.resolve(taken);
      return waiter.position > position;
    });
    this.#waiters = waiting?.length ? waiting : undefined;
  }
}

function blockOf(part: PooledBlock | Copy): PooledBlock {
  return part instanceof PooledBlock ? part : part.original.block;
}
