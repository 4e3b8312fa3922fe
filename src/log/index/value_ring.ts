import { Block } from "../../core/message/block.ts";
import { offsetAt, sizeAt } from "../format.ts";
import { type IndexedMessage, viewMessage } from "./indexed_message.ts";

/** A record may take this part of the ring. */
const LARGEST_SHARE = 1 / 256;

/**
 * The records that were last looked up by subject, which would otherwise cost a system call each.
 * A ticket counts all bytes ever written, so it tells by itself whether its record is still there.
 */
export class ValueRing {
  readonly #capacity: number;
  /** Made at first use. Its pages take no memory before they are written. */
  #block: Block | undefined = undefined;
  /** The ticket of the block's first byte in this round. No ticket is 0. */
  #base: number;

  constructor(capacity: number) {
    this.#base = this.#capacity = Math.floor(capacity);
  }

  /** Gives a ticket, or 0 for a record that is too large. */
  keep({ words, recordStart }: IndexedMessage): number {
    const block = this.#block ??= new Block(this.#capacity), size = sizeAt(words, recordStart);
    if (size > LARGEST_SHARE * this.#capacity) return 0;
    if (size > block.room) {
      this.#base += this.#capacity;
      block.length = 0;
    }
    block.putRange(words, recordStart, recordStart + size);
    return this.#base + block.length - size;
  }

  /** Gives nothing if the record has been overwritten, or is that of another offset. */
  recall(ticket: number, offset: number): IndexedMessage | undefined {
    const block = this.#block, at = ticket - this.#base;
    if (ticket === 0 || at < block!.length - this.#capacity) return undefined;
    const start = (at < 0 ? at + this.#capacity : at) | 0, { bytes, words } = block!;
    return offsetAt(words, start) === offset ? viewMessage(bytes, words, start) : undefined;
  }
}
