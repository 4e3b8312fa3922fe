// The layout of a segment file, which docs/internals/log-format.md describes.
import { crc32 } from "node:zlib";
import { Block, wordsOf } from "../core/message/block.ts";
import { MessageView } from "../core/message/message_view.ts";
import { readWire, type WireText } from "../core/message/text.ts";
import { FROM_HUB } from "./types.ts";

export const FORMAT_VERSION = 1;

const MAGIC = "SKLG";
const HEADER = { version: 4, epoch: 8, marker: 16, base: 20, end: 26, stamp: 32, checksum: 36 };
export const SEGMENT_HEADER_BYTES = 40;

/** What all of a log's files share. */
export interface Identity {
  readonly epoch: string;
  /** In every record, to find the next one after damage. Secret, so that no payload can pose as one. */
  readonly marker: number;
}

export interface SegmentHeader extends Identity {
  readonly base: number;
  /** If compaction wrote it, the offset after the last that it stands for. Otherwise 0. */
  readonly compactedEnd: number;
  /** Random, and repeated in its index, which thereby cannot be taken for another file's. */
  readonly stamp: number;
}

export function encodeSegmentHeader(header: SegmentHeader): Uint8Array {
  const block = new Block(SEGMENT_HEADER_BYTES), { bytes, words } = block;
  block.putWire(MAGIC);
  words.setUint32(HEADER.version, FORMAT_VERSION, true);
  bytes.set(Uint8Array.fromHex(header.epoch), HEADER.epoch);
  words.setUint32(HEADER.marker, header.marker, true);
  setUint48(words, HEADER.base, header.base);
  setUint48(words, HEADER.end, header.compactedEnd);
  words.setUint32(HEADER.stamp, header.stamp, true);
  words.setUint32(HEADER.checksum, crc32(bytes.subarray(0, HEADER.checksum)), true);
  return bytes;
}

/** Needs no checksum, since a later format may keep that elsewhere. 0 if it is no segment. */
export function segmentVersion(bytes: Uint8Array): number {
  if (bytes.length < HEADER.epoch || readWire(bytes, 0, MAGIC.length) !== MAGIC) return 0;
  return wordsOf(bytes).getUint32(HEADER.version, true);
}

/** Undefined if it is damaged. */
export function decodeSegmentHeader(bytes: Uint8Array): SegmentHeader | undefined {
  if (bytes.length < SEGMENT_HEADER_BYTES) return undefined;
  const words = wordsOf(bytes), checksum = crc32(bytes.subarray(0, HEADER.checksum));
  if (words.getUint32(HEADER.checksum, true) !== checksum) return undefined;
  return {
    epoch: bytes.subarray(HEADER.epoch, HEADER.marker).toHex(),
    marker: words.getUint32(HEADER.marker, true),
    base: getUint48(words, HEADER.base),
    compactedEnd: getUint48(words, HEADER.end),
    stamp: words.getUint32(HEADER.stamp, true),
  };
}

/** Where a record's fields are. Its id, subject, headers and payload follow. */
const MARKER = 4, SIZE = 8, OFFSET = 12, TIME = 18, COUNT = 24;
const SUBJECT_SIZE = 26, HEADERS_SIZE = 28, FLAGS = 32, ID_SIZE = 33;
export const RECORD_HEAD_BYTES = 34;

/** A record's flags, beside those of types.ts. A mirror leaves out the offsets that it does not copy. */
export const ENVELOPE = 2, FOLLOWS_GAP = 32;

export function recordSize(message: MessageView, id: WireText): number {
  return RECORD_HEAD_BYTES + id.length + message.subjectEnd - message.subjectStart + message.size;
}

/** Adds a record to `block`. The many arguments spare an object for each message. */
export function putRecord(
  block: Block,
  marker: number,
  message: MessageView,
  /** Of its first message. */
  offset: number,
  /** How many offsets it takes: 1, or an envelope's count. */
  count: number,
  time: number,
  flags: number,
  id: WireText,
): void {
  const size = recordSize(message, id);
  block.regrow(size);
  const { words, length: at } = block;
  words.setUint32(at + MARKER, marker, true);
  words.setUint32(at + SIZE, size, true);
  setUint48(words, at + OFFSET, offset);
  setUint48(words, at + TIME, time);
  words.setUint16(at + COUNT, count, true);
  words.setUint16(at + SUBJECT_SIZE, message.subjectEnd - message.subjectStart, true);
  words.setUint32(at + HEADERS_SIZE, message.headerSize, true);
  words.setUint8(at + FLAGS, flags);
  words.setUint8(at + ID_SIZE, id.length);
  block.length += RECORD_HEAD_BYTES;
  block.putWire(id);
  block.putRange(message.words, message.subjectStart, message.subjectEnd);
  block.putRange(message.words, message.headerStart, message.payloadEnd);
  words.setUint32(at, crc32(block.bytes.subarray(at + MARKER, at + size)), true);
}

export const markerAt = (words: DataView, at: number): number => words.getUint32(at + MARKER, true);
export const sizeAt = (words: DataView, at: number): number => words.getUint32(at + SIZE, true);
export const offsetAt = (words: DataView, at: number): number => getUint48(words, at + OFFSET);
export const timeAt = (words: DataView, at: number): number => getUint48(words, at + TIME);
export const countAt = (words: DataView, at: number): number => words.getUint16(at + COUNT, true);

export const flagsAt = (words: DataView, at: number): number => words.getUint8(at + FLAGS);

/** Sets a view, which already points at the record's buffer, on the record's message. */
export function viewRecord(message: MessageView, at: number): void {
  const { words } = message, start = at + RECORD_HEAD_BYTES + words.getUint8(at + ID_SIZE);
  message.subjectStart = start;
  message.subjectEnd = message.headerStart = start + words.getUint16(at + SUBJECT_SIZE, true);
  message.payloadStart = message.headerStart + words.getUint32(at + HEADERS_SIZE, true);
  message.payloadEnd = at + sizeAt(words, at);
}

export function checksumHolds(bytes: Uint8Array, words: DataView, at: number): boolean {
  return words.getUint32(at, true) === crc32(bytes.subarray(at + MARKER, at + sizeAt(words, at)));
}

/** Whether `bytes` are one whole record, in which only the stated size is wrong. */
export function isWholeButForSize(bytes: Uint8Array): boolean {
  const mended = bytes.slice(), words = wordsOf(mended);
  words.setUint32(SIZE, mended.length, true);
  return checksumHolds(mended, words, 0);
}

/**
 * One plain message, or one unopened envelope, whose checksum has held. Its bytes are the reader's
 * to keep. It makes views and strings only when asked.
 */
export class StoredRecord {
  readonly offset: number;
  readonly count: number;
  /** Its stamp, until it is handed to a reader with its arrival in milliseconds since 1970. */
  time: number;
  /** What it takes on disk. */
  readonly size: number;
  readonly words: DataView;
  readonly #bytes: Uint8Array;
  readonly #at: number;

  constructor(bytes: Uint8Array, words: DataView, at: number) {
    this.offset = offsetAt(words, at);
    this.count = countAt(words, at);
    this.time = timeAt(words, at);
    this.size = sizeAt(words, at);
    this.words = words;
    this.#bytes = bytes;
    this.#at = at;
  }

  /** If so, `payload` is the envelope, and the subject and headers are its carrier's. */
  get isEnvelope(): boolean {
    return (this.#bytes[this.#at + FLAGS] & ENVELOPE) !== 0;
  }

  get flags(): number {
    return this.#bytes[this.#at + FLAGS];
  }

  get fromHub(): boolean {
    return (this.#bytes[this.#at + FLAGS] & FROM_HUB) !== 0;
  }

  get id(): WireText | undefined {
    const start = this.#at + RECORD_HEAD_BYTES, end = this.subjectStart;
    return end > start ? readWire(this.#bytes, start, end) : undefined;
  }

  get subjectStart(): number {
    return this.#at + RECORD_HEAD_BYTES + this.#bytes[this.#at + ID_SIZE];
  }

  get subjectEnd(): number {
    return this.subjectStart + this.words.getUint16(this.#at + SUBJECT_SIZE, true);
  }

  get subject(): WireText {
    return readWire(this.#bytes, this.subjectStart, this.subjectEnd);
  }

  /** The raw header block, or no bytes. */
  get headers(): Uint8Array {
    return this.#bytes.subarray(this.subjectEnd, this.#payloadStart);
  }

  get payload(): Uint8Array {
    return this.#bytes.subarray(this.#payloadStart, this.#at + this.size);
  }

  get #payloadStart(): number {
    return this.subjectEnd + this.words.getUint32(this.#at + HEADERS_SIZE, true);
  }

  message(): MessageView {
    const message = new MessageView();
    message.point(this.#bytes, this.words);
    viewRecord(message, this.#at);
    return message;
  }

  copyTo(block: Block): void {
    block.grow(this.size);
    block.putRange(this.words, this.#at, this.#at + this.size);
  }
}

function setUint48(words: DataView, at: number, value: number): void {
  words.setUint32(at, value >>> 0, true);
  words.setUint16(at + 4, value / 2 ** 32, true);
}

function getUint48(words: DataView, at: number): number {
  return words.getUint32(at, true) + words.getUint16(at + 4, true) * 2 ** 32;
}
