import type { MessageView } from "../message/message_view.ts";
import { isLiteralSubject, matches } from "../message/subject.ts";
import { NO_TEXT, type WireText } from "../message/text.ts";
import { type Route, RouteCache } from "./route_cache.ts";
import { SubjectTrie } from "./subject_trie.ts";
import type { Origin, Remote, Subscriber, Subscription } from "./subscriber.ts";
import { deliverToOne, type Topic } from "./topic.ts";

const NONE: readonly never[] = [];
const MAX_SHARED_ROUTES = 1024;

/** Knows who wants which subjects, and fans messages out to them. Everything is synchronous. */
export class Registry {
  /** The uplink, while there is one. */
  remote: Remote | undefined = undefined;

  readonly #trie = new SubjectTrie();
  readonly #cache = new RouteCache((subject) => this.#resolve(subject));
  readonly #taps = new Map<Subscriber, readonly WireText[]>();
  /** Subjects with the same receivers share one Route, which then stays in the CPU's cache. */
  readonly #sharedRoutes = new Map<string, Route>();
  /** Fan-outs under way. A subscriber may publish, so they nest. */
  #depth = 0;
  readonly #leaving: [Topic, Subscription][] = [];
  #subscriptions = 0;

  stats(): { subscriptions: number; cachedRoutes: number; routeMisses: number } {
    const { size, misses } = this.#cache;
    return { subscriptions: this.#subscriptions, cachedRoutes: size, routeMisses: misses };
  }

  /** Every filter and queue that has a subscription. */
  topics(): Topic[] {
    return this.#trie.all();
  }

  /** `filter` must be valid. A subscription is used once: after it ends, make a new one. */
  subscribe(subscription: Subscription, filter: WireText, queue: WireText = NO_TEXT): void {
    const topic = this.#trie.obtain(filter, queue);
    if (topic.members.length === 0) this.#cache.invalidate(filter);
    subscription.topic = topic;
    topic.add(subscription);
    this.#subscriptions++;
    this.remote?.onInterest(filter, queue, topic.members.length);
  }

  /** It gets nothing more from now on, even from a fan-out that is under way. */
  unsubscribe(subscription: Subscription): void {
    const { topic } = subscription;
    if (!topic) return;
    subscription.topic = undefined;
    this.#subscriptions--;
    if (this.#depth > 0) this.#leaving.push([topic, subscription]);
    else this.#remove(topic, subscription);
  }

  /**
   * Subscribes passively, as logs and rollups do: the uplink does not advertise it, and a message
   * that several of the filters match arrives once. Returns a function that ends it.
   */
  tap(subscriber: Subscriber, filters: readonly WireText[]): () => void {
    const invalidate = (): void => {
      this.#sharedRoutes.clear();
      for (const filter of filters) this.#cache.invalidate(filter);
    };
    this.#taps.set(subscriber, filters);
    invalidate();
    return () => {
      this.#taps.delete(subscriber);
      invalidate();
    };
  }

  get isAnyTapCongested(): boolean {
    return this.#taps.keys().some((tap) => tap.congestion);
  }

  route(message: MessageView): Route {
    return this.#cache.get(message);
  }

  routeOf(subject: WireText): Route {
    return this.#cache.getByText(subject);
  }

  /** Delivers `message` to all who want it. False means that nobody could answer it. */
  publish(message: MessageView, origin: Origin): boolean {
    return this.dispatch(this.#cache.get(message), message, origin);
  }

  /** Like `publish`, for a subject that will not come again soon. It leaves the cache alone. */
  publishOnce(message: MessageView, origin: Origin): boolean {
    return this.dispatch(this.#resolve(message.subject()), message, origin);
  }

  /** Like `publish`, along a route that the caller has chosen or narrowed. */
  dispatch(route: Route, message: MessageView, origin: Origin): boolean {
    this.#depth++;
    try {
      return this.#fanOut(route, message, origin);
    } finally {
      if (--this.#depth === 0 && this.#leaving.length > 0) this.#removeLeavers();
    }
  }

  #fanOut({ topics, groups, taps }: Route, message: MessageView, origin: Origin): boolean {
    let taken = false, served: WireText[] | undefined;
    for (let i = 0; i < topics.length; i++) {
      if (topics[i].fanOut(message, origin)) taken = true;
    }
    for (let i = 0; i < groups.length; i++) {
      if (!deliverToOne(groups[i], message, origin)) continue;
      taken = true;
      if (this.remote) (served ??= []).push(groups[i][0].queue);
    }
    for (let i = 0; i < taps.length; i++) {
      if (taps[i].deliver(message, origin)) taken = true;
    }
    if (this.remote?.offer(message, origin, served ?? NONE)) taken = true;
    return taken;
  }

  #removeLeavers(): void {
    for (const [topic, subscription] of this.#leaving.splice(0)) this.#remove(topic, subscription);
  }

  #remove(topic: Topic, subscription: Subscription): void {
    topic.remove(subscription);
    if (topic.members.length === 0) {
      this.#trie.delete(topic);
      this.#cache.invalidate(topic.filter);
    }
    this.remote?.onInterest(topic.filter, topic.queue, topic.members.length);
  }

  #resolve(subject: WireText): Route {
    const found = this.#trie.match(subject), isLiteral = isLiteralSubject(subject);
    const taps: Subscriber[] = [];
    let key = `${isLiteral} ${found.map((topic) => topic.id)} `;
    for (const [tap, filters] of this.#taps) {
      const wanted = filters.some((filter) => matches(filter, subject));
      if (wanted) taps.push(tap);
      key += Number(wanted);
    }
    let route = this.#sharedRoutes.get(key);
    if (!route) {
      const queued = found.filter((topic) => topic.queue);
      const groups = queued.length ? [...Map.groupBy(queued, ({ queue }) => queue).values()] : NONE;
      const topics = found.filter((topic) => !topic.queue);
      route = { isLiteral, topics, groups, taps: taps.length ? taps : NONE };
      if (this.#sharedRoutes.size >= MAX_SHARED_ROUTES) this.#sharedRoutes.clear();
      this.#sharedRoutes.set(key, route);
    }
    return route;
  }
}
