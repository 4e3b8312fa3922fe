import { RelayError } from "../../core/message/errors.ts";
import { isValidFilter } from "../../core/message/subject.ts";
import { toWire, utf8Decoder, type WireText } from "../../core/message/text.ts";

export const MAX_WAIT_MS = 30_000;
export const MAX_FILTER_BYTES = 8 << 10;
const MAX_REQUEST_BYTES = 1024;
const DEFAULT_REPLY_BYTES = 1 << 20;

export interface FetchRequest {
  /** With neither this nor `time`, the oldest offset. */
  readonly from?: number | "end";
  readonly time?: number;
  readonly maxBytes: number;
  readonly waitMs: number;
  /** If set, only the newest message of each subject that matches is wanted. */
  readonly lastOf?: WireText;
}

/** Throws an `invalid_options` error. An empty body asks for the defaults. */
export function parseFetchRequest(body: Uint8Array, maxPayload: number): FetchRequest {
  const { from, time, maxBytes, waitMs, ...unknown } = parseObject(body, MAX_REQUEST_BYTES);
  const [key] = Object.keys(unknown);
  if (key !== undefined) throw invalid(`"${key}" is unknown; use from, time, maxBytes or waitMs`);
  if (from !== undefined && time !== undefined) throw invalid("give from or time, not both");
  const replyBytes = Math.min(maxPayload, DEFAULT_REPLY_BYTES);
  return {
    from: from === "end" ? from : whole("from", from, 1),
    time: whole("time", time, 0),
    maxBytes: Math.min(whole("maxBytes", maxBytes, 1) ?? replyBytes, replyBytes),
    waitMs: Math.min(whole("waitMs", waitMs, 0) ?? 0, MAX_WAIT_MS),
  };
}

export function parseLastRequest(body: Uint8Array, maxPayload: number): FetchRequest {
  const { filter = ">", from, ...unknown } = parseObject(body, MAX_FILTER_BYTES);
  const [key] = Object.keys(unknown), maxBytes = Math.min(maxPayload, DEFAULT_REPLY_BYTES);
  if (key !== undefined) throw invalid(`"${key}" is unknown; use filter or from`);
  if (typeof filter !== "string" || !isValidFilter(filter)) {
    throw invalid('filter must be a subject such as "sensor.>"');
  }
  return { from: whole("from", from, 1), maxBytes, waitMs: 0, lastOf: toWire(filter) };
}

function parseObject(body: Uint8Array, maxBytes: number): Record<string, unknown> {
  if (body.length > maxBytes) throw invalid(`keep it within ${maxBytes} bytes`);
  try {
    const value = JSON.parse(utf8Decoder.decode(body) || "{}");
    if (typeof value === "object" && value !== null && !Array.isArray(value)) return value;
  } catch { /* Refused below. */ }
  throw invalid('send a JSON object, such as {"from":1}');
}

function whole(name: string, value: unknown, min: number): number | undefined {
  if (value === undefined) return undefined;
  if (typeof value === "number" && Number.isSafeInteger(value) && value >= min) return value;
  throw invalid(`${name} must be a whole number from ${min} on`);
}

function invalid(remedy: string): RelayError {
  return new RelayError("invalid_options", `Invalid fetch request: ${remedy}`);
}
