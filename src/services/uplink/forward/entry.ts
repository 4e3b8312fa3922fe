// One logged message, and how it is presented to a stream.
import { Buffer } from "node:buffer";
import { expandEnvelope } from "../../../core/message/batch/expansion.ts";
import { inspectEnvelope } from "../../../core/message/batch/format.ts";
import { isLiteralSubject } from "../../../core/message/subject.ts";
import { fromWire, readWire, toWire, type WireText } from "../../../core/message/text.ts";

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

export function isParcel({ time }: Entry): boolean {
  return time === undefined;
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

/** A counter stream refuses an increment that comes with any expectation. */
const INCREMENT = /^Nats-Incr:/m;
/** No stream can have a dot in its name. */
const NO_STREAM = "skerry.probe";
/** A larger message is not sent twice just to learn its way. */
const MAX_PROBE_BYTES = 16 << 10;

/** A header block, and which of our own headers it had room for. */
export interface Fitted {
  readonly headers: Uint8Array;
  readonly hasId: boolean;
  readonly expectsStream: boolean;
}

/**
 * Our headers, then the publisher's. It leaves out ours, the least needed first, until the message
 * is within `maxBytes`. If that does not help, it keeps them all, and the hub says what is wrong.
 */
export function fitHeaders(
  entry: Entry,
  sender: string,
  stream: WireText | undefined,
  maxBytes: number,
): Fitted {
  const theirs = publisherLines(entry, "Skerry-Msg-Id"), room = maxBytes - entry.payload.length;
  const id = idLine(entry, sender), time = timeLine(entry);
  const expected = stream && time && !INCREMENT.test(theirs) ? expectedLine(stream) : "";
  const full = blockOf(id + expected + time + theirs);
  if (full.length > room) {
    for (const lines of [id + time + theirs, id + theirs]) {
      const headers = blockOf(lines);
      if (headers.length <= room) return { headers, hasId: true, expectsStream: false };
    }
    const headers = headersWithoutId(entry);
    if (time && headers.length <= room) return { headers, hasId: false, expectsStream: false };
  }
  return { headers: full, hasId: true, expectsStream: expected !== "" };
}

/** The publisher's id gets a name that is no longer than the one it had. */
export function headersWithoutId(entry: Entry): Uint8Array {
  const lines = publisherLines(entry, "Skerry-Id");
  return lines === "" ? NO_BYTES : blockOf(lines);
}

/**
 * A message that no stream stores. Plain subscribers get it too, so where it can it is the entry
 * itself, which they know for a repeat by its id.
 */
export function probeFor(
  entry: Entry,
  sender: string,
  maxBytes: number,
): Pick<Entry, "headers" | "payload"> {
  const { payload } = entry, refused = expectedLine(NO_STREAM);
  const theirs = publisherLines(entry, "Skerry-Msg-Id");
  const headers = blockOf(idLine(entry, sender) + refused + timeLine(entry) + theirs);
  const fits = headers.length + payload.length <= Math.min(maxBytes, MAX_PROBE_BYTES);
  return fits ? { headers, payload } : { headers: blockOf(refused), payload: NO_BYTES };
}

/**
 * A header block for a parcel: without its first line, its last line ends, and what the hub is not
 * given anyway. A plain message shares those with our own headers, and must not be the cheaper one.
 */
export function shortenHeaders(headers: Uint8Array): Uint8Array {
  if (headers.length === 0) return headers;
  const lines = keptLines(headers);
  return lines.length === 0 ? NO_BYTES : Buffer.from(`\n${lines.join("\r\n")}`, "latin1");
}

/** Makes a whole block of a shortened one. */
export function restoreHeaders(headers: Uint8Array): Uint8Array {
  const isShort = headers[0] === "\n".charCodeAt(0);
  return isShort ? blockOf(`${readWire(headers, 1, headers.length)}\r\n`) : headers;
}

function idLine({ offset, last }: Entry, sender: string): string {
  // Any other way to spell a number leaves the text in a cache of V8's, where it outlives its use.
  return `${ID_HEADER}: ${sender}:${offset.toFixed()}${last ? `-${last}` : ""}\r\n`;
}

/** A backlog's neighbours mostly share their time. */
let latest = { time: NaN, line: "" };

function timeLine({ time }: Entry): string {
  if (time === undefined) return "";
  if (time !== latest.time) {
    latest = { time, line: `Skerry-Time: ${new Date(time).toISOString()}\r\n` };
  }
  return latest.line;
}

function expectedLine(stream: string): string {
  return `Nats-Expected-Stream: ${stream}\r\n`;
}

/** The publisher's id moves to `idName`, as the stream must go by ours. */
function publisherLines({ headers }: Entry, idName: string): string {
  if (headers.length === 0) return "";
  let text = "";
  for (const line of keptLines(headers)) {
    text += `${line.replace(/^Nats-Msg-Id:/i, `${idName}:`)}\r\n`;
  }
  return text;
}

function keptLines(headers: Uint8Array): string[] {
  return readWire(headers, 0, headers.length).split(/\r?\n/).slice(1)
    .filter((line) => line !== "" && !LEFT_OUT.test(line));
}

function blockOf(lines: string): Uint8Array {
  const text = `NATS/1.0\r\n${lines}\r\n`, block = Buffer.allocUnsafe(text.length);
  for (let i = 0; i < text.length; i++) block[i] = text.charCodeAt(i);
  return block;
}

const FORWARDED_ID = /^NATS\/1\.0\r\n(?:.*\r\n)*?Nats-Msg-Id: *[\w-]+:(\w+):(\d+)\r\n/;

/** Where a forwarded message came from, by its header block. The epoch outlasts a new name. */
export function sourceOf(headers: Uint8Array): { epoch: string; offset: number } | undefined {
  const match = FORWARDED_ID.exec(readWire(headers, 0, headers.length));
  return match ? { epoch: match[1], offset: Number(match[2]) } : undefined;
}
