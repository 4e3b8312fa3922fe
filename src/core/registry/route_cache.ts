import { Block } from "../message/block.ts";
import type { MessageView } from "../message/message_view.ts";
import { hasWildcard, matches } from "../message/subject.ts";
import { NOT_FOUND, SubjectIndex } from "../message/subject_index.ts";
import type { WireText } from "../message/text.ts";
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
/** A route that has missed more changes than this is worked out anew, not checked against each. */
const REMEMBERED_CHANGES = 32;

/**
 * Routes by the bytes of their subjects. When it is full it starts over, which costs each busy
 * subject one match per MAX_ROUTES new ones and needs no bookkeeping on a hit. A change under a
 * wildcard is only noted, and each route is checked against it when it is next used.
 */
export class RouteCache {
  readonly #resolve: (subject: WireText) => Route;
  readonly #scratch = new Block(64);
  #index = new SubjectIndex();
  #subjects: WireText[] = [];
  #routes: (Route | undefined)[] = [];
  /** For each route, the count of changes when it was last known to be right. */
  #checkedAt: number[] = [];
  #changes = 0;
  /** A ring of the latest changes' filters. */
  readonly #changed: WireText[] = [];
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
    if (hasWildcard(filter)) this.#changed[this.#changes++ % REMEMBERED_CHANGES] = filter;
    else {
      const id = this.#index.find(this.#spell(filter), 0, filter.length);
      if (id !== NOT_FOUND) this.#routes[id] = undefined;
    }
  }

  #get(words: DataView, start: number, end: number, source: MessageView | WireText): Route {
    let id = this.#index.find(words, start, end);
    if (id === NOT_FOUND) {
      id = this.#add(words, start, end, typeof source === "string" ? source : source.subject());
    }
    const route = this.#routes[id];
    return route !== undefined && this.#checkedAt[id] === this.#changes ? route : this.#refresh(id);
  }

  #refresh(id: number): Route {
    let route = this.#routes[id];
    if (!route || this.#isAffected(id)) {
      this.misses++;
      route = this.#routes[id] = this.#resolve(this.#subjects[id]);
    }
    this.#checkedAt[id] = this.#changes;
    return route;
  }

  #isAffected(id: number): boolean {
    if (this.#changes - this.#checkedAt[id] > REMEMBERED_CHANGES) return true;
    for (let change = this.#checkedAt[id]; change < this.#changes; change++) {
      if (matches(this.#changed[change % REMEMBERED_CHANGES], this.#subjects[id])) return true;
    }
    return false;
  }

  #add(words: DataView, start: number, end: number, subject: WireText): number {
    if (this.#index.size >= MAX_ROUTES || this.#index.keyBytes >= MAX_KEY_BYTES) {
      this.#index = new SubjectIndex();
      this.#subjects = [];
      this.#routes = [];
      this.#checkedAt = [];
    }
    const id = this.#index.add(words, start, end);
    this.#subjects.push(subject);
    this.#routes.push(undefined);
    this.#checkedAt.push(0);
    return id;
  }

  #spell(text: WireText): DataView {
    this.#scratch.length = 0;
    this.#scratch.grow(text.length);
    this.#scratch.putWire(text);
    return this.#scratch.words;
  }
}
