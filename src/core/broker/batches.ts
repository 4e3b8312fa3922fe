import type { Logger } from "../logger.ts";
import { Envelope } from "../message/batch/envelope.ts";
import { describe, RelayError } from "../message/errors.ts";
import type { MessageList, Run } from "../message/message_list.ts";
import { fromWire, type WireText } from "../message/text.ts";
import type { Origin } from "../registry/origin.ts";
import type { Registry } from "../registry/registry.ts";
import { NOBODY, type Route, type RouteAt, type Tap } from "../registry/route.ts";
import type { Subscription, Topic } from "../registry/topic.ts";
import { yieldToEventLoop } from "../time/waiting.ts";
import { type Publisher, violation } from "./publisher.ts";
import type { OpenRequests } from "./responses.ts";
import type { Counters, Limits } from "./settings.ts";

/** A few bytes of input can be this much work, after which other connections get a turn. */
const YIELD_AFTER_BYTES = 256 << 10;
const SMALL_BYTES = 16 << 10;

/** Narrows the routes of its subjects to those who are to get its messages one by one. */
type Narrow = (routes: Route[]) => Route[];

/** What batches need of the broker. */
interface BatchHost {
  readonly registry: Registry;
  readonly limits: Limits;
  readonly counters: Counters;
  readonly logger: Logger;
  send(route: Route, list: MessageList, from: number, origin: Origin, routeAt: RouteAt): number;
}

/** Routes envelopes by their tables: whole to those who can take them, and as runs to the rest. */
export class Batches {
  readonly #broker: BatchHost;
  readonly #paused = new Set<Promise<void>>();
  #pausedBytes = 0;
  #expandedBytes = 0;

  constructor(broker: BatchHost) {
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
      const congestion = routes.find((route) => route.congestion)?.congestion ??
        this.#crowding(envelope);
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

  /** What to wait for, if too much is open already. A small batch takes no more than a read does. */
  #crowding({ expandedBytes }: Envelope): Promise<void> | undefined {
    const { batchBytes } = this.#broker.limits.shares;
    const fits = expandedBytes <= SMALL_BYTES || this.#pausedBytes + expandedBytes <= batchBytes;
    return fits ? undefined : Promise.race(this.#paused);
  }

  #judge(envelope: Envelope, routes: Route[], publisher: Publisher): void {
    const { carrier, subjects } = envelope, rule = publisher.user.publish;
    const isDenied = subjects.map((subject) => rule?.passes(subject) === false);
    if (publisher.openRequests) allowResponses(envelope, isDenied, publisher.openRequests);
    const denied = subjects.filter((_, i) => isDenied[i]).map((each) => violation("Publish", each));
    if (denied.length === 0) return this.#route(envelope, routes, publisher);
    for (const each of denied) publisher.refuse(each);
    if (carrier.hasReply) {
      const why = `${fromWire(denied[0])}, so none of the batch was published`;
      return publisher.onBatchRefused(carrier, new RelayError("permission_denied", why));
    }
    // No answer has to speak for all of it, so the rest goes as it would one by one.
    this.#expand(envelope, routes, publisher, (whole) => {
      const narrow = once((route: Route) => route.narrow({}));
      return whole.map((route, i) => isDenied[i] ? route.narrow(NOBODY) : narrow(route));
    });
  }

  #route(envelope: Envelope, routes: Route[], publisher: Publisher): void {
    publisher.onAccepted(true);
    const served = offerToTopics([...new Set(routes)], envelope, publisher);
    const takers = offerToTaps(routes, envelope, publisher);
    this.#expand(envelope, routes, publisher, (whole) => without(served, takers, whole));
    const { carrier } = envelope;
    if (takers.length === 0 && carrier.hasReply) publisher.onNoResponders?.(carrier);
  }

  /** Opens it if the narrowed routes lead to anyone, and throws if it has proved to be damaged. */
  #expand(envelope: Envelope, whole: Route[], publisher: Publisher, narrow: Narrow): void {
    const { counters } = this.#broker, routes = narrow(whole);
    const isOpened = routes.some((route) => !route.isEmpty) && envelope.open();
    const runs = isOpened && this.#sendRuns(envelope, routes, publisher, narrow);
    // It waits wherever a publisher of the same messages would, or copies could fill the memory.
    const paused = runs && publisher.stepThrough(() => !runs.next().done);
    if (paused) {
      const { expandedBytes } = envelope;
      this.#paused.add(paused);
      this.#pausedBytes += expandedBytes;
      paused.then(() => {
        this.#paused.delete(paused);
        this.#pausedBytes -= expandedBytes;
      });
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

  *#sendRuns(envelope: Envelope, routes: Route[], origin: Origin, narrow: Narrow): Generator<void> {
    const broker = this.#broker, { registry } = broker;
    let { ruleChanges } = registry;
    for (const [list, subjectIndexes] of envelope.expansion!.lists()) {
      const routeAt = (index: number): Route => routes[subjectIndexes[index]];
      for (let i = 0; i < list.count; yield) {
        // Permissions may have been reloaded during a pause.
        if (ruleChanges !== registry.ruleChanges) {
          ruleChanges = registry.ruleChanges;
          routes = narrow(envelope.subjects.map((subject) => registry.routeOf(subject)));
        }
        i = broker.send(routeAt(i), list, i, origin, routeAt);
      }
    }
    envelope.expansion!.free();
  }
}

/** Clears `isDenied` for each subject whose messages may all go as answers, and counts them. */
function allowResponses(envelope: Envelope, isDenied: boolean[], requests: OpenRequests): void {
  const { subjects, carrier } = envelope, counts = subjects.map(() => 0);
  const left = subjects.map((subject, i) => isDenied[i] ? requests.left(subject) : 0);
  const expansion = left.some(Boolean) && envelope.open();
  if (!expansion) return;
  // By name, since a table may list one subject twice.
  const totals = new Map<WireText, number>();
  expansion.forEach((_, i) => counts[i]++);
  subjects.forEach((subject, i) => totals.set(subject, (totals.get(subject) ?? 0) + counts[i]));
  const isAnswer = subjects.map((subject, i) => left[i] > 0 && totals.get(subject)! <= left[i]);
  // A durable batch fails as a whole, which must use up no request.
  const fails = carrier.hasReply && isDenied.some((denied, i) => denied && !isAnswer[i]);
  subjects.forEach((subject, i) => {
    if (!isAnswer[i]) return;
    isDenied[i] = false;
    if (!fails) requests.use(subject, counts[i]);
  });
}

/** The routes as they are now, less those who have taken the envelope whole. */
function without(served: Set<Subscription>, takers: Tap[], routes: Route[]): Route[] {
  const unserved = once((topic: Topic) =>
    topic.with(topic.members.filter((each) => !served.has(each)))
  );
  return routes.map(once((route) =>
    route.narrow({
      topics: route.topics.map(unserved).filter(({ members }) => members.length > 0),
      taps: route.taps.filter(({ tap }) => !takers.includes(tap)),
    })
  ));
}

/** Subjects that share a route must share the narrowed one too, or they could not share a run. */
function once<T>(narrow: (whole: T) => T): (whole: T) => T {
  const narrowed = new Map<T, T>();
  return (whole) => narrowed.getOrInsertComputed(whole, narrow);
}

/** Offers it to the members of the topics that match every subject, and gives those that took it. */
function offerToTopics(routes: Route[], envelope: Envelope, origin: Origin): Set<Subscription> {
  // A copy, since a delivery can cut a slow consumer off and so change its topic.
  const members = routes[0].topics.filter((topic) =>
    routes.every(({ topics }) => topics.includes(topic))
  )
    .flatMap((topic) => topic.members);
  return new Set(
    members.filter((member) => member.topic && member.deliverEnvelope(envelope, origin)),
  );
}

/** Offers it to the taps that match any subject, and gives those that took it. */
function offerToTaps(routes: Route[], envelope: Envelope, origin: Origin): Tap[] {
  const taps = new Set(routes.flatMap(({ taps }) => taps.map(({ tap }) => tap)));
  return [...taps].filter((tap) => {
    const targets = routes.map(({ taps }) => taps.find((each) => each.tap === tap)?.target);
    return tap.deliverEnvelope?.(envelope, targets, origin);
  });
}
