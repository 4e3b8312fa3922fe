import { expandEnvelope } from "../../core/message/batch/expansion.ts";
import { inspectEnvelope } from "../../core/message/batch/format.ts";
import { Block, free } from "../../core/message/block.ts";
import { NO_TEXT } from "../../core/message/text.ts";
import type { ReadFile } from "../../io/storage/disk.ts";
import { unlessBad } from "../compaction.ts";
import { ENVELOPE, putRecord, type StoredRecord } from "../format.ts";
import { ValueRing } from "./value_ring.ts";

const MAX_TABLE_BYTES = 24 << 20, MAX_ENVELOPE_BYTES = 8 << 20;
/** Many small logs share the first so many. Only a great many segments make it more. */
const USUAL_OPEN_FILES = 256, MAX_OPEN_FILES = 4096;
const WINDOWS = 8, WINDOW_BYTES = 128 << 10;
/** A read this far past a window's end still counts as going on from it. */
const NEAR_BYTES = 4 << 10;
const MAX_OPENED_ENVELOPES = 16;

/** A file that is read through the cache, which knows it by this object and not by its name. */
export interface Readable {
  open(): ReadFile;
  /** How much of it is synced. */
  readonly size: number;
}

/** Something that can be read again, and so may be let go. */
export interface Evictable {
  evict(): void;
}

/** Some bytes of a file, borrowed until the next read. */
export class Window extends Block {
  file: Readable | undefined = undefined;
  start = 0;
}

/** An envelope's messages, laid out as plain records. */
export interface OpenedEnvelope {
  readonly file: Readable;
  readonly position: number;
  readonly records: Block;
  readonly starts: number[];
}

/** What all of a relay's indexes keep at hand: open files, bytes just read, values and tables. */
export class ReadCache {
  readonly values: ValueRing;
  /** How many tables have a file. */
  savedTables = 0;

  readonly #maxTableBytes: number;
  readonly #maxEnvelopeBytes: number;
  #maxOpenFiles = MAX_OPEN_FILES;
  /** The longest open first. */
  readonly #files = new Map<Readable, ReadFile>();
  readonly #held = new Set<Readable>();
  readonly #windows = Array.from({ length: WINDOWS }, () => new Window(0));
  #turn = 0;
  #envelopes: OpenedEnvelope[] = [];
  readonly #tables = new Map<Evictable, number>();
  #tableBytes = 0;

  constructor(maxBytes: number) {
    this.#maxTableBytes = Math.min(maxBytes * 3 / 8, MAX_TABLE_BYTES);
    this.#maxEnvelopeBytes = Math.min(maxBytes / 8, MAX_ENVELOPE_BYTES);
    this.values = new ValueRing(maxBytes - this.#maxTableBytes - this.#maxEnvelopeBytes);
  }

  read(file: Readable, into: Uint8Array, position: number): number {
    return (this.#files.get(file) ?? this.#open(file)).read(into, position);
  }

  /** Holds `length` bytes from `position`, unless the file ends before. It reads ahead of a scan. */
  window(file: Readable, position: number, length: number): Window {
    const end = Math.min(position + length, file.size);
    let passed: Window | undefined;
    for (let i = 0; i < WINDOWS; i++) {
      const window = this.#windows[i], { start } = window;
      if (window.file !== file || position < start) continue;
      if (end <= start + window.length) return window;
      if (position <= start + window.length + NEAR_BYTES) passed = window;
    }
    const window = passed ?? this.#windows[this.#turn++ % WINDOWS];
    const ahead = passed ? Math.min(8 * passed.length, WINDOW_BYTES) : 0;
    const wanted = Math.max(Math.min(Math.max(length, ahead), file.size - position), 0);
    window.file = undefined;
    window.length = 0;
    if (wanted > window.room || window.room > Math.max(2 * wanted, WINDOW_BYTES)) {
      free(window.bytes);
      window.bytes = new Uint8Array(Math.max(wanted, WINDOW_BYTES));
      window.words = new DataView(window.bytes.buffer);
    }
    window.length = this.read(file, window.bytes.subarray(0, wanted), position);
    window.file = file;
    window.start = position;
    return window;
  }

  findEnvelope(file: Readable, position: number): OpenedEnvelope | undefined {
    const envelopes = this.#envelopes;
    for (let i = envelopes.length - 1; i >= 0; i--) {
      if (envelopes[i].file === file && envelopes[i].position === position) return envelopes[i];
    }
    return undefined;
  }

  /** Gives nothing if it does not expand. The result is borrowed until the next call. */
  openEnvelope(file: Readable, position: number, record: StoredRecord): OpenedEnvelope | undefined {
    const { payload, offset, time, flags } = record;
    const expansion = unlessBad(() => expandEnvelope(payload, inspectEnvelope(payload)));
    if (!expansion) return undefined;
    const records = new Block(expansion.spelledOutBytes), starts: number[] = [];
    expansion.forEach((message) => {
      const at = offset + starts.push(records.length) - 1;
      putRecord(records, 0, message, at, 1, time, flags & ~ENVELOPE, NO_TEXT);
    });
    expansion.free();
    const envelopes = this.#envelopes;
    let bytes = envelopes.reduce((sum, each) => sum + each.records.length, records.length);
    while (envelopes.length > 0) {
      if (envelopes.length < MAX_OPENED_ENVELOPES && bytes <= this.#maxEnvelopeBytes) {
        break;
      }
      bytes -= envelopes[0].records.length;
      free(envelopes.shift()!.records.bytes);
    }
    envelopes.push({ file, position, records, starts });
    return envelopes.at(-1);
  }

  /** Notes a table that has just been loaded, and lets go of those that were loaded longest ago. */
  admit(table: Evictable, bytes: number): void {
    for (const other of this.#tables.keys()) {
      if (this.#tableBytes + bytes <= this.#maxTableBytes) break;
      this.dismiss(other);
      other.evict();
    }
    this.#tables.set(table, bytes);
    this.#tableBytes += bytes;
  }

  dismiss(table: Evictable): void {
    this.#tableBytes -= this.#tables.get(table) ?? 0;
    this.#tables.delete(table);
  }

  /** Keeps the file open, so that it can be read even when another has taken its name. */
  hold(file: Readable): Disposable {
    if (!this.#files.has(file)) this.#open(file);
    this.#held.add(file);
    return { [Symbol.dispose]: () => this.#held.delete(file) };
  }

  forget(file: Readable): void {
    this.#close(file);
    for (const window of this.#windows) if (window.file === file) window.file = undefined;
    this.#envelopes = this.#envelopes.filter((each) => each.file !== file);
  }

  #open(file: Readable): ReadFile {
    const most = Math.min(USUAL_OPEN_FILES + 2 * this.savedTables, this.#maxOpenFiles);
    for (const other of this.#files.keys()) {
      if (this.#files.size < most) break;
      if (!this.#held.has(other)) this.#close(other);
    }
    try {
      return this.#files.getOrInsertComputed(file, () => file.open());
    } catch (error) {
      if ((error as { code?: string }).code !== "EMFILE" || most < 16) throw error;
      // Clients need descriptors too.
      this.#maxOpenFiles = Math.min(this.#files.size, most) >> 2;
      return this.#open(file);
    }
  }

  #close(file: Readable): void {
    this.#files.get(file)?.close();
    this.#files.delete(file);
  }
}
