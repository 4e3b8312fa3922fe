// Reads numbers as devices send them. NaN always means "this is not one".

/** Beyond this a sum could overflow, and JSON cannot spell infinity. */
const MAX_MAGNITUDE = 1e290;
/** Up to this many digits are exact in a double, so one division rounds as `Number` would. */
const EXACT_DIGITS = 15;
const POWERS_OF_TEN = Array.from({ length: EXACT_DIGITS + 1 }, (_, i) => Number(`1e${i}`));

const NUL = 0, TAB = 9, CR = 13, SPACE = 32, MINUS = 45, DOT = 46, ZERO = 48;

// `Number` alone would take "", "0x10" and "Infinity".
const DECIMAL = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;

/** Where a body ends without the blanks after it, and the NULs that a C string or its buffer adds. */
export function unpaddedEnd(bytes: Uint8Array, start: number, end: number): number {
  while (start < end && (bytes[end - 1] === NUL || isBlank(bytes[end - 1]))) end--;
  return end;
}

/** Reads the commonest body, such as `-21.5`, with no string made. Others need `readBare`. */
export function readPlainDecimal(bytes: Uint8Array, start: number, end: number): number {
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

function isBlank(byte: number): boolean {
  return byte === SPACE || (byte >= TAB && byte <= CR);
}
