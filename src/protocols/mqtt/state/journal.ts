import type { Logger } from "../../../core/logger.ts";
import { Block } from "../../../core/message/block.ts";
import { describe, RelayError } from "../../../core/message/errors.ts";
import { MessageView } from "../../../core/message/message_view.ts";
import type { Confirmation } from "../../../core/registry/origin.ts";
import { pause, settlesWithin, yieldToEventLoop } from "../../../core/time/waiting.ts";
import { systemClock } from "../../../io/storage/clock.ts";
import type { Disk } from "../../../io/storage/disk.ts";
import { Backoff } from "../../../io/transport/backoff.ts";
import { Folder } from "../../../log/folder.ts";
import type { LogStorage } from "../../../log/log.ts";
import { openLog } from "../../../log/store.ts";
import type { CommitWatcher } from "../../../log/types.ts";
import { type Event, eventsIn, FORMAT_VERSION, putEvent } from "./events.ts";

const NOTE = "start";
/** What is read or restated between two turns of the event loop. */
const STEP_BYTES = 256 << 10;

/** Says from which offset the events give the whole state. */
interface Note {
  readonly version: number;
  readonly from: number;
  /** Set by `skerry restore`. */
  readonly isRestored?: boolean;
}

/** What is kept in a journal. */
export interface State {
  /** About what it takes to restate it. */
  readonly bytes: number;
  /** Writes all of itself anew, and yields wherever it may be changed meanwhile. */
  restate(): Iterable<void>;
}

interface JournalOptions {
  readonly logger: Logger;
  readonly disk: Disk;
  readonly backlogBytes: number;
  /** How much history it may gather beyond twice the state. */
  readonly slackBytes: number;
}

/**
 * The changes to sessions and retained messages, in a log. All that one chunk of input causes is
 * one record, so a crash keeps all of it or none. When history outweighs the state, the state is
 * written anew between further changes, and what came before is released.
 */
export class Journal implements CommitWatcher {
  /** Set from a failed write until the state has been written anew. */
  failure: RelayError | undefined;
  /** Whether it comes from a backup, and so is behind what its clients know. */
  isRestored = false;

  readonly #log: LogStorage;
  readonly #options: JournalOptions;
  readonly #closing = new AbortController();
  readonly #record = new MessageView();
  #events = new Block(4096);
  #gathered: Confirmation[] = [];
  readonly #waiting: { offset: number; confirmations: Confirmation[] }[] = [];
  #state: State | undefined;
  #from: number;
  #bytes = 0;
  /** By how much the last rewrite was larger than the state said. Ignoring it would repeat it at once. */
  #unstatedBytes = 0;
  #failures = 0;
  #isFlushDue = false;
  #rewriting: Promise<void> | undefined;

  /** The data directory must be locked, and checked for newer formats. */
  static async open(path: string, options: JournalOptions): Promise<Journal> {
    const { logger, disk, backlogBytes, slackBytes } = options, folder = new Folder(disk, path);
    const note = (await folder.readJson<Note>(`${NOTE}.note`))?.value;
    const segmentBytes = Math.max(slackBytes >> 2, STEP_BYTES);
    const settings = { maxBytes: 2 ** 47, segmentBytes, dedupeIds: 1, backlogBytes };
    const log = await openLog("mqtt", folder, { ...settings, owed: true }, {
      logger,
      clock: systemClock,
    });
    // On a full disk it can wait: with no note, all events are read.
    if (!note) await log.saveNote(NOTE, { version: FORMAT_VERSION, from: 1 }).catch(() => {});
    const journal = new Journal(log, note?.from ?? 1, options);
    journal.isRestored = note?.isRestored === true;
    return journal;
  }

  private constructor(log: LogStorage, from: number, options: JournalOptions) {
    this.#log = log;
    this.#from = Math.max(from, log.firstOffset);
    this.#options = options;
    log.watch(this);
  }

  /** Shows the stored events to `apply`. Only from then on are new ones taken, for `state`. */
  async replay(state: State, apply: (event: Event) => void): Promise<void> {
    const log = this.#log;
    for (let offset = this.#from; offset <= log.lastOffset;) {
      const page = await log.read(offset, STEP_BYTES);
      for (const record of page.records) {
        this.#bytes += record.size;
        for (const event of eventsIn(record.message())) apply(event);
      }
      offset = page.next;
      page.free();
    }
    await log.release(this.#from - 1);
    this.#state = state;
  }

  /** Writes the state anew, under a note that no longer says that it is restored. */
  async endRestore(): Promise<void> {
    this.#rewriteSoon();
    // On a full disk the start does not wait, and the rewrite goes on trying.
    if (await this.synced()) await settlesWithin(this.#rewriting ?? Promise.resolve(), 5000);
  }

  /** A time that no setting of the clock changes, and that goes on across restarts. */
  now(): number {
    return this.#log.now();
  }

  get congestion(): Promise<void> | undefined {
    return this.#log.congestion;
  }

  write(kind: number, numbers: readonly number[], text: string | Uint8Array = ""): void {
    if (!this.#state) return;
    putEvent(this.#events, kind, numbers, text);
    this.#flushSoon();
  }

  /** Holds `confirmation` back until all that has been written is synced. */
  confirm(confirmation: Confirmation | undefined): void {
    if (!confirmation || this.#gathered.at(-1) === confirmation) return;
    confirmation.expect();
    this.#gathered.push(confirmation);
    this.#flushSoon();
  }

  /** Resolves when all that has been written is synced. False means that it could not be. */
  synced(): Promise<boolean> {
    return new Promise((resolve) =>
      this.confirm({ expect(): void {}, fail: () => resolve(false), settle: () => resolve(true) })
    );
  }

  committed(lastOffset: number): void {
    while (this.#waiting[0]?.offset <= lastOffset) {
      for (const each of this.#waiting.shift()!.confirmations) {
        if (this.failure) each.fail(this.failure);
        each.settle();
      }
    }
  }

  /** The events that are void have left a gap, so only a rewrite makes the journal whole again. */
  failed(error: RelayError): void {
    this.failure = error;
    this.#failures++;
    this.committed(Infinity);
    this.#rewriteSoon();
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#rewriting;
    if (this.failure) await this.#rewriteOnce().catch(() => {});
    this.#flush();
    this.#state = undefined;
    await this.#log.close();
  }

  #flushSoon(): void {
    if (!this.#isFlushDue) queueMicrotask(() => this.#flush());
    this.#isFlushDue = true;
  }

  #flush(): void {
    const log = this.#log, events = this.#events, record = this.#record;
    let isRefused = false;
    this.#isFlushDue = false;
    if (events.length > 0) {
      record.point(events.bytes, events.words);
      record.payloadEnd = events.length;
      this.#bytes += events.length;
      isRefused = log.append(record) < 0;
      record.release();
      events.length = 0;
      if (events.room > 4 * STEP_BYTES) this.#events = new Block(4096);
    }
    if (this.#gathered.length > 0) {
      this.#waiting.push({ offset: log.nextOffset - 1, confirmations: this.#gathered });
      this.#gathered = [];
    }
    if (isRefused) this.failed(new RelayError("storage_failed", "The disk is too far behind"));
    this.committed(log.lastOffset);
    const stateBytes = (this.#state?.bytes ?? Infinity) + this.#unstatedBytes;
    if (this.#bytes > this.#options.slackBytes + 2 * stateBytes) this.#rewriteSoon();
  }

  #rewriteSoon(): void {
    if (this.#closing.signal.aborted) return;
    this.#rewriting ??= this.#rewrite().finally(() => this.#rewriting = undefined);
  }

  async #rewrite(): Promise<void> {
    const { signal } = this.#closing, backoff = new Backoff(250, 30_000);
    do {
      await (this.failure ? pause(backoff.nextMs(), signal) : yieldToEventLoop());
      if (signal.aborted) return;
      await this.#rewriteOnce().catch((error) => {
        const cause = describe(error);
        this.#options.logger.warn("Could not store MQTT's state, and will try again", { cause });
      });
    } while (this.failure);
  }

  async #rewriteOnce(): Promise<void> {
    const log = this.#log, failures = this.#failures;
    this.#flush();
    const from = log.nextOffset;
    this.#bytes = 0;
    for (const _ of this.#state!.restate()) {
      if (this.#events.length < STEP_BYTES) continue;
      this.#flush();
      await (log.congestion ?? yieldToEventLoop());
      if (failures !== this.#failures) return;
    }
    this.#flush();
    this.#unstatedBytes = Math.max(0, this.#bytes - this.#state!.bytes);
    await log.settled();
    if (failures !== this.#failures) return;
    await log.saveNote(NOTE, { version: FORMAT_VERSION, from });
    if (failures === this.#failures) this.failure = undefined;
    await log.release(from - 1);
  }
}
