// What the slow readers beside the real parsers have in common.
import { Buffer } from "node:buffer";

export const bytesOf = (text) => Buffer.from(text, "latin1");
export const textOf = (bytes) => Buffer.from(bytes).toString("latin1");

const WRONG = Symbol("wrong");

export function need(condition) {
  if (!condition) throw WRONG;
}

/** Undefined if `read` throws a refusal. By default that is an unmet `need`. */
export function unlessRefused(read, isRefusal = (error) => error === WRONG) {
  try {
    return read();
  } catch (error) {
    if (!isRefusal(error)) throw error;
  }
}

export function cursor(text) {
  let at = 0;
  const take = (size) => (need(at + size <= text.length), text.slice(at, at += size));
  const numberOf = (chars) => chars.reduce((sum, char) => 256 * sum + char.charCodeAt(0), 0);
  return {
    take,
    bigEndian: (size) => numberOf([...take(size)]),
    littleEndian: (size) => numberOf([...take(size)].reverse()),
    left: () => text.length - at,
  };
}

export function jsonIn(text) {
  try {
    return JSON.parse(text);
  } catch {
    throw WRONG;
  }
}

export const isDigits = (text) => text !== "" && !/\D/.test(text);

const UNITS = Object.entries({ ns: 1e-6, us: 1e-3, ms: 1, s: 1e3, m: 6e4, h: 36e5 });

/** A duration of Go's in milliseconds, or NaN. */
export function durationOf(text) {
  let ms = 0, at = 0;
  do {
    const start = at;
    while (at < text.length && "0123456789.".includes(text[at])) at++;
    const unit = UNITS.find(([name]) => text.startsWith(name, at));
    if (!unit || at === start) return NaN;
    ms += Number(text.slice(start, at)) * unit[1];
    at += unit[0].length;
  } while (at < text.length);
  return ms;
}
