import * as v from "valibot";
import { section } from "./values.ts";

/** What a relay writes to standard error. */
export interface LoggingOptions {
  /** The least that is written. Default `"warn"`, and `"info"` for `skerry serve`. */
  level?: "info" | "warn" | "error" | "off";
  /** Default `"text"`. */
  format?: "text" | "json";
  /** Takes each line instead of standard error. A config file cannot set this. */
  write?: (line: string) => void;
}

/** From the least severe. */
export const LOG_LEVELS = ["info", "warn", "error", "off"] as const;
export const LOG_FORMATS = ["text", "json"] as const;

export const loggingSchema = section({
  level: v.optional(
    v.picklist(LOG_LEVELS, 'give "info", "warn", "error" or "off"'),
    "warn",
  ),
  format: v.optional(v.picklist(LOG_FORMATS, 'give "text" or "json"'), "text"),
  write: v.optional(v.function("give a function")),
});
