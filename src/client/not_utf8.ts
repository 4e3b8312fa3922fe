// A received message shows its subject, reply and headers as text, which cannot hold every byte.
import { Buffer, isUtf8 } from "node:buffer";
import { decodeHeaders, type MessageHeaders } from "../core/message/headers.ts";
import type { MessageView } from "../core/message/message_view.ts";
import type { WireText } from "../core/message/text.ts";

type Part = "subject" | "reply" | "headers";
type OriginalBytes = Partial<Record<Part, Uint8Array>>;

const originals = new WeakMap<object, OriginalBytes>();

/** Copies `bytes` if they are not UTF-8. The copy lives as long as `message`. */
function keepIfNotUtf8(message: object, part: Part, bytes: Uint8Array): void {
  if (isUtf8(bytes)) return;
  originals.set(message, { ...originals.get(message), [part]: Uint8Array.from(bytes) });
}

/** Costs an ordinary message only a look for the replacement character. */
export function keepAddress(
  message: { subject: string; reply?: string },
  { bytes, subjectStart, subjectEnd, replyStart, replyEnd }: MessageView,
): void {
  if (message.subject.includes("\ufffd")) {
    keepIfNotUtf8(message, "subject", bytes.subarray(subjectStart, subjectEnd));
  }
  if (message.reply?.includes("\ufffd")) {
    keepIfNotUtf8(message, "reply", bytes.subarray(replyStart, replyEnd));
  }
}

export function keepSubject(record: { subject: string }, subject: WireText): void {
  if (record.subject.includes("\ufffd")) {
    keepIfNotUtf8(record, "subject", Buffer.from(subject, "latin1"));
  }
}

export function readHeaders(block: Uint8Array): MessageHeaders {
  const headers = decodeHeaders(block);
  keepIfNotUtf8(headers, "headers", block);
  return headers;
}

/** The parts of a message that its text does not give back. */
export function originalBytes(message: { headers?: object }): OriginalBytes {
  return { ...originals.get(message), ...message.headers && originals.get(message.headers) };
}
