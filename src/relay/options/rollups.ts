import * as v from "valibot";
import { isLiteralSubject } from "../../core/message/subject.ts";
import { isTimeZone } from "../../core/time/time_zone.ts";
import { OUTPUT_PREFIX, type Rule, type Tier } from "../../services/rollup/rule.ts";
import { count, type Duration, duration, fieldPath, filters, section, text } from "./values.ts";

/**
 * Summarises the numbers on some subjects, and publishes each summary on
 * `rollup.<window>.<subject>`, with `.<field>` added if `fields` is set.
 *
 * @example
 * ```ts
 * import { startRelay } from "@skerry/relay";
 *
 * await using relay = await startRelay({
 *   port: 0,
 *   rollups: [{ subjects: ["sensor.>"], windows: ["10m", "2h", "6h"], fields: ["temp"] }],
 * });
 * ```
 */
export interface RollupOptions {
  /** The subjects to summarise. Where two rules match one subject, the first wins. */
  subjects: string[];
  /** Up to 8 lengths, such as `["10m", "2h"]`. Each must be a multiple of the one before. */
  windows: Duration[];
  /**
   * Dotted paths to the numbers in a JSON body. A key may itself hold a dot, as in `"PM2.5"`. By
   * default the whole body is one number.
   */
  fields?: string[];
  /** The path to a reading's own time: ISO 8601, or a Unix time in seconds to nanoseconds. */
  timeField?: string;
  /** The IANA zone of times that name none, such as `"Europe/Oslo"`. Default: the machine's. */
  timeZone?: string;
  /**
   * How long a window stays open after its end, for readings that come out of order. With
   * `timeField` the default is 10 seconds or the finest window, whichever is shorter; otherwise 0.
   */
  grace?: Duration;
  /** A reading further in the future than this is left out. Default `"1m"`. */
  maxAhead?: Duration;
  /**
   * A series with no open window is freed after this much silence. The default is twice the
   * coarsest window, and at least a minute with `timeField`.
   */
  idle?: Duration;
  /** The most series, one for each subject and field, that this rule holds. Default 100,000. */
  maxSeries?: number;
  /**
   * Reads a body in a format of your own. It returns a number, or an object that has `fields` and
   * `timeField`. If it throws, that message alone is left out. A config file cannot set this.
   */
  decode?: (bytes: Uint8Array) => unknown;
}

const MAX_RULES = 64, MAX_WINDOWS = 8, MAX_FIELDS = 64;
const MIN_WINDOW_MS = 10, MAX_SPAN_MS = 366 * 864e5;
/** Each finest window that the grace period spans takes memory in every series. */
const MAX_GRACE_WINDOWS = 60;
const USUAL_GRACE_MS = 10_000, MIN_OWN_TIME_IDLE_MS = 60_000;

const windowLength = duration(MIN_WINDOW_MS, MAX_SPAN_MS);

const tier = v.pipe(
  v.union([v.number(), v.string()], 'give a duration such as "10m"'),
  v.rawTransform(({ dataset: { value }, addIssue, NEVER }): Tier => {
    const length = v.safeParse(windowLength, value), name = String(value).trim();
    if (length.success && /^\w+$/.test(name)) return { name, ms: length.output };
    addIssue({
      message: length.issues?.[0].message ??
        'it becomes part of a subject, so write it with no dot or blank: "90m", not "1.5h"',
    });
    return NEVER;
  }),
);

const windows = v.pipe(
  v.array(tier, 'give a list of durations, such as ["10m", "2h"]'),
  v.minLength(1, "give at least one window"),
  v.maxLength(MAX_WINDOWS, `give at most ${MAX_WINDOWS} windows`),
  v.rawTransform(({ dataset: { value: tiers }, addIssue }) => {
    for (let i = 1; i < tiers.length; i++) {
      const finer = tiers[i - 1], { name, ms } = tiers[i];
      if (ms > finer.ms && ms % finer.ms === 0) continue;
      addIssue({
        message: `each window is computed from the one before, so ${name} must be longer than ` +
          `${finer.name} and a multiple of it`,
      });
    }
    return tiers;
  }),
);

const fields = v.pipe(
  v.array(
    v.pipe(
      fieldPath,
      v.check(isLiteralSubject, "it becomes part of a subject, so use no blank or wildcard"),
    ),
    'give a list of paths, such as ["temp", "env.humidity"]',
  ),
  v.minLength(1, "give at least one field, or leave it out"),
  v.maxLength(MAX_FIELDS, `give at most ${MAX_FIELDS} fields`),
  v.check((paths) => new Set(paths).size === paths.length, "name each field once"),
);

const entry = section({
  subjects: v.pipe(
    filters,
    v.minLength(1, "give at least one subject"),
    v.check(
      (subjects) => !subjects.some((subject) => subject.startsWith(OUTPUT_PREFIX)),
      "summaries never feed a rollup; add a longer window instead",
    ),
  ),
  windows,
  fields: v.optional(fields),
  timeField: v.optional(fieldPath),
  timeZone: v.optional(
    v.pipe(text, v.check(isTimeZone, 'give an IANA name such as "Europe/Oslo", or "UTC"')),
  ),
  grace: v.optional(duration(0, MAX_SPAN_MS)),
  maxAhead: v.optional(duration(0, MAX_SPAN_MS), "1m"),
  idle: v.optional(duration(0, MAX_SPAN_MS)),
  maxSeries: v.optional(count(1, 10_000_000), 100_000),
  decode: v.optional(v.function("give a function")),
});

function toRule({ grace, maxAhead, idle, ...rest }: v.InferOutput<typeof entry>): Rule {
  const { windows, timeField } = rest;
  return {
    ...rest,
    graceMs: grace ?? (timeField ? Math.min(USUAL_GRACE_MS, windows[0].ms) : 0),
    maxAheadMs: maxAhead,
    idleMs: idle ?? Math.max(2 * windows.at(-1)!.ms, timeField ? MIN_OWN_TIME_IDLE_MS : 0),
  };
}

const rule = v.pipe(
  entry,
  v.transform(toRule),
  v.check(
    ({ timeField, fields }) => timeField === undefined || fields !== undefined,
    "with timeField a body is an object, so set fields to say where its numbers are",
  ),
  v.check(
    ({ timeZone, timeField }) => timeZone === undefined || timeField !== undefined,
    "timeZone needs timeField: it is for reading times, and windows are aligned to UTC",
  ),
  v.check(
    ({ graceMs, windows }) => graceMs <= MAX_GRACE_WINDOWS * windows[0].ms,
    `grace must be at most ${MAX_GRACE_WINDOWS} times the finest window`,
  ),
  v.check(
    ({ maxSeries, fields }) => maxSeries >= (fields?.length ?? 1),
    "each field is a series, so maxSeries must be at least the number of fields",
  ),
);

export const rollupsSchema: v.GenericSchema<RollupOptions[], Rule[]> = v.pipe(
  v.array(rule, "give a list of rules"),
  v.maxLength(MAX_RULES, `give at most ${MAX_RULES} rules`),
) as v.GenericSchema<RollupOptions[], Rule[]>;
