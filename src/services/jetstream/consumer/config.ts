// A consumer's config: its fields, their defaults, and what they may be together.
import * as v from "valibot";
import { hasWildcard, isValidFilter, matches } from "../../../core/message/subject.ts";
import { badRequest, check, failure, invalidStream, noReplicas, pedantic } from "../errors.ts";
import * as json from "../json.ts";
import {
  MAX_DESCRIPTION_LENGTH,
  MAX_FILTERS,
  someOverlap,
  type StreamConfig,
} from "../stream/config.ts";
import { isTooLarge, storedMetadata } from "../version.ts";

const MILLISECOND = 1e6, SECOND = 1e9;
/** With "no limit", a consumer still stops at this many unacknowledged messages. */
export const MAX_ACK_PENDING = 1_000_000;

export const consumerSchema = json.object({
  durable_name: json.text,
  name: json.text,
  description: json.text,
  deliver_policy: json.oneOf([
    "all",
    "last",
    "new",
    "by_start_sequence",
    "by_start_time",
    "last_per_subject",
  ]),
  opt_start_seq: json.unsigned,
  opt_start_time: json.time,
  ack_policy: json.oneOf(["none", "all", "explicit"]),
  ack_wait: json.integer,
  max_deliver: v.optional(json.integer.wrapped, -1),
  backoff: json.integers,
  filter_subject: json.text,
  filter_subjects: json.texts,
  replay_policy: json.oneOf(["instant", "original"]),
  rate_limit_bps: json.unsigned,
  sample_freq: json.text,
  max_waiting: json.integer,
  max_ack_pending: json.integer,
  flow_control: json.flag,
  headers_only: json.flag,
  max_batch: json.integer,
  max_expires: json.integer,
  max_bytes: json.integer,
  deliver_subject: json.text,
  deliver_group: json.text,
  idle_heartbeat: json.integer,
  inactive_threshold: json.integer,
  num_replicas: v.optional(json.integer.wrapped, 0),
  mem_storage: json.flag,
  metadata: json.metadata,
  pause_until: json.time,
  priority_policy: v.optional(v.literal("none", "this server does not support it")),
});

export type ConsumerConfig = v.InferOutput<typeof consumerSchema>;

export function filtersOf({ filter_subject, filter_subjects }: ConsumerConfig): string[] {
  return filter_subjects ?? (filter_subject ? [filter_subject] : []);
}

/** Fills in the defaults, and checks all that does not depend on other consumers. */
export function completeConfig(
  given: ConsumerConfig,
  stream: StreamConfig,
  isPedantic: boolean = false,
): ConsumerConfig {
  const { priority_policy: _, ...config } = given, limits = stream.consumer_limits;
  if (isPedantic) checkNothingIsImplied(config, stream);
  if (!config.deliver_subject) config.max_waiting ??= 512;
  config.ack_wait = config.backoff?.[0] ?? config.ack_wait;
  config.max_ack_pending ??= limits.max_ack_pending;
  config.inactive_threshold ??= limits.inactive_threshold;
  if (config.ack_policy !== "none") {
    config.ack_wait ??= 30 * SECOND;
    config.max_ack_pending ??= 1000;
  }
  if (config.num_replicas > 1) throw noReplicas();
  checkLimits(config, stream);
  if (config.deliver_subject) checkPush(config, stream);
  else checkPull(config, stream);
  checkFilters(config);
  checkStart(config);
  if (!config.durable_name) config.inactive_threshold ??= 5 * SECOND;
  return withPause(config, config.pause_until);
}

export function withPause(config: ConsumerConfig, until: string | undefined): ConsumerConfig {
  const pause_until = until && json.formatTime(Date.parse(until));
  return { ...config, pause_until, metadata: storedMetadata(config.metadata, until) };
}

export function checkChange(old: ConsumerConfig, config: ConsumerConfig): void {
  const timeOf = ({ opt_start_time: time }: ConsumerConfig): number => time ? Date.parse(time) : 0;
  const fixed = {
    "deliver policy": old.deliver_policy !== config.deliver_policy,
    "start sequence": old.opt_start_seq !== config.opt_start_seq,
    "start time": timeOf(old) !== timeOf(config),
    "ack policy": old.ack_policy !== config.ack_policy,
    "replay policy": old.replay_policy !== config.replay_policy,
    "heart beats": old.idle_heartbeat !== config.idle_heartbeat,
    "flow control": old.flow_control !== config.flow_control,
    "storage type": old.mem_storage !== config.mem_storage,
  };
  for (const [what, isChanged] of Object.entries(fixed)) {
    if (isChanged) throw failure(10012, `${what} can not be updated`);
  }
  if (!old.deliver_subject !== !config.deliver_subject) {
    const [from, to] = old.deliver_subject ? ["push", "pull"] : ["pull", "push"];
    throw failure(10012, `can not update ${from} consumer to ${to} based`);
  }
  if (old.max_waiting !== config.max_waiting) {
    throw failure(10012, "max waiting can not be updated");
  }
}

function checkNothingIsImplied(config: ConsumerConfig, { consumer_limits }: StreamConfig): void {
  if (config.backoff && config.backoff[0] !== config.ack_wait) {
    throw pedantic("first backoff value has to equal batch AckWait");
  }
  for (const field of ["max_ack_pending", "inactive_threshold"] as const) {
    if (config[field] || !consumer_limits[field]) continue;
    throw pedantic(`${field} must be set if it's configured in stream limits`);
  }
}

function checkLimits(config: ConsumerConfig, { consumer_limits: limits }: StreamConfig): void {
  const { backoff = [], max_deliver, durable_name, name, sample_freq = "0" } = config;
  const maxPending = Math.min(limits.max_ack_pending || Infinity, MAX_ACK_PENDING);
  const maxInactive = limits.inactive_threshold || Infinity, exceeds = "exceeds system limit of";
  check(
    [config.num_replicas < 0, 10133, "replicas count cannot be negative"],
    [
      max_deliver > 0 && backoff.length > max_deliver,
      10116,
      "max deliver is required to be > length of backoff values",
    ],
    [
      [config.ack_wait ?? 0, ...backoff].some((wait) => wait < 0),
      10003,
      "ack wait can not be negative",
    ],
    [
      (config.description?.length ?? 0) > MAX_DESCRIPTION_LENGTH,
      10107,
      `consumer description is too long, maximum allowed is ${MAX_DESCRIPTION_LENGTH}`,
    ],
    [
      limits.max_ack_pending! > 0 && config.max_ack_pending! > maxPending,
      10121,
      `consumer max ack pending ${exceeds} ${maxPending}`,
    ],
    [
      config.inactive_threshold! > maxInactive,
      10153,
      `consumer inactive threshold ${exceeds} ${maxInactive}`,
    ],
    [
      !/^\d+%?$/.test(sample_freq),
      10095,
      "failed to parse consumer sampling configuration: give a percentage",
    ],
    [
      durable_name && name && name !== durable_name,
      10132,
      "Consumer Durable and Name have to be equal if both are provided",
    ],
    [isTooLarge(config.metadata), 10135, "consumer metadata exceeds maximum size of 128KB"],
  );
}

function checkPush(config: ConsumerConfig, { subjects = [] }: StreamConfig): void {
  const subject = config.deliver_subject!, heartbeat = config.idle_heartbeat ?? Infinity;
  check(
    [hasWildcard(subject), 10079, "consumer deliver subject has wildcards"],
    [!isValidFilter(subject), 10112, "invalid push consumer deliver subject"],
    [
      subjects.some((each) => matches(each, subject)),
      10081,
      "consumer deliver subject forms a cycle",
    ],
    [config.max_waiting, 10080, "consumer in push mode can not set max waiting"],
    [
      config.max_ack_pending! > 0 && config.ack_policy === "none",
      10082,
      "consumer requires ack policy for max ack pending",
    ],
    [heartbeat < 100 * MILLISECOND, 10083, "consumer idle heartbeat needs to be >= 100ms"],
    [
      config.flow_control && heartbeat === Infinity,
      10108,
      "consumer with flow control also needs heartbeats",
    ],
  );
}

function checkPull(config: ConsumerConfig, { retention }: StreamConfig): void {
  check(
    [
      config.ack_policy === "none" && retention === "workqueue",
      10084,
      "consumer in pull mode requires explicit ack policy on workqueue stream",
    ],
    [config.rate_limit_bps, 10086, "consumer in pull mode can not have rate limit set"],
    [config.max_waiting! < 0, 10087, "consumer max waiting needs to be positive"],
    [config.idle_heartbeat, 10088, "consumer idle heartbeat requires a push based consumer"],
    [config.flow_control, 10089, "consumer flow control requires a push based consumer"],
    [config.max_batch! < 0, 10114, "consumer max request batch needs to be > 0"],
    [config.max_expires! < MILLISECOND, 10115, "consumer max request expires needs to be >= 1ms"],
  );
}

function checkFilters(config: ConsumerConfig): void {
  const filters = filtersOf(config);
  check(
    [
      config.filter_subject && config.filter_subjects,
      10136,
      "consumer cannot have both FilterSubject and FilterSubjects specified",
    ],
    [filters.includes(""), 10139, "consumer filter in FilterSubjects cannot be empty"],
    [filters.length > MAX_FILTERS, 10003, `a consumer may have ${MAX_FILTERS} filters at most`],
  );
  if (!filters.every(isValidFilter)) throw invalidStream("invalid subject");
  check([someOverlap(filters), 10138, "consumer subject filters cannot overlap"]);
}

function checkStart(config: ConsumerConfig): void {
  const policy = config.deliver_policy;
  const wrong = (what: string): Error =>
    badRequest(
      10094,
      `consumer delivery policy is deliver ${policy.replaceAll("_", " ")}, but optional ${what}`,
    );
  const starts = { sequence: config.opt_start_seq, time: config.opt_start_time };
  for (const [start, value] of Object.entries(starts)) {
    if (policy === `by_start_${start}` && !value) throw wrong(`start ${start} is not set`);
  }
  for (const [start, value] of Object.entries(starts)) {
    if (policy !== `by_start_${start}` && value) throw wrong(`start ${start} is also set`);
  }
  if (policy === "last_per_subject" && filtersOf(config).length === 0) {
    throw wrong("filter subject is not set");
  }
}
