// What a stream's config may be, given the other streams.
import { overlaps } from "../../../core/message/subject.ts";
import { check, invalidStream } from "../errors.ts";
import { isOfHub, localSourcesOf, type StreamConfig, transformsOf } from "./config.ts";

type ConfigOf = (name: string) => StreamConfig | undefined;

export function checkOverlap({ name, subjects = [] }: StreamConfig, all: StreamConfig[]): void {
  // A mirror only lists the hub's subjects, though it does take the writes to a bucket.
  const takenBy = (other: StreamConfig): string[] =>
    (other.subjects ?? []).filter((each) => !isOfHub(other) || each.startsWith("$"));
  const isTaken = all.some((other) =>
    other.name !== name &&
    takenBy(other).some((theirs) => subjects.some((ours) => overlaps(ours, theirs)))
  );
  check([isTaken, 10065, "subjects overlap with an existing stream"]);
}

/** It also gives a mirror its origin's setting for direct gets. */
export function checkOrigins(config: StreamConfig, configOf: ConfigOf): void {
  const { mirror, max_msg_size: size } = config;
  for (const { name } of localSourcesOf(config)) {
    const origin = configOf(name), isSmaller = size > 0 && size < (origin?.max_msg_size ?? 0);
    check(
      [isSmaller && mirror, 10030, "stream mirror must have max message size >= source"],
      [isSmaller, 10046, "stream source must have max message size >= target"],
    );
    if (mirror && origin) config.mirror_direct = origin.allow_direct;
  }
  if (isOfHub(config) || feedsOnItself(config, configOf)) throw invalidStream("detected cycle");
}

/** Streams may have each other as sources, as long as their filters let no message go round. */
function feedsOnItself(start: StreamConfig, configOf: ConfigOf): boolean {
  const seen = new Set<string>();
  const visit = (config: StreamConfig, wanted: string): boolean =>
    localSourcesOf(config).some((source) =>
      transformsOf(source).some(({ src = ">", dest }) => {
        const key = `${source.name} ${src}`, origin = configOf(source.name);
        if (!dest && !overlaps(src, wanted)) return false;
        if (source.name === start.name) return true;
        return !seen.has(key) && origin !== undefined && seen.add(key) && visit(origin, src);
      })
    );
  return visit(start, ">");
}
