import type { Logger } from "../../../core/logger.ts";
import { RelayError } from "../../../core/message/errors.ts";
import { fromWire, toWire, type WireText } from "../../../core/message/text.ts";
import {
  isNamed,
  judge,
  type Outcome,
  type PubAck,
  REFUSALS,
} from "../../../protocols/nats/jetstream/pub_ack.ts";
import { isSilence, type JetStreamRequester } from "../../../protocols/nats/jetstream/requester.ts";
import { type Probe, StreamDirectory } from "../../../protocols/nats/jetstream/stream_directory.ts";
import {
  describeStream,
  FOREIGN,
  lists,
  type Stream,
} from "../../../protocols/nats/jetstream/streams.ts";
import type { Checkpoint } from "./checkpoint.ts";
import { findCopy, MAX_COPY_READS, sampleOf } from "./copy_search.ts";
import { Doubt } from "./doubt.ts";
import {
  type Entry,
  fitHeaders,
  type Fitted,
  headersWithoutId,
  isParcel,
  NO_BYTES,
  probeFor,
} from "./entry.ts";
import { type Fate, Flight, type Seat } from "./flight.ts";
import { awaitStored, requireEvidence } from "./no_ack.ts";
import { ANY_SUBJECT, readBack } from "./read_back.ts";
import { LARGE_BYTES } from "./slow_uploads.ts";

/** It starts gently, so that little is in doubt on a link that keeps failing. */
const FIRST_FLIGHT = 1;
const FLIGHT_GROWTH = 4;
const MAX_FLIGHT_BYTES = 1 << 20;

export type Entries = AsyncIterable<Entry> | Iterable<Entry>;

/** How an entry goes to a stream, or an outcome that needs no sending. */
type Plan = Bound | Outcome;
type Bound = Fitted & { readonly stream: Stream };

/** Whose messages are sent, and what happens to them. */
interface Sending {
  readonly name: string;
  readonly epoch: string;
  /** The name and epoch in an offset's id, where they are not those above for all. */
  sourceAt?(offset: number): { name: string; epoch: string };
  readonly checkpoint: Checkpoint;
  readonly maxInFlight: number;
  readonly logger: Logger;
  /** Why an entry that the hub lacks is to be set aside without another try. */
  objection?(entry: Entry): string | undefined;
  /** The hub has it. Called in order, and once the checkpoint says so. */
  delivered(wasParcel: boolean): void;
  /** Keeps an entry that the hub will never take. If it throws, the entry stays in the way. */
  setAside(entry: Entry, reason: string): Promise<void>;
  /** No stream lists its subject. Delivers it in some other way, or throws what to do about it. */
  withoutStream(entry: Entry): Promise<void>;
  /** These many are sent again, though the hub may have had them. */
  unverified(count: number): void;
}

/**
 * Puts entries into the hub's streams once each and in order, until the first failure. It
 * sends a flight and awaits all its answers, so that nothing sent later can pass a lost message.
 */
export class StreamSender {
  readonly streams: StreamDirectory;
  readonly #hub: JetStreamRequester;
  readonly #sending: Sending;
  readonly #epochAt = (offset: number): string => this.#sourceAt(offset).epoch;
  #doubt = new Doubt(this.#epochAt);
  /** Fresh marks spare a later read-back all that others have stored since the old were made. */
  #wantsFreshMarks: boolean;
  readonly #flight = new Flight({
    judge: (seat, ack) => {
      const isStored = !ack.error && !ack.duplicate && ack.seq! > 0 && isNamed(seat.stream!, ack);
      return isStored ? ack.seq! : this.#judge(seat, ack);
    },
    unanswered: ({ subject }, error) => {
      if (isSilence(error)) this.streams.forget(subject);
      return Promise.reject(error);
    },
    conclude: (seat, fate) => {
      if (typeof fate !== "number") return this.#conclude(seat, fate);
      this.#confirm(seat, seat.stream, fate);
    },
    fail: (error) => this.#hub.fail(error),
  });
  /** What the flight has sent to streams that do not answer, and its wait for their read-back. */
  #unacked: { sent: Map<Stream, Doubt>; found: PromiseWithResolvers<void> } | undefined;
  #again: (() => Iterable<Entry>) | undefined;
  #flightSize = FIRST_FLIGHT;

  constructor(hub: JetStreamRequester, sending: Sending) {
    this.#hub = hub;
    this.#sending = sending;
    this.streams = new StreamDirectory(hub);
    this.#wantsFreshMarks = !sending.checkpoint.inDoubt;
  }

  /** Those of the flight that are not yet concluded. Small ones may be left out. */
  get unanswered(): Entry[] {
    return this.#flight.seats.slice(0, this.#flight.size).flatMap(({ entry }) => entry ?? []);
  }

  /** Whether another copy of the log has sent any of `inherited`, its backlog up to `last`. */
  async hasCopySent(inherited: Entries, last: number): Promise<boolean> {
    const { checkpoint, logger, name } = this.#sending, { streams } = this;
    const sample = new Map<WireText, Stream>();
    for (const [i, entry] of (await sampleOf(inherited, checkpoint.sentUpTo)).entries()) {
      // Only the first may be a probe, or subscribers would get messages out of order.
      const { subject } = entry, probe = i === 0 ? this.#probeFor(entry) : undefined;
      const stream = await streams.find(subject, probe) ??
        (probe && await streams.probe(subject, probe));
      if (stream) sample.set(subject, stream);
    }
    const outcome = await findCopy(this.#hub, checkpoint, sample, this.#epochAt, last);
    if (outcome === "gave_up") {
      const text = "Stopped looking for the backlog at the hub. A restored copy may repeat some";
      logger.warn(text, { relay: name, limit: MAX_COPY_READS });
    }
    return outcome === "found";
  }

  /**
   * Finds out which entries in doubt have arrived. It must come before they are sent. With
   * `copiedUpTo`, a copy of the log may have sent those up to there, and to any stream.
   */
  async recover(inDoubt: Entries, copiedUpTo: number = 0): Promise<void> {
    const { checkpoint, logger, name } = this.#sending, { marks, withoutId } = checkpoint;
    const doubt = this.#doubt = new Doubt(this.#epochAt);
    this.#wantsFreshMarks = false;
    for await (const entry of inDoubt) {
      if (entry.offset > Math.max(checkpoint.sentUpTo, copiedUpTo)) break;
      if (entry.defect) continue;
      doubt.add(entry);
      if (entry.offset !== withoutId?.offset) continue;
      doubt.knowByContent(entry, headersWithoutId(entry), withoutId.afterSeq);
    }
    for (const subject of copiedUpTo > 0 ? doubt.subjects.keys() : []) {
      const stream = subject === ANY_SUBJECT ? undefined : await this.streams.find(subject);
      if (!stream || marks.has(stream.name)) continue;
      marks.set(stream.name, { created: stream.created, seq: 0 });
    }
    const unsure: string[] = [];
    for (const [stream, mark] of marks) {
      if (doubt.isOver) break;
      if (!await readBack(this.#hub, stream, mark, doubt)) unsure.push(fromWire(stream));
    }
    checkpoint.sentUpTo = Math.max(checkpoint.sentUpTo, doubt.lastFound);
    if (unsure.length === 0 || doubt.isOver) return;
    this.#sending.unverified(doubt.missing);
    logger.warn(
      "A stream has lost messages or cannot be read, so some that are sent again may be repeats",
      { relay: name, stream: unsure.join(" "), messages: doubt.missing },
    );
  }

  /**
   * Resolves once all are confirmed. If it rejects, the requester has ended. With `again`, which
   * gives the same entries, small ones are not kept while they are in flight.
   */
  async send(entries: Iterable<Entry>, again?: () => Iterable<Entry>): Promise<void> {
    const flight = this.#flight, { checkpoint } = this.#sending;
    // The hub may refuse a resend for a while, and what is new would pass it in the same flight.
    const { sentUpTo } = checkpoint;
    let bytes = 0;
    this.#again = again;
    try {
      for (const entry of entries) {
        const hasResends = flight.size > 0 && flight.seats[0].offset <= sentUpTo;
        if (hasResends && entry.offset > sentUpTo) await this.#land();
        const refusal = entry.defect ?? this.#sending.objection?.(entry);
        let plan: Plan;
        if (this.#doubt.isFound(entry.offset)) plan = {};
        else if (refusal) plan = { refusal };
        else {
          let stream = this.streams.known(entry.subject);
          if (!stream || !this.#isMarked(stream, entry.subject)) {
            await this.#land();
            if (!(stream = await this.#route(entry))) continue;
            this.#mark(stream, entry.subject);
          }
          plan = this.#plan(entry, stream);
          // Read back, each must be there before the next on its subject can push it out.
          if ("stream" in plan && (!plan.hasId || !stream.answers && stream.limitsSubjects)) {
            await this.#flyAlone(entry, plan);
            continue;
          }
        }
        if (!checkpoint.isReserved(lastOf(entry))) await checkpoint.reserve(lastOf(entry));
        if (flight.size === 0) bytes = 0;
        while (!this.#board(entry, plan)) await this.#hub.room();
        bytes += entry.headers.length + entry.payload.length;
        if (flight.size < this.#flightSize && bytes < MAX_FLIGHT_BYTES) continue;
        await this.#land();
        this.#flightSize = Math.min(FLIGHT_GROWTH * this.#flightSize, this.#sending.maxInFlight);
      }
    } finally {
      await this.#land();
      this.#again = undefined;
    }
  }

  #sourceAt(offset: number): { name: string; epoch: string } {
    return this.#sending.sourceAt?.(offset) ?? this.#sending;
  }

  #senderOf({ offset }: Entry): string {
    const { name, epoch } = this.#sourceAt(offset);
    return `${name}:${epoch}`;
  }

  #probeFor(entry: Entry): Probe {
    return () => probeFor(entry, this.#senderOf(entry), this.#hub.maxPayload);
  }

  /** Undefined means that it has been delivered without a stream. */
  async #route(entry: Entry): Promise<Stream | undefined> {
    const probe = this.#probeFor(entry), listed = await this.streams.find(entry.subject, probe);
    if (listed) return listed;
    try {
      await this.#sending.withoutStream(entry);
    } catch (error) {
      const unlisted = await this.streams.probe(entry.subject, probe);
      if (unlisted) return unlisted;
      throw error;
    }
    this.#confirm(this.#flight.offer(entry, true));
  }

  #isMarked(stream: Stream, subject: WireText): boolean {
    const mark = this.#sending.checkpoint.marks.get(stream.name);
    return !this.#wantsFreshMarks && mark?.created === stream.created &&
      (mark.isMapped === true || lists(stream, subject));
  }

  /** Notes where a stream ends before anything goes into it. */
  #mark(stream: Stream, subject: WireText): void {
    if (this.#isMarked(stream, subject)) return;
    const { checkpoint } = this.#sending, { marks } = checkpoint, { name, created } = stream;
    // Not sooner: a copy of the log that is made meanwhile needs the old ones.
    if (this.#wantsFreshMarks) marks.clear();
    this.#wantsFreshMarks = false;
    if (marks.get(name)?.created !== created) marks.set(name, { created, seq: stream.lastSeq });
    if (!lists(stream, subject)) marks.get(name)!.isMapped = true;
    checkpoint.invalidate();
  }

  #plan(entry: Entry, stream: Stream): Plan {
    if (!stream.answers) requireEvidence(stream, entry);
    // Its offsets are a parcel's id: `skerry unpack` skips those that it has had.
    if (isParcel(entry)) return { stream, headers: NO_BYTES, hasId: true, expectsStream: false };
    const maxBytes = Math.min(this.#hub.maxPayload, stream.maxMessageBytes);
    const fitted = fitHeaders(entry, this.#senderOf(entry), stream.name, maxBytes);
    if (!stream.answers && fitted.headers.length + entry.payload.length > maxBytes) {
      return { refusal: "it is larger than its stream takes" };
    }
    return {
      stream,
      headers: fitted.headers,
      hasId: fitted.hasId,
      expectsStream: fitted.expectsStream,
    };
  }

  /** One without an id is found by its bytes, so no twin of it may lie in the part that is read. */
  async #flyAlone(entry: Entry, plan: Bound): Promise<void> {
    const { checkpoint } = this.#sending, { offset } = entry, { stream } = plan;
    await this.#land();
    if (!plan.hasId && checkpoint.withoutId?.offset !== offset && stream.created !== FOREIGN) {
      const { lastSeq } = await describeStream(this.#hub, stream.name) ?? stream;
      checkpoint.withoutId = { offset, afterSeq: lastSeq };
      checkpoint.invalidate();
    }
    await checkpoint.reserve(lastOf(entry));
    while (!this.#board(entry, plan)) await this.#hub.room();
    await this.#land();
    checkpoint.withoutId = undefined;
  }

  /** Adds an entry to the flight, and sends it if it is to go. False if the link has no room. */
  #board(entry: Entry, plan: Plan): boolean {
    const { subject, payload } = entry, flight = this.#flight, { checkpoint } = this.#sending;
    const isSmall = entry.headers.length + payload.length < LARGE_BYTES;
    const seat = flight.offer(entry, !(this.#again && isSmall && "stream" in plan));
    if (!("stream" in plan)) return flight.take(seat, plan), true;
    const { stream, headers } = plan;
    seat.stream = stream;
    seat.expectsStream = plan.expectsStream;
    checkpoint.sentUpTo = Math.max(checkpoint.sentUpTo, seat.last);
    const sent = this.#hub.ask({ subject, payload, headers }, stream.answers ? seat : undefined);
    if (sent === "busy") return false;
    if (sent === "sent") flight.take(seat, stream.answers ? undefined : this.#seek(entry, plan));
    else {
      seat.entry = entry;
      flight.take(seat, { refusal: REFUSALS[sent] });
    }
    return true;
  }

  /** For a stream that does not answer, the proof is a read-back as the flight lands. */
  #seek(entry: Entry, { stream, headers, hasId }: Bound): Promise<Outcome> {
    const unacked = this.#unacked ??= { sent: new Map(), found: Promise.withResolvers() };
    const sent = unacked.sent.get(stream) ?? new Doubt(this.#epochAt);
    unacked.sent.set(stream, sent);
    sent.add(entry);
    if (!hasId) sent.knowByContent(entry, headers, this.#sending.checkpoint.withoutId!.afterSeq);
    return unacked.found.promise.then(() =>
      entry.offset === sent.lastFound ? { stored: { stream, seq: sent.lastSeq } } : {}
    );
  }

  /** Resolves once all of the flight is concluded. */
  async #land(): Promise<void> {
    const unacked = this.#unacked, { marks } = this.#sending.checkpoint;
    this.#unacked = undefined;
    try {
      for (const [stream, sent] of unacked?.sent ?? []) {
        await awaitStored(this.#hub, stream, marks.get(stream.name)!, sent);
      }
      unacked?.found.resolve();
    } catch (error) {
      unacked?.found.reject(error);
    }
    await this.#flight.close();
  }

  #entryOf({ entry, offset }: Seat): Entry {
    return entry ?? Iterator.from(this.#again!()).find((each) => each.offset === offset)!;
  }

  /** Judges an answer that is anything but a new message in the expected stream. */
  async #judge(seat: Seat, ack: PubAck, mayGoAgain: boolean = true): Promise<Outcome> {
    const stream = seat.stream!, { subject } = seat, flight = this.#flight;
    if (!ack.stream || isNamed(stream, ack)) return judge(stream, ack);
    if (!seat.expectsStream) {
      // The answer may be any subscriber's, unless a probe finds the same stream.
      const actual = await this.streams.probe(subject, this.#probeFor(this.#entryOf(seat)));
      if (actual && isNamed(actual, ack)) return judge(stream, ack);
      throw new RelayError("server_error", `A subscriber answers for ${fromWire(stream.name)}`);
    }
    const actual = await this.streams.correct(subject, toWire(String(ack.stream)));
    // With nothing behind it that could have passed, it may go again at once.
    if (!mayGoAgain || !flight.isClosed || flight.size > 1) return judge(stream, ack);
    const entry = this.#entryOf(seat), plan = this.#plan(entry, actual);
    if (!("stream" in plan) || !plan.hasId) return judge(stream, ack);
    this.#mark(actual, subject);
    await this.#sending.checkpoint.reserve(seat.last);
    seat.stream = actual;
    seat.expectsStream = plan.expectsStream;
    const { payload } = entry, accepts = (ack: PubAck): boolean => seat.accepts(ack);
    const posted = await this.#hub.post({ subject, payload, headers: plan.headers, accepts });
    if (typeof posted === "string") return { refusal: REFUSALS[posted] };
    const answer = await posted.answer.catch((error) => flight.work.unanswered(seat, error));
    return this.#judge(seat, answer, false);
  }

  async #conclude(seat: Seat, outcome: Exclude<Fate, number>): Promise<void> {
    const { refusal, stored } = await outcome;
    if (!refusal) return this.#confirm(seat, stored?.stream, stored?.seq);
    await this.#sending.setAside(this.#entryOf(seat), refusal);
    this.#sending.checkpoint.confirmed = seat.last;
  }

  #confirm({ offset, last, entry }: Seat, stream?: Stream, seq: number = 0): void {
    const { checkpoint } = this.#sending;
    checkpoint.confirmed = last;
    // While later messages are known to lie below this one, the mark must stay below them.
    if (stream && offset > this.#doubt.lastFound) checkpoint.marks.get(stream.name)!.seq = seq;
    this.#sending.delivered(entry !== undefined && isParcel(entry));
  }
}

function lastOf(entry: Entry): number {
  return entry.last ?? entry.offset;
}
