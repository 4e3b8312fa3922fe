import { toWire } from "../../../core/message/text.ts";
import { yieldToEventLoop } from "../../../core/time/waiting.ts";
import { offsetAtTime } from "../../../log/index/search.ts";
import { Selection } from "../../../log/index/selection.ts";
import { type ApiError, failure, noStream } from "../errors.ts";
import type { Site } from "../site.ts";
import { type SourceConfig, transformsOf } from "./config.ts";
import { Copier } from "./copier.ts";
import type { Reader, Stream } from "./stream.ts";

const BYTES_PER_TURN = 256 << 10, RETRY_MS = 500;

/** How the copying of a mirror or a source stands. */
export interface Progress {
  readonly lag: number;
  /** By `performance.now()`. */
  readonly activeAt: number | undefined;
  readonly error: ApiError | undefined;
}

/** Reads another local stream for a mirror, or for a stream that has it as a source. */
export class Follower implements Reader, Progress {
  readonly config: SourceConfig;
  activeAt: number | undefined;

  readonly #site: Site;
  readonly #stream: Stream;
  /** Its cursor's `about` is the origin's epoch. */
  readonly #copier: Copier;
  #origin: Stream | undefined;
  #selection: Selection | undefined;
  #isWaiting = false;
  #isStopped = false;
  /** Whether the origin may still hold messages that were copied before a crash. */
  #mayHaveLeftovers = true;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #error: ApiError | undefined;

  constructor(site: Site, stream: Stream, config: SourceConfig) {
    this.config = config;
    this.#site = site;
    this.#stream = stream;
    this.#copier = new Copier(stream, config);
    this.#copier.onSynced = (offset) => this.#origin!.consumed(offset);
    this.#copier.onFailed = () => {
      if (this.#origin) this.#rewind();
      this.#retryLater();
    };
  }

  /** Call when the origin has come or gone. */
  follow(origin: Stream | undefined): void {
    if (origin === this.#origin) return;
    this.#origin?.leave(this);
    this.#origin = origin;
    this.#selection = this.#error = undefined;
    this.#copier.forgetUnsynced();
    if (!origin) return;
    const { journal, storage, name, config } = this.#stream, { epoch } = origin.storage;
    if (this.#copier.cursor?.about !== epoch) {
      if (config.mirror && storage.nextOffset > 1) {
        this.#error = failure(
          10029,
          "the origin was made anew, so only later sequences are copied",
        );
        this.#site.logger.warn("A mirror's origin was made anew; make the mirror anew too", {
          stream: name,
        });
      }
      this.#copier.begin(epoch, this.#startIn(origin) - 1);
    }
    origin.join(this);
    this.#rewind();
    // The cursor must be on disk before the copies that it is to be found by.
    this.#waitFor(journal.sync());
  }

  get error(): ApiError | undefined {
    return this.#origin ? this.#error : noStream();
  }

  get lag(): number {
    return (this.#selection?.count ?? 0) + this.#copier.unsynced;
  }

  wake(): void {
    const origin = this.#origin;
    if (this.#isWaiting || this.#isStopped || !origin) return;
    this.activeAt = performance.now();
    if (!this.#site.attempt(origin.name, () => this.#copySome(origin, this.#selection!))) {
      this.#retryLater();
    }
  }

  needs(offset: number, subject: number): boolean {
    return offset > this.#copier.cursor!.delivered && this.#selection!.search.matches(subject);
  }

  noteRemoved(offset: number, subject: number): boolean {
    return this.#selection!.noteRemoved(offset, subject);
  }

  noteClearing(): number {
    return this.#selection!.clear();
  }

  /** It copies no more. Close it only once its stream has settled, or it forgets its last copies. */
  stop(): void {
    this.#isStopped = true;
  }

  close(): void {
    clearTimeout(this.#timer);
    this.follow(undefined);
    this.#copier.close();
  }

  #startIn(origin: Stream): number {
    const { opt_start_seq: offset, opt_start_time: time } = this.config;
    return offset ?? (time ? offsetAtTime(origin.index, Date.parse(time)) : 1);
  }

  #rewind(): void {
    const filters = transformsOf(this.config).map(({ src = ">" }) => toWire(src));
    this.#selection = new Selection(this.#origin!.index, filters, this.#copier.position);
  }

  #copySome(origin: Stream, selection: Selection): void {
    if (this.#mayHaveLeftovers) this.#consumeLeftovers(origin, selection);
    for (let bytes = 0, offset; (offset = selection.peek()) > 0;) {
      const pause = this.#stream.intake!.congestion ??
        (bytes >= BYTES_PER_TURN && yieldToEventLoop());
      if (pause) return this.#waitFor(pause);
      const message = origin.index.read(offset);
      if (!message) continue;
      bytes += message.size + 256;
      // First, since a copy that is passed over is consumed at once.
      selection.take(offset);
      if (this.#copier.take(message, offset, origin.dateOf(message.stamp))) continue;
      this.#rewind();
      return this.#retryLater();
    }
  }

  #consumeLeftovers(origin: Stream, { search, passed }: Selection): void {
    this.#mayHaveLeftovers = false;
    if (origin.config.retention === "limits") return;
    this.#copier.cursor!.skipTo(passed);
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
