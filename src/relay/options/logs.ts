import * as v from "valibot";
import { overlaps } from "../../core/message/subject.ts";
import { toWire } from "../../core/message/text.ts";
import { type ForwardOptions, forwardSchema } from "./forward.ts";
import {
  count,
  type Duration,
  duration,
  filters,
  flag,
  isObject,
  section,
  type Size,
  size,
} from "./values.ts";

/** What one log stores, and for how long. */
export interface LogOptions {
  /** Whatever any client publishes on these subjects is stored. Wildcards are allowed. */
  subjects: string[];
  /** The most that it may hold. Default 1 GiB. */
  maxBytes?: Size;
  /** Older messages are dropped. Default: never. */
  maxAge?: Duration;
  /**
   * At `maxBytes`, whether to drop the oldest data or refuse the new. Default `"drop"`, and
   * `"refuse"` with `forward`, since all that such a log holds has yet to reach the hub.
   */
  whenFull?: "drop" | "refuse";
  /** Drops messages that a later one on the same subject has replaced. Not with `forward`. */
  compact?: boolean;
  /** The size of one file, the unit of dropping. Default: an eighth of `maxBytes`, up to 16 MiB. */
  segmentBytes?: Size;
  /** How long a `Nats-Msg-Id` is remembered. Default 2 minutes. */
  duplicateWindow?: Duration;
  /** How many of them are remembered. Default 100,000. */
  duplicateIds?: number;
  /** Sends the log up the uplink, to the hub's JetStream. */
  forward?: boolean | ForwardOptions;
}

const logSchema = v.pipe(
  section({
    subjects: v.pipe(
      filters,
      v.minLength(1, 'give at least one subject, such as "sensor.>"'),
      v.check(
        (subjects) => !subjects.some((subject) => subject.startsWith("$SKERRY.")),
        "subjects under $SKERRY. are the relay's own, and cannot be logged",
      ),
    ),
    maxBytes: v.optional(size(4096), "1GiB"),
    maxAge: v.optional(duration(1, Number.MAX_SAFE_INTEGER)),
    whenFull: v.optional(v.picklist(["drop", "refuse"], 'give "drop" or "refuse"')),
    compact: v.optional(flag, false),
    segmentBytes: v.optional(size(1024, 1 << 30)),
    duplicateWindow: v.optional(duration(), "2m"),
    duplicateIds: v.optional(count(1, 10_000_000), 100_000),
    forward: v.optional(forwardSchema),
  }),
  v.check(
    ({ maxBytes, segmentBytes = 0 }) => 2 * segmentBytes <= maxBytes,
    "segmentBytes must be at most half of maxBytes, or one drop could empty the log",
  ),
  v.transform((log) => ({ ...log, whenFull: log.whenFull ?? (log.forward ? "refuse" : "drop") })),
);

/** `v.record` passes over these keys without a word. */
const RESERVED_NAMES = ["__proto__", "constructor", "prototype"];

export const logsSchema = v.pipe(
  v.custom<Record<string, v.InferInput<typeof logSchema>>>(
    isObject,
    'give logs by name, such as { "telemetry": { "subjects": ["sensor.>"] } }',
  ),
  v.check(
    (logs) => !RESERVED_NAMES.some((name) => Object.hasOwn(logs, name)),
    `a log cannot be named ${RESERVED_NAMES.join(", ")}`,
  ),
  v.record(
    // A name is both a folder and one token of a subject.
    v.pipe(
      v.string(),
      v.regex(/^[\w-]{1,64}$/, "name a log with up to 64 letters, digits, hyphens and underscores"),
    ),
    logSchema,
  ),
  v.rawCheck(({ dataset, addIssue }) => {
    if (!dataset.typed || dataset.issues) return;
    const logs = Object.entries(dataset.value);
    logs.forEach(([name, log], i) => {
      for (const [earlierName, earlier] of logs.slice(0, i)) {
        if (name.toLowerCase() === earlierName.toLowerCase()) {
          const message =
            `it is a folder, so let it differ from "${earlierName}" in more than case`;
          addIssue({ message, path: [step(name)] });
        } else if (log.forward && earlier.forward && haveOverlap(log.subjects, earlier.subjects)) {
          const message =
            `they overlap those of "${earlierName}", so the hub would store messages twice`;
          addIssue({ message, path: [step(name), step("subjects")] });
        }
      }
    });
  }),
);

function step(key: string): v.UnknownPathItem {
  return { type: "unknown", origin: "value", input: undefined, key, value: undefined };
}

export function haveOverlap(some: readonly string[], others: readonly string[]): boolean {
  return some.some((a) => others.some((b) => overlaps(toWire(a), toWire(b))));
}
