import type { Logger } from "../logger.ts";
import { Envelope } from "../message/batch/envelope.ts";
import type { Expansion } from "../message/batch/expansion.ts";
import { describe, RelayError } from "../message/errors.ts";
import type { MessageList, Run } from "../message/message_list.ts";
import { fromWire } from "../message/text.ts";
import type { Origin } from "../registry/origin.ts";
import type { Registry } from "../registry/registry.ts";
import { NOBODY, type Route, type RouteAt, type Tap } from "../registry/route.ts";
import type { Topic } from "../registry/topic.ts";
import { yieldToEventLoop } from "../time/waiting.ts";
import { type Publisher, violation } from "./publisher.ts";
import type { Counters, Limits } from "./settings.ts";

/** A few bytes of input can be this much work, after which other connections get a turn. */
const YIELD_AFTER_BYTES = 256 << 10;

/** What batches need of the broker. */
interface Outlet {
  readonly registry: Registry;
  readonly limits: Limits;
  readonly counters: Counters;
  readonly logger: Logger;
  send(route: Route, list: MessageList, from: number, origin: Origin, routeAt: RouteAt): number;
}

/** Routes envelopes by their tables: whole to those who can take them, and as runs to the rest. */
export class Batches {
  readonly #broker: Outlet;
  readonly #paused = new Set<Promise<void>>();
  #expandedBytes = 0;

  constructor(broker: Outlet) {
    this.#broker = broker;
  }

  /**
   * False means that it must wait. A bad envelope is refused alone: its frame was whole, so the
   * connection can go on.
   */
  publish(run: Run, publisher: Publisher): boolean {
    const { registry, limits, counters, logger } = this.#broker, { traffic } = publisher;
    let count = 1;
    try {
      const envelope = new Envelope(run, limits.maxPayload);
      const routes = envelope.subjects.map((subject) => registry.routeOf(subject));
      const congestion = routes.find((route) => route.congestion)?.congestion;
      if (congestion) {
        publisher.hold(congestion);
        return false;
      }
      count = envelope.count;
      this.#judge(envelope, routes, publisher);
    } catch (error) {
      const cause = describe(error);
      counters.badBatches++;
      logger.warn("Refused a damaged batch", { ...publisher.logFields, cause });
      publisher.onBatchRefused(run.messages.at(run.from), new RelayError("bad_batch", cause));
    }
    traffic.inMsgs += count;
    traffic.inBytes += run.bodyBytes;
    return true;
  }

  /** Resolves when the messages of every envelope that was taken so far are delivered. */
  async finish(): Promise<void> {
    await Promise.all(this.#paused);
  }

  #judge(envelope: Envelope, routes: Route[], publisher: Publisher): void {
    const { carrier, subjects } = envelope, rule = publisher.user.publish;
    const isDenied = subjects.map((subject) => rule?.passes(subject) === false);
    const denied = subjects.filter((_, i) => isDenied[i]).map((each) => violation("Publish", each));
    if (denied.length === 0) return this.#route(envelope, routes, publisher);
    for (const each of denied) publisher.refuse(each);
    if (carrier.hasReply) {
      const why = `${fromWire(denied[0])}, so none of the batch was published`;
      return publisher.onBatchRefused(carrier, new RelayError("permission_denied", why));
    }
    // No answer has to speak for all of it, so the rest goes as it would one by one.
    const narrow = once((route: Route) => route.narrow({}));
    const rest = routes.map((route, i) => isDenied[i] ? route.narrow(NOBODY) : narrow(route));
    this.#expand(envelope, rest, publisher);
  }

  #route(envelope: Envelope, routes: Route[], publisher: Publisher): void {
    publisher.onAccepted(true);
    const leftOver = offerToTopics([...new Set(routes)], envelope, publisher);
    const takers = offerToTaps(routes, envelope, publisher);
    const rest = routes.map(once((route) =>
      route.narrow({
        topics: route.topics.map((topic) => leftOver.get(topic) ?? topic)
          .filter(({ members }) => members.length > 0),
        taps: route.taps.filter(({ tap }) => !takers.includes(tap)),
      })
    ));
    this.#expand(envelope, rest, publisher);
    const { carrier } = envelope;
    if (takers.length === 0 && carrier.hasReply) publisher.onNoResponders?.(carrier);
  }

  /** Opens it if `routes` lead to anyone, and throws if it has proved to be damaged. */
  #expand(envelope: Envelope, routes: Route[], publisher: Publisher): void {
    const { counters } = this.#broker;
    const opened = routes.some((route) => !route.isEmpty) && envelope.open();
    const runs = opened && this.#sendRuns(opened, routes, publisher);
    // It waits wherever a publisher of the same messages would, or copies could fill the memory.
    const paused = runs && publisher.stepThrough(() => !runs.next().done);
    if (paused) {
      this.#paused.add(paused);
      paused.then(() => this.#paused.delete(paused));
    }

    const { expansion, failure } = envelope;
    counters.batches++;
    if (!expansion && !failure) return;
    counters.batchExpansions++;
    this.#expandedBytes += expansion?.spelledOutBytes ?? Infinity;
    if (this.#expandedBytes >= YIELD_AFTER_BYTES) {
      this.#expandedBytes = 0;
      publisher.hold(yieldToEventLoop());
    }
    if (failure) throw failure;
  }

  *#sendRuns(expansion: Expansion, routes: Route[], origin: Origin): Generator<void> {
    for (const [list, subjectIndexes] of expansion.lists()) {
      const routeAt = (index: number): Route => routes[subjectIndexes[index]];
      for (let i = 0; i < list.count; yield) {
        i = this.#broker.send(routeAt(i), list, i, origin, routeAt);
      }
    }
  }
}

/** Subjects that share a route must share the narrowed one too, or they could not share a run. */
function once(narrow: (route: Route) => Route): (route: Route) => Route {
  const narrowed = new Map<Route, Route>();
  return (route) => narrowed.getOrInsertComputed(route, narrow);
}

/** Offers it to the topics that match every subject, and maps each to its members that declined. */
function offerToTopics(routes: Route[], envelope: Envelope, origin: Origin): Map<Topic, Topic> {
  const leftOver = new Map<Topic, Topic>();
  for (const topic of routes[0].topics) {
    if (!routes.every((route) => route.topics.includes(topic))) continue;
    // A copy, since a delivery can cut a slow consumer off and so change the topic.
    const declined = [...topic.members]
      .filter((member) => member.topic && !member.deliverEnvelope(envelope, origin));
    leftOver.set(topic, topic.with(declined));
  }
  return leftOver;
}

/** Offers it to the taps that match any subject, and gives those that took it. */
function offerToTaps(routes: Route[], envelope: Envelope, origin: Origin): Tap[] {
  const taps = new Set(routes.flatMap(({ taps }) => taps.map(({ tap }) => tap)));
  return [...taps].filter((tap) => {
    const targets = routes.map(({ taps }) => taps.find((each) => each.tap === tap)?.target);
    return tap.deliverEnvelope?.(envelope, targets, origin);
  });
}
