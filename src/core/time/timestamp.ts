// Reads a date with a time of day, as ISO 8601 spells it and as devices bend that, or a Unix time.
import type { TimeZone } from "./time_zone.ts";

const MINUTE_MS = 60_000, DAY_MINUTES = 24 * 60;
/** Each is in 1973, and in the unit before it would be in the year 5138. */
const FIRST_MILLISECONDS = 1e11, FIRST_MICROSECONDS = 1e14, FIRST_NANOSECONDS = 1e17;
const ALL_DIGITS = /^\d+$/;

/** Year first only: 01/02/2026 could be in either month. */
const DATE = /([12]\d{3})[-/]?(\d\d)[-/]?(\d\d)/;
const TIME = /(\d\d):?(\d\d)(?::?(\d\d)(?:[.,](\d+))?)?/;
/** A name such as CST means several zones, so it may only follow an offset, as Go and Java put it. */
const ZONE = /(Z|UTC|GMT)|(?:UTC|GMT)?([+-])(\d\d)(?::?(\d\d))?(?: [A-Z]{3,5})?/;
const TIMESTAMP = new RegExp(
  `^${DATE.source}[T ]${TIME.source}(?: ?(?:${ZONE.source})(?:\\[[\\w/+-]+\\])?)?$`,
  "i",
);

/** Gives milliseconds since the epoch, or NaN. A time that names no zone is in `zone`. */
export function readTimestamp(text: string, zone: TimeZone): number {
  const match = TIMESTAMP.exec(text.trim());
  if (!match) return NaN;
  const [, year, month, day, hour, minute, second = "0", fraction = "0", utc, sign] = match;
  const midnight = Date.UTC(+year, +month - 1, +day), minutes = 60 * +hour + +minute;
  // `Date` turns 30 February into March.
  if (+month < 1 || +month > 12 || +day < 1 || midnight >= Date.UTC(+year, +month)) return NaN;
  // A leap second, or a fraction that would round up, stays in its minute.
  const withinMinute = Math.min(1000 * +`${second}.${fraction}`, MINUTE_MS - 0.001);
  if (+minute > 59 || +second > 60 || minutes + withinMinute / MINUTE_MS > DAY_MINUTES) return NaN;
  const local = midnight + minutes * MINUTE_MS + withinMinute;
  if (utc) return local;
  if (!sign) return zone.toInstant(local);
  const offsetHours = +match[10], offsetMinutes = +(match[11] ?? 0);
  if (offsetHours > 23 || offsetMinutes > 59) return NaN;
  return local - (sign === "-" ? -1 : 1) * (60 * offsetHours + offsetMinutes) * MINUTE_MS;
}

/** Gives milliseconds, or NaN, for a Unix time in any unit. `written` is what `unix` was read from. */
export function readUnixTime(unix: number, written: unknown): number {
  if (unix < 0) return NaN;
  if (unix < FIRST_MILLISECONDS) return Math.round(unix * 1e6) / 1e3;
  if (unix < FIRST_MICROSECONDS) return unix;
  if (unix < FIRST_NANOSECONDS) return unix / 1e3;
  // A double cannot hold all the digits, and rounding could move a time into the next window.
  const digits = typeof written === "number" ? "" : String(written);
  return (ALL_DIGITS.test(digits) ? Number(digits.slice(0, -3)) : Math.round(unix / 1e3)) / 1e3;
}
