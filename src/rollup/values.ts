// Reads numbers and times as devices send them. NaN always means "this is not one".

/** Beyond this a sum could overflow, and JSON cannot spell infinity. */
const MAX_MAGNITUDE = 1e290;
/** Up to this many digits are exact in a double, so one division rounds as `Number` would. */
const EXACT_DIGITS = 15;
const POWERS_OF_TEN = Array.from({ length: EXACT_DIGITS + 1 }, (_, i) => Number(`1e${i}`));
/** As seconds this is in the year 5138, and as milliseconds in 1973. */
const FIRST_MILLISECONDS = 1e11;

const TAB = 9, CR = 13, SPACE = 32, MINUS = 45, DOT = 46, ZERO = 48;

// `Number` alone would take "", "0x10" and "Infinity".
const DECIMAL = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
const RFC_3339 = /^(\d{4}-\d\d-(\d\d))[T ](\d\d:\d\d):(\d\d)(\.\d+)?(Z|[+-]\d\d:\d\d)$/i;

/** Reads the commonest body, such as `-21.5`, with no string made. Others need `readBare`. */
export function readPlainDecimal(bytes: Uint8Array, start: number, end: number): number {
  while (start < end && isBlank(bytes[end - 1])) end--;
  while (start < end && isBlank(bytes[start])) start++;
  const negative = start < end && bytes[start] === MINUS;
  let whole = 0, digits = 0, point = -1;
  for (let at = negative ? start + 1 : start; at < end; at++) {
    const digit = bytes[at] - ZERO;
    if (digit >= 0 && digit <= 9) {
      whole = 10 * whole + digit;
      digits++;
    } else if (bytes[at] === DOT && point < 0) point = digits;
    else return NaN;
  }
  if (digits === 0 || digits > EXACT_DIGITS) return NaN;
  const value = point < 0 ? whole : whole / POWERS_OF_TEN[digits - point];
  return negative ? -value : value;
}

/** Reads a body that is one number, perhaps in quotes, or a boolean. */
export function readBare(body: string): number {
  const text = body.trim();
  if (text === "true" || text === "false") return toNumber(text === "true");
  return toNumber(text.startsWith('"') && text.endsWith('"') ? text.slice(1, -1) : text);
}

/** Reads a value that came from JSON or from a decoder. */
export function toNumber(value: unknown): number {
  let number = NaN;
  if (typeof value === "number") number = value;
  else if (typeof value === "boolean" || typeof value === "bigint") number = Number(value);
  else if (typeof value === "string" && DECIMAL.test(value.trim())) number = Number(value);
  return Math.abs(number) <= MAX_MAGNITUDE ? number : NaN;
}

/** Reads RFC 3339, Unix seconds or Unix milliseconds, as milliseconds since the epoch. */
export function toTime(value: unknown): number {
  if (typeof value === "boolean") return NaN;
  let time = toNumber(value);
  if (time < FIRST_MILLISECONDS) time = Math.round(time * 1e6) / 1e3;
  else if (value instanceof Date) time = value.getTime();
  else if (typeof value === "string" && Number.isNaN(time)) time = readRfc3339(value);
  return time >= 0 ? time : NaN;
}

/** What lies at `path`. It never sees what an object inherits, or the length of an array. */
export function valueAt(root: unknown, path: readonly string[]): unknown {
  let value = root;
  for (const key of path) {
    if (typeof value !== "object" || value === null || !Object.hasOwn(value, key)) return undefined;
    if (key === "length" && Array.isArray(value)) return undefined;
    value = (value as Record<string, unknown>)[key];
  }
  return value;
}

function readRfc3339(text: string): number {
  const match = RFC_3339.exec(text);
  if (!match) return NaN;
  const [, date, day, minute, second, fraction = "0", zone] = match;
  // `Date` turns 30 February into March.
  if (+day > 28 && new Date(date).getUTCDate() !== +day) return NaN;
  if (+second > 60 || minute.startsWith("24")) return NaN;
  // A leap second, or a fraction that would round up, stays in its minute.
  const withinMinute = Math.min(1000 * (+second + +fraction), 59_999.999);
  return Date.parse(`${date}T${minute}:00${zone.toUpperCase()}`) + withinMinute;
}

function isBlank(byte: number): boolean {
  return byte === SPACE || (byte >= TAB && byte <= CR);
}
