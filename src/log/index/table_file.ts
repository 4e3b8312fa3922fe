// A sealed segment's table as a file, which can always be rebuilt from the segment.
// docs/internals/stream-format.md describes it.
import { crc32 } from "node:zlib";
import { Block, free, wordsOf } from "../../core/message/block.ts";
import type { Segment } from "../segment.ts";
import { TABLE_VERSION as VERSION } from "../versions.ts";
import { CELLS, Rows, SUBJECT } from "./rows.ts";
import { NONE, type Subjects } from "./subjects.ts";

const FIELDS = [
  "version",
  "stamp",
  "segmentSize",
  "count",
  "firstOffset",
  "hasOffsets",
  "hasExpiries",
  "bytes",
  "live",
  "liveBytes",
  "earliestExpiry",
  "summaryBytes",
  "summaryChecksum",
  "rowsChecksum",
  "checksum",
] as const;
export const HEADER_BYTES = 8 * FIELDS.length;
/** A subject's entry in the summary. Its name follows. */
const ENTRY = { count: 0, first: 4, last: 12, length: 20, name: 22 };

export type Header = Record<typeof FIELDS[number], number>;
type Totals = Pick<Header, "bytes" | "live" | "liveBytes" | "earliestExpiry">;

/** Reads so many bytes of the file from a position, or fewer at its end. */
export type Read = (position: number, length: number) => Uint8Array<ArrayBuffer>;

/** After the header come the offsets and expiries, if any, the cells, and the summary. */
export function cellsStart({ count, hasOffsets, hasExpiries }: Header): number {
  return HEADER_BYTES + 8 * count * (hasOffsets + hasExpiries);
}

function summaryStart(header: Header): number {
  return cellsStart(header) + 4 * CELLS * header.count;
}

/** `removed` has a bit for each row. In the file, subjects are numbered as the summary lists them. */
export function encodeTable(
  segment: Segment,
  rows: Rows,
  removed: Uint8Array,
  { bytes, live, liveBytes, earliestExpiry }: Totals,
  subjects: Subjects,
): { header: Header; file: Uint8Array } {
  const { count, offsets, expiries } = rows, cells = rows.cells.slice(0, CELLS * count);
  const summary = new Block(Math.ceil(count / 8)), entries: number[] = [];
  const numbers = new Int32Array(subjects.end).fill(NONE);
  summary.bytes.set(removed.subarray(0, summary.length = summary.room));
  for (let row = 0; row < count; row++) {
    const id = cells[CELLS * row + SUBJECT], offset = rows.offsetAt(row);
    if (summary.bytes[row >> 3] & 1 << (row & 7)) {
      cells[CELLS * row + SUBJECT] = NONE;
      continue;
    }
    if (numbers[id] === NONE) {
      numbers[id] = entries.push(summary.length) - 1;
      summary.regrow(ENTRY.name + subjects.lengthOf(id));
      summary.words.setFloat64(summary.length + ENTRY.first, offset, true);
      summary.words.setUint16(summary.length + ENTRY.length, subjects.lengthOf(id), true);
      summary.length += ENTRY.name;
      subjects.putName(id, summary);
    }
    const { words } = summary, at = entries[cells[CELLS * row + SUBJECT] = numbers[id]];
    words.setUint32(at + ENTRY.count, words.getUint32(at + ENTRY.count, true) + 1, true);
    words.setFloat64(at + ENTRY.last, offset, true);
  }
  const header: Header = {
    ...{ version: VERSION, stamp: segment.stamp, segmentSize: segment.size, count },
    ...{ firstOffset: rows.firstOffset, hasOffsets: +!!offsets, hasExpiries: +!!expiries },
    ...{ bytes, live, liveBytes, earliestExpiry, summaryBytes: summary.length },
    ...{ summaryChecksum: crc32(summary.view()), rowsChecksum: 0, checksum: 0 },
  };
  const file = new Block(summaryStart(header) + summary.length);
  file.length = HEADER_BYTES;
  if (offsets) file.putBytes(new Uint8Array(offsets.buffer, 0, 8 * count));
  if (expiries) file.putBytes(new Uint8Array(expiries.buffer, 0, 8 * count));
  file.putBytes(new Uint8Array(cells.buffer));
  header.rowsChecksum = crc32(file.bytes.subarray(HEADER_BYTES, file.length));
  file.putBytes(summary.view());
  FIELDS.forEach((field, i) => file.words.setFloat64(8 * i, header[field], true));
  file.words.setFloat64(HEADER_BYTES - 8, crc32(file.bytes.subarray(0, HEADER_BYTES - 8)), true);
  for (const spent of [cells, numbers, summary.bytes]) free(spent);
  return { header, file: file.bytes };
}

/** Undefined if the file is damaged, of another version, or not that of the segment as it is now. */
export function readHeader(read: Read, segment: Segment): Header | undefined {
  const bytes = read(0, HEADER_BYTES), words = wordsOf(bytes);
  if (bytes.length < HEADER_BYTES) return undefined;
  const values = FIELDS.map((field, i) => [field, words.getFloat64(8 * i, true)]);
  const header = Object.fromEntries(values) as Header;
  const fits = header.version === VERSION && header.stamp === segment.stamp &&
    header.segmentSize === segment.size && header.checksum === crc32(bytes.subarray(0, -8));
  return fits ? header : undefined;
}

type VisitSubject = (
  words: DataView,
  start: number,
  end: number,
  count: number,
  first: number,
  last: number,
) => void;

/** Shows each subject, and gives the bits of the removed rows. If it is damaged it does neither. */
export function readSummary(
  read: Read,
  header: Header,
  visit: VisitSubject,
): Uint8Array | undefined {
  const bytes = read(summaryStart(header), header.summaryBytes), words = wordsOf(bytes);
  if (crc32(bytes) !== header.summaryChecksum) return undefined;
  const removed = bytes.slice(0, header.live < header.count ? Math.ceil(header.count / 8) : 0);
  for (let at = Math.ceil(header.count / 8), end; at < bytes.length; at = end) {
    const count = words.getUint32(at + ENTRY.count, true);
    const first = words.getFloat64(at + ENTRY.first, true);
    end = at + ENTRY.name + words.getUint16(at + ENTRY.length, true);
    visit(words, at + ENTRY.name, end, count, first, words.getFloat64(at + ENTRY.last, true));
  }
  free(bytes);
  return removed;
}

/** The bytes of the rows, or nothing if they are damaged. */
export function readRowBytes(read: Read, header: Header): Uint8Array<ArrayBuffer> | undefined {
  const bytes = read(HEADER_BYTES, summaryStart(header) - HEADER_BYTES);
  return crc32(bytes) === header.rowsChecksum ? bytes : undefined;
}

/** Undefined if the file is damaged. The rows' columns share one buffer, and cannot grow. */
export function readRows(read: Read, header: Header, subjects: Subjects): Rows | undefined {
  const ids: number[] = [], { count, hasOffsets, hasExpiries } = header, rows = new Rows();
  const buffer = readRowBytes(read, header)?.buffer;
  if (!buffer) return undefined;
  if (
    !readSummary(read, header, (words, start, end) => ids.push(subjects.find(words, start, end)))
  ) {
    return undefined;
  }
  rows.count = count;
  rows.firstOffset = header.firstOffset;
  if (hasOffsets) rows.offsets = new Float64Array(buffer, 0, count);
  if (hasExpiries) rows.expiries = new Float64Array(buffer, 8 * count * hasOffsets, count);
  const cells = rows.cells = new Int32Array(buffer, cellsStart(header) - HEADER_BYTES);
  for (let at = SUBJECT; at < cells.length; at += CELLS) {
    if (cells[at] !== NONE) cells[at] = ids[cells[at]];
  }
  return rows;
}
