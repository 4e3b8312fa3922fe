import { Block, free } from "../../core/message/block.ts";
import type { FilterSet } from "../../core/message/filter_set.ts";
import { hashOfSubject } from "../../core/message/subject_index.ts";
import { readWire, type WireText } from "../../core/message/text.ts";
import { withRoom } from "./columns.ts";

/** In place of a subject's id. */
export const NONE = -1;

/** A subject's entry is four whole numbers and then two offsets, which share a cache line. */
const START = 0, LENGTH = 1, HASH = 2, COUNT = 3, INTS = 8;
const FIRST = 2, LAST = 3, FLOATS = 4;
const FIRST_SLOTS = 16, UNUSED = -1;

const spelling = new Block(64);

/**
 * The subjects of one log, outside the heap. An id stays a subject's for as long as that has
 * messages. `firstOf` and `lastOf` are bounds, and exact if the message there still exists.
 */
export class Subjects {
  /** How many have messages. */
  size = 0;
  /** Every id is below this. */
  end = 0;

  #names = new Block(0);
  #ints = new Int32Array(0);
  #floats = new Float64Array(0);
  /** Open addressing. A slot holds an id plus one, or 0. */
  #slots = new Int32Array(FIRST_SLOTS);
  #freeIds: number[] = [];

  get memoryBytes(): number {
    return 4 * INTS * this.end + this.#slots.byteLength + this.#names.length;
  }

  /** It may find one that has no messages left. */
  find(words: DataView, start: number, end: number): number {
    return this.#slots[this.#slotOf(words, start, end, hashOfSubject(words, start, end))] - 1;
  }

  findText(subject: WireText): number {
    spelling.length = 0;
    spelling.grow(subject.length);
    spelling.putWire(subject);
    return this.find(spelling.words, 0, subject.length);
  }

  /** Counts `count` messages, from `first` to `last`, that are newer than all known ones. */
  add(
    words: DataView,
    start: number,
    end: number,
    count: number,
    first: number,
    last: number,
  ): number {
    const hash = hashOfSubject(words, start, end);
    let id = this.#slots[this.#slotOf(words, start, end, hash)] - 1;
    if (id === NONE) id = this.#enter(words, start, end, hash);
    if (this.#ints[INTS * id + COUNT] === 0) {
      this.size++;
      this.#floats[FLOATS * id + FIRST] = first;
    }
    this.#ints[INTS * id + COUNT] += count;
    this.#floats[FLOATS * id + LAST] = last;
    return id;
  }

  removeOne(id: number): void {
    if (--this.#ints[INTS * id + COUNT] === 0) this.size--;
  }

  countOf(id: number): number {
    return id === NONE ? 0 : this.#ints[INTS * id + COUNT];
  }

  firstOf(id: number): number {
    return this.#floats[FLOATS * id + FIRST];
  }

  lastOf(id: number): number {
    return this.#floats[FLOATS * id + LAST];
  }

  setFirst(id: number, offset: number): void {
    this.#floats[FLOATS * id + FIRST] = offset;
  }

  setLast(id: number, offset: number): void {
    this.#floats[FLOATS * id + LAST] = offset;
  }

  nameOf(id: number): WireText {
    const start = this.#ints[INTS * id + START];
    return readWire(this.#names.bytes, start, start + this.lengthOf(id));
  }

  lengthOf(id: number): number {
    return this.#ints[INTS * id + LENGTH];
  }

  putName(id: number, block: Block): void {
    const start = this.#ints[INTS * id + START];
    block.putRange(this.#names.words, start, start + this.lengthOf(id));
  }

  matches(id: number, filters: FilterSet): boolean {
    const start = this.#ints[INTS * id + START];
    return filters.matches(this.#names.bytes, start, start + this.lengthOf(id));
  }

  /** Gives back the memory of the subjects without messages, if they are most. */
  sweep(): void {
    if (this.end - this.#freeIds.length - this.size <= Math.max(this.size, FIRST_SLOTS)) return;
    const ints = this.#ints, old = this.#names, names = this.#names = new Block(0);
    while (this.end > 0 && this.countOf(this.end - 1) === 0) this.end--;
    this.#freeIds = [];
    for (let id = this.end - 1, at = INTS * id; id >= 0; id--, at -= INTS) {
      const start = ints[at + START], length = ints[at + LENGTH];
      if (ints[at + COUNT] === 0) {
        ints[at + START] = UNUSED;
        this.#freeIds.push(id);
      } else {
        ints[at + START] = names.length;
        names.regrow(length);
        names.putRange(old.words, start, start + length);
      }
    }
    free(old.bytes);
    this.#rehash(Math.max(FIRST_SLOTS, 2 ** Math.ceil(Math.log2(3 * this.size + 1))));
  }

  #slotOf(words: DataView, start: number, end: number, hash: number): number {
    const slots = this.#slots, ints = this.#ints, mask = slots.length - 1;
    for (let slot = hash >>> Math.clz32(mask);; slot = (slot + 1) & mask) {
      const at = INTS * (slots[slot] - 1);
      if (at < 0) return slot;
      if (ints[at + HASH] !== hash || ints[at + LENGTH] !== end - start) continue;
      if (isSame(this.#names.words, ints[at + START], words, start, end)) return slot;
    }
  }

  #enter(words: DataView, start: number, end: number, hash: number): number {
    if (this.#isCrowded) this.sweep();
    if (this.#isCrowded) this.#rehash(2 * this.#slots.length);
    const id = this.#freeIds.pop() ?? this.end++, at = INTS * id, names = this.#names;
    if (at >= this.#ints.length) {
      this.#floats = withRoom(this.#floats, FLOATS * 2 * (id + 1));
      this.#ints = new Int32Array(this.#floats.buffer);
    }
    const slot = this.#slotOf(words, start, end, hash), ints = this.#ints;
    ints[at + START] = names.length;
    ints[at + LENGTH] = end - start;
    ints[at + HASH] = hash;
    names.regrow(end - start);
    names.putRange(words, start, end);
    this.#slots[slot] = id + 1;
    return id;
  }

  get #isCrowded(): boolean {
    return 2 * (this.end - this.#freeIds.length) >= this.#slots.length;
  }

  #rehash(length: number): void {
    free(this.#slots);
    const slots = this.#slots = new Int32Array(length), ints = this.#ints, mask = length - 1;
    for (let id = 0; id < this.end; id++) {
      if (ints[INTS * id + START] === UNUSED) continue;
      let slot = ints[INTS * id + HASH] >>> Math.clz32(mask);
      while (slots[slot] !== 0) slot = (slot + 1) & mask;
      slots[slot] = id + 1;
    }
  }
}

function isSame(name: DataView, at: number, words: DataView, start: number, end: number): boolean {
  for (; start + 4 <= end; start += 4, at += 4) {
    if (name.getInt32(at, true) !== words.getInt32(start, true)) return false;
  }
  while (start < end) if (name.getUint8(at++) !== words.getUint8(start++)) return false;
  return true;
}
