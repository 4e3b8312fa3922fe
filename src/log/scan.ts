import { free, wordsOf } from "../core/message/block.ts";
import type { LogContext } from "./context.ts";
import {
  checksumHolds,
  FOLLOWS_GAP,
  markerAt,
  offsetAt,
  RECORD_HEAD_BYTES,
  sizeAt,
  StoredRecord,
} from "./format.ts";
import type { OffsetRange } from "./types.ts";

const CHUNK_BYTES = 256 << 10;

/** Where a record starts in a segment, or where the segment ends. */
export interface Place {
  readonly position: number;
  readonly offset: number;
  /** How many the segment holds before it. */
  readonly messages: number;
  /** Set if a scan stopped at a record there. */
  readonly time?: number;
}

/** Returns false to stop before this record, which lies at `at` in its `words`. */
export type Visit = (record: StoredRecord, position: number, at: number) => boolean;

interface Scanned {
  readonly name: string;
  readonly size: number;
  /** Infinity while recovery has yet to find it. */
  readonly end: number;
  readonly compactedEnd: number;
}

interface ScanOptions {
  chunkBytes?: number;
  /** Whether `visit` keeps views of the records. If not, each chunk is freed when it is done. */
  keepsBytes?: boolean;
  onDamage?: (range: OffsetRange) => void;
  /** Awaited before each read. */
  betweenChunks?: () => Promise<void> | void;
}

/** Shows a segment's sound records in order, reports the rest, and tells where it stopped. */
export async function scan(
  log: LogContext,
  segment: Scanned,
  start: Place,
  visit: Visit,
  options: ScanOptions = {},
): Promise<Place> {
  const { folder } = log, steps = scanning(log, segment, start, visit, options);
  for (let step = steps.next();;) {
    if (step.done) return step.value;
    await options.betweenChunks?.();
    step = steps.next(await folder.disk.read(folder.pathOf(segment.name), ...step.value));
  }
}

/** Scans a whole segment for one who cannot wait. */
export function scanNow(log: LogContext, segment: Scanned, start: Place, visit: Visit): void {
  const file = log.folder.disk.openToRead(log.folder.pathOf(segment.name));
  try {
    const steps = scanning(log, segment, start, visit, {});
    for (let step = steps.next(); !step.done;) {
      const [position, length] = step.value, bytes = new Uint8Array(length);
      step = steps.next(bytes.subarray(0, file.read(bytes, position)));
    }
  } finally {
    file.close();
  }
}

/** It yields what it wants read. */
function* scanning(
  log: LogContext,
  { name, size, end, compactedEnd }: Scanned,
  start: Place,
  visit: Visit,
  { chunkBytes = CHUNK_BYTES, keepsBytes, onDamage }: ScanOptions,
): Generator<[position: number, length: number], Place, Uint8Array> {
  const { marker } = log.identity;
  let { position, offset: expected, messages } = start;
  let limit = size, wanted = chunkBytes, soundUpTo = position;

  function passOverTo(offset: number, at: number): void {
    // Compaction leaves gaps between offsets too, but never between records.
    const first = at === soundUpTo ? Math.max(expected, compactedEnd) : expected;
    if (first >= offset) return;
    const range = { first, last: offset - 1 };
    log.reportDamage(name, range);
    onDamage?.(range);
  }

  while (position + RECORD_HEAD_BYTES <= limit) {
    const length = Math.min(wanted, limit - position);
    const bytes = yield [position, length];
    if (bytes.length < length) limit = position + bytes.length;
    const words = wordsOf(bytes);
    wanted = chunkBytes;
    let at = 0;
    while (at + RECORD_HEAD_BYTES <= bytes.length) {
      const here = position + at, recordSize = sizeAt(words, at);
      const plausible = (here === soundUpTo || markerAt(words, at) === marker) &&
        recordSize >= RECORD_HEAD_BYTES && here + recordSize <= limit &&
        offsetAt(words, at) >= expected && offsetAt(words, at) < end;
      if (plausible && at + recordSize > bytes.length) {
        wanted = Math.max(chunkBytes, recordSize);
        break;
      }
      if (!plausible || !checksumHolds(bytes, words, at)) {
        at++;
        continue;
      }
      const record = new StoredRecord(bytes, words, at), { offset, count, time } = record;
      if (offset > expected && (here > soundUpTo || (record.flags & FOLLOWS_GAP) === 0)) {
        passOverTo(offset, here);
      }
      if (!visit(record, here, at)) return { position: here, offset, messages, time };
      expected = offset + count;
      messages += count;
      soundUpTo = here + recordSize;
      at += recordSize;
    }
    position += at;
    if (!keepsBytes) free(bytes);
  }
  if (end !== Infinity) passOverTo(end, size);
  return { position: size, offset: end, messages };
}
