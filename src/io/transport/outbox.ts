import type { Block } from "../../core/message/block.ts";
import { type BlockPool, PooledBlock, STANDARD_BYTES } from "../../core/message/block_pool.ts";
import { yieldToEventLoop } from "../../core/time/waiting.ts";
import type { Socket } from "./socket.ts";

/** Stands for "no open block". It has no room, so nothing is ever written to it. */
const SEALED = new PooledBlock(0);

const touched: Outbox[] = [];
let flushIsDue = false;

/** Tokio, under Deno, gives a task this many operations in a turn, and defers the rest. */
export const WRITES_PER_TURN = 128;

/** Whether an outbox has been given a copy though it had enough for a good write already. */
let hasCopiesEnough = false;
let waitingForTurn = 0;

/**
 * The further turns it will take to start the writes of a flush made now. Copies do not count while
 * more input could still join them, since all that an outbox has at its turn goes in one write.
 */
export function turnsToFlush(): number {
  let writes = hasCopiesEnough ? waitingForTurn : 0;
  for (let i = 0; i < touched.length; i++) {
    if (hasCopiesEnough || !touched[i].startsWithCopy) writes++;
  }
  hasCopiesEnough = false;
  return Math.floor(writes / WRITES_PER_TURN);
}

/** Promises that `flushTouched` will be called before the event loop next runs. */
export function beginGathering(): void {
  flushIsDue = true;
}

/** Output beyond this leaves the CPU's cache before it is written, unless the writes would be tiny. */
const GOOD_FLUSH_BYTES = 1 << 20, GOOD_WRITE_BYTES = 60 << 10;

/** Writes below this size cost more in calls than in copying. */
const SMALL_WRITE_BYTES = 16 << 10;

/** Whether a flush now would be many small writes, which more input could make larger. */
export function isFlushScattered(): boolean {
  const bytes = touched.reduce((sum, outbox) => sum + outbox.pendingBytes, 0);
  return touched.length > 4 && bytes < touched.length * SMALL_WRITE_BYTES;
}

/** Starts a write for each outbox that has gained bytes. Returns their size, with 1 as the best. */
export function flushTouched(): number {
  const goodBytes = Math.max(GOOD_FLUSH_BYTES, touched.length * GOOD_WRITE_BYTES);
  let bytes = 0;
  for (let i = 0; i < touched.length; i++) {
    bytes += touched[i].pendingBytes;
    touched[i].flush();
  }
  touched.length = 0;
  flushIsDue = false;
  return bytes / goodBytes;
}

let thisTurn: Promise<void> | undefined, nextTurn: Promise<void> | undefined, copies = 0;

/** Lets only so many copies be made in a turn, so that those of the next reuse their blocks. */
function turnToCopy(): Promise<void> | undefined {
  if (copies++ % WRITES_PER_TURN === 0) {
    thisTurn = nextTurn;
    nextTurn = Promise.resolve(thisTurn).then(yieldToEventLoop);
  }
  return thisTurn;
}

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
    hasCopiesEnough ||= part !== blockOf(part) && this.pendingBytes > GOOD_WRITE_BYTES;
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
    touched.push(this);
    // Touching `process` loads 2 MiB, which a plain relay is spared.
    if (!flushIsDue) (this.#isPatient ? process.nextTick : queueMicrotask)(flushTouched);
    flushIsDue = true;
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
          waitingForTurn++;
          await turnToCopy();
          waitingForTurn--;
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
