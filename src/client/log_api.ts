// What a client does with logs. All of it is ordinary requests: see docs/reference/logs.md.
import { expandEnvelope } from "../core/message/batch/expansion.ts";
import { ENVELOPE_SUBJECT, inspectEnvelope } from "../core/message/batch/format.ts";
import { type ErrorCode, RelayError } from "../core/message/errors.ts";
import { decodeHeaders } from "../core/message/headers.ts";
import { fromWire, printable, utf8Decoder } from "../core/message/text.ts";
import type { AppendOptions, AppendResult, LogBatch, PublishBatchOptions } from "./log_types.ts";
import { headerValues } from "./message.ts";
import type { Requests } from "./requests.ts";
import type { PublishOptions } from "./types.ts";

export const DEFAULT_TIMEOUT_MS = 10_000;

/** Publishes a message, or an envelope on its own subject, and waits until a log has synced it. */
export async function append(
  requests: Requests,
  subject: string,
  data: string | Uint8Array,
  { id, headers, timeoutMs = DEFAULT_TIMEOUT_MS }: AppendOptions = {},
): Promise<AppendResult> {
  if (id !== undefined) headers = { ...headers, "Nats-Msg-Id": id };
  try {
    return readAck((await requests.ask(subject, data, { headers, timeoutMs }, true)).data);
  } catch (error) {
    throw explainUnstored(error, subject);
  }
}

/** To one who waits for a log, "no responders" means that none stores the subject. */
export function explainUnstored(error: unknown, subject: string): unknown {
  if (!(error instanceof RelayError && error.code === "no_responders")) return error;
  const what = subject === ENVELOPE_SUBJECT ? "the batch's subjects" : `"${printable(subject)}"`;
  return new RelayError("no_such_log", `No log stores ${what}: add one to the relay's logs`);
}

/** Reads a JSON answer, and throws the error that it holds. What is no JSON object has no fields. */
export function readAnswer(answer: Uint8Array): Record<string, unknown> {
  let json;
  try {
    json = JSON.parse(utf8Decoder.decode(answer)) ?? {};
  } catch {
    return {};
  }
  if (!json.error) return json;
  // JetStream's errors have the same shape, without our code.
  const code: ErrorCode = json.error.skerry_code ?? "server_error";
  throw new RelayError(code, printable(String(json.error.description ?? json.error)));
}

/** Reads a log's answer to a publish, and throws if it is a refusal. */
export function readAck(answer: Uint8Array): AppendResult {
  const { stream, seq, duplicate } = readAnswer(answer);
  if (typeof stream !== "string" || typeof seq !== "number") {
    throw new RelayError("no_such_log", "A subscriber answered, not a log: check the relay's logs");
  }
  // JetStream gives 0 for a message that it did not store, even one that it calls a duplicate.
  if (!Number.isSafeInteger(seq) || seq < 1) {
    const message = `The stream ${printable(stream)} answered, but did not store the message. ` +
      "Check its limits and its retention";
    throw new RelayError("server_error", message);
  }
  return { log: stream, offset: seq, duplicate: duplicate === true };
}

/** Sends a batch as it is. A server that takes no envelopes, or none so large, gets its messages. */
export async function publishBatch(
  requests: Requests,
  { bytes }: LogBatch,
  { durable = false, id, timeoutMs }: PublishBatchOptions = {},
): Promise<void> {
  const header = inspectEnvelope(bytes), { sender } = requests;
  await sender.ready;
  const idBytes = id === undefined ? 0 : 32 + 3 * id.length;
  if (sender.takesEnvelopes && bytes.length + idBytes <= sender.maxPayload) {
    if (durable) await append(requests, ENVELOPE_SUBJECT, bytes, { id, timeoutMs });
    else sender.publish(ENVELOPE_SUBJECT, bytes);
    return;
  }
  const messages: (PublishOptions & { subject: string; data: Uint8Array })[] = [];
  expandEnvelope(bytes, header).forEach((message) => {
    const headers = message.headerSize > 0
      ? headerValues(decodeHeaders(message.headers()))
      : undefined;
    messages.push({
      subject: fromWire(message.subject()),
      data: message.payload().slice(),
      headers,
      reply: message.hasReply ? fromWire(message.reply()) : undefined,
    });
  });
  const acks: Promise<unknown>[] = [];
  for (const [i, { subject, data, headers, reply }] of messages.entries()) {
    await sender.ready;
    if (durable) {
      const ack = append(requests, subject, data, { id: id && `${id}.${i}`, headers, timeoutMs });
      ack.catch(() => {}); // It is awaited below, but may fail before then.
      acks.push(ack);
    } else sender.publish(subject, data, { headers, reply });
  }
  await Promise.all(acks);
}
