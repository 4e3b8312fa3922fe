// What a stream's answer to a message proves.
import { describe, RelayError } from "../../../core/message/errors.ts";
import { fromWire, toWire } from "../../../core/message/text.ts";
import { type Answer, JetStreamError } from "./api.ts";
import type { Stream } from "./streams.ts";

const WRONG_STREAM = 10060;
/** Refusals of the message itself: its size, or a header that the stream does not allow. */
// deno-fmt-ignore
const FOR_GOOD = new Set([
  10054, 10070, 10071, 10097, 10111, 10165, 10166, 10168, 10169, 10170, 10171, 10174, 10175, 10176,
  10177, 10179, 10188, 10189, 10190, 10191, 10192, 10200, 10203, 10212, 10223, 10227,
]);

/** Why the link itself will not carry a message. */
export const REFUSALS = {
  forbidden: "the hub's permissions forbid it",
  too_large: "it is over the hub's maximum payload",
};

export interface PubAck extends Answer {
  stream?: string;
  seq?: number;
  duplicate?: boolean;
}

/** What became of a message. With neither, the hub has it at a place that is of no use to know. */
export interface Outcome {
  refusal?: string;
  stored?: { stream: Stream; seq: number };
}

export function isNamed({ name }: Stream, { stream }: PubAck): boolean {
  if (typeof stream !== "string") return false;
  // This runs for every message, and ASCII needs no conversion.
  return (/^[ -~]*$/.test(stream) ? stream : toWire(stream)) === name;
}

/** A message that does not say which stream it expects may be answered by any. */
export function isAnswer(stream: Stream, ack: PubAck, expectsStream: boolean): boolean {
  const { stream: name, seq, error } = ack;
  const isOurs = expectsStream ? isNamed(stream, ack) : typeof name === "string" && name !== "";
  if (!error) return isOurs && Number.isSafeInteger(seq);
  return typeof error.err_code === "number" && (isOurs || !name || error.err_code === WRONG_STREAM);
}

/** Throws if the message must be sent again. */
export function judge(stream: Stream, ack: PubAck): Outcome {
  if (!ack.error) {
    // A replicated stream of 2.10 notes an id before it stores the message, and keeps the note if
    // it then refuses. So only a sequence is proof.
    if (!(ack.seq! > 0)) throw unproven(stream);
    return ack.duplicate || !isNamed(stream, ack) ? {} : { stored: { stream, seq: ack.seq! } };
  }
  const error = new JetStreamError(`a message for the stream ${fromWire(stream.name)}`, ack);
  // One that is larger than the whole stream has the code of a full stream.
  const isForGood = FOR_GOOD.has(ack.error.err_code!) ||
    /message too? large/.test(String(ack.error.description));
  if (isForGood) return { refusal: describe(error) };
  throw error;
}

function unproven({ name }: Stream): RelayError {
  return new RelayError(
    "server_error",
    `The stream ${fromWire(name)} answered with no sequence, so it may not have the message. ` +
      "If it was full, make room. It takes the message once its duplicate window has passed",
  );
}
