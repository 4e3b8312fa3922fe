import type { LogFields, Logger } from "../core/logger.ts";
import { describe } from "../core/message/errors.ts";
import { printable } from "../core/message/text.ts";
import { LOG_LEVELS } from "./options/logging.ts";
import type { Settings } from "./options/schema.ts";

/** Each message is written this often per period. The next one says how many were left out. */
const LINES_PER_PERIOD = 20, PERIOD_MS = 10_000;
const MAX_FIELD_LENGTH = 500;

/** Writes one line for each entry, whatever a client's text holds, and limits repeats. */
export function createLogger({ level, format, write }: Settings["logging"]): Logger {
  const periods = new Map<string, { startedAt: number; entries: number }>();

  function log(severity: typeof LOG_LEVELS[number], message: string, fields: LogFields = {}): void {
    if (LOG_LEVELS.indexOf(severity) < LOG_LEVELS.indexOf(level)) return;
    const now = performance.now();
    let period = periods.get(message);
    if (!period || now - period.startedAt >= PERIOD_MS) {
      const omitted = (period?.entries ?? 0) - LINES_PER_PERIOD;
      if (omitted > 0) fields = { ...fields, omitted };
      periods.set(message, period = { startedAt: now, entries: 0 });
    }
    if (++period.entries > LINES_PER_PERIOD) return;

    const time = new Date().toISOString();
    const entries = Object.entries(fields).filter(([, value]) => value !== undefined)
      .map(([key, value]) => [key, typeof value === "string" ? shorten(value) : value]);
    const line = printable(
      format === "json"
        ? JSON.stringify({ time, level: severity, message, ...Object.fromEntries(entries) })
        : [time, severity.toUpperCase(), message]
          .concat(entries.map(([key, value]) => `${key}=${JSON.stringify(value)}`)).join(" "),
    );
    if (!write) return console.error("%s", line);
    // A user's function must not run inside a fan-out, nor end the process by failing.
    Promise.resolve(line).then(write).catch((error) => {
      console.error("%s (logging.write failed: %s)", line, printable(describe(error)));
    });
  }

  return {
    info: (message, fields) => log("info", message, fields),
    warn: (message, fields) => log("warn", message, fields),
    error: (message, fields) => log("error", message, fields),
  };
}

function shorten(text: string): string {
  return text.length > MAX_FIELD_LENGTH ? `${text.slice(0, MAX_FIELD_LENGTH)}…` : text;
}
