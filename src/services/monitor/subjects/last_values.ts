import { Block, copyRange } from "../../../core/message/block.ts";
import { COLUMNS, type MessageList } from "../../../core/message/message_list.ts";
import type { Payload } from "./payload.ts";

const { ROW, PAYLOAD_START, PAYLOAD_END } = COLUMNS;
const MIN_SLOT_BYTES = 16, MAX_VALUE_BYTES = 1024;
/** A slot: where it starts, its room, and one more than the payload's size, or 0 if it has none. */
const AT = 0, ROOM = 1, SIZE = 2, SLOT = 3;

/** The start of each subject's newest payload, by the subject's id. A value overwrites the last. */
export class LastValues {
  readonly #maxBytes: number;
  #arena = new Block(0);
  #slots = new Int32Array(0);

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  keep(id: number, { rows, view }: MessageList, index: number): void {
    const start = rows[ROW * index + PAYLOAD_START];
    this.#put(id, view.words, start, rows[ROW * index + PAYLOAD_END] - start);
  }

  forget(id: number): void {
    if (SLOT * id < this.#slots.length) this.#slots[SLOT * id + SIZE] = 0;
  }

  /** Its bytes are borrowed. */
  get(id: number): Payload | undefined {
    const slot = SLOT * id, size = this.#slots[slot + SIZE] - 1, at = this.#slots[slot + AT];
    if (!(size >= 0)) return undefined;
    return { size, bytes: this.#arena.bytes.subarray(at, at + Math.min(size, MAX_VALUE_BYTES)) };
  }

  /** Keeps only the values of `ids`, each under its place in that list. */
  renumber(ids: readonly number[]): void {
    const { words } = this.#arena, slots = this.#slots;
    this.#arena = new Block(0);
    this.#slots = new Int32Array(0);
    for (const [id, old] of ids.entries()) {
      const size = slots[SLOT * old + SIZE] - 1;
      if (size >= 0) this.#put(id, words, slots[SLOT * old + AT], size);
    }
  }

  #put(id: number, from: DataView, start: number, size: number): void {
    const slot = SLOT * id, kept = Math.min(size, MAX_VALUE_BYTES);
    const fits = slot < this.#slots.length && kept <= this.#slots[slot + ROOM];
    if (!fits && !this.#allot(slot, kept)) return this.forget(id);
    copyRange(this.#arena.words, this.#slots[slot + AT], from, start, start + kept);
    this.#slots[slot + SIZE] = size + 1;
  }

  /** Slots grow by doubling, so all that a subject has left behind is less than it holds. */
  #allot(slot: number, size: number): boolean {
    const room = 2 ** Math.ceil(Math.log2(Math.max(size, MIN_SLOT_BYTES))), old = this.#arena;
    const end = old.length + room;
    if (end > this.#maxBytes) return false;
    if (room > old.room) {
      this.#arena = new Block(Math.min(2 * end, this.#maxBytes));
      this.#arena.putBytes(old.view());
    }
    if (slot >= this.#slots.length) {
      const larger = new Int32Array(2 * (slot + SLOT));
      larger.set(this.#slots);
      this.#slots = larger;
    }
    this.#slots[slot + AT] = end - room;
    this.#slots[slot + ROOM] = room;
    this.#arena.length = end;
    return true;
  }
}
