import { free } from "../../core/message/block.ts";
import type { ReadFile } from "../../io/storage/disk.ts";
import type { LogContext } from "../context.ts";
import { fileName } from "../folder.ts";
import type { Segment } from "../segment.ts";
import { placeOf, withRoom } from "./columns.ts";
import type { Evictable, Readable, ReadCache } from "./read_cache.ts";
import { CELLS, Rows } from "./rows.ts";
import type { Subjects } from "./subjects.ts";
import {
  cellsStart,
  encodeTable,
  type Header,
  HEADER_BYTES,
  type Read,
  readHeader,
  readRowBytes,
  readRows,
  readSummary,
} from "./table_file.ts";

/** What the tables of one log share. */
export interface TableContext {
  readonly log: LogContext;
  readonly cache: ReadCache;
  readonly subjects: Subjects;
  /** Makes the rows anew from the segment, with the ids that their subjects have now. */
  rebuild(table: Table): Rows;
}

const PEEKED = new Uint8Array(8), PEEKED_WORDS = new DataView(PEEKED.buffer);

/**
 * Says where each message of one segment is, and whether it still exists. Once it has a file its
 * rows may leave memory: a single one is then read from the file, and a search loads them all.
 */
export class Table implements Readable, Evictable {
  readonly segment: Segment;
  count = 0;
  /** What its messages counted for when it was made or last rewritten. */
  bytes = 0;
  live = 0;
  liveBytes = 0;
  /** No message's own lifetime ends before this stamp. */
  earliestExpiry = Infinity;

  readonly #context: TableContext;
  readonly #file: Readable;
  #rows: Rows | undefined = new Rows();
  /** A bit for each row, up to the last that is removed. */
  #removed: Uint8Array = new Uint8Array(0);
  /** Set while the file is sound, as far as is known. */
  #header: Header | undefined = undefined;
  #isVerified = false;
  #peeks = 0;

  constructor(context: TableContext, segment: Segment) {
    this.#context = context;
    this.segment = segment;
    this.#file = { size: Infinity, open: () => this.#open(fileName(segment.base, "table")) };
  }

  get size(): number {
    return this.segment.size;
  }

  get isSaved(): boolean {
    return this.#header !== undefined;
  }

  get hasExpiries(): boolean {
    return this.#header ? this.#header.hasExpiries > 0 : this.#rows!.expiries !== undefined;
  }

  /** What the cache does not account for. */
  get memoryBytes(): number {
    return this.#removed.length + (this.#header ? 0 : this.#rows?.memoryBytes ?? 0);
  }

  /** Valid until another table is loaded. */
  get rows(): Rows {
    return this.#rows ?? this.#load();
  }

  open(): ReadFile {
    return this.#open(this.segment.name);
  }

  add(offset: number, position: number, size: number, subject: number, expiry: number): void {
    this.#rows!.add(offset, position, size, subject, expiry);
    this.count++;
    this.live++;
    this.bytes += size;
    this.liveBytes += size;
    if (expiry !== 0 && expiry < this.earliestExpiry) this.earliestExpiry = expiry;
  }

  isLive(row: number): boolean {
    const removed = this.#removed, at = row >> 3;
    return at >= removed.length || (removed[at] & 1 << (row & 7)) === 0;
  }

  /** The first row from `row` on whose message exists, or `count`. */
  nextLive(row: number): number {
    const removed = this.#removed;
    while (row < this.count && !this.isLive(row)) {
      row = removed[row >> 3] === 255 ? (row | 7) + 1 : row + 1;
    }
    return Math.min(row, this.count);
  }

  remove(row: number, size: number): void {
    const at = row >> 3;
    if (at >= this.#removed.length) this.#removed = withRoom(this.#removed, at + 1);
    this.#removed[at] |= 1 << (row & 7);
    this.live--;
    this.liveBytes -= size;
  }

  removeAll(): void {
    const { count } = this,
      removed = this.#removed = new Uint8Array(Math.ceil(count / 8)).fill(255);
    if (count & 7) removed[count >> 3] = (1 << (count & 7)) - 1;
    this.live = this.liveBytes = 0;
  }

  /** The first row whose offset is `offset` or later, or `count`. */
  rowFrom(offset: number): number {
    const rows = this.#rows, { count } = this;
    if (rows?.offsets) return placeOf(rows.offsets, 0, count, offset);
    if (rows || !this.#header!.hasOffsets) {
      return Math.min(Math.max(offset - (rows ?? this.#header!).firstOffset, 0), count) | 0;
    }
    let start = 0;
    for (let end = count, middle; start < end;) {
      if (this.offsetAt(middle = (start + end) >>> 1) < offset) start = middle + 1;
      else end = middle;
    }
    return start;
  }

  offsetAt(row: number): number {
    if (this.#rows) return this.#rows.offsetAt(row);
    const { hasOffsets, firstOffset } = this.#header!;
    if (!hasOffsets) return firstOffset + row;
    if (this.#peek(HEADER_BYTES + 8 * row)) return PEEKED_WORDS.getFloat64(0, true);
    return this.rows.offsetAt(row);
  }

  /** Sets `into` to the row's position and size. */
  locate(row: number, into: Int32Array): void {
    if (!this.#rows && this.#peek(cellsStart(this.#header!) + 4 * CELLS * row)) {
      into[0] = PEEKED_WORDS.getInt32(0, true);
      into[1] = PEEKED_WORDS.getInt32(4, true);
    } else {
      const { cells } = this.rows;
      into[0] = cells[CELLS * row];
      into[1] = cells[CELLS * row + 1];
    }
  }

  /** Takes over the summary in its file, and counts its subjects. False if there is no sound one. */
  adopt(): boolean {
    const { subjects, cache } = this.#context, header = readHeader(this.#read, this.segment);
    const removed = header && readSummary(this.#read, header, subjects.add.bind(subjects));
    cache.forget(this.#file);
    if (!removed) return false;
    ({ count: this.count, bytes: this.bytes, live: this.live, liveBytes: this.liveBytes } = header);
    this.earliestExpiry = header.earliestExpiry;
    this.#setHeader(header);
    this.#removed = removed;
    this.#rows = undefined;
    return true;
  }

  /** For a sealed segment. The file must not forget a message before `removalsSynced` resolves. */
  async save(removalsSynced: () => Promise<void>): Promise<void> {
    const { log, cache, subjects } = this.#context, rows = this.rows;
    const { header, file } = encodeTable(this.segment, rows, this.#removed, this, subjects);
    await removalsSynced();
    cache.forget(this.#file);
    await log.folder.overwrite(fileName(this.segment.base, "table"), file);
    free(file);
    this.#setHeader(header);
    this.#isVerified = true;
    cache.admit(this, rows.memoryBytes);
  }

  evict(): void {
    if (this.#rows) free(this.#rows.cells);
    this.#rows = undefined;
    this.#peeks = 0;
  }

  close(): void {
    const { cache } = this.#context;
    this.#setHeader(undefined);
    cache.dismiss(this);
    cache.forget(this);
    cache.forget(this.#file);
  }

  #setHeader(header: Header | undefined): void {
    this.#context.cache.savedTables += Number(header !== undefined) - Number(this.isSaved);
    this.#header = header;
  }

  /** Reads eight bytes of the file. False means that the rows had better be loaded. */
  #peek(position: number): boolean {
    // By now, loading them would have been cheaper.
    if (this.#peeks++ > this.count >> 2) return false;
    if (!this.#isVerified) {
      const bytes = readRowBytes(this.#read, this.#header!);
      if (!bytes) return false;
      free(bytes);
      this.#isVerified = true;
    }
    return this.#context.cache.read(this.#file, PEEKED, position) === PEEKED.length;
  }

  #load(): Rows {
    const { log, cache, subjects } = this.#context;
    const saved = readRows(this.#read, this.#header!, subjects);
    if (saved) {
      cache.admit(this, saved.memoryBytes);
      return this.#rows = saved;
    }
    log.report("info", "Rebuilding a log's table", { file: this.segment.name });
    const rebuilt = this.#context.rebuild(this);
    if (rebuilt.count !== this.count) {
      log.folder.remove(fileName(this.segment.base, "table")).catch(() => {});
      throw new Error(`${this.segment.name} and its table are both damaged: restart the relay`);
    }
    this.#setHeader(undefined);
    return this.#rows = rebuilt;
  }

  readonly #read: Read = (position, length) => {
    const bytes = new Uint8Array(length);
    try {
      return bytes.subarray(0, this.#context.cache.read(this.#file, bytes, position));
    } catch (error) {
      if (error instanceof Deno.errors.NotFound) return bytes.subarray(0, 0);
      throw error;
    }
  };

  #open(name: string): ReadFile {
    const { folder } = this.#context.log;
    return folder.disk.openToRead(folder.pathOf(name));
  }
}
