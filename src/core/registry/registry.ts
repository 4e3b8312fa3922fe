import { ENVELOPE_SUBJECT, isEnvelope } from "../message/batch/format.ts";
import { COLUMNS, type MessageList } from "../message/message_list.ts";
import type { MessageView } from "../message/message_view.ts";
import {
  endOfStem,
  hasWildcard,
  isAckSubject,
  isLiteralSubject,
  matches,
  overlaps,
  splits,
} from "../message/subject.ts";
import type { SubjectRule } from "../message/subject_rule.ts";
import { NO_TEXT, type WireText } from "../message/text.ts";
import { NOBODY, type Remote, Route, type Tap } from "./route.ts";
import { RouteCache } from "./route_cache.ts";
import { SubjectTrie } from "./subject_trie.ts";
import { idOf, type Subscription, type Topic } from "./topic.ts";

const { ROW, SUBJECT_START, SUBJECT_END } = COLUMNS;
const MAX_SHARED_ROUTES = 1024, MAX_SEEN_ONCE = 256;
const DOLLAR = 36, STAR = 42, DOT = 46, GREATER = 62, UNDERSCORE = 95;
/** In place of the route of an inbox whose subjects do not all go the same way. */
const SPLIT = new Route(NOBODY, true);

/**
 * Learns of messages as their routes are looked up. Unlike a tap it is on no route, so it splits no
 * run, opens no batch and is nobody's interest. It may be told of one message more than once.
 */
export interface Observer {
  /** The message's subject passes its publisher's rule, and starts with neither `_` nor `$`. */
  onMessage(messages: MessageList, index: number): void;
  /** `rule` has yet to be applied to the subjects inside. */
  onEnvelope(messages: MessageList, index: number, rule: SubjectRule | undefined): void;
}

/** Knows who wants which subjects, and compiles that into routes. Everything is synchronous. */
export class Registry {
  /** A route that was worked out before this last grew may name the wrong topics. */
  ruleChanges = 0;
  /** Called just before the receivers of a filter's subjects may change. */
  onChange: ((filter: WireText) => void) | undefined = undefined;
  observer: Observer | undefined = undefined;

  readonly #trie = new SubjectTrie();
  readonly #subjects: RouteCache;
  /** By all of a reply subject but its last token, which is new each time. */
  readonly #inboxes: RouteCache;
  /** By the start of an acknowledgement, a lookup or a bucket's key, whose rest is seldom the same. */
  readonly #stems: RouteCache;
  readonly #seenOnce = new Set<WireText>();
  /** Subjects with the same receivers share one Route, and so can share a run. */
  readonly #sharedRoutes = new Map<string, Route>();
  readonly #taps = new Set<Tap>();
  #remote: Remote | undefined;
  readonly #advertised = new Set<{ filter: WireText }>();
  /** Fan-outs under way. A subscriber may publish, so they nest. */
  #fanOuts = 0;
  readonly #leaving: [Topic, Subscription][] = [];
  #subscriptions = 0;
  #misses = 0;

  constructor(cacheBytes: number) {
    this.#subjects = new RouteCache(
      cacheBytes * 6 / 8,
      (subject) => this.resolve(subject),
      matches,
    );
    this.#inboxes = new RouteCache(
      cacheBytes / 8,
      (stem) => this.#resolveInbox(stem),
      (filter, stem) => overlaps(filter, `${stem}*`),
    );
    this.#stems = new RouteCache(
      cacheBytes / 8,
      (stem) => this.#resolveStem(stem),
      (filter, stem) => overlaps(filter, `${stem}>`),
    );
  }

  clearCaches(): void {
    for (const cache of [this.#subjects, this.#inboxes, this.#stems, this.#seenOnce]) cache.clear();
  }

  stats(): { subscriptions: number; cachedRoutes: number; routeMisses: number } {
    const cachedRoutes = this.#subjects.size + this.#inboxes.size + this.#stems.size;
    return { subscriptions: this.#subscriptions, cachedRoutes, routeMisses: this.#misses };
  }

  /** Every filter and queue that has a subscription. */
  topics(): Topic[] {
    return this.#trie.all();
  }

  /** Those whose filters match `subject`, whatever their rules say. */
  topicsMatching(subject: WireText): Topic[] {
    return this.#trie.match(subject);
  }

  /**
   * `filter` must be valid, and `rule` keeps from the subscription the subjects that do not pass.
   * A subscription is used once: after it ends, make a new one.
   */
  subscribe(
    subscription: Subscription,
    filter: WireText,
    queue: WireText = NO_TEXT,
    rule?: SubjectRule,
  ): void {
    this.#join(this.#trie.obtain(filter, queue, rule), subscription);
    this.#subscriptions++;
    this.#remote?.onInterest(filter, queue, 1);
  }

  /** It gets nothing more from now on, even from a fan-out that is under way. */
  unsubscribe(subscription: Subscription): void {
    const { topic } = subscription;
    if (!topic) return;
    subscription.topic = undefined;
    this.#subscriptions--;
    if (this.#fanOuts > 0) this.#leaving.push([topic, subscription]);
    else this.#leave(topic, subscription);
    this.#remote?.onInterest(topic.filter, topic.queue, -1);
  }

  /** Not during a fan-out. */
  changeRule(subscription: Subscription, rule: SubjectRule | undefined): void {
    const topic = subscription.topic!;
    if (topic.rule === rule) return;
    this.ruleChanges++;
    this.#leave(topic, subscription);
    this.#join(this.#trie.obtain(topic.filter, topic.queue, rule), subscription);
  }

  /** Returns a function that ends it. */
  tap(tap: Tap): () => void {
    const invalidate = (): void => tap.filters.forEach((filter) => this.invalidate(filter));
    this.#taps.add(tap);
    invalidate();
    return () => {
      this.#taps.delete(tap);
      invalidate();
    };
  }

  /** Asks the hub for `filter` on behalf of a tap. Returns a function that ends it. */
  advertise(filter: WireText): () => void {
    const entry = { filter };
    this.#advertised.add(entry);
    this.#remote?.onInterest(filter, NO_TEXT, 1);
    return () => this.#advertised.delete(entry) && this.#remote?.onInterest(filter, NO_TEXT, -1);
  }

  /** Sets the uplink, which is first told of the interest that there is. */
  setRemote(remote: Remote | undefined): void {
    this.#remote = remote;
    this.invalidate(">" as WireText);
    for (const { filter, queue, members } of remote ? this.topics() : []) {
      remote!.onInterest(filter, queue, members.length);
    }
    for (const { filter } of this.#advertised) remote?.onInterest(filter, NO_TEXT, 1);
  }

  /** Forgets the routes of the subjects that `filter` matches, and no others. */
  invalidate(filter: WireText): void {
    const isWild = hasWildcard(filter);
    this.onChange?.(filter);
    if (isWild || filter.startsWith("$")) this.#stems.forgetUnder(filter);
    if (isWild) {
      this.#subjects.forgetUnder(filter);
      this.#inboxes.forgetUnder(filter);
    } else {
      this.#subjects.forget(filter);
      this.#inboxes.forget(filter.slice(0, filter.lastIndexOf(".") + 1) as WireText);
    }
  }

  /** Gives nothing if the subject does not pass its publisher's `rule`. */
  route(messages: MessageList, index: number, rule?: SubjectRule): Route | undefined {
    const { rows, view } = messages, cache = this.#subjects;
    const start = rows[ROW * index + SUBJECT_START], end = rows[ROW * index + SUBJECT_END];
    const first = view.bytes[start];
    // Inboxes begin so by custom.
    const isReserved = first === UNDERSCORE || first === DOLLAR;
    if (isReserved) {
      if (this.observer && first === DOLLAR && isEnvelope(messages.at(index))) {
        this.observer.onEnvelope(messages, index, rule);
      }
      if (rule?.passesMessage(messages.at(index)) === false) return undefined;
      const route = first === DOLLAR
        ? this.#routeOfStem(messages.at(index))
        : this.routeOfReply(messages, index);
      if (route) return route;
    }
    const id = cache.idOf(view, start, end);
    if (rule && !cache.passes(id, rule, messages, index)) return undefined;
    if (this.observer !== undefined && !isReserved) this.observer.onMessage(messages, index);
    return cache.routeAt(id);
  }

  routeOf(subject: WireText): Route {
    return this.#subjects.routeAt(this.#subjects.idOfText(subject));
  }

  /** For a subject whose last token is likely to be used once, and should get no cache entry. */
  routeOfReply(messages: MessageList, index: number): Route {
    const message = messages.at(index), { bytes, subjectStart: start, subjectEnd: end } = message;
    const last = bytes[end - 1];
    let stemEnd = end;
    while (stemEnd > start && bytes[stemEnd - 1] !== DOT) stemEnd--;
    if (stemEnd > start && last !== DOT && last !== STAR && last !== GREATER) {
      const route = this.#inboxes.routeAt(this.#inboxes.idOf(message, start, stemEnd));
      if (route !== SPLIT) return route;
    }
    if (this.#subjects.has(message, start, end)) {
      return this.#subjects.routeAt(this.#subjects.idOf(message, start, end));
    }
    // A consumer's inbox, unlike a request's, comes again.
    const subject = message.subject(), seen = this.#seenOnce;
    if (seen.delete(subject)) return this.routeOf(subject);
    if (seen.size === MAX_SEEN_ONCE) seen.clear();
    seen.add(subject);
    return this.resolve(subject);
  }

  /** Works a route out, and leaves the cache alone. */
  resolve(subject: WireText): Route {
    this.#misses++;
    const found = this.#trie.match(subject).filter(({ rule }) => rule?.passes(subject) ?? true);
    const taps = [...this.#taps].flatMap((tap) => {
      const target = tap.select(subject);
      return target ? [{ tap, target }] : [];
    });
    const link = taps.some(({ tap }) => tap.isPrivate) ? undefined : this.#remote,
      target = link?.select(subject),
      isLiteral = isLiteralSubject(subject);
    const tapped = taps.map(({ tap, target }) => `${idOf(tap)}:${idOf(target)}`);
    const isForEnvelopes = subject === ENVELOPE_SUBJECT;
    const key = `${isLiteral} ${isForEnvelopes} ${found.map(({ id }) => id)} ${tapped} ${
      target && idOf(target)
    }`;
    let route = this.#sharedRoutes.get(key);
    if (!route) {
      const topics = found.filter(({ queue }) => !queue),
        queued = found.filter(({ queue }) => queue);
      const groups = [...Map.groupBy(queued, ({ queue }) => queue).values()];
      route = new Route(
        { topics, groups, taps, remote: target && { link: link!, target } },
        isLiteral,
      );
      route.isForEnvelopes = isForEnvelopes;
      if (this.#sharedRoutes.size >= MAX_SHARED_ROUTES) this.#sharedRoutes.clear();
      this.#sharedRoutes.set(key, route);
    }
    return route;
  }

  /** Whether a subscription, or its rule, tells apart some subjects of `filter`, which ends in `*`. */
  splits(filter: WireText): boolean {
    return this.#trie.namesLastToken(filter) ||
      this.#trie.match(filter).some(({ rule }) => rule?.splits(filter));
  }

  /** Until the matching `endFanOut`, no topic's array loses a member. */
  beginFanOut(): void {
    this.#fanOuts++;
  }

  endFanOut(): void {
    if (--this.#fanOuts > 0 || this.#leaving.length === 0) return;
    for (const [topic, subscription] of this.#leaving.splice(0)) this.#leave(topic, subscription);
  }

  /** Gives nothing for a subject that is to be cached like any other. */
  #routeOfStem(message: MessageView): Route | undefined {
    const { bytes, subjectStart: start, subjectEnd: end } = message,
      stemEnd = endOfStem(bytes, start, end);
    const route = stemEnd > 0
      ? this.#stems.routeAt(this.#stems.idOf(message, start, stemEnd))
      : SPLIT;
    if (route !== SPLIT) return route;
    return isAckSubject(bytes, start, end) ? this.resolve(message.subject()) : undefined;
  }

  #resolveInbox(stem: WireText): Route {
    const all = `${stem}*` as WireText;
    const isSplit = this.splits(all) || this.#remote?.splits(all) ||
      this.#taps.values().some(({ filters }) => splits(filters, all));
    return isSplit ? SPLIT : this.resolve(`${stem}any` as WireText);
  }

  #resolveStem(stem: WireText): Route {
    if (this.#trie.reachesUnder(stem)) return SPLIT;
    const route = this.resolve(`${stem}any` as WireText);
    const isSplit = (this.#remote && !route.taps.some(({ tap }) => tap.isPrivate)) ||
      this.#taps.values().some(({ filters }) => splits(filters, `${stem}>`));
    return isSplit ? SPLIT : route;
  }

  #join(topic: Topic, subscription: Subscription): void {
    if (topic.members.length === 0) this.invalidate(topic.filter);
    topic.add(subscription);
  }

  #leave(topic: Topic, subscription: Subscription): void {
    topic.remove(subscription);
    if (topic.members.length > 0) return;
    this.#trie.delete(topic);
    this.invalidate(topic.filter);
  }
}
