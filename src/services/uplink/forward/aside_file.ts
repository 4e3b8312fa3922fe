// A message that was set aside, as a file. docs/internals/forwarding.md has the layout.
import { Buffer, isUtf8 } from "node:buffer";
import * as v from "valibot";
import { RelayError } from "../../../core/message/errors.ts";
import { utf8Decoder, utf8Encoder, type WireText } from "../../../core/message/text.ts";
import { refuseIfNewer } from "../../../io/storage/versions.ts";
import type { Entry } from "./entry.ts";

const VERSION = 2;

/** `EPOCH-OFFSET.json`. */
export const ASIDE_FILE = /^\w{1,64}-\d{1,15}\.json$/;

const positive = v.pipe(v.number(), v.safeInteger(), v.minValue(1));
const base64 = v.pipe(v.string(), v.regex(/^[A-Za-z\d+/]*={0,2}$/));
const fileSchema = v.object({
  version: positive,
  offset: positive,
  count: positive,
  time: v.pipe(v.string(), v.check((text) => !Number.isNaN(Date.parse(text)))),
  reason: v.string(),
  subject: v.optional(v.string()),
  subjectBase64: v.optional(base64),
  headers: v.optional(v.string()),
  headersBase64: v.optional(base64),
  payload: base64,
});

export function encodeAside(entry: Entry, reason: string): Uint8Array {
  const { offset, last = offset, time = 0, subject, headers, payload } = entry;
  return utf8Encoder.encode(`${
    JSON.stringify({
      version: VERSION,
      offset,
      count: last - offset + 1,
      time: new Date(time).toISOString(),
      reason,
      ...exactly("subject", Buffer.from(subject, "latin1")),
      ...exactly("headers", Buffer.from(headers)),
      payload: Buffer.from(payload).toString("base64"),
    })
  }\n`);
}

/** Throws if the file that begins with `head` is of a later release. */
export function refuseNewerAside(path: string, head: Uint8Array): void {
  const [, version] = /^\{\s*"version":\s*(\d+)/.exec(utf8Decoder.decode(head.subarray(0, 64))) ??
    [];
  refuseIfNewer(path, Number(version), VERSION);
}

export function decodeAside(
  path: string,
  bytes: Uint8Array,
): { entry: Entry; count: number; reason: string } {
  refuseNewerAside(path, bytes);
  let json: unknown;
  try {
    json = JSON.parse(utf8Decoder.decode(bytes));
  } catch { /* Refused below. */ }
  if (!v.is(fileSchema, json)) throw new RelayError("storage_failed", `${path} is damaged`);
  refuseIfNewer(path, json.version, VERSION);
  const entry: Entry = {
    offset: json.offset,
    time: Date.parse(json.time),
    subject: bytesOf(json.subject, json.subjectBase64).toString("latin1") as WireText,
    headers: bytesOf(json.headers, json.headersBase64),
    payload: Buffer.from(json.payload, "base64"),
  };
  return { entry, count: json.count, reason: json.reason };
}

/** A JSON string holds only UTF-8, so other bytes go under another name. */
function exactly(name: string, bytes: Buffer): Record<string, string> {
  return isUtf8(bytes)
    ? { [name]: bytes.toString() }
    : { [`${name}Base64`]: bytes.toString("base64") };
}

function bytesOf(text: string = "", inBase64: string | undefined): Buffer {
  return inBase64 === undefined ? Buffer.from(text) : Buffer.from(inBase64, "base64");
}
