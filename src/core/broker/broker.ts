import type { Logger } from "../logger.ts";
import { isEnvelope } from "../message/batch/format.ts";
import { COLUMNS, type MessageList, Run } from "../message/message_list.ts";
import { isAckSubject } from "../message/subject.ts";
import type { WireText } from "../message/text.ts";
import { INTERNAL, type Origin } from "../registry/origin.ts";
import { Registry } from "../registry/registry.ts";
import { NOBODY, type Route, type RouteAt } from "../registry/route.ts";
import { shareOut } from "../registry/topic.ts";
import { Backpressure } from "./backpressure.ts";
import { Batches } from "./batches.ts";
import { InputBudget } from "./input_budget.ts";
import { type Publisher, violation } from "./publisher.ts";
import { Counters, type Limits } from "./settings.ts";

const { ROW, REPLY_START, REPLY_END } = COLUMNS;
const NO_QUEUES: readonly WireText[] = [];

/** Someone who may want the relay's answers for itself alone. */
interface Asker extends Origin {
  /** The part of `route` that is its own, unless the answer should go to everyone on it. */
  privateRoute?(route: Route, answers: MessageList, index: number): Route | undefined;
}

/** The one way in for every message, whatever its protocol. When a call returns, it is delivered. */
export class Broker {
  readonly registry: Registry;
  readonly counters: Counters = new Counters();
  readonly limits: Limits;
  readonly logger: Logger;
  readonly backpressure: Backpressure;
  readonly inputBudget: InputBudget;
  readonly batches: Batches;
  /** Set under a memory budget. */
  beforeInput: (() => void) | undefined = undefined;

  constructor(limits: Limits, logger: Logger) {
    this.registry = new Registry(limits.shares.routeBytes);
    this.limits = limits;
    this.logger = logger;
    this.backpressure = new Backpressure(limits, this.counters);
    this.inputBudget = new InputBudget(limits.shares.inputBytes);
    this.batches = new Batches(this);
  }

  /** Takes a client's messages until it is asked to wait, and gives how many those were. */
  publish(messages: MessageList, publisher: Publisher): number {
    const { registry } = this, { traffic, user: { publish: rule } } = publisher;
    const { rows, view: { bytes } } = messages;
    const routeAt = (index: number): Route | undefined => {
      const row = ROW * index;
      if (isAckSubject(bytes, rows[row + REPLY_START], rows[row + REPLY_END])) return undefined;
      return registry.route(messages, index, rule);
    };
    let taken = 0;
    this.beforeInput?.();
    while (taken < messages.count && !publisher.isHalted) {
      const route = routeAt(taken);
      if (!route || route.isForEnvelopes) {
        if (this.#publishOdd(messages, taken, publisher)) taken++;
        continue;
      }
      // Holding each publisher after its message would still let many together overrun a log.
      const { congestion } = route;
      if (congestion) publisher.hold(congestion);
      else {
        const isAlone = publisher.isToldOfEach || !route.isLiteral;
        const run = this.#gather(route, messages, taken, isAlone ? undefined : routeAt);
        traffic.inMsgs += run.count;
        traffic.inBytes += run.bodyBytes;
        if (isAlone) publisher.onAccepted(route.isLiteral);
        this.#fanOut(route, run, publisher);
        taken = run.to;
      }
    }
    return taken;
  }

  /** Extends a run while the messages share its route, and its subscribers have room. */
  #gather(route: Route, messages: MessageList, from: number, routeAt: RouteAt | undefined): Run {
    const run = new Run(messages, from, route.audience), { count } = messages;
    if (!routeAt || run.to === count || routeAt(run.to) !== route) return run;
    // A connection gets each message for all of its subscriptions before it gets the next.
    if (route.listsAnOwnerTwice) return run;
    const roomBytes = this.backpressure.roomForRun(run.audience + route.groups.length);
    run.extend(count, roomBytes, (index) => routeAt(index) === route);
    return run;
  }

  /** Each receiver takes the first so many messages, which are nearly always all or none. */
  #fanOut(route: Route, run: Run, origin: Origin): void {
    const { topics, groups, taps, remote } = route, served: number[] | undefined = remote && [];
    let taken = 0;
    this.registry.beginFanOut();
    try {
      for (let i = 0; i < topics.length; i++) {
        // It reaches those who were there at the start, and have not left since.
        for (let j = 0, { members } = topics[i], size = members.length; j < size; j++) {
          const member = members[j];
          if (member.topic !== undefined) taken = Math.max(taken, member.deliver(run, origin));
        }
      }
      for (let i = 0; i < groups.length; i++) {
        const shared = shareOut(groups[i], run, origin);
        served?.push(shared);
        taken = Math.max(taken, shared);
      }
      for (let i = 0; i < taps.length; i++) {
        if (taps[i].tap.deliver(run, taps[i].target, origin)) taken = run.count;
      }
    } finally {
      this.registry.endFanOut();
    }
    for (let i = remote ? 0 : taken; i < run.count; i++) {
      const message = run.messages.at(run.from + i);
      const isSent = remote?.link.offer(
        message,
        remote.target,
        servedAt(route, served!, i),
        origin,
      );
      if (isSent || i < taken || route.isNarrowed) continue;
      if (message.hasReply) origin.onNoResponders?.(message);
    }
  }

  /**
   * For services, which are trusted and choose the route themselves. It delivers the message at
   * `from`, with those after it for which `routeAt` gives the same, and returns the next index.
   */
  send(
    route: Route,
    messages: MessageList,
    from: number,
    origin: Origin,
    routeAt?: RouteAt,
  ): number {
    const run = this.#gather(route, messages, from, routeAt);
    this.#fanOut(route, run, origin);
    return run.to;
  }

  /** Delivers the relay's own answers. */
  answer(answers: MessageList, asker: Asker): void {
    const routeAt = (index: number): Route => this.routeOfAnswer(answers, index, asker);
    for (let i = 0; i < answers.count;) i = this.send(routeAt(i), answers, i, INTERNAL, routeAt);
  }

  /** It leads to no log or rollup, so that none can feed on answers, and stays on the asker's side. */
  routeOfAnswer(answers: MessageList, index: number, asker: Asker): Route {
    const route = this.registry.routeOfReply(answers, index);
    if (asker.isRemote) return route.narrow({ ...NOBODY, remote: route.remote });
    return asker.privateRoute?.(route, answers, index) ??
      route.narrow({ taps: [], remote: undefined });
  }

  /** For an envelope, or a message that its user's rule refuses. False means that it must wait. */
  #publishOdd(messages: MessageList, index: number, publisher: Publisher): boolean {
    const message = messages.at(index), { traffic, user } = publisher;
    if (isEnvelope(message)) return this.batches.publish(new Run(messages, index), publisher);
    const isResponse = publisher.openRequests?.left(message.subject()) &&
      !isAckSubject(message.bytes, message.replyStart, message.replyEnd);
    if (isResponse) return this.#respond(messages, index, publisher);
    traffic.inMsgs++;
    traffic.inBytes += message.size;
    publisher.refuse(
      user.publish?.passesMessage(message) === false
        ? violation("Publish", message.subject())
        : `Permissions Violation for Publish with Reply of "${message.reply()}"` as WireText,
    );
    return true;
  }

  /** It is routed with no rule, so the cache never remembers that the subject passed. */
  #respond(messages: MessageList, index: number, publisher: Publisher): boolean {
    const route = this.registry.route(messages, index)!, { congestion } = route;
    if (congestion) {
      publisher.hold(congestion);
      return false;
    }
    const run = new Run(messages, index, route.audience), { traffic } = publisher;
    publisher.openRequests!.use(messages.at(index).subject(), 1);
    traffic.inMsgs++;
    traffic.inBytes += run.bodyBytes;
    if (publisher.isToldOfEach || !route.isLiteral) publisher.onAccepted(route.isLiteral);
    this.#fanOut(route, run, publisher);
    return true;
  }
}

/** The queue groups that took the message at `index`, given how many each took. */
function servedAt({ groups }: Route, served: number[], index: number): readonly WireText[] {
  if (groups.length === 0) return NO_QUEUES;
  return groups.filter((_, i) => index < served[i]).map(([{ queue }]) => queue);
}
