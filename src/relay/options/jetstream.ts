import * as v from "valibot";
import { flag, flagOr, isObject, section, type Size, size, text } from "./values.ts";

/** A JetStream of the relay's own. */
export interface JetStreamOptions {
  /** The name by which the hub's clients can reach it. Without one, they cannot. */
  domain?: string;
  /** The most that all file streams may hold together. Default: no limit, or 4 GiB with `inMemory`. */
  maxBytes?: Size;
  /** The same for memory streams. Default 256 MiB. */
  maxMemory?: Size;
  /** Keeps file streams in memory too, so that no `dataDir` is needed and nothing lasts. */
  inMemory?: boolean;
}

const fields = section({
  domain: v.optional(v.pipe(
    text,
    v.regex(/^[\w-]{1,64}$/, "use up to 64 letters, digits, hyphens and underscores"),
    v.check(
      (name) => !["API", "ACK", "FC", "EVENT"].includes(name),
      "JetStream's subjects use that name",
    ),
  )),
  maxBytes: v.optional(size(0)),
  maxMemory: v.optional(size(0), "256MiB"),
  inMemory: v.optional(flag, false),
});

const asFlag = v.pipe(
  flagOr('give true, or an object such as { "domain": "shop-17" }'),
  v.transform((isOn) => isOn ? v.parse(fields, {}) : undefined),
);

export const jetstreamSchema = v.lazy((input) => isObject(input) ? fields : asFlag);
