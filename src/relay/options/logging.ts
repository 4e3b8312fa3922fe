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

export const loggingSchema = section({
  level: v.optional(
    v.picklist(["info", "warn", "error", "off"], 'give "info", "warn", "error" or "off"'),
    "warn",
  ),
  format: v.optional(v.picklist(["text", "json"], 'give "text" or "json"'), "text"),
  write: v.optional(v.function("give a function")),
});
