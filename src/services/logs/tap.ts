import type { Envelope } from "../../core/message/batch/envelope.ts";
import { AT, CODECS, ENVELOPE_SUBJECT } from "../../core/message/batch/format.ts";
import { Packer } from "../../core/message/batch/packer.ts";
import { RelayError } from "../../core/message/errors.ts";
import type { Run } from "../../core/message/message_list.ts";
import { composeMessage, type MessageView } from "../../core/message/message_view.ts";
import { matches } from "../../core/message/subject.ts";
import { fromWire, type WireText } from "../../core/message/text.ts";
import type { Origin } from "../../core/registry/origin.ts";
import type { Destination, Tap } from "../../core/registry/route.ts";
import { Confirming } from "./confirming.ts";
import { type Log, PLAIN } from "./log.ts";
import { objectionOf, type PublishHeaders, readPublishHeaders } from "./publish_headers.ts";
import { type Answerer, Receipt } from "./receipt.ts";

const MAX_COMBINATIONS = 16_384;

const JETSTREAM_REQUEST = /^\$JS\.(API|ACK|FC|(?!EVENT)[^.]+\.API)\./;

type Logs = readonly Log[];

/** Hands each message to the logs that store it. There is one for all, so a publish has one answer. */
export class LogTap implements Tap<Logs> {
  readonly confirms = true;
  readonly isOfLogs = true;
  /** What another part answers, such as the writes to a mirrored bucket. No log takes them. */
  foreign: readonly WireText[] = [];

  readonly #answers: Answerer;
  readonly #hasJetStream: boolean;
  /** Each with its rank, since an answer names the first. A stream's comes before those of logs. */
  readonly #logs = new Map<Log, number>();
  /** By what their filters have before the first wildcard. */
  readonly #byPrefix = new Map<string, Set<Log>>();
  /** Each combination that a subject has had, by the ranks in it. */
  readonly #combinations = new Map<string, Logs>();
  #added = 0;

  constructor(logs: Logs, answers: Answerer, hasJetStream: boolean = false) {
    this.#answers = answers;
    this.#hasJetStream = hasJetStream;
    for (const log of logs) this.add(log);
  }

  get filters(): readonly WireText[] {
    return [...this.#logs.keys()].flatMap((log) => log.filters);
  }

  /** After this and `remove`, tell the registry to invalidate the log's filters. */
  add(log: Log): void {
    this.#logs.set(log, log.judgesHeaders ? -++this.#added : ++this.#added);
    for (const filter of log.filters) {
      this.#byPrefix.getOrInsert(prefixOf(filter), new Set()).add(log);
    }
  }

  remove(log: Log): void {
    this.#logs.delete(log);
    this.#combinations.clear();
    for (const prefix of log.filters.map(prefixOf)) {
      const logs = this.#byPrefix.get(prefix);
      if (logs?.delete(log) && logs.size === 0) this.#byPrefix.delete(prefix);
    }
  }

  /**
   * Even a log of ">" leaves the requests to the relay alone, or it would answer them all. It takes
   * the advisories of the relay's own JetStream only if its filter names them.
   */
  select(subject: WireText): Logs | undefined {
    if (subject.startsWith("$SKERRY.")) return undefined;
    if (this.#hasJetStream && JETSTREAM_REQUEST.test(subject)) return undefined;
    if (this.foreign.some((filter) => matches(filter, subject))) return undefined;
    const logs: Log[] = [],
      start = this.#hasJetStream && subject.startsWith("$JS.") ? "$JS.".length : 0;
    for (let end = start;; end = subject.indexOf(".", end) + 1 || subject.length) {
      for (const log of this.#byPrefix.get(subject.slice(0, end)) ?? []) {
        if (!logs.includes(log) && log.filters.some((each) => matches(each, subject))) {
          logs.push(log);
        }
      }
      if (end === subject.length) break;
    }
    if (logs.length === 0) return undefined;
    if (this.#combinations.size === MAX_COMBINATIONS) this.#combinations.clear();
    const key = this.#ranked(logs).map((log) => this.#logs.get(log)).join();
    return this.#combinations.getOrInsert(key, logs);
  }

  congestion(logs: Logs): Promise<void> | undefined {
    for (let i = 0; i < logs.length; i++) {
      const { congestion } = logs[i];
      if (congestion) return congestion;
    }
    return undefined;
  }

  deliver(run: Run, logs: Logs, origin: Origin): boolean {
    const { confirmation } = origin, isAnswered = logs[0].answers(origin) && !origin.wantsNoPubAcks;
    const answers = confirmation ? new Confirming(confirmation, run) : this.#answers;
    let shared: Receipt | undefined;
    for (let i = run.from; i < run.to; i++) {
      const message = run.messages.at(i);
      let headers = readPublishHeaders(message);
      if (confirmation?.id && !headers.id) headers = { ...headers, id: confirmation.id };
      const receipt = confirmation || (isAnswered && message.hasReply)
        ? shared ??= new Receipt(answers, origin, logs[0].name, run.count, run.addressBytes)
        : undefined;
      receipt?.add(message);
      // Where nobody can be told of a refusal, the message is stored rather than lost.
      if (receipt && isRefused(headers, logs, receipt)) continue;
      for (let j = 0; j < logs.length; j++) logs[j].take(message, PLAIN, origin, headers, receipt);
    }
    this.#conclude(logs, shared, origin);
    return !origin.isRemote && !origin.wantsNoPubAcks && !confirmation;
  }

  deliverEnvelope(envelope: Envelope, takers: (Logs | undefined)[], origin: Origin): boolean {
    const { carrier, subjects } = envelope;
    const logs = this.#ranked([...new Set(takers.flatMap((logs) => logs ?? []))]);
    const takesAll = (log: Log): boolean => takers.every((logs) => logs?.includes(log));
    // One that proves damaged on opening is stored nowhere, and the broker tells its sender.
    if (!logs.every(takesAll) && !envelope.open()) return true;

    const receipt = carrier.hasReply && logs[0].answers(origin)
      ? new Receipt(this.#answers, origin, logs[0].name, 1, carrier.replyEnd - carrier.replyStart)
      : undefined;
    receipt?.add(carrier);
    const headers = readPublishHeaders(carrier);
    if (!receipt || !isRefused(headers, logs, receipt)) {
      for (const log of logs) {
        if (takesAll(log)) log.take(carrier, envelope.count, origin, headers, receipt);
        else {
          const part = repack(envelope, takers.map((logs) => !!logs?.includes(log)));
          log.counts.repacked++;
          if (part) log.take(part.carrier, part.count, origin, headers, receipt);
          else receipt?.fail(new RelayError("bad_batch", "Invalid Batch: a subject is unused"));
        }
      }
      const unlogged = takers.indexOf(undefined);
      if (unlogged >= 0) receipt?.fail(notAllLogged(subjects[unlogged]));
    }
    this.#conclude(logs, receipt, origin);
    return true;
  }

  describe(logs: Logs): Destination[] {
    return logs.map((log) => log.describe());
  }

  #ranked(logs: Log[]): Log[] {
    return logs.sort((a, b) => this.#logs.get(a)! - this.#logs.get(b)!);
  }

  #conclude(logs: Logs, receipt: Receipt | undefined, origin: Origin): void {
    for (let i = 0; i < logs.length; i++) logs[i].slowDown(origin);
    receipt?.settle();
    this.#answers.flush();
  }
}

function prefixOf(filter: WireText): string {
  return /^(.*?\.)??(?=[*>](\.|$))/s.exec(filter)?.[0] ?? filter;
}

function isRefused({ text }: PublishHeaders, logs: Logs, receipt: Receipt): boolean {
  const objection = text && !logs[0].judgesHeaders && objectionOf(text, logs);
  if (objection) receipt.fail(objection);
  return Boolean(objection);
}

/** Packs the messages of the `wanted` subjects anew, so that they too are stored all or none. */
function repack(
  envelope: Envelope,
  wanted: boolean[],
): { carrier: MessageView; count: number } | undefined {
  const packer = new Packer(), { carrier, subjects } = envelope;
  envelope.open()!.forEach((message, i) => {
    if (wanted[i]) packer.add(subjects[i], message.payload(), message.headers());
  });
  if (packer.count === 0) return undefined;
  const codec = CODECS[carrier.words.getUint16(carrier.payloadStart + AT.codec, true)];
  const part = composeMessage(ENVELOPE_SUBJECT, packer.pack(codec), { headers: carrier.headers() });
  return { carrier: part, count: packer.count };
}

function notAllLogged(subject: WireText): RelayError {
  const why = `No log stores "${fromWire(subject)}", so only part of the batch was stored`;
  return new RelayError("no_such_log", `${why}: keep that subject out of durable batches`);
}
