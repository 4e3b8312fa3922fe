// A message as one line of output. Nothing in a message can end that line or steer a terminal.
import type { LogRecord } from "../client/log_types.ts";
import { Buffer, isUtf8 } from "node:buffer";
import type { Message } from "../../mod.ts";
import { headerValues } from "../client/message.ts";
import { originalBytes } from "../client/not_utf8.ts";
import { printable } from "../core/message/text.ts";

type Printed = Pick<Message, "subject" | "headers" | "data"> & { reply?: string };

function bufferOf(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Text with its control characters escaped, or hexadecimal if it is not text. */
export function readablePayload(data: Uint8Array): string {
  if (isUtf8(data)) return printable(bufferOf(data).toString());
  return `<${data.length} bytes: ${data.toHex()}>`;
}

function readableSubject(message: Printed): string {
  const { subject } = originalBytes(message);
  return subject ? escaped(subject) : printable(message.subject);
}

/** For what is mostly ASCII, though not UTF-8. */
function escaped(bytes: Uint8Array): string {
  const hex = (char: string): string => `\\x${char.charCodeAt(0).toString(16)}`;
  return printable(bufferOf(bytes).toString("latin1").replace(/[\x80-\xff]/g, hex));
}

export function readableLine(message: Message): string {
  const original = originalBytes(message);
  const reply = original.reply ? escaped(original.reply) : message.reply;
  const headers = original.headers
    ? bufferOf(original.headers).toString("latin1").split("\r\n").slice(1).filter(Boolean)
      .map((line) => escaped(Buffer.from(line, "latin1")))
    : [...message.headers ?? []].map(([name, value]) => `${name}: ${value}`);
  const extras = (reply === undefined ? "" : ` (reply to ${reply})`) +
    headers.map((header) => ` [${header}]`).join("");
  return `${readableSubject(message)}${printable(extras)}  ${readablePayload(message.data)}\n`;
}

/** What is not UTF-8 is given in base64, so that no byte is lost. */
export function jsonLine(message: Printed, leading?: object): string {
  const { subject, reply, headers, data } = message;
  const originals = Object.entries(originalBytes(message));
  const record = {
    ...leading,
    subject,
    reply,
    headers: headers && headerValues(headers),
    ...Object.fromEntries(originals.map(([part, bytes]) => [`${part}Base64`, bytes.toBase64()])),
    ...isUtf8(data) ? { data: bufferOf(data).toString() } : { base64: data.toBase64() },
  };
  // JSON leaves some controls as they are. Their escapes mean the same to a JSON parser.
  return `${printable(JSON.stringify(record))}\n`;
}

/** A stored message as one line. `log` is named where several are read. */
export function recordLine(record: LogRecord, isJson: boolean | undefined, log?: string): string {
  const { offset, codec, data } = record, time = new Date(record.time).toISOString();
  if (isJson) return jsonLine(record, { log, offset, time, codec });
  return `${offset} ${time} ${readableSubject(record)} ${readablePayload(data)}\n`;
}
