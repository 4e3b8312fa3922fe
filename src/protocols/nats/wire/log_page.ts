// The reply to a fetch from a log, as in docs/reference/logs.md. Relay and client share it.
import { Block, wordsOf } from "../../../core/message/block.ts";
import { RelayError } from "../../../core/message/errors.ts";
import { NO_TEXT, readWire, type WireText } from "../../../core/message/text.ts";

export const FETCH_PREFIX = "$SKERRY.LOG.FETCH.";
export const INFO_PREFIX = "$SKERRY.LOG.INFO.";
export const LAST_PREFIX = "$SKERRY.LOG.LAST.";
export const LIST_SUBJECT = "$SKERRY.LOG.LIST";

const MAGIC = "SKF", VERSION = 1;
const PAGE = { version: 3, epoch: 4, next: 20, end: 28, entries: 36 } as const;
const ENTRY = { offset: 1, count: 9, time: 17, sizes: 25, data: 37 } as const;
/** By the byte that names them. */
const KINDS = ["message", "envelope", "damaged"] as const;
const NO_BYTES = new Uint8Array(0);

/** A message, an unopened envelope (in `payload`), or a run of offsets that cannot be read. */
export interface PageEntry {
  readonly kind: typeof KINDS[number];
  readonly offset: number;
  readonly count: number;
  readonly time: number;
  readonly subject: WireText;
  readonly headers: Uint8Array;
  readonly payload: Uint8Array;
}

export interface Page {
  /** Differs if the log has been deleted and made anew. */
  readonly epoch: string;
  /** The offset to ask for next. */
  readonly next: number;
  /** One past the log's newest offset. */
  readonly end: number;
  readonly entries: readonly PageEntry[];
}

export const EMPTY_PAGE_BYTES: number = PAGE.entries;

export function entryBytes({ subject, headers, payload }: PageEntry): number {
  return ENTRY.data + subject.length + headers.length + payload.length;
}

export function envelopeEntry(
  { offset, count, time, payload }: Pick<PageEntry, "offset" | "count" | "time" | "payload">,
): PageEntry {
  return { kind: "envelope", offset, count, time, subject: NO_TEXT, headers: NO_BYTES, payload };
}

export function damagedEntry(offset: number, count: number): PageEntry {
  return { ...envelopeEntry({ offset, count, time: 0, payload: NO_BYTES }), kind: "damaged" };
}

export function encodePage({ epoch, next, end, entries }: Page): Uint8Array {
  const size = entries.reduce((sum, entry) => sum + entryBytes(entry), EMPTY_PAGE_BYTES);
  const block = new Block(size);
  block.putWire(MAGIC);
  block.putByte(VERSION);
  block.putWire(epoch);
  putUint64(block, next);
  putUint64(block, end);
  for (const { kind, offset, count, time, subject, headers, payload } of entries) {
    block.putByte(KINDS.indexOf(kind));
    putUint64(block, offset);
    putUint64(block, count);
    putUint64(block, time);
    block.putUint32(subject.length);
    block.putUint32(headers.length);
    block.putUint32(payload.length);
    block.putWire(subject);
    if (headers.length > 0) block.putBytes(headers);
    block.putBytes(payload);
  }
  return block.bytes;
}

export function isPage(bytes: Uint8Array): boolean {
  return bytes.length >= PAGE.entries && readWire(bytes, 0, PAGE.version) === MAGIC;
}

/** The entries are views of `bytes`. Throws a `protocol_error`. */
export function decodePage(bytes: Uint8Array): Page {
  if (!isPage(bytes)) throw badPage("it does not come from a log");
  if (bytes[PAGE.version] !== VERSION) {
    throw badPage(`its version is ${bytes[PAGE.version]}, so upgrade this client`);
  }
  const words = wordsOf(bytes), entries: PageEntry[] = [];
  for (let at: number = PAGE.entries; at < bytes.length;) {
    const subjectStart = at + ENTRY.data, kind = KINDS[bytes[at]];
    if (subjectStart > bytes.length) throw badPage("it is cut short");
    const headerStart = subjectStart + words.getUint32(at + ENTRY.sizes, true);
    const payloadStart = headerStart + words.getUint32(at + ENTRY.sizes + 4, true);
    const payloadEnd = payloadStart + words.getUint32(at + ENTRY.sizes + 8, true);
    if (payloadEnd > bytes.length) throw badPage("it is cut short");
    if (!kind) throw badPage(`entry kind ${bytes[at]} is unknown`);
    entries.push({
      kind,
      offset: getUint64(words, at + ENTRY.offset),
      count: getUint64(words, at + ENTRY.count),
      time: getUint64(words, at + ENTRY.time),
      subject: readWire(bytes, subjectStart, headerStart),
      headers: payloadStart > headerStart ? bytes.subarray(headerStart, payloadStart) : NO_BYTES,
      payload: bytes.subarray(payloadStart, payloadEnd),
    });
    at = payloadEnd;
  }
  const epoch = readWire(bytes, PAGE.epoch, PAGE.next);
  return { epoch, next: getUint64(words, PAGE.next), end: getUint64(words, PAGE.end), entries };
}

function putUint64(block: Block, value: number): void {
  block.putUint32(value >>> 0);
  block.putUint32(Math.floor(value / 2 ** 32));
}

function getUint64(words: DataView, at: number): number {
  return words.getUint32(at, true) + words.getUint32(at + 4, true) * 2 ** 32;
}

function badPage(why: string): RelayError {
  return new RelayError("protocol_error", `Cannot read the reply to a fetch: ${why}`);
}
