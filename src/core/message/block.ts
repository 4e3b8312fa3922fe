import { Buffer } from "node:buffer";
import { utf8Encoder } from "./text.ts";

/** From this length on, making a view and calling `set` beats a loop over words. */
const LONG_RANGE_BYTES = 256;

const CRLF = 0x0a0d;

/** A buffer that frames are written into. The `put` methods trust the caller to have made room. */
export class Block {
  bytes: Uint8Array<ArrayBuffer>;
  words: DataView;
  length = 0;

  constructor(capacity: number) {
    this.bytes = new Uint8Array(capacity);
    this.words = new DataView(this.bytes.buffer);
  }

  get room(): number {
    return this.bytes.length - this.length;
  }

  /** A borrowed view of what has been written. */
  view(): Uint8Array<ArrayBuffer> {
    return this.bytes.subarray(0, this.length);
  }

  /** Makes room for `count` more bytes, at least doubling if it has to move. */
  grow(count: number): void {
    if (count <= this.room) return;
    const written = this.view();
    this.bytes = new Uint8Array(Math.max(this.length + count, 2 * this.bytes.length));
    this.words = new DataView(this.bytes.buffer);
    this.bytes.set(written);
  }

  /** Like `grow`, but it frees the old memory at once, so nobody may hold a view of it. */
  regrow(count: number): void {
    const old = this.bytes;
    this.grow(count);
    if (old !== this.bytes) free(old);
  }

  putByte(byte: number): void {
    this.bytes[this.length++] = byte;
  }

  putUint32(value: number): void {
    this.words.setUint32(this.length, value, true);
    this.length += 4;
  }

  putLineEnd(): void {
    this.words.setUint16(this.length, CRLF, true);
    this.length += 2;
  }

  putBytes(bytes: Uint8Array): void {
    this.bytes.set(bytes, this.length);
    this.length += bytes.length;
  }

  /** Writes wire text or ASCII, a byte for each character. */
  putWire(text: string): void {
    const { bytes, length } = this;
    for (let i = 0; i < text.length; i++) bytes[length + i] = text.charCodeAt(i);
    this.length = length + text.length;
  }

  /** Writes bytes as they are and a string as UTF-8; `size` is its `byteSize`. */
  putData(data: string | Uint8Array, size: number): void {
    if (typeof data !== "string") this.putBytes(data);
    else if (size === data.length && size < 48) this.putWire(data);
    else this.length += utf8Encoder.encodeInto(data, this.bytes.subarray(this.length)).written;
  }

  /** Writes a whole number below 2^31. */
  putDecimal(value: number): void {
    let at = this.length + 1;
    for (let rest = value; rest >= 10; rest = rest / 10 | 0) at++;
    const start = this.length;
    this.length = at;
    for (let rest = value; at > start; rest = rest / 10 | 0) this.bytes[--at] = 48 + rest % 10;
  }

  /** Writes any safe whole number. */
  putLongDecimal(value: number): void {
    if (value < 1e9) return this.putDecimal(value | 0);
    const high = Math.floor(value / 1e9);
    this.putDecimal(high | 0);
    this.putDigits(value - 1e9 * high, 9);
  }

  /** Writes a whole number below 2^31 in `count` digits, with zeros before it. */
  putDigits(value: number, count: number): void {
    const start = this.length;
    let at = this.length += count;
    for (let rest = value | 0; at > start; rest = rest / 10 | 0) this.bytes[--at] = 48 + rest % 10;
  }

  putRange(source: DataView, start: number, end: number): void {
    this.length = copyRange(this.words, this.length, source, start, end);
  }
}

/** Copies part of `source` to `at` without allocating, unless it is long, and gives its end. */
export function copyRange(
  to: DataView,
  at: number,
  source: DataView,
  start: number,
  end: number,
): number {
  const count = end - start, after = at + count;
  if (count < 8 || count >= LONG_RANGE_BYTES) return copyOddRange(to, at, source, start, count);
  // Optimised code keeps these BigInts in registers. Floats could change the bits of a NaN.
  for (; start + 16 < end; start = start + 16 | 0, at = at + 16 | 0) {
    to.setBigInt64(at, source.getBigInt64(start, true), true);
    to.setBigInt64(at + 8 | 0, source.getBigInt64(start + 8 | 0, true), true);
  }
  if (start + 8 < end) to.setBigInt64(at, source.getBigInt64(start, true), true);
  to.setBigInt64(after - 8, source.getBigInt64(end - 8, true), true);
  return after;
}

// Kept apart, so that `copyRange` is small enough to be inlined.
function copyOddRange(
  to: DataView,
  at: number,
  source: DataView,
  start: number,
  count: number,
): number {
  if (count < 8) {
    for (let i = 0; i < count; i++) {
      to.setUint8(at + i, source.getUint8(start + i));
    }
  } else {
    const bytes = new Uint8Array(source.buffer, source.byteOffset + start, count);
    new Uint8Array(to.buffer).set(bytes, to.byteOffset + at);
  }
  return at + count;
}

/** Gives a buffer's memory back at once. V8 would let 64 MiB of dead ones gather first. */
export function free({ buffer }: ArrayBufferView): void {
  (buffer as ArrayBuffer).transfer(0);
}

export function byteSize(data: string | Uint8Array): number {
  return typeof data === "string" ? Buffer.byteLength(data) : data.length;
}

export function wordsOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}
