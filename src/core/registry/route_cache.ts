import { Block } from "../message/block.ts";
import type { MessageList } from "../message/message_list.ts";
import type { MessageView } from "../message/message_view.ts";
import { NOT_FOUND, SubjectIndex } from "../message/subject_index.ts";
import type { SubjectRule } from "../message/subject_rule.ts";
import { readWire, type WireText } from "../message/text.ts";
import type { Route } from "./route.ts";

export const MAX_ROUTES = 131_072;
/** What an entry takes beside its key, which is kept as text and in an index that grows by doubling. */
const ENTRY_BYTES = 120, KEY_COPIES = 3;
/** A route that has missed more changes than this is worked out anew, not checked against each. */
const REMEMBERED_CHANGES = 32;

const spelling = new Block(64);

/**
 * Routes by the bytes of their keys. When it is full it starts over, which costs each busy subject
 * one match per MAX_ROUTES new ones and needs no bookkeeping on a hit. A change under a wildcard is
 * only noted, and each route is checked against it when it is next used.
 */
export class RouteCache {
  readonly #resolve: (key: WireText) => Route;
  readonly #affects: (filter: WireText, key: WireText) => boolean;
  readonly #maxBytes: number;
  #index = new SubjectIndex();
  #keys: WireText[] = [];
  #routes: (Route | undefined)[] = [];
  /** For each key, the rule that last let it be published. */
  #passed: (SubjectRule | undefined)[] = [];
  /** For each route, the count of changes when it was last known to be right. */
  #checkedAt: number[] = [];
  #changes = 0;
  /** A ring of the latest changes' filters. */
  readonly #changed: WireText[] = [];

  constructor(
    maxBytes: number,
    resolve: (key: WireText) => Route,
    affects: (filter: WireText, key: WireText) => boolean,
  ) {
    this.#maxBytes = maxBytes;
    this.#resolve = resolve;
    this.#affects = affects;
  }

  get size(): number {
    return this.#index.size;
  }

  has({ words }: MessageView, start: number, end: number): boolean {
    return this.#index.find(words, start, end) !== NOT_FOUND;
  }

  /** The id of the key that lies there in the view's buffer. It holds until the next call. */
  idOf({ bytes, words }: MessageView, start: number, end: number): number {
    const id = this.#index.find(words, start, end);
    return id === NOT_FOUND ? this.#add(readWire(bytes, start, end)) : id;
  }

  idOfText(key: WireText): number {
    const id = this.#find(key);
    return id === NOT_FOUND ? this.#add(key) : id;
  }

  routeAt(id: number): Route {
    const route = this.#routes[id];
    return route !== undefined && this.#checkedAt[id] === this.#changes ? route : this.#refresh(id);
  }

  passes(id: number, rule: SubjectRule, messages: MessageList, index: number): boolean {
    if (this.#passed[id] === rule) return true;
    if (!rule.passesMessage(messages.at(index))) return false;
    this.#passed[id] = rule;
    return true;
  }

  clear(): void {
    this.#index = new SubjectIndex();
    this.#keys = [];
    this.#routes = [];
    this.#passed = [];
    this.#checkedAt = [];
  }

  forget(key: WireText): void {
    const id = this.size > 0 ? this.#find(key) : NOT_FOUND;
    if (id !== NOT_FOUND) this.#routes[id] = undefined;
  }

  forgetUnder(filter: WireText): void {
    this.#changed[this.#changes++ % REMEMBERED_CHANGES] = filter;
  }

  #refresh(id: number): Route {
    let route = this.#routes[id];
    if (!route || this.#isAffected(id)) route = this.#routes[id] = this.#resolve(this.#keys[id]);
    this.#checkedAt[id] = this.#changes;
    return route;
  }

  #isAffected(id: number): boolean {
    if (this.#changes - this.#checkedAt[id] > REMEMBERED_CHANGES) return true;
    for (let change = this.#checkedAt[id]; change < this.#changes; change++) {
      if (this.#affects(this.#changed[change % REMEMBERED_CHANGES], this.#keys[id])) return true;
    }
    return false;
  }

  #find(key: WireText): number {
    return this.#index.find(spell(key), 0, key.length);
  }

  #add(key: WireText): number {
    const { size, keyBytes } = this.#index;
    if (size >= MAX_ROUTES || ENTRY_BYTES * size + KEY_COPIES * keyBytes >= this.#maxBytes) {
      this.clear();
    }
    this.#keys.push(key);
    this.#routes.push(undefined);
    this.#passed.push(undefined);
    this.#checkedAt.push(0);
    return this.#index.add(spell(key), 0, key.length);
  }
}

function spell(text: WireText): DataView {
  spelling.length = 0;
  spelling.grow(text.length);
  spelling.putWire(text);
  return spelling.words;
}
