// A payload as text for people, and as numbers for a plot.
import { parseDeviceJson } from "../../../core/message/body/device_json.ts";
import { readBare, toNumber, unpaddedEnd } from "../../../core/message/body/numbers.ts";
import { printable, utf8Decoder } from "../../../core/message/text.ts";
import { shorten } from "../table.ts";

/** A larger payload is shown in part, and is not plotted. */
export const MAX_READ_BYTES = 8 << 10;
export const MAX_FIELDS = 6, MAX_POINTS = 1000;
const MAX_DEPTH = 3, MAX_HEX_BYTES = 128;

export interface Payload {
  /** Perhaps only its start. */
  readonly bytes: Uint8Array;
  readonly size: number;
}

/** The numbers of one moment, by their names. */
export interface Reading {
  readonly time: number;
  readonly fields: ReadonlyMap<string, number>;
}

export function copyOf(bytes: Uint8Array): Payload {
  return { bytes: new Uint8Array(bytes.subarray(0, MAX_READ_BYTES)), size: bytes.length };
}

/** What is not UTF-8 is shown in hex. */
export function textOf({ bytes, size }: Payload): string {
  const isCut = bytes.length < size;
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes, { stream: isCut });
    return text.split(/\r?\n/).map(printable).join("\n") + (isCut ? "…" : "");
  } catch {
    const hex = bytes.subarray(0, MAX_HEX_BYTES).toHex().replace(/..\B/g, "$& ");
    return `hex ${hex}${size > MAX_HEX_BYTES ? "…" : ""}`;
  }
}

/** A bare number, or the first few in a JSON body. It reads them as rollups do. */
export function readingOf(time: number, { bytes, size }: Payload): Reading | undefined {
  if (size > Math.min(bytes.length, MAX_READ_BYTES)) return undefined;
  const text = utf8Decoder.decode(bytes.subarray(0, unpaddedEnd(bytes, 0, size)));
  const fields = new Map<string, number>(), bare = readBare(text);
  if (Number.isNaN(bare)) gather(parseDeviceJson(text), [], fields);
  else fields.set("Value", bare);
  return fields.size > 0 ? { time, fields } : undefined;
}

/** The mean that a rollup's summary states, at the end of its window. */
export function meanOf(summary: Uint8Array): [time: number, mean: number] | undefined {
  if (summary.length > MAX_READ_BYTES) return undefined;
  const { end, mean } = Object(parseDeviceJson(utf8Decoder.decode(summary)));
  const time = typeof end === "string" ? Date.parse(end) : NaN;
  return Number.isNaN(time + toNumber(mean)) ? undefined : [time, toNumber(mean)];
}

function gather(value: unknown, path: string[], fields: Map<string, number>): void {
  if (typeof value !== "object" || value === null || path.length === MAX_DEPTH) return;
  for (const [key, inner] of Object.entries(value)) {
    if (fields.size === MAX_FIELDS) return;
    const number = toNumber(inner);
    if (Number.isNaN(number)) gather(inner, [...path, key], fields);
    else fields.set(printable(shorten([...path, key].join("."))), number);
  }
}
