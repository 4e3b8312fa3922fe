import { describe, RelayError } from "../core/message/errors.ts";
import type { MessageView } from "../core/message/message_view.ts";
import { NO_TEXT, type WireText } from "../core/message/text.ts";
import { unlessMissing } from "../io/storage/disk.ts";
import type { Chain, ReadResult } from "./chain.ts";
import type { LogContext } from "./context.ts";
import { type DedupeWindow, keyOf } from "./dedupe.ts";
import { JOURNAL_FILE } from "./folder.ts";
import { ENVELOPE, recordSize, type StoredRecord } from "./format.ts";
import { Housekeeper, THOROUGH, URGENT, WORTHWHILE } from "./housekeeper.ts";
import type { IndexedLog, IndexOptions } from "./index/indexed_log.ts";
import { TIME_FILE } from "./log_time.ts";
import { noteFile, Notes } from "./notes.ts";
import { type Recovered, saveState } from "./recovery.ts";
import { Refusals } from "./refusals.ts";
import type { LogStats } from "./stats.ts";
import {
  type CommitWatcher,
  LOG_FULL,
  type LogLimits,
  LONG_SUBJECT,
  MAX_SUBJECT_BYTES,
  TOO_LARGE,
  UNAVAILABLE,
} from "./types.ts";
import { Waiters } from "./waiters.ts";
import { Writer } from "./writer.ts";

const TICK_MS = 1000, DOZING_TICK_MS = 60_000;
/** After a power cut, an idle log has forgotten at most this much of the time that it ran. */
const SAVE_TIME_MS = 600_000;

/** All but the counts that are kept above the storage. */
type StorageStats = Omit<
  LogStats,
  "duplicates" | "stalls" | "fetches" | "repacked" | "readExpansions"
>;

/** One open log. Readers see only what is synced. */
export class LogStorage {
  readonly name: string;
  /** 16 random hex digits, made with the log: a wiped directory gets new ones. */
  readonly epoch: string;
  /** Set once `openIndex` has resolved. */
  indexed: IndexedLog | undefined;

  readonly #log: LogContext;
  readonly #chain: Chain;
  readonly #ids: DedupeWindow;
  readonly #writer: Writer;
  readonly #housekeeper: Housekeeper;
  readonly #refusals: Refusals;
  readonly #watchers = new Set<CommitWatcher>();
  readonly #waiters = new Waiters();
  readonly #notes: Notes;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #isDozing = false;
  #hasStirred = false;
  #indexing: Promise<IndexedLog> | undefined;
  #timeSavedAt = Infinity;
  #closed = false;

  constructor(log: LogContext, recovered: Recovered) {
    this.name = log.name;
    this.epoch = log.identity.epoch;
    this.#log = log;
    this.#notes = new Notes(log.folder);
    this.#refusals = new Refusals(log);
    this.#chain = recovered.chain;
    this.#ids = recovered.ids;
    this.#writer = new Writer(log, recovered, {
      beforeWrite: () => log.time.mustSave ? this.#saveTime() : this.#awaitRoom(),
      committed: (lastOffset) => this.#committed(lastOffset),
      failed: (error) => this.#watchers.forEach((watcher) => watcher.failed(error)),
    });
    this.#housekeeper = new Housekeeper(log, recovered, this.#writer);
    this.#scheduleTick();
  }

  /** Drops what expired while the relay was down. Compaction can wait until it is up. */
  async start(): Promise<void> {
    this.#log.time.onStep = (byMs) => {
      this.#log.report("info", "The system clock was set, which changes no message's age", {
        byMs,
      });
      this.#timeSavedAt = -Infinity;
    };
    await this.#housekeeper.expire();
    await this.#saveTime().catch(() => {}); // The first write insists on it, if it must.
  }

  async #saveTime(): Promise<void> {
    const { time } = this.#log, saved = time.save(this.#chain.oldestTime);
    this.#timeSavedAt = time.now();
    await this.#notes.save(TIME_FILE, saved);
    time.mustSave = false;
  }

  /** The log's own time, in milliseconds. It never goes back, and setting the clock does not move it. */
  now(): number {
    return this.#log.time.now();
  }

  /** The oldest offset that may be read. It is `lastOffset + 1` in an empty log. */
  get firstOffset(): number {
    return this.#chain.firstOffset;
  }

  /** The newest synced offset, or 0. */
  get lastOffset(): number {
    return this.#chain.lastOffset;
  }

  /** The offset that the next append gets. */
  get nextOffset(): number {
    return this.#writer.nextOffset;
  }

  /** Appended, and not yet synced. */
  get pendingBytes(): number {
    return this.#writer.pendingBytes;
  }

  get counters(): Readonly<LogContext["counters"]> {
    return this.#log.counters;
  }

  /** How many message ids it remembers now. */
  get idCount(): number {
    return this.#ids.size;
  }

  /** How long a message id is remembered. */
  set dedupeMs(ms: number) {
    this.#log.settings.dedupeMs = ms;
  }

  /** Resolves once what no longer fits has been dropped, as it would be by a start with these. */
  setLimits(limits: LogLimits): Promise<void> {
    this.#log.setLimits(limits);
    this.#scheduleTick();
    return this.#housekeeper.request(WORTHWHILE);
  }

  /** Set while the disk lags: check it after an append, and hold the origin. It never rejects. */
  get congestion(): Promise<void> | undefined {
    return this.#writer.congestion?.promise;
  }

  /**
   * Copies the message, less its reply subject, and returns its offset, or one of the negative
   * refusals of types.ts, which it counts and logs. A commit starts in a microtask. `id` enters the
   * dedupe window: ask `offsetOfId` first.
   */
  append(message: MessageView, flags = 0, id?: WireText): number {
    return this.#append(message, 1, flags, id);
  }

  /** Likewise for the carrier of an inspected envelope. Returns the first of `count` offsets. */
  appendEnvelope(carrier: MessageView, count: number, flags = 0, id?: WireText): number {
    return this.#append(carrier, count, flags | ENVELOPE, id);
  }

  /** For a mirror: `offset` is `nextOffset` or later, and `time` is a date. */
  appendCopy(message: MessageView, flags: number, offset: number, time: number): number {
    if (this.#log.closing) return UNAVAILABLE;
    return this.#writer.add(message, 1, flags, NO_TEXT, offset, this.#log.time.stampOf(time));
  }

  #append(message: MessageView, count: number, flags: number, id: WireText | undefined): number {
    const { settings, closing } = this.#log, { pendingBytes } = this.#writer;
    const key = id ? keyOf(id) : NO_TEXT, size = recordSize(message, key);
    if (closing || pendingBytes >= settings.maxPendingBytes) {
      return this.#refuse(UNAVAILABLE, count);
    }
    if (message.subjectEnd - message.subjectStart > MAX_SUBJECT_BYTES) {
      return this.#refuse(LONG_SUBJECT, count);
    }
    if (size > settings.maxBytes) return this.#refuse(TOO_LARGE, count);
    if (!this.#housekeeper.admits(size)) return this.#refuse(LOG_FULL, count);
    return this.#writer.add(message, count, flags, key);
  }

  get isFull(): boolean {
    return this.#housekeeper.isFull;
  }

  #refuse(refusal: number, count: number): number {
    this.#refusals.add(refusal, count);
    return refusal;
  }

  /** The offset that `id` got, or 0. If it is past `lastOffset`, its answer must wait too. */
  offsetOfId(id: WireText): number {
    return this.#ids.offsetOf(keyOf(id));
  }

  /** Returns a function that ends the watch. */
  watch(watcher: CommitWatcher): () => void {
    this.#watchers.add(watcher);
    return () => void this.#watchers.delete(watcher);
  }

  /** True once `lastOffset >= offset`; false if `signal` aborts or the log closes first. */
  waitFor(offset: number, signal?: AbortSignal): Promise<boolean> {
    if (this.lastOffset >= offset) return Promise.resolve(true);
    if (this.#closed || signal?.aborted) return Promise.resolve(false);
    return this.#waiters.add(offset, signal);
  }

  /** Shows the unsynced records that are new since the call that gave `mark`. They are borrowed. */
  showUnsynced(mark: number, visit: (record: StoredRecord) => void): number {
    return this.#writer.showUnsynced(mark, visit);
  }

  /** Resolves when all that is appended now is synced, or has failed. */
  settled(): Promise<void> {
    const end = this.nextOffset - 1;
    if (end <= this.lastOffset) return Promise.resolve();
    return new Promise((resolve) => {
      const done = (): void => (unwatch(), resolve());
      const unwatch = this.watch({ committed: (last) => last >= end && done(), failed: done });
    });
  }

  /** Whether an earlier run has removed messages or kept consumers, which only the index knows. */
  async hasJournal(): Promise<boolean> {
    const { folder } = this.#log;
    return await unlessMissing(folder.disk.size(folder.pathOf(JOURNAL_FILE))) !== undefined;
  }

  /** The first call reads every segment that has no table yet. Later ones ignore their options. */
  openIndex(options: IndexOptions): Promise<IndexedLog> {
    const housekeeper = this.#housekeeper;
    return this.#indexing ??= this.#guarded("be indexed", async () => {
      const { IndexedLog } = await import("./index/indexed_log.ts");
      const parts = {
        log: this.#log,
        chain: this.#chain,
        writer: this.#writer,
        stir: () => this.#stir(),
        tidy: () => void housekeeper.request(WORTHWHILE),
      };
      const indexed = await housekeeper.pause(() => IndexedLog.open(parts, options));
      return this.indexed = housekeeper.upkeep = indexed;
    }).catch((error) => {
      this.#indexing = undefined;
      throw error;
    });
  }

  #committed(lastOffset: number): void {
    this.#stir();
    for (const watcher of this.#watchers) watcher.committed(lastOffset);
    this.#waiters.reach(lastOffset);
    if (this.#housekeeper.needed) this.#housekeeper.request(URGENT);
  }

  #awaitRoom(): Promise<void> | undefined {
    const { maxBytes, segmentBytes } = this.#log.settings;
    if (this.#chain.bytes > maxBytes + segmentBytes) return this.#housekeeper.request(URGENT);
  }

  #scheduleTick(): void {
    const tickMs = Math.max(10, Math.min(TICK_MS, this.#log.settings.maxAgeMs / 4));
    clearTimeout(this.#timer);
    if (this.#log.closing) return;
    this.#timer = setTimeout(() => this.#tick(), this.#isDozing ? DOZING_TICK_MS : tickMs);
  }

  #stir(): void {
    this.#hasStirred = true;
    if (!this.#isDozing) return;
    this.#isDozing = false;
    this.#scheduleTick();
  }

  #tick(): void {
    this.#isDozing = this.#log.settings.dozes && !this.#hasStirred;
    this.#hasStirred = false;
    this.#scheduleTick();
    this.#refusals.report();
    this.#writer.shrink();
    this.#housekeeper.request(WORTHWHILE);
    const unsavedMs = this.#log.time.now() - this.#timeSavedAt;
    if (this.#chain.bytes === 0 || unsavedMs < SAVE_TIME_MS) return;
    if (this.#log.settings.dozes && !this.indexed?.retention.countsTime) return;
    this.#saveTime().catch(() => {}); // A crash would only make the records seem younger.
  }

  /**
   * Whole records from the one that holds `from`: at least one if there is any, and more while their
   * `size`s fit in `maxBytes`. Rejects with `offset_expired`, `storage_failed` or `closed`.
   */
  read(from: number, maxBytes: number): Promise<ReadResult> {
    return this.#guarded("be read", () => this.#chain.read(from, maxBytes));
  }

  /** The first offset that arrived at or after `time`, or `lastOffset + 1`. */
  offsetAt(time: number): Promise<number> {
    this.#log.time.now(); // So that a clock that has just been set is noticed.
    return this.#guarded("be read", () => this.#chain.offsetAt(this.#log.time.stampOf(time)));
  }

  /**
   * Frees the records that end at or before `offset`, now or when their room is needed. They do not
   * count as dropped. A restart may forget that, so call it again after a start. It never rejects,
   * and need not be awaited. Those from `heldFrom` on stay until their room is needed.
   */
  release(offset: number, heldFrom: number = Infinity): Promise<void> {
    const housekeeper = this.#housekeeper;
    if (this.#closed) return Promise.resolve();
    const end = Math.min(offset, this.lastOffset) + 1;
    housekeeper.heldFrom = heldFrom;
    if (end > housekeeper.releasedEnd) housekeeper.releasedEnd = end;
    return housekeeper.request(URGENT);
  }

  /** Durably removes the records that end before `offset`, owed or not, and counts their messages. */
  cutBefore(offset: number): Promise<number> {
    return this.#guarded("be purged", () => this.#housekeeper.cutBefore(offset));
  }

  /** For messages that were purged while they were owed. */
  countDropped(messages: number): void {
    this.#log.counters.dropped += messages;
  }

  /** Applies retention and compaction now, as a timer otherwise does. */
  tidy(): Promise<void> {
    return this.#closed ? Promise.resolve() : this.#housekeeper.request(THOROUGH);
  }

  /** Atomically and durably keeps a small JSON value, such as a checkpoint. `name` is `[a-z-]+`. */
  saveNote(name: string, value: unknown): Promise<void> {
    return this.#guarded(`save ${name}.note`, () => this.#notes.save(noteFile(name), value));
  }

  /** Undefined if there is none. Rejects with `storage_failed` if it is damaged. */
  loadNote(name: string): Promise<unknown> {
    return this.#guarded(`load ${name}.note`, () => this.#notes.load(noteFile(name)));
  }

  async #guarded<T>(doing: string, task: () => Promise<T>): Promise<T> {
    if (this.#closed) throw new RelayError("closed", `Log "${this.name}" is closed`);
    try {
      return await task();
    } catch (error) {
      throw this.#log.failure(doing, error);
    }
  }

  /** What has not been released. */
  backlog(): Pick<StorageStats, "messages" | "bytes" | "oldestTime"> {
    const { owedMessages: messages, owedBytes: bytes, oldestOwedTime: time } = this.#chain;
    return { messages, bytes, oldestTime: this.#dateOf(time) };
  }

  #dateOf(stamp: number | undefined): number | undefined {
    return stamp === undefined ? undefined : this.#log.time.byPresentClock(stamp);
  }

  stats(): StorageStats {
    const { firstOffset, lastOffset, messages, bytes, oldestTime, diskBytes } = this.#chain;
    const { pendingBytes, diskError } = this.#writer;
    return {
      firstOffset,
      lastOffset,
      messages,
      bytes,
      oldestTime: this.#dateOf(oldestTime),
      diskBytes,
      segments: this.#chain.segments.length,
      pendingBytes,
      ...this.#log.counters,
      diskError,
    };
  }

  async close(): Promise<void> {
    this.#log.closing = true;
    clearTimeout(this.#timer);
    await this.#writer.drain();
    this.#closed = true;
    this.#refusals.report();
    this.#waiters.close();
    await this.#indexing?.catch(() => {});
    await this.#housekeeper.idle();
    await this.indexed?.close();
    await Promise.all([this.#chain.idle(), this.#notes.idle(), this.#writer.close()]);
    // The next start can do without it, as it must after a crash.
    await saveState(this.#log, this.firstOffset, this.lastOffset + 1).then(() => this.#saveTime())
      .catch((error) =>
        this.#log.report("warn", "A log could not save its state", { error: describe(error) })
      );
  }
}
