import { Block } from "../../core/message/block.ts";
import { offsetAt, sizeAt } from "../format.ts";
import { resized } from "./columns.ts";
import { type IndexedMessage, viewMessage } from "./indexed_message.ts";

const LEAST_BYTES = 4 << 20, MAX_RECORD_BYTES = 16 << 10;

/**
 * The records that were last looked up by subject, which would otherwise cost a system call each.
 * A ticket counts the rounds too, so it tells by itself whether its record is still there.
 */
export class ValueRing {
  readonly #maxBytes: number;
  readonly #block = new Block(0);
  /** The ticket of the block's first byte in this round. No ticket is 0. */
  #base: number;

  constructor(maxBytes: number) {
    this.#base = this.#maxBytes = Math.floor(maxBytes);
  }

  /** Gives a ticket, or 0. The ring grows only as far as it takes to hold `usefulBytes`. */
  keep({ words, recordStart }: IndexedMessage, usefulBytes: number): number {
    const block = this.#block, size = sizeAt(words, recordStart);
    if (size > Math.min(MAX_RECORD_BYTES, this.#maxBytes)) return 0;
    if (size > block.room) {
      const wanted = Math.floor(Math.min(LEAST_BYTES + 1.1 * usefulBytes, this.#maxBytes));
      if (wanted > block.bytes.length + MAX_RECORD_BYTES || block.length === 0) {
        block.bytes = resized(block.bytes, Math.min(wanted, 2 * block.bytes.length + LEAST_BYTES));
        block.words = new DataView(block.bytes.buffer);
      } else {
        this.#base += this.#maxBytes;
        block.length = 0;
      }
    }
    block.putRange(words, recordStart, recordStart + size);
    return this.#base + block.length - size;
  }

  /** Gives nothing if the record has been overwritten, or is that of another offset. */
  recall(ticket: number, offset: number): IndexedMessage | undefined {
    const { bytes, words, length } = this.#block, at = ticket - this.#base;
    if (ticket === 0 || at < length - this.#maxBytes) return undefined;
    const start = (at < 0 ? at + this.#maxBytes : at) | 0;
    return offsetAt(words, start) === offset ? viewMessage(bytes, words, start) : undefined;
  }
}
