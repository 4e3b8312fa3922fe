// The frames of a load, and the check of each delivery. Nothing here comes from src/, so a fault
// in the relay's parser cannot hide itself.
import { Buffer } from "node:buffer";

/** A payload starts with its publisher and its number in that publisher's sequence. */
const STAMP_BYTES = 8;
/** From this length on, one native comparison beats a loop over words. */
const LONG_RANGE_BYTES = 512;

function wordsOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Frames of one length, side by side. Number `n` of a sequence goes to subject `n % subjects`. */
export class Frames {
  readonly bytes: Buffer;
  readonly frameBytes: number;
  readonly #words: DataView;
  readonly #stampAt: number;
  readonly #count: number;

  /** In place of `op`, a function may give all of each frame before its payload. */
  constructor(
    op: "PUB" | "MSG" | ((i: number) => string),
    count: number,
    subjects: number,
    size: number,
  ) {
    const line = typeof op === "function"
      ? op
      : (i: number): string =>
        `${op} load.${`${i % subjects}`.padStart(5, "0")}${op === "MSG" ? " 1" : ""} ${size}\r\n`;
    // The period is prime, so that bytes which have slipped by a word or a block do not match.
    const payload = Uint8Array.from({ length: size }, (_, i) => i % 251), end = Buffer.from("\r\n");
    this.bytes = Buffer.concat(
      Array.from({ length: count }, (_, i) => [Buffer.from(line(i)), payload, end]).flat(),
    );
    this.#words = wordsOf(this.bytes);
    this.#stampAt = line(0).length;
    this.#count = count;
    this.frameBytes = this.bytes.length / count;
  }

  /** Stamps `count` frames from number `first` on, and gives a borrowed view of them. */
  stamp(publisher: number, first: number, count: number): Uint8Array {
    const start = first % this.#count * this.frameBytes;
    for (let i = 0, at = start + this.#stampAt; i < count; i++, at += this.frameBytes) {
      this.#words.setInt32(at, publisher, true);
      this.#words.setInt32(at + 4, first + i, true);
    }
    return this.bytes.subarray(start, start + count * this.frameBytes);
  }

  /** Throws unless every byte of the frame at `at` is right, then shows its stamp to `ledger`. */
  check(words: DataView, at: number, ledger: Ledger): void {
    const stampAt = this.#stampAt, restAt = stampAt + STAMP_BYTES;
    const number = words.getInt32(at + stampAt + 4, true);
    const model = (number & 0x7fffffff) % this.#count * this.frameBytes;
    if (
      !this.#same(words, at, model, stampAt) ||
      !this.#same(words, at + restAt, model + restAt, this.frameBytes - restAt)
    ) {
      throw new Error("A delivery differs from what was published");
    }
    ledger.record(words.getInt32(at + stampAt, true), number);
  }

  #same(words: DataView, at: number, model: number, count: number): boolean {
    if (count >= LONG_RANGE_BYTES) {
      const run = new Uint8Array(words.buffer, words.byteOffset + at, count);
      return Buffer.compare(run, this.bytes.subarray(model, model + count)) === 0;
    }
    const own = this.#words, last = count - 8;
    for (let i = 0; i < last; i += 8) {
      if (words.getBigInt64(at + i, true) !== own.getBigInt64(model + i, true)) return false;
    }
    return words.getBigInt64(at + last, true) === own.getBigInt64(model + last, true);
  }
}

/** What one subscriber has had. It throws at a message that is missing, repeated or out of order. */
export class Ledger {
  readonly #next: Int32Array;
  readonly #taken: Uint8Array[] | undefined;

  /** The members of a queue group share `taken`: for each publisher, a bit for each message. */
  constructor(publishers: number, taken?: Uint8Array[]) {
    this.#next = new Int32Array(publishers);
    this.#taken = taken;
  }

  record(publisher: number, number: number): void {
    const next = this.#next[publisher];
    if (!(this.#taken ? number >= next : number === next)) {
      throw new Error(`Message ${number} of publisher ${publisher} came in place of ${next}`);
    }
    this.#next[publisher] = number + 1;
    if (!this.#taken) return;
    const bits = this.#taken[publisher], bit = 1 << (number & 7);
    if (bits[number >> 3] & bit) throw new Error(`Message ${number} went to two queue members`);
    bits[number >> 3] |= bit;
  }
}
