// Reads and rewrites the header blocks of stored messages.
import { Buffer } from "node:buffer";
import type { Block } from "../../core/message/block.ts";
import { composeMessage, type MessageView } from "../../core/message/message_view.ts";
import { readWire, trimWire, type WireText } from "../../core/message/text.ts";

const CR = 13, LF = 10;
/** What `putOpenHeaders` may write besides a message's own headers. */
export const OPENING_BYTES = 12;

/** Up to the blanks at the end. See `trimWire`. */
const END_TRIMMED = /^.*[^\t-\r ]/s;

const UNIT_MS: Record<string, number> = { ns: 1e-6, us: 1e-3, ms: 1, s: 1e3, m: 6e4, h: 36e5 };

export function headersOf({ bytes, headerStart, payloadStart }: MessageView): WireText {
  return readWire(bytes, headerStart, payloadStart);
}

/** The first value of that name, unless it is empty. */
export function headerIn(block: WireText, name: string): WireText | undefined {
  const at = block.indexOf(`\r\n${name}:`);
  if (at < 0) return undefined;
  const start = at + name.length + 3, end = block.indexOf("\r\n", start);
  return trimWire(block.slice(start, end < 0 ? undefined : end)) || undefined;
}

/** Writes a message's headers, or the start of a block, so that more lines can follow. */
export function putOpenHeaders(
  block: Block,
  { bytes, words, headerStart, payloadStart }: MessageView,
): void {
  let end = payloadStart;
  while (end > headerStart && (bytes[end - 1] === LF || bytes[end - 1] === CR)) end--;
  if (end > headerStart) block.putRange(words, headerStart, end);
  else block.putWire("NATS/1.0");
  block.putLineEnd();
}

export function headerLines(values: Record<string, string | number>): string {
  return Object.entries(values).map(([name, value]) => `${name}: ${value}\r\n`).join("");
}

/** The block of a status message, such as "404 No Messages". All its text is wire text. */
export function statusHeaders(
  status: string,
  values: Record<string, string | number> = {},
): Uint8Array {
  return Buffer.from(`NATS/1.0${status && " "}${status}\r\n${headerLines(values)}\r\n`, "latin1");
}

interface Changes {
  subject?: WireText;
  /** Matches the header lines to leave out, from the line end before them. */
  without?: RegExp;
  adding?: Record<string, string | number>;
  payload?: Uint8Array;
}

/** A copy of a message, with no reply subject. */
export function rewritten(message: MessageView, changes: Changes): MessageView {
  const { subject = message.subject(), without, adding = {}, payload = message.payload() } =
    changes;
  let text: string = headersOf(message);
  if (without) text = text.replace(without, "");
  const lines = headerLines(adding);
  if (lines) text = `${END_TRIMMED.exec(text)?.[0] ?? "NATS/1.0"}\r\n${lines}\r\n`;
  const headers = Buffer.from(text === "NATS/1.0\r\n\r\n" ? "" : text, "latin1");
  return composeMessage(subject, payload, { headers });
}

/** Reads a duration as Go writes it, such as "1m30s", in milliseconds. NaN if it is none. */
export function readDuration(text: string): number {
  const terms = [...text.matchAll(/(\d+(?:\.\d*)?|\.\d+)(ns|us|ms|s|m|h)/gy)];
  if (terms.length === 0 || terms.map(([term]) => term).join("") !== text) return NaN;
  return terms.reduce((sum, [, amount, unit]) => sum + Number(amount) * UNIT_MS[unit], 0);
}

/** A whole number of seconds as Go writes it. */
export function formatSeconds(seconds: number): string {
  const hours = Math.floor(seconds / 3600), minutes = Math.floor(seconds / 60) % 60;
  return `${hours > 0 ? `${hours}h` : ""}${seconds >= 60 ? `${minutes}m` : ""}${seconds % 60}s`;
}

/** What `Nats-TTL` asks for, in whole seconds as milliseconds: 0 for nothing, NaN if it is invalid. */
export function lifetimeIn(block: WireText): number {
  const text = headerIn(block, "Nats-TTL");
  if (text === undefined) return 0;
  if (text.toLowerCase() === "never") return Infinity;
  const ms = /^\d{1,12}$/.test(text) ? 1000 * Number(text) : readDuration(text);
  return ms >= 1000 ? ms - ms % 1000 : NaN;
}
