import type { MessageView } from "./message_view.ts";

export const NOT_FOUND = -1;

// Secret, so that nobody can prepare subjects that collide.
const [SEED, RANDOM_FACTOR] = crypto.getRandomValues(new Int32Array(2));
const FACTOR = RANDOM_FACTOR | 1, GOLDEN = 0x9e3779b1 | 0;

const FIRST_SLOTS = 16;
/** A table below this size is kept nearly empty, as each collision is a mispredicted branch. */
const ROOMY_SLOTS = 16_384;
/** An entry in the arena is its hash, length and id, then the subject's words. */
const HASH = 0, LENGTH = 1, ID = 2, WORDS = 3;

/**
 * Numbers subjects 0, 1, 2… and finds them again from their bytes, with no string made. Callers
 * keep their values in an array under that id, and bound the index by `size` and `keyBytes`.
 */
export class SubjectIndex {
  /** Open addressing. A slot holds an entry's offset in the arena, or 0. */
  #slots = new Int32Array(FIRST_SLOTS);
  #arena = new Int32Array(4 * FIRST_SLOTS);
  #arenaEnd = 1;
  #size = 0;
  /** The entry that was found last. */
  #recent = 0;
  #isRepeating = false;

  get size(): number {
    return this.#size;
  }

  get keyBytes(): number {
    return 4 * this.#arenaEnd;
  }

  findSubject(message: MessageView): number {
    return this.find(message.words, message.subjectStart, message.subjectEnd);
  }

  find(words: DataView, start: number, end: number): number {
    const last = lastWord(words, start, end), recent = this.#recent;
    // A subject that has just come twice tends to come again, and then needs no hash.
    if (this.#isRepeating && this.#holds(recent, words, start, end, last)) {
      return this.#arena[recent + ID];
    }
    return this.#probe(words, start, end, last);
  }

  #probe(words: DataView, start: number, end: number, last: number): number {
    const slots = this.#slots, arena = this.#arena, mask = slots.length - 1;
    const hash = hashOf(words, start, end, last);
    for (let slot = hash >>> Math.clz32(mask);; slot = (slot + 1) & mask) {
      const entry = slots[slot];
      if (entry === 0) return NOT_FOUND;
      if (arena[entry + HASH] === hash && this.#holds(entry, words, start, end, last)) {
        this.#isRepeating = entry === this.#recent;
        this.#recent = entry;
        return arena[entry + ID];
      }
    }
  }

  #holds(entry: number, words: DataView, start: number, end: number, last: number): boolean {
    const arena = this.#arena;
    if (arena[entry + LENGTH] !== end - start) return false;
    let key = entry + WORDS;
    for (let at = start; at + 4 < end; at += 4) {
      if (arena[key++] !== words.getInt32(at, true)) return false;
    }
    return arena[key] === last;
  }

  /** Adds a subject that `find` did not find, and returns its id. */
  add(words: DataView, start: number, end: number): number {
    const { length } = this.#slots;
    if ((length < ROOMY_SLOTS ? 8 : 2) * this.#size >= length) this.#doubleSlots();
    const entry = this.#arenaEnd, needed = entry + WORDS + 1 + ((end - start) >> 2);
    if (needed > this.#arena.length) {
      const larger = new Int32Array(2 * needed);
      larger.set(this.#arena);
      this.#arena = larger;
    }
    const arena = this.#arena, last = lastWord(words, start, end);
    arena[entry + HASH] = hashOf(words, start, end, last);
    arena[entry + LENGTH] = end - start;
    arena[entry + ID] = this.#size;
    let key = entry + WORDS;
    for (let at = start; at + 4 < end; at += 4) arena[key++] = words.getInt32(at, true);
    arena[key] = last;
    this.#arenaEnd = key + 1;
    this.#place(entry);
    return this.#size++;
  }

  #place(entry: number): void {
    const slots = this.#slots, mask = slots.length - 1;
    let slot = this.#arena[entry + HASH] >>> Math.clz32(mask);
    while (slots[slot] !== 0) slot = (slot + 1) & mask;
    slots[slot] = entry;
  }

  #doubleSlots(): void {
    const old = this.#slots;
    this.#slots = new Int32Array(2 * old.length);
    for (let slot = 0; slot < old.length; slot++) if (old[slot] !== 0) this.#place(old[slot]);
  }
}

export function hashOfSubject(words: DataView, start: number, end: number): number {
  return hashOf(words, start, end, lastWord(words, start, end));
}

/** The last four bytes, which may overlap the word before, or all of a shorter subject. */
function lastWord(words: DataView, start: number, end: number): number {
  if (end - start >= 4) return words.getInt32(end - 4, true);
  let word = 0;
  for (let at = start; at < end; at++) word = word << 8 | words.getUint8(at);
  return word;
}

function hashOf(words: DataView, start: number, end: number, last: number): number {
  let hash = SEED ^ (end - start);
  for (let at = start; at + 4 < end; at += 4) hash = mix(hash, words.getInt32(at, true));
  return Math.imul(mix(hash, last), GOLDEN);
}

// With one multiplication, a flipped top bit could be cancelled whatever the seed.
function mix(hash: number, word: number): number {
  const product = Math.imul(hash ^ word, GOLDEN);
  return Math.imul(product ^ product >>> 15, FACTOR);
}
