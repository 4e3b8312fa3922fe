// A message as JSON, in the shape of `skerry replay --json`, and as a server-sent event.
import { Buffer, isUtf8 } from "node:buffer";
import type { Codec } from "../../../core/message/batch/format.ts";
import type { RelayError } from "../../../core/message/errors.ts";
import { decodeHeaders } from "../../../core/message/headers.ts";
import { printable, type WireText } from "../../../core/message/text.ts";

/** Its bytes are borrowed. */
export interface MessageRecord {
  readonly log?: string;
  readonly offset?: number;
  readonly time: number;
  readonly codec?: Codec;
  readonly subject: WireText;
  readonly reply?: WireText;
  readonly headers: Uint8Array;
  readonly payload: Uint8Array;
}

/** One line, whatever the message holds. What is not UTF-8 is given in base64, so no byte is lost. */
export function toJson(record: MessageRecord): string {
  const { log, offset, time, codec, headers, payload } = record;
  const subject = Buffer.from(record.subject, "latin1");
  const reply = record.reply ? Buffer.from(record.reply, "latin1") : undefined;
  const base64 = base64IfNeeded(payload);
  return printable(JSON.stringify({
    log,
    offset,
    time: new Date(time).toISOString(),
    codec,
    subject: subject.toString(),
    reply: reply?.toString(),
    headers: headers.length > 0 ? valuesByName(headers) : undefined,
    subjectBase64: base64IfNeeded(subject),
    replyBase64: reply && base64IfNeeded(reply),
    headersBase64: base64IfNeeded(headers),
    data: base64 ? undefined : Buffer.from(payload).toString(),
    base64,
  }));
}

function base64IfNeeded(bytes: Uint8Array): string | undefined {
  return isUtf8(bytes) ? undefined : bytes.toBase64();
}

function valuesByName(block: Uint8Array): Record<string, string[]> {
  const groups = [...Map.groupBy(decodeHeaders(block), ([name]) => name)];
  return Object.fromEntries(groups.map(([name, all]) => [name, all.map(([, value]) => value)]));
}

export function errorJson({ code, message }: RelayError): string {
  return printable(JSON.stringify({ code, message }));
}

export function messageEvent(record: MessageRecord): string {
  const id = record.offset === undefined ? "" : `id: ${record.offset}\n`;
  return `${id}data: ${toJson(record)}\n\n`;
}

export function errorEvent(error: RelayError): string {
  return `event: error\ndata: ${errorJson(error)}\n\n`;
}

/** A comment, which is no event. With `lastOffset` it also moves where the reader would resume. */
export function heartbeat(lastOffset?: number): string {
  return lastOffset === undefined ? ":\n\n" : `:\nid: ${lastOffset}\n\n`;
}
