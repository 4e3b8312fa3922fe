import { toWire, type WireText } from "../../../core/message/text.ts";
import { yieldToEventLoop } from "../../../core/time/waiting.ts";
import type { Cursor } from "../../../log/index/cursor.ts";
import { offsetAtTime } from "../../../log/index/search.ts";
import { Selection } from "../../../log/index/selection.ts";
import type { CommitWatcher } from "../../../log/types.ts";
import { type ApiError, failure, noStream } from "../errors.ts";
import { headerIn, headersOf, rewritten } from "../headers.ts";
import { NANOS_PER_MS } from "../json.ts";
import type { Site } from "../site.ts";
import { compileTransform, type Transform } from "../transform.ts";
import { keyOf, type SourceConfig, transformsOf } from "./config.ts";
import { NO_ROOM } from "./intake.ts";
import type { Reader, Stream } from "./stream.ts";

const SOURCE_HEADER = "Nats-Stream-Source";
const NOT_COPIED = /\r\nNats-Expected-[^\r]*/g,
  NOT_SOURCED = /\r\nNats-(Expected-|Stream-Source:)[^\r]*/g;
const BYTES_PER_TURN = 256 << 10, RETRY_MS = 500;

/** Copies another local stream's messages into a mirror, or into a stream that has it as a source. */
export class Follower implements Reader, CommitWatcher {
  readonly config: SourceConfig;
  /** Its cursor's name, which no consumer can have. */
  readonly key: string;

  readonly #site: Site;
  readonly #stream: Stream;
  readonly #isMirror: boolean;
  readonly #transforms: Transform[];
  /** What `Nats-Stream-Source` says before and after the sequence. */
  readonly #label: [WireText, WireText];
  #origin: Stream | undefined;
  #selection: Selection | undefined;
  /** It is past the copies that are synced. Its `about` is the origin's epoch. */
  #cursor: Cursor | undefined;
  /** Each copy that is not: its offset in the origin, and the one here that must be synced. */
  #unsynced: [theirs: number, ours: number][] = [];
  #isWaiting = false;
  #isStopped = false;
  /** Whether the origin may still hold messages that were copied before a crash. */
  #mayHaveLeftovers = true;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #error: ApiError | undefined;
  #activeAt: number | undefined;

  constructor(site: Site, stream: Stream, config: SourceConfig) {
    const [name, ...rest] = keyOf(config);
    this.config = config;
    this.key = Follower.keyOf(config);
    this.#site = site;
    this.#stream = stream;
    this.#isMirror = stream.config.mirror !== undefined;
    this.#transforms = transformsOf(config).map(({ src, dest }) => compileTransform(src, dest));
    this.#label = [toWire(`${name} `), toWire(` ${rest.join(" ")}`)];
    this.#cursor = stream.journal.cursors.get(this.key);
    stream.writers.add(this);
    if (this.#cursor && !this.#isMirror) this.#findLastCopy(this.#cursor);
  }

  static keyOf(config: SourceConfig): string {
    return keyOf(config).join(" ");
  }

  /** Call when the origin has come or gone. */
  follow(origin: Stream | undefined): void {
    if (origin === this.#origin) return;
    this.#origin?.leave(this);
    this.#origin = origin;
    this.#selection = this.#error = undefined;
    this.#unsynced = [];
    if (!origin) return;
    const { journal, storage, name } = this.#stream, { epoch } = origin.storage;
    if (this.#cursor?.about !== epoch) {
      if (this.#isMirror && storage.nextOffset > 1) {
        this.#error = failure(
          10029,
          "the origin was made anew, so only later sequences are copied",
        );
        this.#site.logger.warn("A mirror's origin was made anew; make the mirror anew too", {
          stream: name,
        });
      }
      this.#cursor = journal.addCursor(this.key, epoch, this.#startIn(origin) - 1);
    }
    origin.join(this);
    this.#rewind();
    // The cursor must be on disk before the copies that it is to be found by.
    this.#waitFor(journal.sync());
  }

  info(): Record<string, unknown> {
    const { name, filter_subject, subject_transforms } = this.config, activeAt = this.#activeAt;
    const active = activeAt === undefined
      ? -1
      : Math.round((performance.now() - activeAt) * NANOS_PER_MS);
    const error = this.#origin ? this.#error : noStream();
    return { name, lag: this.lag, active, error, filter_subject, subject_transforms };
  }

  get lag(): number {
    return (this.#selection?.count ?? 0) + this.#unsynced.length;
  }

  wake(): void {
    const origin = this.#origin;
    if (this.#isWaiting || this.#isStopped || !origin) return;
    this.#activeAt = performance.now();
    if (!this.#site.attempt(origin.name, () => this.#copySome(origin, this.#selection!))) {
      this.#retryLater();
    }
  }

  needs(offset: number, subject: number): boolean {
    return offset > this.#cursor!.delivered && this.#selection!.search.matches(subject);
  }

  noteRemoved(offset: number, subject: number): boolean {
    return this.#selection!.noteRemoved(offset, subject);
  }

  noteClearing(): number {
    return this.#selection!.clear();
  }

  committed(lastOffset: number): void {
    const end = this.#unsynced.findLastIndex(([, ours]) => ours <= lastOffset) + 1;
    for (const [theirs] of this.#unsynced.splice(0, end)) {
      this.#cursor!.pass(theirs);
      this.#origin!.consumed(theirs);
    }
  }

  failed(): void {
    this.#unsynced = [];
    if (this.#origin) this.#rewind();
    this.#retryLater();
  }

  /** It copies no more. Close it only once its stream has settled, or it forgets its last copies. */
  stop(): void {
    this.#isStopped = true;
  }

  close(): void {
    clearTimeout(this.#timer);
    this.follow(undefined);
    this.#stream.writers.delete(this);
  }

  #startIn(origin: Stream): number {
    const { opt_start_seq: offset, opt_start_time: time } = this.config;
    return offset ?? (time ? offsetAtTime(origin.index, Date.parse(time)) : 1);
  }

  #rewind(): void {
    const filters = transformsOf(this.config).map(({ src = ">" }) => toWire(src));
    const mirrored = this.#isMirror ? this.#stream.storage.nextOffset - 1 : 0;
    this.#selection = new Selection(
      this.#origin!.index,
      filters,
      Math.max(this.#cursor!.delivered, mirrored),
    );
  }

  /** After a crash, the copies may be ahead of the cursor. */
  #findLastCopy(cursor: Cursor): void {
    const { index, journal } = this.#stream, [before, after] = this.#label;
    for (let offset = journal.handledUpTo; (offset = index.next(offset + 1)) > 0;) {
      const message = index.read(offset),
        label = message && headerIn(headersOf(message), SOURCE_HEADER);
      if (!label?.startsWith(before) || !label.endsWith(after)) continue;
      cursor.skipTo(Number(label.slice(before.length, -after.length)) || 0);
    }
  }

  #copySome(origin: Stream, selection: Selection): void {
    const { intake, storage } = this.#stream, [before, after] = this.#label;
    if (this.#mayHaveLeftovers) this.#consumeLeftovers(origin, selection);
    for (let bytes = 0, offset; (offset = selection.peek()) > 0;) {
      const pause = intake!.congestion ?? (bytes >= BYTES_PER_TURN && yieldToEventLoop());
      if (pause) return this.#waitFor(pause);
      const message = origin.index.read(offset);
      if (!message) continue;
      const name = message.subject(), time = origin.dateOf(message.stamp);
      const subject = this.#transforms.values().map((each) => each(name)).find(Boolean);
      const copy = rewritten(
        message,
        this.#isMirror
          ? { subject, without: NOT_COPIED }
          : { subject, without: NOT_SOURCED, adding: { [SOURCE_HEADER]: before + offset + after } },
      );
      if (intake!.takeCopy(copy, this.#isMirror ? { offset, time } : undefined) === NO_ROOM) {
        return this.#retryLater();
      }
      selection.take(offset);
      this.#unsynced.push([offset, storage.nextOffset - 1]);
      bytes += copy.bytes.length + 256;
      if (storage.pendingBytes === 0) this.committed(storage.lastOffset);
    }
  }

  #consumeLeftovers(origin: Stream, { search, passed }: Selection): void {
    this.#mayHaveLeftovers = false;
    if (origin.config.retention === "limits") return;
    this.#cursor!.skipTo(passed);
    for (
      let offset = this.#startIn(origin) - 1;
      (offset = search.next(offset + 1)) > 0 && offset <= passed;
    ) {
      origin.consumed(offset);
    }
  }

  #waitFor(released: Promise<unknown>): void {
    this.#isWaiting = true;
    released.then(() => {
      this.#isWaiting = false;
      this.wake();
    }, () => this.#retryLater());
  }

  #retryLater(): void {
    clearTimeout(this.#timer);
    this.#isWaiting = this.#origin !== undefined;
    if (!this.#isWaiting) return;
    this.#timer = setTimeout(() => this.#waitFor(this.#stream.journal.sync()), RETRY_MS);
  }
}
