import { Block } from "../protocol/block.ts";
import type { MessageView } from "../protocol/message_view.ts";
import { hasWildcard, matches } from "../protocol/subject.ts";
import { NOT_FOUND, SubjectIndex } from "../protocol/subject_index.ts";
import type { WireText } from "../protocol/text.ts";
import type { Subscriber } from "./subscriber.ts";
import type { Topic } from "./topic.ts";

/** Who gets a subject. It names topics, so it outlasts changes among their members. */
export interface Route {
  /** Whether the subject is valid and has no wildcard, which a pedantic client wants to be told. */
  readonly isLiteral: boolean;
  readonly topics: readonly Topic[];
  /** For each queue name, the topics that share it. */
  readonly groups: readonly (readonly Topic[])[];
  readonly taps: readonly Subscriber[];
}

/** What to wait for, if one of the route's taps is too far behind for another message. */
export function congestionOf({ taps }: Route): Promise<void> | undefined {
  for (let i = 0; i < taps.length; i++) {
    const { congestion } = taps[i];
    if (congestion) return congestion;
  }
  return undefined;
}

export const MAX_ROUTES = 131_072;
const MAX_KEY_BYTES = 8 << 20;
const INDEXED_TOKENS = 8;
/** Leaves 65,536 buckets. */
const BUCKET_SHIFT = 16;
const DOT = 46;

/**
 * Routes by the bytes of their subjects. When it is full it starts over, which costs each busy
 * subject one match per MAX_ROUTES new ones and needs no bookkeeping on a hit.
 */
export class RouteCache {
  readonly #resolve: (subject: WireText) => Route;
  readonly #scratch = new Block(64);
  #index = new SubjectIndex();
  #subjects: WireText[] = [];
  #routes: (Route | undefined)[] = [];
  /** The ids of the subjects with a given token in a given place, so a wildcard finds its own. */
  #byToken = new Map<number, number[]>();
  /** How often a route had to be worked out. */
  misses = 0;

  constructor(resolve: (subject: WireText) => Route) {
    this.#resolve = resolve;
  }

  get size(): number {
    return this.#index.size;
  }

  get(message: MessageView): Route {
    return this.#get(message.words, message.subjectStart, message.subjectEnd, message);
  }

  getByText(subject: WireText): Route {
    return this.#get(this.#spell(subject), 0, subject.length, subject);
  }

  /** Forgets the routes of the subjects that `filter` matches, and no others. */
  invalidate(filter: WireText): void {
    if (!hasWildcard(filter)) {
      const id = this.#index.find(this.#spell(filter), 0, filter.length);
      if (id !== NOT_FOUND) this.#routes[id] = undefined;
      return;
    }
    for (const id of this.#candidates(filter)) {
      if (this.#routes[id] && matches(filter, this.#subjects[id])) this.#routes[id] = undefined;
    }
  }

  #get(words: DataView, start: number, end: number, source: MessageView | WireText): Route {
    let id = this.#index.find(words, start, end);
    if (id === NOT_FOUND) {
      id = this.#add(words, start, end, typeof source === "string" ? source : source.subject());
    }
    return this.#routes[id] ?? this.#refresh(id);
  }

  #refresh(id: number): Route {
    this.misses++;
    return this.#routes[id] = this.#resolve(this.#subjects[id]);
  }

  #add(words: DataView, start: number, end: number, subject: WireText): number {
    if (this.#index.size >= MAX_ROUTES || this.#index.keyBytes >= MAX_KEY_BYTES) {
      this.#index = new SubjectIndex();
      this.#subjects = [];
      this.#routes = [];
      this.#byToken = new Map();
    }
    const id = this.#index.add(words, start, end);
    this.#subjects.push(subject);
    this.#routes.push(undefined);
    for (const bucket of tokenBuckets(subject)) {
      const ids = this.#byToken.get(bucket);
      if (ids) ids.push(id);
      else this.#byToken.set(bucket, [id]);
    }
    return id;
  }

  /** The subjects that share the filter's rarest token. */
  #candidates(filter: WireText): Iterable<number> {
    let fewest: number[] | undefined;
    for (const bucket of tokenBuckets(filter)) {
      const ids = this.#byToken.get(bucket) ?? [];
      if (!fewest || ids.length < fewest.length) fewest = ids;
    }
    return fewest ?? this.#subjects.keys();
  }

  #spell(text: WireText): DataView {
    this.#scratch.length = 0;
    this.#scratch.grow(text.length);
    this.#scratch.putWire(text);
    return this.#scratch.words;
  }
}

/** Hashes each of the first tokens with its place, but for wildcards. A collision does no harm. */
function tokenBuckets(subject: string): number[] {
  const buckets: number[] = [];
  for (let at = 0, place = 0; at < subject.length && place < INDEXED_TOKENS; at++) {
    const start = at, first = subject[at];
    let hash = ++place << 8;
    for (; at < subject.length && subject.charCodeAt(at) !== DOT; at++) {
      hash = Math.imul(hash ^ subject.charCodeAt(at), 0x9e3779b1) ^ hash >>> 15;
    }
    if (at - start > 1 || (first !== "*" && first !== ">")) buckets.push(hash >>> BUCKET_SHIFT);
  }
  return buckets;
}
