// The stream that holds a mirror of the relay's options.
import { utf8Encoder } from "../../../core/message/text.ts";
import type { StreamInfo } from "../../../protocols/nats/jetstream/streams.ts";
import { NANOS_PER_MS, readJson } from "../../jetstream/json.ts";
import { type StreamConfig, streamRequest } from "../../jetstream/stream/config.ts";

/** Durations are in milliseconds. */
export interface MirrorSettings {
  /** The stream's, such as `KV_prices`. */
  readonly name: string;
  readonly subjects?: readonly string[];
  readonly maxBytes?: number;
  readonly maxAge?: number;
  readonly publish: boolean;
}

/** What a bucket's or an object store's clients publish on. */
export function subjectsOfStore(stream: string): string[] {
  const [, kind, name] = /^(KV|OBJ)_(.+)/s.exec(stream) ?? [];
  return kind === "KV" ? [`$KV.${name}.>`] : kind ? [`$O.${name}.C.>`, `$O.${name}.M.>`] : [];
}

/**
 * It takes over only the hub's rules by which one message replaces another. With the hub's other
 * limits, a purge there or a wrong clock here would make it drop what the hub still has. It lists
 * the hub's subjects, though it takes nothing on them, since some clients find a stream by one.
 */
export function copyConfig(mirror: MirrorSettings, hub: StreamInfo["config"] = {}): StreamConfig {
  const { name, subjects = [], maxBytes, maxAge = 0 } = mirror;
  const fields = {
    name,
    description: hub.description,
    subjects: hub.subjects ?? subjectsOfStore(name),
    mirror: { name, subject_transforms: subjects.toSorted().map((src) => ({ src })) },
    max_bytes: maxBytes,
    max_age: maxAge * NANOS_PER_MS,
    // Without its oldest chunks, an object would be of no use.
    discard: name.startsWith("OBJ_") ? "new" : "old",
    max_msgs_per_subject: hub.max_msgs_per_subject ?? (name.startsWith("KV_") ? 1 : -1),
    allow_direct: true,
    allow_rollup_hdrs: hub.allow_rollup_hdrs,
    deny_delete: true,
    deny_purge: true,
  };
  return readJson(streamRequest, utf8Encoder.encode(JSON.stringify(fields)));
}
