import { AT, CODECS, ENVELOPE_SUBJECT } from "../../core/message/batch/format.ts";
import { Packer } from "../../core/message/batch/packer.ts";
import { RelayError } from "../../core/message/errors.ts";
import { composeMessage, type MessageView } from "../../core/message/message_view.ts";
import { SubjectMemo } from "../../core/message/subject_memo.ts";
import { fromWire, type WireText } from "../../core/message/text.ts";
import type { Envelope, Origin, Subscriber } from "../../core/registry/subscriber.ts";
import type { Answers } from "./answers.ts";
import { type Log, PLAIN } from "./log.ts";
import { readPublishHeaders } from "./publish_headers.ts";
import { Receipt } from "./receipt.ts";

const MAX_REMEMBERED_BYTES = 1 << 20;
const DOLLAR = 36;

/** Hands each message to the logs that store it. There is one for all, so a publish has one answer. */
export class LogTap implements Subscriber {
  readonly #logs: readonly Log[];
  readonly #answers: Answers;
  readonly #byMessage = new SubjectMemo((subject) => this.#match(subject));
  /** The same for the subjects of envelopes, which are text already. Full, it starts over. */
  readonly #bySubject = new Map<WireText, readonly Log[]>();
  #rememberedBytes = 0;

  constructor(logs: readonly Log[], answers: Answers) {
    this.#logs = logs;
    this.#answers = answers;
  }

  get congestion(): Promise<void> | undefined {
    for (let i = 0; i < this.#logs.length; i++) {
      const { congestion } = this.#logs[i].storage;
      if (congestion) return congestion;
    }
    return undefined;
  }

  deliver(message: MessageView, origin: Origin): boolean {
    // The registry has matched some log's filter, so a lone log needs no second look.
    const isSettled = this.#logs.length === 1 && message.bytes[message.subjectStart] !== DOLLAR;
    const logs = isSettled ? this.#logs : this.#byMessage.get(message);
    if (logs.length === 0) return false;
    const receipt = this.#receiptFor(message, origin);
    const { id, refusal } = readPublishHeaders(message, logs);
    // Where nobody can be told of a refusal, the message is stored rather than lost.
    if (receipt && refusal) receipt.fail(refusal);
    else for (let i = 0; i < logs.length; i++) logs[i].take(message, PLAIN, origin, id, receipt);
    receipt?.settle();
    return receipt !== undefined;
  }

  deliverEnvelope(envelope: Envelope, origin: Origin): boolean {
    const { carrier, subjects } = envelope;
    const takers = subjects.map((subject) => this.#logsOf(subject));
    const logs = this.#logs.filter((log) => takers.some((logs) => logs.includes(log)));
    if (logs.length === 0) return false;
    const takesAll = (log: Log): boolean => takers.every((logs) => logs.includes(log));
    // One that proves damaged on opening is stored nowhere, and the server tells its sender.
    if (!logs.every(takesAll) && !envelope.forEach(() => {})) return true;

    const receipt = this.#receiptFor(carrier, origin);
    const { id, refusal } = readPublishHeaders(carrier, logs);
    if (receipt && refusal) receipt.fail(refusal);
    else {
      for (const log of logs) {
        if (takesAll(log)) log.take(carrier, envelope.count, origin, id, receipt);
        else {
          const part = repack(envelope, takers.map((logs) => logs.includes(log)));
          log.counts.repacked++;
          if (part) log.take(part.carrier, part.count, origin, id, receipt);
          else receipt?.fail(new RelayError("bad_batch", "Invalid Batch: a subject is unused"));
        }
      }
      const unlogged = takers.findIndex((logs) => logs.length === 0);
      if (unlogged >= 0) receipt?.fail(notAllLogged(subjects[unlogged]));
    }
    receipt?.settle();
    return true;
  }

  /** A request from the hub is meant for some subscriber here, so a log keeps quiet. */
  #receiptFor(message: MessageView, origin: Origin): Receipt | undefined {
    if (!message.hasReply || origin.isRemote) return undefined;
    return new Receipt(this.#answers, origin, message);
  }

  #logsOf(subject: WireText): readonly Log[] {
    let logs = this.#bySubject.get(subject);
    if (logs) return logs;
    if ((this.#rememberedBytes += subject.length + 32) > MAX_REMEMBERED_BYTES) {
      this.#bySubject.clear();
      this.#rememberedBytes = 0;
    }
    this.#bySubject.set(subject, logs = this.#match(subject));
    return logs;
  }

  /** Even a log of ">" leaves the relay's own subjects alone, or it would answer every fetch. */
  #match(subject: WireText): readonly Log[] {
    return subject.startsWith("$SKERRY.") ? [] : this.#logs.filter((log) => log.covers(subject));
  }
}

/** Packs the messages of the `wanted` subjects anew, so that they too are stored all or none. */
function repack(
  envelope: Envelope,
  wanted: boolean[],
): { carrier: MessageView; count: number } | undefined {
  const packer = new Packer(), { carrier, subjects } = envelope;
  envelope.forEach((message, i) => {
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
