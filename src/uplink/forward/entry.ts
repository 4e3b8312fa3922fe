// One logged message, and how it is presented to a stream.
import { Buffer } from "node:buffer";
import { expandEnvelope } from "../../batch/expansion.ts";
import { inspectEnvelope } from "../../batch/format.ts";
import { isLiteralSubject } from "../../protocol/subject.ts";
import { fromWire, readWire, toWire, type WireText } from "../../protocol/text.ts";

const ID_HEADER = "Nats-Msg-Id";
export const NO_BYTES: Uint8Array = new Uint8Array(0);

/** Beyond this, a subject with its reply would not fit a hub's default protocol line. */
const MAX_SUBJECT_BYTES = 3900;

export interface Entry {
  readonly offset: number;
  /** The last offset that it stands for, if it is more than one message. */
  readonly last?: number;
  /** Its arrival at the edge, in milliseconds since 1970. A parcel has none of its own. */
  readonly time?: number;
  readonly subject: WireText;
  readonly headers: Uint8Array;
  readonly payload: Uint8Array;
  /** Why it can only be set aside. */
  readonly defect?: string;
}

/** Why no stream could take or find a message on `subject`, if so. */
export function subjectDefect(subject: WireText): string | undefined {
  if (subject.length > MAX_SUBJECT_BYTES) return `its subject is over ${MAX_SUBJECT_BYTES} bytes`;
  if (!isLiteralSubject(subject)) return "its subject has a wildcard or an empty token";
  const isText = !/[\x80-\xff]/.test(subject) || toWire(fromWire(subject)) === subject;
  return isText ? undefined : "its subject is not UTF-8";
}

/** Copies an envelope's messages out, or throws a `bad_batch` error. */
export function openEnvelope(
  envelope: Uint8Array,
): Pick<Entry, "subject" | "headers" | "payload">[] {
  const header = inspectEnvelope(envelope), messages: ReturnType<typeof openEnvelope> = [];
  expandEnvelope(envelope, header).forEach((message, index) => {
    const headers = message.headerSize > 0 ? message.headers().slice() : NO_BYTES;
    messages.push({ subject: header.subjects[index], headers, payload: message.payload().slice() });
  });
  return messages;
}

/**
 * Expectations were judged at the edge, and a wrong one can stop a replicated stream. A newer hub
 * does not confirm a part of an atomic batch, or a message that is only to be traced, and the log
 * would wait behind it for ever.
 */
const LEFT_OUT = /^(Nats-Expected-|Nats-Batch-|Nats-Trace-Only:|Skerry-Time:)/i;

/** Our headers, then the publisher's. Its id moves to another name, as the stream must see ours. */
export function headersFor(entry: Entry, sender: string, stream?: WireText): Uint8Array {
  const { offset, last, time, headers } = entry;
  let text = `NATS/1.0\r\n${ID_HEADER}: ${sender}:${offset}${last ? `-${last}` : ""}\r\n`;
  if (time !== undefined) {
    if (stream) text += `Nats-Expected-Stream: ${stream}\r\n`;
    text += `Skerry-Time: ${new Date(time).toISOString()}\r\n`;
  }
  for (const line of readWire(headers, 0, headers.length).split(/\r?\n/).slice(1)) {
    if (line === "" || LEFT_OUT.test(line)) continue;
    text += `${line.replace(/^Nats-Msg-Id:/i, "Skerry-Msg-Id:")}\r\n`;
  }
  return Buffer.from(`${text}\r\n`, "latin1");
}

const FORWARDED_ID = /^NATS\/1\.0\r\n(?:.*\r\n)*?Nats-Msg-Id: *[\w-]+:(\w+):(\d+)\r\n/;

/** Where a forwarded message came from, by its header block. The epoch outlasts a new name. */
export function sourceOf(headers: Uint8Array): { epoch: string; offset: number } | undefined {
  const match = FORWARDED_ID.exec(readWire(headers, 0, headers.length));
  return match ? { epoch: match[1], offset: Number(match[2]) } : undefined;
}
