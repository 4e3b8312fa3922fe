import { describe, RelayError } from "../../protocol/errors.ts";
import type { Logger } from "../../protocol/logger.ts";
import { fromWire, toWire, type WireText } from "../../protocol/text.ts";
import type { Checkpoint } from "./checkpoint.ts";
import { type Entry, headersFor } from "./entry.ts";
import { type Answer, hubError, type HubSession } from "./hub_session.ts";
import { readBack } from "./read_back.ts";
import { type Stream, StreamDirectory } from "./streams.ts";

/** A session starts gently, so that little is in doubt on a link that keeps failing. */
const FIRST_FLIGHT = 1;
const FLIGHT_GROWTH = 4;
const MAX_FLIGHT_BYTES = 1 << 20;

const WRONG_STREAM = 10060;
/** Refusals of the message itself: its size, or a header that the stream does not allow. */
// deno-fmt-ignore
const FOR_GOOD = new Set([
  10054, 10070, 10071, 10097, 10111, 10165, 10166, 10168, 10169, 10170, 10171, 10174, 10175, 10176,
  10177, 10179, 10188, 10189, 10190, 10191, 10192, 10200, 10203, 10212, 10223, 10227,
]);

interface Ack extends Answer {
  stream?: string;
  seq?: number;
  duplicate?: boolean;
}

/** What became of an entry. Without either, it needed no answer. */
interface Outcome {
  refusal?: string;
  stored?: { stream: WireText; seq: number };
}

/** Whose messages are sent, and what happens to them. */
interface Sending {
  readonly name: string;
  readonly epoch: string;
  readonly checkpoint: Checkpoint;
  readonly maxInFlight: number;
  readonly logger: Logger;
  /** The hub has it. Called in order, and once the checkpoint says so. */
  delivered(entry: Entry): void;
  /** Keeps an entry that the hub will never take. If it throws, the entry stays in the way. */
  setAside(entry: Entry, reason: string): Promise<void>;
  /** Throws, or else delivers the entry in some other way. */
  withoutStream(entry: Entry): Promise<void>;
  /** These many are sent again, though the hub may have had them. */
  unverified(count: number): void;
}

/**
 * Puts entries into the hub's streams once each and in order, for the length of one session. It
 * sends a flight and awaits all its answers, so that nothing sent later can pass a lost message.
 */
export class StreamSender {
  readonly streams: StreamDirectory;
  readonly #hub: HubSession;
  readonly #sending: Sending;
  /** Offsets in doubt that the hub proved to have. */
  readonly #found = new Set<number>();
  #flightSize = FIRST_FLIGHT;

  constructor(hub: HubSession, sending: Sending) {
    this.#hub = hub;
    this.#sending = sending;
    this.streams = new StreamDirectory(hub);
    // Fresh marks spare a later read-back all that others have stored since these were made.
    if (!sending.checkpoint.inDoubt) sending.checkpoint.marks.clear();
  }

  /** Finds out which entries in doubt have arrived. It must come before the first `send`. */
  async recover(inDoubt: AsyncIterable<Entry> | Iterable<Entry>): Promise<void> {
    const { checkpoint, epoch, logger, name } = this.#sending;
    const missing = new Map<WireText, Set<number>>();
    for await (const { subject, offset, defect } of inDoubt) {
      if (offset > checkpoint.sentUpTo) break;
      if (!defect) missing.set(subject, (missing.get(subject) ?? new Set()).add(offset));
    }
    const search = { epoch, missing, found: (offset: number) => this.#found.add(offset) };
    const altered: string[] = [];
    for (const [stream, mark] of checkpoint.marks) {
      if (missing.size === 0) return;
      if (!await readBack(this.#hub, stream, mark, search)) altered.push(fromWire(stream));
    }
    const messages = [...missing.values()].reduce((sum, offsets) => sum + offsets.size, 0);
    if (altered.length === 0 || messages === 0) return;
    this.#sending.unverified(messages);
    logger.warn("A stream has lost messages, so some that are sent again may be repeats", {
      relay: name,
      stream: altered.join(" "),
      messages,
    });
  }

  /** Resolves once all are confirmed. If it rejects, the session is over. */
  async send(entries: Iterable<Entry>): Promise<void> {
    let flight: Entry[] = [], bytes = 0;
    const depart = async (): Promise<void> => {
      if (flight.length > 0) await this.#fly(flight);
      flight = [];
      bytes = 0;
    };
    for (const entry of entries) {
      if (!entry.defect && !this.#found.has(entry.offset) && !this.#isMarked(entry.subject)) {
        await depart();
        if (!await this.#mark(entry.subject)) {
          await this.#sendWithoutStream(entry);
          continue;
        }
      }
      flight.push(entry);
      bytes += entry.headers.length + entry.payload.length;
      if (flight.length < this.#flightSize && bytes < MAX_FLIGHT_BYTES) continue;
      await depart();
      this.#flightSize = Math.min(FLIGHT_GROWTH * this.#flightSize, this.#sending.maxInFlight);
    }
    await depart();
  }

  #isMarked(subject: WireText): boolean {
    const stream = this.streams.known(subject);
    return stream !== undefined &&
      this.#sending.checkpoint.marks.get(stream.name)?.created === stream.created;
  }

  /** Notes where a stream ends before anything goes into it. False if there is none. */
  async #mark(subject: WireText): Promise<boolean> {
    const stream = await this.streams.find(subject), { checkpoint } = this.#sending;
    if (!stream || this.#isMarked(subject)) return stream !== undefined;
    checkpoint.marks.set(stream.name, { created: stream.created, seq: stream.lastSeq });
    checkpoint.invalidate();
    return true;
  }

  async #sendWithoutStream(entry: Entry): Promise<void> {
    await this.#sending.withoutStream(entry);
    await this.#conclude(entry, {});
  }

  async #fly(flight: Entry[]): Promise<void> {
    await this.#sending.checkpoint.reserve(lastOf(flight.at(-1)!));
    const fail = (error: unknown): void => this.#hub.fail(error);
    // Answers are taken in order while the rest is being sent, which is long on a slow link.
    let concluded: Promise<void> = Promise.resolve();
    try {
      for (const entry of flight) {
        const { outcome } = await this.#post(entry);
        outcome.catch(fail);
        concluded = concluded.then(async () => this.#conclude(entry, await outcome));
        concluded.catch(fail);
      }
    } catch (error) {
      fail(error);
      throw error;
    } finally {
      await concluded;
    }
  }

  async #post(entry: Entry): Promise<{ outcome: Promise<Outcome> }> {
    const known = (outcome: Outcome) => ({ outcome: Promise.resolve(outcome) });
    if (this.#found.has(entry.offset)) return known({});
    if (entry.defect) return known({ refusal: entry.defect });
    const { name, epoch, checkpoint } = this.#sending, stream = this.streams.known(entry.subject)!;
    checkpoint.sentUpTo = Math.max(checkpoint.sentUpTo, lastOf(entry));
    const posted = await this.#hub.post<Ack>({
      subject: entry.subject,
      payload: entry.payload,
      headers: headersFor(entry, `${name}:${epoch}`, stream.name),
      accepts: (ack) => isFrom(stream, ack),
    });
    if (posted === "forbidden") return known({ refusal: "the hub's permissions forbid it" });
    if (posted === "too_large") return known({ refusal: "it is over the hub's maximum payload" });
    return { outcome: posted.answer.then((ack) => judge(stream, ack)) };
  }

  async #conclude(entry: Entry, { refusal, stored }: Outcome): Promise<void> {
    const { checkpoint } = this.#sending;
    if (refusal) await this.#sending.setAside(entry, refusal);
    checkpoint.confirmed = lastOf(entry);
    this.#found.delete(entry.offset);
    // While later messages are known to lie below this one, the mark must stay below them.
    if (stored && this.#found.size === 0) checkpoint.marks.get(stored.stream)!.seq = stored.seq;
    if (!refusal) this.#sending.delivered(entry);
  }
}

function lastOf(entry: Entry): number {
  return entry.last ?? entry.offset;
}

function isFrom(stream: Stream, { stream: name, seq, error }: Ack): boolean {
  const isNamed = typeof name === "string" && toWire(name) === stream.name;
  if (!error) return isNamed && Number.isSafeInteger(seq);
  return typeof error.err_code === "number" &&
    (isNamed || !name || error.err_code === WRONG_STREAM);
}

function unproven({ name }: Stream): RelayError {
  return new RelayError(
    "server_error",
    `The stream ${fromWire(name)} answered with no sequence, so it may not have the message. ` +
      "If it was full, make room. It takes the message once its duplicate window has passed",
  );
}

function judge(stream: Stream, ack: Ack): Outcome {
  if (!ack.error) {
    // A replicated stream of 2.10 notes an id before it stores the message, and keeps the note if
    // it then refuses. So only a sequence is proof.
    if (!(ack.seq! > 0)) throw unproven(stream);
    return ack.duplicate ? {} : { stored: { stream: stream.name, seq: ack.seq! } };
  }
  const error = hubError(`a message for the stream ${fromWire(stream.name)}`, ack);
  // One that is larger than the whole stream has the code of a full stream.
  const isForGood = FOR_GOOD.has(ack.error.err_code!) ||
    /message too? large/.test(String(ack.error.description));
  if (isForGood) return { refusal: describe(error) };
  throw error;
}
