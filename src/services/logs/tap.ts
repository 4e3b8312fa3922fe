import type { Envelope } from "../../core/message/batch/envelope.ts";
import { AT, CODECS, ENVELOPE_SUBJECT } from "../../core/message/batch/format.ts";
import { Packer } from "../../core/message/batch/packer.ts";
import { RelayError } from "../../core/message/errors.ts";
import type { Run } from "../../core/message/message_list.ts";
import { composeMessage, type MessageView } from "../../core/message/message_view.ts";
import { fromWire, type WireText } from "../../core/message/text.ts";
import type { Origin } from "../../core/registry/origin.ts";
import type { Tap } from "../../core/registry/route.ts";
import { type Log, PLAIN } from "./log.ts";
import { readPublishHeaders } from "./publish_headers.ts";
import { type Answerer, Receipt } from "./receipt.ts";

const MAX_COMBINATIONS = 1024;

type Logs = readonly Log[];

/** Hands each message to the logs that store it. There is one for all, so a publish has one answer. */
export class LogTap implements Tap<Logs> {
  readonly filters: readonly WireText[];
  readonly #logs: Logs;
  readonly #answers: Answerer;
  /** Each combination that a subject has had, by the names in it. */
  readonly #combinations = new Map<string, Logs>();

  constructor(logs: Logs, answers: Answerer) {
    this.filters = logs.flatMap((log) => log.filters);
    this.#logs = logs;
    this.#answers = answers;
  }

  /** Even a log of ">" leaves the relay's own subjects alone, or it would answer every fetch. */
  select(subject: WireText): Logs | undefined {
    if (subject.startsWith("$SKERRY.")) return undefined;
    const logs = this.#logs.filter((log) => log.covers(subject));
    if (this.#combinations.size === MAX_COMBINATIONS) this.#combinations.clear();
    return this.#combinations.getOrInsert(logs.map(({ name }) => name).join(" "), logs);
  }

  congestion(logs: Logs): Promise<void> | undefined {
    for (let i = 0; i < logs.length; i++) {
      const { congestion } = logs[i];
      if (congestion) return congestion;
    }
    return undefined;
  }

  deliver(run: Run, logs: Logs, origin: Origin): boolean {
    let shared: Receipt | undefined;
    for (let i = run.from; i < run.to; i++) {
      const message = run.messages.at(i), { id, refusal } = readPublishHeaders(message, logs);
      const receipt = wantsAnswer(message, origin)
        ? shared ??= new Receipt(this.#answers, origin, logs[0].name, run.count, run.addressBytes)
        : undefined;
      receipt?.add(message);
      // Where nobody can be told of a refusal, the message is stored rather than lost.
      if (receipt && refusal) receipt.fail(refusal);
      else for (let j = 0; j < logs.length; j++) logs[j].take(message, PLAIN, origin, id, receipt);
    }
    this.#conclude(logs, shared, origin);
    return !origin.isRemote;
  }

  deliverEnvelope(envelope: Envelope, takers: (Logs | undefined)[], origin: Origin): boolean {
    const { carrier, subjects } = envelope;
    const logs = this.#logs.filter((log) => takers.some((logs) => logs?.includes(log)));
    const takesAll = (log: Log): boolean => takers.every((logs) => logs?.includes(log));
    // One that proves damaged on opening is stored nowhere, and the broker tells its sender.
    if (!logs.every(takesAll) && !envelope.open()) return true;

    const receipt = wantsAnswer(carrier, origin)
      ? new Receipt(this.#answers, origin, logs[0].name, 1, carrier.replyEnd - carrier.replyStart)
      : undefined;
    receipt?.add(carrier);
    const { id, refusal } = readPublishHeaders(carrier, logs);
    if (receipt && refusal) receipt.fail(refusal);
    else {
      for (const log of logs) {
        if (takesAll(log)) log.take(carrier, envelope.count, origin, id, receipt);
        else {
          const part = repack(envelope, takers.map((logs) => !!logs?.includes(log)));
          log.counts.repacked++;
          if (part) log.take(part.carrier, part.count, origin, id, receipt);
          else receipt?.fail(new RelayError("bad_batch", "Invalid Batch: a subject is unused"));
        }
      }
      const unlogged = takers.indexOf(undefined);
      if (unlogged >= 0) receipt?.fail(notAllLogged(subjects[unlogged]));
    }
    this.#conclude(logs, receipt, origin);
    return true;
  }

  #conclude(logs: Logs, receipt: Receipt | undefined, origin: Origin): void {
    for (let i = 0; i < logs.length; i++) logs[i].slowDown(origin);
    receipt?.settle();
    this.#answers.flush();
  }
}

/** A request from the hub is meant for some subscriber here, so a log keeps quiet. */
function wantsAnswer(message: MessageView, origin: Origin): boolean {
  return message.hasReply && !origin.isRemote;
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
