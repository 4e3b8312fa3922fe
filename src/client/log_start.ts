// Reads where to start in a log, as a person types it.
import { RelayError } from "../core/message/errors.ts";
import { TimeZone } from "../core/time/time_zone.ts";
import { readTimestamp, readUnixTime } from "../core/time/timestamp.ts";

/** With both fields it is a number that could be either, and only the log's end can tell. */
interface LogStart {
  readonly offset?: number | "end";
  readonly time?: Date;
}

export const LOG_START_FORMS = 'an offset from 1 on, a time such as 2026-03-01T08:00:00Z, or "end"';

/** September 2001 in seconds. A smaller number is no time that a log could hold. */
const FIRST_UNIX_TIME = 1e9;
const OFFSET = /^[1-9]\d{0,14}$/, NUMBER = /^\d+(?:\.\d+)?$/, DAY = /^\d{4}[-/]\d\d[-/]\d\d$/;
/** No reading has such a year, but a script may use one for "always" or "never". */
const FAR_YEAR = /^[03-9]\d{3}-\d\d-\d\dT/i;

/** Gives undefined if `typed` is none of the forms. A time with no zone is in the machine's. */
export function readLogStart(typed: string): LogStart | undefined {
  const text = typed.trim();
  if (text === "end") return { offset: text };
  const offset = OFFSET.test(text) ? Number(text) : undefined, time = new Date(readTime(text));
  if (!Number.isNaN(time.getTime())) return { offset, time };
  return offset === undefined ? undefined : { offset };
}

/** Reads the option `name` of a call, and throws if it is none of the forms. */
export function startOf(name: string, value: number | Date | string): LogStart {
  if (value instanceof Date && !Number.isNaN(value.getTime())) return { time: value };
  if (typeof value === "number" && Number.isSafeInteger(value) && value >= 1) {
    return { offset: value };
  }
  const start = typeof value === "string" && readLogStart(value);
  if (start) return start;
  throw new RelayError("invalid_options", `Option ${name}: give a Date, ${LOG_START_FORMS}`);
}

function readTime(text: string): number {
  if (NUMBER.test(text)) return +text < FIRST_UNIX_TIME ? NaN : readUnixTime(+text, text);
  if (FAR_YEAR.test(text)) return Date.parse(text);
  return readTimestamp(DAY.test(text) ? `${text}T00:00` : text, new TimeZone());
}
