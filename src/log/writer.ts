import { Block, free } from "../core/message/block.ts";
import type { MessageView } from "../core/message/message_view.ts";
import type { WireText } from "../core/message/text.ts";
import type { AppendFile } from "../io/storage/disk.ts";
import type { Chain } from "./chain.ts";
import type { LogContext } from "./context.ts";
import type { DedupeWindow } from "./dedupe.ts";
import { FOLLOWS_GAP, offsetAt, putRecord, sizeAt, StoredRecord } from "./format.ts";
import { Segment } from "./segment.ts";
import { Serial } from "./serial.ts";
import type { CommitWatcher } from "./types.ts";

const IDLE_BUFFER_BYTES = 4 << 10;

interface WriterEvents extends CommitWatcher {
  /** Awaited before each write, so that retention cannot be outrun. */
  beforeWrite(): Promise<void> | undefined;
}

/** Group commit: one write and sync is in flight, and all that arrives meanwhile is the next. */
export class Writer {
  /** Appended, and not yet synced. */
  pendingBytes = 0;
  congestion: PromiseWithResolvers<void> | undefined;
  diskError: string | undefined;

  readonly #log: LogContext;
  readonly #chain: Chain;
  readonly #ids: DedupeWindow;
  readonly #events: WriterEvents;
  readonly #turns = new Serial();
  #file: AppendFile;
  #nextOffset: number;
  #addedBytes = 0;
  #gathering = new Block(IDLE_BUFFER_BYTES);
  #spare = new Block(IDLE_BUFFER_BYTES);
  #committing: Promise<void> | undefined;
  /** The file may hold bytes of a failed write, which must go before anything follows them. */
  #soiled = false;
  /** Records are synced that the watchers have not been told of. */
  #hasNews = false;
  /** The next segment may exist already, so this one must not grow. */
  #sealing = false;

  constructor(
    log: LogContext,
    { chain, ids, file }: { chain: Chain; ids: DedupeWindow; file: AppendFile },
    events: WriterEvents,
  ) {
    this.#log = log;
    this.#chain = chain;
    this.#ids = ids;
    this.#file = file;
    this.#events = events;
    this.#nextOffset = chain.lastOffset + 1;
  }

  get nextOffset(): number {
    return this.#nextOffset;
  }

  add(
    message: MessageView,
    count: number,
    flags: number,
    key: WireText,
    offset: number = this.#nextOffset,
    time: number = this.#log.time.now(),
  ): number {
    const block = this.#gathering, start = block.length;
    if (offset > this.#nextOffset) flags |= FOLLOWS_GAP;
    putRecord(block, this.#log.identity.marker, message, offset, count, time, flags, key);
    this.#nextOffset = offset + count;
    this.pendingBytes += block.length - start;
    this.#addedBytes += block.length - start;
    if (key.length > 0) this.#ids.add(key, offset, time);
    if (block.length >= this.#log.settings.backlogBytes) {
      this.congestion ??= Promise.withResolvers();
    }
    // By the next microtask, the rest of the chunk that held this message has joined it.
    this.#committing ??= Promise.resolve().then(() => this.#commitAll());
    return offset;
  }

  /** Shows the unsynced records that were added since the call that gave `mark`, and gives a new one. */
  showUnsynced(mark: number, visit: (record: StoredRecord) => void): number {
    let at = mark - (this.#addedBytes - this.#spare.length - this.#gathering.length);
    for (const { bytes, words, length } of [this.#spare, this.#gathering]) {
      for (at = Math.max(at, 0); at < length; at += sizeAt(words, at)) {
        if (offsetAt(words, at) > this.#chain.lastOffset) visit(new StoredRecord(bytes, words, at));
      }
      at -= length;
    }
    return this.#addedBytes;
  }

  /** Starts a new segment, unless the present one is empty. */
  seal(): Promise<void> {
    return this.#turns.run(() => this.#seal());
  }

  /** Runs `task` while nothing is written. */
  pause<T>(task: () => Promise<T>): Promise<T> {
    return this.#turns.run(task);
  }

  /** Gives back the buffers that a burst has grown. */
  shrink(): void {
    if (this.#committing || this.#gathering.room + this.#spare.room <= 2 * IDLE_BUFFER_BYTES) {
      return;
    }
    for (const { bytes } of [this.#gathering, this.#spare]) free(bytes);
    this.#gathering = new Block(IDLE_BUFFER_BYTES);
    this.#spare = new Block(IDLE_BUFFER_BYTES);
  }

  async drain(): Promise<void> {
    await this.#committing;
  }

  async close(): Promise<void> {
    await this.#turns.run(() => this.#cleanUp()).catch(() => {}); // It was reported at the time.
    this.#file.close();
  }

  async #commitAll(): Promise<void> {
    while (this.#gathering.length > 0) {
      const group = this.#gathering;
      this.#gathering = this.#spare;
      this.#spare = group;
      this.#relieve();
      await this.#commit(group);
      group.length = 0;
      if (this.#gathering.length === 0) this.#announce();
    }
    this.#committing = undefined;
  }

  async #commit(group: Block): Promise<void> {
    for (let at = 0; at < group.length;) {
      try {
        const room = this.#events.beforeWrite();
        if (room) this.#announce();
        await room;
        at = await this.#turns.run(() => this.#writeFrom(group, at));
      } catch (error) {
        return await this.#fail(error);
      }
      if (this.diskError) this.#log.report("info", "A log is writing again");
      this.diskError = undefined;
      this.#hasNews = true;
    }
  }

  #announce(): void {
    if (!this.#hasNews) return;
    this.#hasNews = false;
    this.#events.committed(this.#chain.lastOffset);
  }

  /** Commits as many records as fit in one segment, and tells where the rest start. */
  async #writeFrom({ bytes, words, length }: Block, start: number): Promise<number> {
    const chain = this.#chain, { counters, settings: { segmentBytes } } = this.#log;
    let end = start + sizeAt(words, start);
    if (this.#soiled) await this.#cleanUp();
    if (this.#sealing || chain.active.recordBytes + end - start > segmentBytes) {
      this.#announce();
      await this.#seal();
    }
    const limit = start + segmentBytes - chain.active.recordBytes;
    if (length <= limit) end = length;
    while (end < length && end + sizeAt(words, end) <= limit) end += sizeAt(words, end);

    this.#soiled = true;
    const written = this.#file.write(bytes.subarray(start, end));
    // Only now, so that the disk is not idle while the last group's acknowledgements are made.
    this.#announce();
    await written;
    await this.#file.sync();
    this.#soiled = false;

    const before = chain.lastOffset;
    chain.extend(words, start, end);
    this.pendingBytes -= end - start;
    counters.appended += chain.lastOffset - before;
    counters.syncs++;
    return end;
  }

  async #seal(): Promise<void> {
    const { folder } = this.#log, old = this.#chain.active;
    if (old.end === old.base) return;
    await this.#cleanUp();
    this.#sealing = true;
    await this.#ids.save(old);
    const next = new Segment(this.#log, old.end);
    await folder.replace(next.name, next.header());
    const file = await folder.disk.openToAppend(folder.pathOf(next.name));
    this.#file.close();
    this.#file = file;
    // Before it counts as sealed, as compaction might then write an index of the same name.
    await old.saveIndex();
    this.#chain.begin(next);
    this.#sealing = false;
  }

  /** A second sync could succeed though the data is gone, so a failed write is cut off, not retried. */
  async #cleanUp(): Promise<void> {
    if (!this.#soiled) return;
    await this.#file.truncate(this.#chain.active.size);
    await this.#file.sync();
    this.#soiled = false;
  }

  /** Voids all that is pending. The next append tries the disk again. */
  async #fail(cause: unknown): Promise<void> {
    this.#announce();
    await this.#turns.run(() => this.#cleanUp()).catch(() => {}); // The next write insists on it.
    const { lastOffset } = this.#chain, messages = this.#nextOffset - 1 - lastOffset;
    const error = this.#log.failure("write", cause);
    this.#nextOffset = lastOffset + 1;
    this.#gathering.length = this.#spare.length = this.pendingBytes = 0;
    this.#ids.forgetAfter(lastOffset);
    this.#relieve();
    this.diskError = error.message;
    this.#log.counters.failed += messages;
    this.#log.report("error", "A log could not write, and did not store messages", {
      messages,
      error: error.message,
    });
    this.#events.failed(error);
  }

  #relieve(): void {
    this.congestion?.resolve();
    this.congestion = undefined;
  }
}
