import { MessageList } from "../../../core/message/message_list.ts";
import type { Origin } from "../../../core/registry/origin.ts";
import { yieldToEventLoop } from "../../../core/time/waiting.ts";
import type { Cursor } from "../../../log/index/cursor.ts";
import { offsetAtTime } from "../../../log/index/search.ts";
import { rewritten } from "../../jetstream/headers.ts";
import type { Site } from "../../jetstream/site.ts";
import type { Reader, Stream } from "../../jetstream/stream/stream.ts";
import type { Inbound } from "../link/inbound.ts";
import type { MirrorCounts } from "./stats.ts";

/** No consumer's name has a blank. */
const CURSOR = "published messages";
/** Stock clients need a few seconds to find a relay that has started again. */
export const GRACE_MS = 10_000;
const RETRY_MS = 100, BYTES_PER_TURN = 256 << 10;
/** They were met at the hub, and a stream at the site would judge them by its own state. */
const EXPECTATIONS = /\r\nNats-Expected-[^\r]*/g;

interface Outlets {
  readonly site: Site;
  readonly inbound: Inbound;
  readonly counts: MirrorCounts;
  /** Until then, a message that nobody would hear waits. */
  readonly patientUntil: number;
}

/** Publishes a mirror's messages at the site, once each is on disk. Its cursor's `about` is the hub's time. */
export class Publisher implements Reader, Origin {
  /** So nothing that it publishes goes back up, live or by a log. */
  readonly isRemote = true;
  /** Set while it waits for subscribers. */
  congestion: Promise<unknown> | undefined = undefined;

  readonly #stream: Stream;
  readonly #outlets: Outlets;
  #cursor: Cursor | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #isClosed = false;

  constructor(stream: Stream, outlets: Outlets) {
    this.#stream = stream;
    this.#outlets = outlets;
    this.#cursor = stream.journal.cursors.get(CURSOR);
    stream.join(this);
    this.hold(Promise.resolve());
  }

  /** So that a mirror which publishes again later does not replay what came meanwhile. */
  static forget({ journal }: Stream): void {
    journal.deleteCursor(CURSOR);
  }

  /** The first time, what the hub has stored up to `seq` and `time` is passed over. */
  begin(seq: number, time: number): void {
    this.#cursor ??= this.#stream.journal.addCursor(CURSOR, time, seq);
  }

  /** Sequences say nothing of a stream that was made anew, so its copy is published by time. */
  handOver({ journal, index }: Stream): void {
    const time = this.#cursor!.about as number;
    journal.addCursor(CURSOR, time, Math.min(offsetAtTime(index, time + 1) - 1, index.last));
  }

  /** All that the hub had stored by `time` is published. */
  noteTime(time: number): void {
    if (time > (this.#cursor!.about as number)) this.#cursor!.describe(time);
  }

  wake(): void {
    const { name, journal } = this.#stream;
    if (this.congestion || this.#isClosed || !this.#cursor) return;
    if (!this.#outlets.site.attempt(name, () => this.#publishSome(this.#cursor!))) {
      this.#retryLater();
    }
    // At once, so that a crash repeats little. The journal reports its own failures.
    journal.sync().catch(() => {});
  }

  needs(offset: number): boolean {
    return offset > (this.#cursor?.delivered ?? Infinity);
  }

  noteRemoved(offset: number): boolean {
    if (this.needs(offset)) this.#outlets.counts.missed++;
    return this.needs(offset);
  }

  noteClearing(): number {
    const { index } = this.#stream;
    let owed = 0;
    if (this.#cursor) index.walk(this.#cursor.delivered + 1, index.last, () => ++owed > 0);
    this.#outlets.counts.missed += owed;
    return owed;
  }

  hold(released: Promise<unknown>): void {
    const congestion: Promise<unknown> = Promise.all([this.congestion, released]).then(() => {
      if (this.congestion === congestion) this.congestion = undefined;
      this.wake();
    });
    this.congestion = congestion;
  }

  maySee(): boolean {
    return true;
  }

  close(): void {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    this.#stream.leave(this);
  }

  #publishSome(cursor: Cursor): void {
    const stream = this.#stream,
      { index } = stream,
      { site, inbound, counts, patientUntil } = this.#outlets;
    for (
      let bytes = 0, offset;
      !this.congestion && (offset = index.next(cursor.delivered + 1)) > 0;
    ) {
      if (bytes >= BYTES_PER_TURN) return this.hold(yieldToEventLoop());
      const stored = index.read(offset);
      if (!stored) continue;
      const time = stream.dateOf(stored.stamp),
        message = rewritten(stored, { without: EXPECTATIONS });
      const route = inbound.routeOfCopy(message);
      const isUnheard = route?.topics.length === 0 && route.groups.length === 0;
      if (isUnheard && performance.now() < patientUntil) return this.#retryLater();
      if (route?.congestion) return this.hold(route.congestion);
      if (route) site.broker.send(route, MessageList.of(message), 0, this);
      counts[
        !route ? "withheld" : isUnheard && route.taps.length === 0 ? "unheard" : "published"
      ]++;
      cursor.pass(offset);
      this.noteTime(time);
      bytes += message.bytes.length + 256;
    }
  }

  #retryLater(): void {
    this.hold(new Promise((resolve) => this.#timer = setTimeout(resolve, RETRY_MS)));
  }
}
