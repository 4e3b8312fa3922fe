import * as v from "valibot";
import {
  amount,
  count,
  type Duration,
  duration,
  fieldPath,
  flag,
  flagOr,
  isObject,
  section,
} from "./values.ts";

/** How a log is forwarded to the hub's JetStream. `forward: true` takes the defaults. */
export interface ForwardOptions {
  /** Keeps what the hub has confirmed for local readers, until a limit of the log needs the room. */
  keep?: boolean;
  /** Sends compressed batches, which `skerry unpack` opens beside the hub. For metered links. */
  packed?: boolean;
  /** In packed mode, how long a message may wait for others to share its batch. Default 0. */
  linger?: Duration;
  /** Messages sent and not yet confirmed. Default 512. With 1, no refusal can change the order. */
  maxInFlight?: number;
  /** How long the hub may leave a message unanswered once it has arrived there. Default 2 s. */
  ackTimeout?: Duration;
  /**
   * Sends a reading only if it differs from the last one sent on its subject: in `field` of a JSON
   * body, or else in the whole body; by `by` or more, or else in any way; and anyway `atLeastEvery`.
   */
  changesOnly?: boolean | { field?: string; by?: number; atLeastEvery?: Duration };
}

const changeRule = section({
  field: v.optional(fieldPath),
  by: v.optional(amount),
  atLeastEvery: v.optional(duration(1, 366 * 864e5)),
});
const changeFlag = v.pipe(
  flagOr("give true, false, or an object such as { by: 0.5 }"),
  v.transform((on) => on ? v.parse(changeRule, {}) : undefined),
);

const details = v.pipe(
  section({
    keep: v.optional(flag, false),
    packed: v.optional(flag, false),
    linger: v.optional(duration(0), 0),
    maxInFlight: v.optional(count(1, 4096), 512),
    ackTimeout: v.optional(duration(), "2s"),
    changesOnly: v.optional(v.lazy((input) => isObject(input) ? changeRule : changeFlag)),
  }),
  v.check(({ packed, linger }) => packed || linger === 0, "linger needs packed: true"),
);

/** Forwarding options that have been checked, with durations in milliseconds. */
type ForwardSettings = v.InferOutput<typeof details>;

/** Gives undefined for `false`. */
export const forwardSchema: v.GenericSchema<boolean | ForwardOptions, ForwardSettings | undefined> =
  v.pipe(
    v.custom<boolean | ForwardOptions>(
      (value) => v.is(flag, value) || isObject(value),
      "give true, false, or an object such as { packed: true }",
    ),
    v.transform((value): v.InferInput<typeof details> | undefined =>
      isObject(value) ? value as ForwardOptions : v.parse(flag, value) ? {} : undefined
    ),
    v.optional(details),
  );
