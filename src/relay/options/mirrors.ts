import * as v from "valibot";
import { overlaps } from "../../core/message/subject.ts";
import {
  type Duration,
  duration,
  filters,
  flag,
  section,
  type Size,
  size,
  text,
} from "./values.ts";

/** A copy of one of the hub's streams, buckets or object stores. Give one of the three names. */
export interface MirrorOptions {
  /** The name of a stream. */
  stream?: string;
  /** The name of a key-value bucket. */
  bucket?: string;
  /** The name of an object store. */
  objects?: string;
  /** Only these subjects are copied. Spell them as the hub does, such as `"$KV.prices.eu.>"`. */
  subjects?: string[];
  /** The most that the copy may hold. Default: whatever the hub holds. */
  maxBytes?: Size;
  /** Older messages leave the copy. Default: when they leave the hub. */
  maxAge?: Duration;
  /** Also publishes each new message at the site, for plain subscribers. Only for a stream. */
  publish?: boolean;
}

const MAX_MIRRORS = 256, MAX_FILTERS = 64;

const streamName = v.pipe(
  text,
  v.regex(/^[^\s.*>/\\\p{Cc}]{1,255}$/u, "give a stream's name, with no blank, dot, slash, * or >"),
);
const storeName = v.pipe(
  text,
  v.regex(/^[\w-]{1,250}$/, "use letters, digits, hyphens and underscores"),
);

const mirrorSchema = v.pipe(
  section({
    stream: v.optional(streamName),
    bucket: v.optional(storeName),
    objects: v.optional(storeName),
    subjects: v.optional(v.pipe(
      filters,
      v.minLength(1, "give at least one subject, or leave this out to copy all"),
      v.maxLength(MAX_FILTERS, `give ${MAX_FILTERS} subjects at most`),
      v.check(
        (all) => !all.some((first, i) => all.slice(i + 1).some((other) => overlaps(first, other))),
        "two of them overlap, which JetStream does not allow",
      ),
    )),
    maxBytes: v.optional(size(4096)),
    maxAge: v.optional(duration(100, 2 ** 43)),
    publish: v.optional(flag, false),
  }),
  v.check(
    ({ stream, bucket, objects }) => [stream, bucket, objects].filter(Boolean).length === 1,
    'give one of "stream", "bucket" and "objects"',
  ),
  v.transform(({ stream, bucket, objects, ...rest }) => ({
    ...rest,
    name: stream ?? (bucket ? `KV_${bucket}` : `OBJ_${objects}`),
  })),
  v.check(
    ({ name, publish }) => !publish || !/^(KV|OBJ)_/.test(name),
    "only a stream can be published. Watch a bucket or an object store instead",
  ),
  v.check(
    ({ name, subjects = [] }) =>
      !name.startsWith("KV_") || subjects.every((each) => overlaps(each, `$KV.${name.slice(3)}.>`)),
    'spell a bucket\'s subjects as the hub does, such as "$KV.prices.eu.>"',
  ),
);

export const mirrorsSchema = v.pipe(
  v.array(mirrorSchema, 'give a list, such as [{ "bucket": "prices" }]'),
  v.maxLength(MAX_MIRRORS, `give ${MAX_MIRRORS} mirrors at most`),
  v.check(
    (all) => new Set(all.map(({ name }) => name)).size === all.length,
    "two of them copy the same stream. Give it once, with all its subjects",
  ),
  v.transform((all) => all.length > 0 ? all : undefined),
);
