import type { LogContext } from "../context.ts";
import { Serial } from "../serial.ts";
import { Cursor, type CursorChange } from "./cursor.ts";
import { JournalFile } from "./journal_file.ts";
import type { MessageIndex } from "./message_index.ts";

/** What nobody waits for is written this much later, together with whatever else has changed. */
const LAZY_MS = 100, RETRY_MS = 1000;
/** With more removals than this, it is cheaper to say which there are than which are new. */
const MAX_LISTED = 200_000;

interface Entry {
  /** Every message before this is removed. */
  first: number;
  handledUpTo: number;
  /** The stamp of the newest message. */
  lastTime: number;
  /** Runs of removed offsets: how far each starts after the end of the one before, and its length. */
  removed: number[];
  /** All removed messages whose bytes have yet to leave the disk. */
  erasing: number[];
  cursors: CursorChange[];
}

/** Makes a log's removals and cursors durable. One entry holds both, so a crash cannot part them. */
export class Journal {
  readonly cursors: Map<string, Cursor> = new Map();
  readonly erasing: Set<number> = new Set();
  /** For the log's user to set: it has done all that it does when a message arrives, up to here. */
  handledUpTo = 0;

  readonly #log: LogContext;
  readonly #index: MessageIndex;
  /** Not set for a log in memory. */
  readonly #file: JournalFile<Entry> | undefined;
  readonly #turns = new Serial();
  /** Undefined if there were too many to list. */
  #removed: number[] | undefined = [];
  readonly #changed = new Set<Cursor>();
  #deleted: string[] = [];
  #isDirty = false;
  #queued: Promise<void> | undefined;
  #latest: Promise<void> = Promise.resolve();
  #timer: ReturnType<typeof setTimeout> | undefined;
  /** Until its removals have been repeated, an entry would say that there are none. */
  #isOpen = false;

  constructor(index: MessageIndex, isDurable: boolean) {
    this.#log = index.log;
    this.#index = index;
    this.#file = isDurable ? new JournalFile(index.log) : undefined;
  }

  /** Gives a function that repeats the removals, once the index holds the log's records. */
  async read(): Promise<() => void> {
    const entries = await this.#file?.read() ?? [], latest = entries.at(-1);
    for (const change of entries.flatMap(({ cursors }) => cursors)) {
      const { name } = change;
      if (change.delivered === undefined) this.cursors.delete(name);
      else this.cursors.getOrInsertComputed(name, () => this.#newCursor(name, 0)).restore(change);
    }
    this.#changed.clear();
    for (const offset of latest?.erasing ?? []) this.erasing.add(offset);
    return () => {
      if (latest) this.#repeat(entries);
      this.#isOpen = true;
    };
  }

  /** It replaces any other of that name. */
  addCursor(name: string, about: unknown, delivered: number): Cursor {
    this.deleteCursor(name);
    const cursor = this.#newCursor(name, delivered);
    this.cursors.set(name, cursor);
    cursor.describe(about);
    return cursor;
  }

  deleteCursor(name: string): void {
    const cursor = this.cursors.get(name);
    if (!cursor) return;
    this.cursors.delete(name);
    this.#changed.delete(cursor);
    if (this.#file) this.#deleted.push(name);
    this.touch();
  }

  noteRemoved(offset: number): void {
    if (!this.#file) return;
    if (offset > this.#index.first && this.#removed?.push(offset) === MAX_LISTED) {
      this.#removed = undefined;
    }
    this.touch();
  }

  /** Has an entry written soon. */
  touch(): void {
    if (this.#isDirty || !this.#file || !this.#isOpen) return;
    this.#isDirty = true;
    this.#writeAfter(LAZY_MS);
  }

  /** Resolves when all that has changed so far is on disk. Rejects with `storage_failed`. */
  sync(): Promise<void> {
    if (!this.#isDirty || !this.#isOpen) return this.#latest;
    return this.#latest = this.#queued ??= this.#turns.run(() => this.#write());
  }

  async close(): Promise<void> {
    const synced = this.sync();
    this.#isOpen = false;
    clearTimeout(this.#timer);
    await synced.catch(() => {}); // It has been reported.
    this.#file?.close();
  }

  #repeat(entries: Entry[]): void {
    const index = this.#index, latest = entries.at(-1)!;
    this.handledUpTo = Math.min(latest.handledUpTo, index.last);
    index.lastTime = Math.max(index.lastTime, latest.lastTime);
    if (latest.first > index.last) index.clear();
    index.removeBefore(latest.first);
    for (const { removed } of entries) {
      for (let i = 0, end = 0; i < removed.length; i += 2) {
        const start = end + removed[i];
        end = start + removed[i + 1];
        for (let at = Math.max(start, index.first); at < end; at++) index.remove(at);
      }
    }
  }

  #newCursor(name: string, delivered: number): Cursor {
    const onChange = (cursor: Cursor): void => {
      if (this.cursors.get(name) === cursor) this.#changed.add(cursor);
      this.touch();
    };
    return new Cursor(name, undefined, delivered, this.#file && onChange);
  }

  #writeAfter(ms: number): void {
    clearTimeout(this.#timer);
    if (this.#isOpen) this.#timer = setTimeout(() => this.sync().catch(() => {}), ms);
  }

  async #write(): Promise<void> {
    const file = this.#file!, isWhole = file.isDueForReplacing || !this.#removed;
    clearTimeout(this.#timer);
    this.#queued = undefined;
    this.#isDirty = false;
    try {
      const entry = this.#takeEntry(isWhole);
      await (isWhole ? file.replace(entry) : file.append(entry));
    } catch (cause) {
      const error = this.#log.failure("write its journal", cause);
      this.#log.report("error", "A log could not write its journal, and will try again", {
        error: error.message,
      });
      this.#removed = undefined;
      this.#isDirty = true;
      this.#writeAfter(RETRY_MS);
      throw error;
    }
  }

  #takeEntry(isWhole: boolean): Entry {
    const { first, lastTime } = this.#index, { handledUpTo } = this, removed: number[] = [];
    let end = 0;
    const addToRuns = (offset: number): void => {
      if (offset < first) return;
      if (offset === end) removed[removed.length - 1]++;
      else removed.push(offset - end, 1);
      end = offset + 1;
    };
    if (!isWhole) Float64Array.from(this.#removed!).sort().forEach(addToRuns);
    for (const table of isWhole ? this.#index.tables : []) {
      if (table.live === table.count || table.segment.end <= first) continue;
      for (let row = table.rowFrom(first); row < table.count; row++) {
        if (!table.isLive(row)) addToRuns(table.offsetAt(row));
      }
    }
    const cursors = isWhole
      ? [...this.cursors.values()].map((cursor) => cursor.takeChange(true))
      : this.#deleted.map((name): CursorChange => ({ name }))
        .concat([...this.#changed].map((cursor) => cursor.takeChange(false)));
    this.#removed = [];
    this.#deleted = [];
    this.#changed.clear();
    return { first, handledUpTo, lastTime, removed, erasing: [...this.erasing], cursors };
  }
}
