// What a client does with logs. All of it is ordinary requests, which docs/log.md describes.
import { expandEnvelope } from "../core/message/batch/expansion.ts";
import { ENVELOPE_SUBJECT, inspectEnvelope } from "../core/message/batch/format.ts";
import { RelayError } from "../core/message/errors.ts";
import { decodeHeaders, type HeaderValues } from "../core/message/headers.ts";
import { fromWire, printable } from "../core/message/text.ts";
import { DEFAULT_TIMEOUT_MS, type LogHost, readAnswer } from "./log_host.ts";
import type { AppendOptions, AppendResult, LogBatch, PublishBatchOptions } from "./log_types.ts";
import type { PublishOptions } from "./types.ts";

/** Publishes a message, or an envelope on its own subject, and waits until a log has synced it. */
export async function append(
  host: LogHost,
  subject: string,
  data: string | Uint8Array,
  { id, headers, timeoutMs = DEFAULT_TIMEOUT_MS }: AppendOptions = {},
): Promise<AppendResult> {
  if (id !== undefined) headers = { ...headers, "Nats-Msg-Id": id };
  try {
    return readAck((await host.requestOfLog(subject, data, { headers, timeoutMs })).data);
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
  host: LogHost,
  { bytes }: LogBatch,
  { durable = false, id, timeoutMs }: PublishBatchOptions = {},
): Promise<void> {
  const header = inspectEnvelope(bytes);
  await host.ready;
  const idBytes = id === undefined ? 0 : 32 + 3 * id.length;
  if (host.takesEnvelopes && bytes.length + idBytes <= host.maxPayload) {
    if (durable) await append(host, ENVELOPE_SUBJECT, bytes, { id, timeoutMs });
    else host.publish(ENVELOPE_SUBJECT, bytes);
    return;
  }
  const messages: (PublishOptions & { subject: string; data: Uint8Array })[] = [];
  expandEnvelope(bytes, header).forEach((message) => {
    const headers = message.headerSize > 0 ? headerValues(message.headers()) : undefined;
    messages.push({
      subject: fromWire(message.subject()),
      data: message.payload().slice(),
      headers,
      reply: message.hasReply ? fromWire(message.reply()) : undefined,
    });
  });
  const acks: Promise<unknown>[] = [];
  for (const [i, { subject, data, headers, reply }] of messages.entries()) {
    await host.ready;
    if (durable) {
      const ack = append(host, subject, data, { id: id && `${id}.${i}`, headers, timeoutMs });
      ack.catch(() => {}); // It is awaited below, but may fail before then.
      acks.push(ack);
    } else host.publish(subject, data, { headers, reply });
  }
  await Promise.all(acks);
}

function headerValues(block: Uint8Array): HeaderValues {
  const headers = decodeHeaders(block);
  return Object.fromEntries([...headers].map(([name]) => [name, headers.getAll(name)]));
}
