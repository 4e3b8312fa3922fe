import type { Logger } from "../../../core/logger.ts";
import { RelayError } from "../../../core/message/errors.ts";
import { fromWire, toWire, type WireText } from "../../../core/message/text.ts";
import {
  isAnswer,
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
import { type Entry, fitHeaders, type Fitted, headersWithoutId, probeFor } from "./entry.ts";
import { awaitStored, requireEvidence } from "./no_ack.ts";
import { ANY_SUBJECT, readBack } from "./read_back.ts";

/** It starts gently, so that little is in doubt on a link that keeps failing. */
const FIRST_FLIGHT = 1;
const FLIGHT_GROWTH = 4;
const MAX_FLIGHT_BYTES = 1 << 20;

export type Entries = AsyncIterable<Entry> | Iterable<Entry>;

/** An entry of a flight: on its way to a stream, or with an outcome that needs no sending. */
type Seat = { readonly entry: Entry } & (Bound | { readonly outcome: Outcome });
type Bound = Fitted & { readonly entry: Entry; readonly stream: Stream };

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
  delivered(entry: Entry): void;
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
  #flight: readonly Seat[] = [];
  #rerouted: Entry | undefined;
  #flightSize = FIRST_FLIGHT;

  constructor(hub: JetStreamRequester, sending: Sending) {
    this.#hub = hub;
    this.#sending = sending;
    this.streams = new StreamDirectory(hub);
    this.#wantsFreshMarks = !sending.checkpoint.inDoubt;
  }

  /** Those of the flight that are not yet concluded. */
  get unanswered(): Entry[] {
    const { confirmed } = this.#sending.checkpoint;
    return this.#flight.map(({ entry }) => entry).filter(({ offset }) => offset > confirmed);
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

  /** Resolves once all are confirmed. If it rejects, the requester has ended. */
  async send(entries: Iterable<Entry>): Promise<void> {
    let flight: Seat[] = [], bytes = 0;
    const depart = async (): Promise<void> => {
      if (flight.length > 0) await this.#fly(flight);
      flight = [];
      bytes = 0;
    };
    // The hub may refuse a resend for a while, and what is new would pass it in the same flight.
    const { sentUpTo } = this.#sending.checkpoint;
    for (const entry of entries) {
      if (entry.offset > sentUpTo && flight[0]?.entry.offset <= sentUpTo) await depart();
      const refusal = entry.defect ?? this.#sending.objection?.(entry);
      if (this.#doubt.isFound(entry.offset)) flight.push({ entry, outcome: {} });
      else if (refusal) flight.push({ entry, outcome: { refusal } });
      else {
        let stream = this.streams.known(entry.subject);
        if (!stream || !this.#isMarked(stream, entry.subject)) {
          await depart();
          if (!(stream = await this.#route(entry))) continue;
          this.#mark(stream, entry.subject);
        }
        const seat = this.#seat(entry, stream);
        // Read back, each must be there before the next on its subject can push it out.
        if ("stream" in seat && (!seat.hasId || !stream.answers && stream.limitsSubjects)) {
          await depart();
          await this.#flyAlone(seat);
          continue;
        }
        flight.push(seat);
      }
      bytes += entry.headers.length + entry.payload.length;
      if (flight.length < this.#flightSize && bytes < MAX_FLIGHT_BYTES) continue;
      await depart();
      this.#flightSize = Math.min(FLIGHT_GROWTH * this.#flightSize, this.#sending.maxInFlight);
    }
    await depart();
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
    await this.#conclude(entry, {});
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

  #seat(entry: Entry, stream: Stream): Seat {
    const maxBytes = Math.min(this.#hub.maxPayload, stream.maxMessageBytes);
    const fitted = fitHeaders(entry, this.#senderOf(entry), stream.name, maxBytes);
    if (!stream.answers) {
      requireEvidence(stream, entry);
      if (fitted.headers.length + entry.payload.length > maxBytes) {
        return { entry, outcome: { refusal: "it is larger than its stream takes" } };
      }
    }
    return { entry, stream, ...fitted };
  }

  /** One without an id is found by its bytes, so no twin of it may lie in the part that is read. */
  async #flyAlone(seat: Bound): Promise<void> {
    const { checkpoint } = this.#sending, { entry: { offset }, stream } = seat;
    if (!seat.hasId && checkpoint.withoutId?.offset !== offset && stream.created !== FOREIGN) {
      const { lastSeq } = await describeStream(this.#hub, stream.name) ?? stream;
      checkpoint.withoutId = { offset, afterSeq: lastSeq };
      checkpoint.invalidate();
    }
    await this.#fly([seat]);
    checkpoint.withoutId = undefined;
  }

  async #fly(flight: Seat[]): Promise<void> {
    await this.#sending.checkpoint.reserve(lastOf(flight.at(-1)!.entry));
    const fail = (error: unknown): void => this.#hub.fail(error);
    const unacked = new Map<Stream, Doubt>(), readBack = Promise.withResolvers<void>();
    // Answers are taken in order while the rest is being sent, which is long on a slow link.
    let concluded: Promise<void> = Promise.resolve();
    readBack.promise.catch(fail);
    this.#flight = flight;
    try {
      for (const seat of flight) {
        const { outcome } = "outcome" in seat
          ? { outcome: Promise.resolve(seat.outcome) }
          : await (seat.stream.answers
            ? this.#post(seat)
            : this.#tell(seat, unacked, readBack.promise));
        outcome.catch(fail);
        concluded = concluded.then(async () => this.#conclude(seat.entry, await outcome));
        concluded.catch(fail);
      }
      for (const [stream, sent] of unacked) {
        await awaitStored(
          this.#hub,
          stream,
          this.#sending.checkpoint.marks.get(stream.name)!,
          sent,
        );
      }
      readBack.resolve();
    } catch (error) {
      readBack.reject(error);
      fail(error);
      throw error;
    } finally {
      await concluded;
    }
    this.#flight = [];
  }

  async #post(seat: Bound): Promise<{ outcome: Promise<Outcome> }> {
    const { entry, stream, headers, expectsStream } = seat, { subject, payload } = entry;
    this.#noteSent(entry);
    const accepts = (ack: PubAck): boolean => isAnswer(stream, ack, expectsStream);
    const posted = await this.#hub.post<PubAck>({ subject, payload, headers, accepts });
    if (typeof posted === "string") {
      return { outcome: Promise.resolve({ refusal: REFUSALS[posted] }) };
    }
    const outcome = posted.answer.then(
      (ack) => !ack.stream || isNamed(stream, ack) ? judge(stream, ack) : this.#reroute(seat, ack),
      (error) => {
        if (isSilence(error)) this.streams.forget(subject);
        throw error;
      },
    );
    return { outcome };
  }

  /** Another stream than the expected one has answered. */
  async #reroute({ entry, stream, expectsStream }: Bound, ack: PubAck): Promise<Outcome> {
    if (!expectsStream) {
      // The answer may be any subscriber's, unless a probe finds the same stream.
      const actual = await this.streams.probe(entry.subject, this.#probeFor(entry));
      if (actual && isNamed(actual, ack)) return judge(stream, ack);
      throw new RelayError("server_error", `A subscriber answers for ${fromWire(stream.name)}`);
    }
    const actual = await this.streams.correct(entry.subject, toWire(String(ack.stream)));
    const seat = this.#seat(entry, actual), wasAlone = this.#flight.length === 1;
    // With nothing behind it that could have passed, it may go again at once.
    if (!wasAlone || this.#rerouted === entry || !("stream" in seat) || !seat.hasId) {
      return judge(stream, ack);
    }
    this.#rerouted = entry;
    this.#mark(actual, entry.subject);
    await this.#sending.checkpoint.reserve(lastOf(entry));
    return (await this.#post(seat)).outcome;
  }

  /** Sends to a stream that does not answer. `readBack` resolves once all of `unacked` is found. */
  async #tell(
    { entry, stream, headers, hasId }: Bound,
    unacked: Map<Stream, Doubt>,
    readBack: Promise<void>,
  ): Promise<{ outcome: Promise<Outcome> }> {
    this.#noteSent(entry);
    const told = await this.#hub.tell({ subject: entry.subject, payload: entry.payload, headers });
    if (told !== "sent") return { outcome: Promise.resolve({ refusal: REFUSALS[told] }) };
    const sent = unacked.get(stream) ?? new Doubt(this.#epochAt);
    unacked.set(stream, sent);
    sent.add(entry);
    if (!hasId) sent.knowByContent(entry, headers, this.#sending.checkpoint.withoutId!.afterSeq);
    const outcome = readBack.then(() =>
      entry.offset === sent.lastFound ? { stored: { stream, seq: sent.lastSeq } } : {}
    );
    return { outcome };
  }

  #noteSent(entry: Entry): void {
    const { checkpoint } = this.#sending;
    checkpoint.sentUpTo = Math.max(checkpoint.sentUpTo, lastOf(entry));
  }

  async #conclude(entry: Entry, { refusal, stored }: Outcome): Promise<void> {
    const { checkpoint } = this.#sending;
    if (refusal) await this.#sending.setAside(entry, refusal);
    checkpoint.confirmed = lastOf(entry);
    // While later messages are known to lie below this one, the mark must stay below them.
    if (stored && entry.offset > this.#doubt.lastFound) {
      checkpoint.marks.get(stored.stream.name)!.seq = stored.seq;
    }
    if (!refusal) this.#sending.delivered(entry);
  }
}

function lastOf(entry: Entry): number {
  return entry.last ?? entry.offset;
}
