// Reads times as devices send them. NaN means "this is not one".
import { toNumber } from "../../core/message/body/numbers.ts";
import type { TimeZone } from "../../core/time/time_zone.ts";
import { readTimestamp, readUnixTime } from "../../core/time/timestamp.ts";

/** Reads a timestamp, or a Unix time in any unit, as milliseconds since the epoch. */
export function toTime(value: unknown, zone: TimeZone): number {
  if (typeof value === "boolean") return NaN;
  if (value instanceof Date) return value.getTime();
  const unix = toNumber(value);
  if (Number.isNaN(unix)) return typeof value === "string" ? readTimestamp(value, zone) : NaN;
  return readUnixTime(unix, value);
}
