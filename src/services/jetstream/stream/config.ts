// A stream's config: its fields, their defaults, and what they may be together.
import * as v from "valibot";
import { describe } from "../../../core/message/errors.ts";
import {
  covers,
  isLiteralSubject,
  isValidFilter,
  overlaps,
} from "../../../core/message/subject.ts";
import { badRequest, check, invalidStream, noReplicas, pedantic } from "../errors.ts";
import * as json from "../json.ts";
import { compileTransform } from "../transform.ts";
import { isTooLarge, storedMetadata } from "../version.ts";

const SECOND = 1e9, MIN_WINDOW = SECOND / 10, USUAL_WINDOW = 120 * SECOND;
export const MAX_NAME_LENGTH = 255, MAX_DESCRIPTION_LENGTH = 4096;
/** Filters are compared in pairs. */
export const MAX_FILTERS = 1024;

const transform = json.object({ src: json.text, dest: json.text });
const source = json.object({
  name: v.optional(v.string("give a string"), ""),
  opt_start_seq: json.unsigned,
  opt_start_time: json.time,
  filter_subject: json.text,
  subject_transforms: v.optional(v.array(transform, "give a list")),
  external: v.optional(json.object({
    api: v.pipe(v.string("give a subject"), v.check(isLiteralSubject, "give a subject")),
  })),
});
const limit = v.optional(json.integer.wrapped, -1);
const off = v.optional(json.flag.wrapped, false);

export const streamRequest = json.object({
  name: v.optional(v.string("give a string"), ""),
  description: json.text,
  subjects: json.texts,
  retention: json.oneOf(["limits", "interest", "workqueue"]),
  max_consumers: limit,
  max_msgs: limit,
  max_bytes: limit,
  max_age: v.optional(json.integer.wrapped, 0),
  max_msgs_per_subject: limit,
  max_msg_size: limit,
  discard: json.oneOf(["old", "new"]),
  storage: json.oneOf(["file", "memory"]),
  num_replicas: v.optional(json.integer.wrapped, 1),
  no_ack: json.flag,
  duplicate_window: json.integer,
  mirror: v.optional(source),
  sources: v.optional(v.array(source, "give a list")),
  compression: v.optional(v.literal("none", "this server does not support it"), "none"),
  first_seq: json.unsigned,
  subject_transform: v.optional(transform),
  republish: v.optional(json.object({ ...transform.entries, headers_only: json.flag })),
  allow_direct: off,
  mirror_direct: off,
  discard_new_per_subject: json.flag,
  sealed: off,
  deny_delete: off,
  deny_purge: off,
  allow_rollup_hdrs: off,
  consumer_limits: v.optional(
    json.object({ inactive_threshold: json.integer, max_ack_pending: json.integer }),
    {},
  ),
  allow_msg_ttl: off,
  subject_delete_marker_ttl: json.integer,
  metadata: json.metadata,
  persist_mode: v.optional(v.literal("default", "this server syncs every write")),
  pedantic: json.flag,
});

type StreamRequest = v.InferOutput<typeof streamRequest>;
export type StreamConfig = Omit<StreamRequest, "pedantic" | "persist_mode">;
export type SourceConfig = v.InferOutput<typeof source>;

/** JetStream's way of saying "no limit" is any number that is not positive. */
export function limitOf(value: number | undefined): number {
  return value !== undefined && value > 0 ? value : Infinity;
}

export function isValidName(name: string): boolean {
  return name !== "" && !/[\s.*>]/.test(name) && name.isWellFormed();
}

/** Fills in the defaults, and checks all that does not depend on other streams. */
export function completeConfig(request: StreamRequest): StreamConfig {
  const { pedantic: isPedantic, persist_mode: _, ...config } = request, { max_age } = config;
  if (!config.duplicate_window && !config.mirror) {
    config.duplicate_window = max_age > 0 ? Math.min(max_age, USUAL_WINDOW) : USUAL_WINDOW;
    if (isPedantic && config.duplicate_window < USUAL_WINDOW) {
      throw pedantic("duplicate window cannot be bigger than max age");
    }
  }
  checkLimits(config);
  if (config.subject_delete_marker_ttl) {
    refuse(
      [
        config.subject_delete_marker_ttl < SECOND,
        "subject delete marker TTL must be at least 1 second",
      ],
      [config.mirror, "subject delete markers forbidden on mirrors"],
      [
        isPedantic && !(config.allow_msg_ttl && config.allow_rollup_hdrs),
        "subject delete marker cannot be set if message TTLs or roll-ups are disabled",
      ],
    );
    Object.assign(config, { allow_msg_ttl: true, allow_rollup_hdrs: true, deny_purge: false });
  }
  checkSources(config);
  if (!config.mirror && !config.sources) config.subjects ??= [config.name];
  checkSubjects(config);
  if (config.subject_transform) checkTransform(config.subject_transform, "stream", 10155, 10156);
  if (config.republish) config.republish = completeRepublish(config);
  if (config.num_replicas > 1) throw noReplicas();
  config.metadata = storedMetadata(config.metadata, config.allow_msg_ttl);
  return config;
}

/** Checks what may not change, and gives the config as it will be. */
export function changedConfig(old: StreamConfig, config: StreamConfig): StreamConfig {
  const cannot = "stream configuration update can not";
  const isQueue = [old, config].map(({ retention }) => retention === "workqueue");
  refuse(
    [config.max_consumers !== old.max_consumers, `${cannot} change MaxConsumers`],
    [config.storage !== old.storage, `${cannot} change storage type`],
    [isQueue[0] !== isQueue[1], `${cannot} change retention policy to/from workqueue`],
    [old.sealed && !config.sealed, `${cannot} unseal a sealed stream`],
    [old.deny_delete && !config.deny_delete, `${cannot} cancel deny message deletes`],
    [old.deny_purge && !config.deny_purge, `${cannot} cancel deny purge`],
  );
  check([
    !json.isSame(old.mirror, config.mirror),
    10055,
    "stream mirror configuration can not be updated",
  ]);
  refuse([old.allow_msg_ttl && !config.allow_msg_ttl, "message TTL status can not be disabled"]);
  if (!config.sealed) return config;
  const fixed = { deny_delete: true, deny_purge: true, allow_rollup_hdrs: false };
  return { ...config, ...fixed, max_age: 0, discard: "new" };
}

/** The filters that a mirror or a source takes, each with what it makes of their subjects. */
export function transformsOf(source: SourceConfig): { src?: string; dest?: string }[] {
  return source.subject_transforms ?? [{ src: source.filter_subject }];
}

/** What tells a source from the others, as `Nats-Stream-Source` spells it. */
export function keyOf(source: SourceConfig): [name: string, filters: string, destinations: string] {
  const all = (key: "src" | "dest"): string =>
    transformsOf(source).map((each) => each[key] ?? ">").join("\f");
  const { name, external } = source;
  return [external ? `${name}:${external.api}` : name, all("src"), all("dest")];
}

/** No consumer can have it. A mirror of the relay's options keeps it when its filters change. */
export function cursorNameOf(config: StreamConfig, source: SourceConfig): string {
  return isOfHub(config) ? "the hub" : keyOf(source).join(" ");
}

/** A mirror of the relay's options has its origin's name, which the API would refuse as a cycle. */
export function isOfHub({ name, mirror }: StreamConfig): boolean {
  return mirror?.name === name && !mirror.external;
}

export function sourcesOf({ mirror, sources }: StreamConfig): SourceConfig[] {
  return mirror ? [mirror] : sources ?? [];
}

export function localSourcesOf(config: StreamConfig): SourceConfig[] {
  return isOfHub(config) ? [] : sourcesOf(config).filter(({ external }) => !external);
}

export function someOverlap(filters: readonly string[]): [string, string] | undefined {
  for (const [i, first] of filters.entries()) {
    const second = filters.slice(i + 1).find((other) => overlaps(first, other));
    if (second !== undefined) return [first, second];
  }
}

function refuse(...checks: [isWrong: unknown, why: string][]): void {
  for (const [isWrong, why] of checks) if (isWrong) throw invalidStream(why);
}

function checkLimits(config: StreamConfig): void {
  const { name, max_age: age, duplicate_window: window = 0 } = config;
  const tooLong = "is too long, maximum allowed is";
  refuse(
    [!isValidName(name), "stream name is required and can not contain '.', '*', '>'"],
    [name.length > MAX_NAME_LENGTH, `stream name ${tooLong} ${MAX_NAME_LENGTH}`],
    [
      (config.description?.length ?? 0) > MAX_DESCRIPTION_LENGTH,
      `stream description ${tooLong} ${MAX_DESCRIPTION_LENGTH}`,
    ],
    [isTooLarge(config.metadata), "stream metadata exceeds maximum size of 131072 bytes"],
    [config.num_replicas > 5, "maximum replicas is 5"],
  );
  check([config.num_replicas < 0, 10133, "replicas count cannot be negative"]);
  const perSubject = config.discard_new_per_subject, needs = "discard new per subject requires";
  refuse(
    [age < 0, "max age can not be negative"],
    [age > 0 && age < MIN_WINDOW, "max age needs to be >= 100ms"],
    [window < 0, "duplicates window can not be negative"],
    [age > 0 && window > age, "duplicates window can not be larger then max age"],
    [window > 0 && window < MIN_WINDOW, "duplicates window needs to be >= 100ms"],
    [config.deny_purge && config.allow_rollup_hdrs, "roll-ups require the purge permission"],
    [perSubject && config.discard !== "new", `${needs} discard new policy to be set`],
    [perSubject && config.max_msgs_per_subject <= 0, `${needs} max msgs per subject > 0`],
    [(config.first_seq ?? 0) > 2 ** 47, `first_seq may be ${2 ** 47} at most`],
  );
}

function checkSubjects({ subjects = [], no_ack }: StreamConfig): void {
  refuse(
    [subjects.length > MAX_FILTERS, `a stream may have ${MAX_FILTERS} subjects at most`],
    [!subjects.every(isValidFilter), "invalid subject"],
    [new Set(subjects).size < subjects.length, "duplicate subjects detected"],
  );
  const reaches = (space: string, except: string): boolean =>
    !no_ack && subjects.some((each) => overlaps(each, space) && !covers(except, each));
  const pair = someOverlap(subjects)?.map((each) => JSON.stringify(each));
  refuse(
    [!no_ack && subjects.includes(">"), "capturing all subjects requires no-ack to be true"],
    [
      reaches("$JS.>", "$JS.EVENT.>"),
      "subjects that overlap with jetstream api require no-ack to be true",
    ],
    [
      reaches("$SYS.>", "$SYS.ACCOUNT.>"),
      "subjects that overlap with system api require no-ack to be true",
    ],
    [
      subjects.some((each) => each.startsWith("$SKERRY.")),
      "subjects under $SKERRY. are the relay's own",
    ],
    [pair, `subject ${pair?.[0]} overlaps with ${pair?.[1]}`],
  );
}

function checkSources({ mirror, sources = [], subjects, first_seq }: StreamConfig): void {
  const bothFilters = "with multiple subject transforms cannot also have a single subject filter";
  const hasBoth = (each: SourceConfig): unknown => each.filter_subject && each.subject_transforms;
  const overlap = (each: SourceConfig): unknown => {
    const filters = transformsOf(each).map(({ src = ">" }) => src);
    return filters.length > MAX_FILTERS || someOverlap(filters);
  };
  if (mirror) {
    check(
      [first_seq, 10143, "stream mirrors can not have first sequence configured"],
      [subjects, 10034, "stream mirrors can not contain subjects"],
      [sources.length > 0, 10031, "stream mirrors can not also contain other sources"],
      [hasBoth(mirror), 10150, `mirror ${bothFilters}`],
      [overlap(mirror), 10152, "mirror subject filters can not overlap"],
      [!isValidName(mirror.name), 10142, "mirrored stream name is invalid"],
    );
    for (const each of transformsOf(mirror)) checkTransform(each, "mirror", 10151, 10154);
  }
  const keys = new Set(sources.map((each) => keyOf(each).join(" ")));
  refuse([sources.length > MAX_FILTERS, `a stream may have ${MAX_FILTERS} sources at most`]);
  check(
    [sources.some(({ name }) => !isValidName(name)), 10141, "sourced stream name is invalid"],
    [keys.size < sources.length, 10140, "duplicate source configuration detected"],
    [sources.some(hasBoth), 10144, `source ${bothFilters}`],
  );
  for (const each of sources.flatMap(transformsOf)) checkTransform(each, "source", 10145, 10146);
  check([sources.some(overlap), 10147, "source filters can not overlap"]);
}

function checkTransform(
  { src = ">", dest }: { src?: string; dest?: string },
  owner: string,
  badSource: number,
  badDestination: number,
): void {
  check([!isValidFilter(src), badSource, `${owner} transform source: invalid subject ${src}`]);
  try {
    compileTransform(src, dest);
  } catch (error) {
    throw badRequest(badDestination, `${owner} transform: ${describe(error)}`);
  }
}

function completeRepublish(config: StreamConfig): StreamConfig["republish"] {
  const { subjects = [], subject_transform: transform } = config;
  let { src = ">", dest = "" } = config.republish!;
  if (src === ">" && dest === ">" && subjects.length === 1 && transform?.src === subjects[0]) {
    src = dest = transform.dest ?? "";
  }
  const reached = dest.replace(/\{\{.*?\}\}|(?<=^|\.)\$\d+(?=\.|$)/g, "*");
  const loops = subjects.some((subject) => overlaps(reached, subject));
  refuse([loops, "stream configuration for republish destination forms a cycle"]);
  try {
    compileTransform(src, dest);
  } catch {
    const what = `republish with transform from '${src}' to '${dest}'`;
    throw invalidStream(`stream configuration for ${what} not valid`);
  }
  return { ...config.republish, src, dest };
}
