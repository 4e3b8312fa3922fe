// The request to purge a log, and its answer.
import { RelayError } from "../core/message/errors.ts";
import { printable } from "../core/message/text.ts";
import { startOf } from "./log_start.ts";
import type { PurgeOptions, PurgeResult } from "./log_types.ts";

/** The relay may have to read the whole log. */
export const PURGE_TIMEOUT_MS = 120_000;

/** Other calls only warn of an unknown option. Here, to ignore one would remove too much. */
export function purgeRequest(options: PurgeOptions): Record<string, unknown> {
  if (Object.prototype.toString.call(options) !== "[object Object]") throw wrongOptions("");
  const { before, subject, force, timeoutMs: _, ...unknown } = options;
  const [key] = Object.keys(unknown);
  if (key !== undefined) throw wrongOptions(`"${printable(key)}" is unknown. `);
  const { offset, time } = before === undefined ? {} : startOf("before", before);
  return {
    before: offset === "end" ? undefined : offset,
    time: time && Math.max(0, time.getTime()),
    subject,
    force,
  };
}

export function readPurgeResult({ purged, unconfirmed }: Record<string, unknown>): PurgeResult {
  if (typeof purged === "number" && typeof unconfirmed === "number") return { purged, unconfirmed };
  throw new RelayError("protocol_error", "The answer does not come from a log");
}

function wrongOptions(why: string): RelayError {
  const remedy = "Give an object with any of before, subject, force and timeoutMs";
  return new RelayError("invalid_options", `Nothing was purged: ${why}${remedy}`);
}
