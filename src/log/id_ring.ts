import { Block } from "../core/message/block.ts";
import { readWire, type WireText } from "../core/message/text.ts";

const PAGE_ENTRIES = 512, FIRST_SLOTS = 16;
/** An entry's numbers in its page. */
const OFFSET = 0, TIME = 1, KEY_END = 2, HASH = 3, FIELDS = 4;

// Secret, so that nobody can prepare ids that collide.
const [SEED] = crypto.getRandomValues(new Int32Array(1));

interface Page {
  readonly keys: Block;
  readonly numbers: Float64Array;
}

/**
 * A queue of message ids, each with an offset and a time, that can also be searched. Entries are
 * numbered from 1 as they are added. They lie outside the heap, which a million objects would fill.
 */
export class IdRing {
  /** The oldest entry, and the one after the newest. */
  first = 1;
  end = 1;

  readonly #pages: Page[] = [];
  /** The entry that the first page begins with. */
  #pageStart = 1;
  /** Open addressing. A slot holds the newest entry of a key, or 0. */
  #slots = new Float64Array(FIRST_SLOTS);

  get size(): number {
    return this.end - this.first;
  }

  /** The newest entry with that key, or 0. */
  find(key: WireText): number {
    return this.#slots[this.#slotOf(key, hashOf(key))];
  }

  offsetOf(entry: number): number {
    return this.#field(entry, OFFSET);
  }

  timeOf(entry: number): number {
    return this.#field(entry, TIME);
  }

  keyOf(entry: number): WireText {
    const { bytes } = this.#pageOf(entry).keys;
    return readWire(bytes, this.#keyStart(entry), this.#field(entry, KEY_END));
  }

  push(key: WireText, offset: number, time: number): void {
    if (2 * this.size >= this.#slots.length) this.#resize(2 * this.#slots.length);
    const entry = this.end++, hash = hashOf(key), at = FIELDS * this.#placeOf(entry);
    if (entry - this.#pageStart === this.#pages.length * PAGE_ENTRIES) {
      const keys = new Block(PAGE_ENTRIES * key.length);
      this.#pages.push({ keys, numbers: new Float64Array(FIELDS * PAGE_ENTRIES) });
    }
    const { keys, numbers } = this.#pageOf(entry);
    keys.length = this.#keyStart(entry);
    keys.grow(key.length);
    keys.putWire(key);
    numbers[at + OFFSET] = offset;
    numbers[at + TIME] = time;
    numbers[at + KEY_END] = keys.length;
    numbers[at + HASH] = hash;
    this.#slots[this.#slotOf(key, hash)] = entry;
  }

  dropNewest(): void {
    this.#unlist(--this.end);
  }

  dropOldest(): void {
    this.#unlist(this.first++);
    if (this.first - this.#pageStart < PAGE_ENTRIES) return;
    this.#pages.shift();
    this.#pageStart = this.first;
    const { length } = this.#slots;
    if (length > FIRST_SLOTS && 16 * this.size < length) this.#resize(length / 2);
  }

  /** The slot that holds the key, or the free one where it belongs. */
  #slotOf(key: WireText, hash: number): number {
    const slots = this.#slots, mask = slots.length - 1;
    for (let slot = hash & mask;; slot = (slot + 1) & mask) {
      const entry = slots[slot];
      if (entry === 0 || (this.#field(entry, HASH) === hash && this.keyOf(entry) === key)) {
        return slot;
      }
    }
  }

  /** Frees its slot, and moves up the entries that had to pass over it. */
  #unlist(entry: number): void {
    const slots = this.#slots, mask = slots.length - 1;
    let gap = this.#field(entry, HASH) & mask;
    for (; slots[gap] !== entry; gap = (gap + 1) & mask) if (slots[gap] === 0) return;
    for (let slot = (gap + 1) & mask; slots[slot] !== 0; slot = (slot + 1) & mask) {
      const displacement = (slot - this.#field(slots[slot], HASH)) & mask;
      if (displacement < ((slot - gap) & mask)) continue;
      slots[gap] = slots[slot];
      gap = slot;
    }
    slots[gap] = 0;
  }

  #resize(length: number): void {
    const old = this.#slots, slots = this.#slots = new Float64Array(length), mask = length - 1;
    for (const entry of old) {
      if (entry === 0) continue;
      let slot = this.#field(entry, HASH) & mask;
      while (slots[slot] !== 0) slot = (slot + 1) & mask;
      slots[slot] = entry;
    }
  }

  #keyStart(entry: number): number {
    return this.#placeOf(entry) === 0 ? 0 : this.#field(entry - 1, KEY_END);
  }

  #field(entry: number, field: number): number {
    return this.#pageOf(entry).numbers[FIELDS * this.#placeOf(entry) + field];
  }

  #pageOf(entry: number): Page {
    return this.#pages[(entry - this.#pageStart) / PAGE_ENTRIES | 0];
  }

  #placeOf(entry: number): number {
    return (entry - this.#pageStart) & (PAGE_ENTRIES - 1);
  }
}

function hashOf(key: WireText): number {
  let hash = SEED;
  for (let at = 0; at < key.length; at++) {
    hash = Math.imul(hash ^ key.charCodeAt(at), 0x9e3779b1);
    hash ^= hash >>> 15;
  }
  return hash & 0x3fffffff;
}
