// Reads what an HTTP request asks for. Each mistake is a RelayError that says what to do.
import { Buffer } from "node:buffer";
import { ENVELOPE_SUBJECT } from "../../../core/message/batch/format.ts";
import { RelayError } from "../../../core/message/errors.ts";
import { isLiteralSubject, isValidFilter } from "../../../core/message/subject.ts";
import { toWire, type WireText } from "../../../core/message/text.ts";

const MAX_ID_BYTES = 256;
const DEFAULT_TIMEOUT_MS = 5000, MAX_TIMEOUT_MS = 300_000;
const UNITS_MS: Record<string, number> = { ms: 1, s: 1e3, m: 6e4 };
const NO_BYTES = new Uint8Array(0);

interface Login {
  readonly user?: string;
  readonly password?: string;
  readonly token?: string;
  readonly hasOther?: boolean;
}

/** A header that cannot be read is a wrong login, and not the lack of one. */
export function readLogin(headers: Headers): Login {
  const header = headers.get("authorization");
  if (header === null) return {};
  const [, scheme = "", value] = /^(\w+) +(.+)$/.exec(header) ?? [];
  if (scheme.toLowerCase() === "bearer") return { token: Buffer.from(value, "latin1").toString() };
  const pair = scheme.toLowerCase() === "basic" ? Buffer.from(value, "base64").toString() : "";
  const colon = pair.indexOf(":");
  if (colon < 0) return { hasOther: true };
  return { user: pair.slice(0, colon), password: pair.slice(colon + 1) };
}

/** `path` is percent-encoded, and may spell any bytes. */
export function readFilter(path: string, maxBytes: number): WireText {
  if (/%(?![\da-f]{2})/i.test(path)) throw invalidSubject("write a percent sign as %25");
  const filter = path.replace(/%(..)/g, (_, hex) => String.fromCharCode(parseInt(hex, 16)));
  if (filter.length > maxBytes) throw invalidSubject(`keep it within ${maxBytes} bytes`);
  if (isValidFilter(filter)) return filter as WireText;
  throw invalidSubject('give one such as "sensor.a", with no blank and no empty token');
}

export function readSubject(path: string, maxBytes: number): WireText {
  const subject = readFilter(path, maxBytes);
  if (!isLiteralSubject(subject)) throw invalidSubject("a message cannot go to a wildcard");
  if (subject === ENVELOPE_SUBJECT) throw invalidSubject("send batches with a NATS client");
  return subject;
}

/** The header block of the message. */
export function readMessageHeaders(headers: Headers): Uint8Array {
  const id = headers.get("idempotency-key");
  if (id === null) return NO_BYTES;
  if (id.length > 0 && id.length <= MAX_ID_BYTES) {
    // `Headers` holds a byte to a character, and never a line break.
    return Buffer.from(`NATS/1.0\r\nNats-Msg-Id: ${id}\r\n\r\n`, "latin1");
  }
  throw new RelayError("invalid_header", `Give an Idempotency-Key of 1 to ${MAX_ID_BYTES} bytes`);
}

export function readTimeoutMs(query: URLSearchParams): number {
  const text = query.get("timeout");
  if (text === null) return DEFAULT_TIMEOUT_MS;
  const [, digits, unit = "ms"] = /^(\d+(?:\.\d+)?)(ms|s|m)?$/.exec(text) ?? [];
  const ms = Number(digits) * UNITS_MS[unit];
  if (ms >= 1 && ms <= MAX_TIMEOUT_MS) return ms;
  const remedy = 'give milliseconds, or a duration such as "2s", up to "5m"';
  throw new RelayError("invalid_options", `Invalid timeout: ${remedy}`);
}

export function readLogName(query: URLSearchParams): WireText | undefined {
  const name = query.get("log");
  if (name === null) return undefined;
  if (/^[^\s.*>]{1,255}$/.test(name)) return toWire(name);
  const rule = "a name has 1 to 255 characters, and no blank, dot, * or >";
  throw new RelayError("no_such_log", `There is no such log: ${rule}`);
}

/** The first offset to send. `Last-Event-ID` wins, as a browser comes back with the same URL. */
export function readStart(query: URLSearchParams, headers: Headers): number | "end" | undefined {
  const last = headers.get("last-event-id"), from = query.get("from") ?? undefined;
  if (last) {
    if (/^\d{1,15}$/.test(last)) return Number(last) + 1;
    throw new RelayError("invalid_header", "Invalid Last-Event-ID: give the offset of an event");
  }
  if (from === undefined || from === "end") return from;
  if (/^[1-9]\d{0,14}$/.test(from)) return Number(from);
  throw new RelayError("invalid_options", 'Invalid from: give an offset from 1 on, or "end"');
}

function invalidSubject(remedy: string): RelayError {
  return new RelayError("invalid_subject", `Invalid subject: ${remedy}`);
}
