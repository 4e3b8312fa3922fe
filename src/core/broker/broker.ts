import type { Logger } from "../logger.ts";
import { isEnvelope } from "../message/batch/format.ts";
import type { MessageView } from "../message/message_view.ts";
import { Run } from "../message/run.ts";
import { isAckSubject } from "../message/subject.ts";
import type { WireText } from "../message/text.ts";
import { INTERNAL, type Origin } from "../registry/origin.ts";
import { Registry } from "../registry/registry.ts";
import { NOBODY, Route } from "../registry/route.ts";
import { shareOut } from "../registry/topic.ts";
import { Backpressure } from "./backpressure.ts";
import { Batches } from "./batches.ts";
import { InputBudget } from "./input_budget.ts";
import { type Publisher, violation } from "./publisher.ts";
import { Counters, type Limits } from "./settings.ts";

const NO_ROUTE = new Route(NOBODY, true), NO_QUEUES: readonly WireText[] = [];

/** Someone who may want the relay's answers for itself alone. */
interface Asker extends Origin {
  /** The part of `route` that is its own, unless `answer` should go to everyone on it. */
  privateRoute?(route: Route, answer: MessageView): Route | undefined;
}

/**
 * The one way in for every message, whatever its protocol. It gathers messages into a run and
 * delivers the run when the next does not belong to it. So a caller must `flush` before it reuses
 * the bytes, before it does anything else that its messages should precede, and before it awaits.
 */
export class Broker {
  readonly registry: Registry = new Registry();
  readonly counters: Counters = new Counters();
  readonly limits: Limits;
  readonly logger: Logger;
  readonly backpressure: Backpressure;
  readonly inputBudget: InputBudget;
  readonly batches: Batches;
  /** How many runs have been delivered. It wraps around. */
  runs = 0;

  /** A receiver may publish, so there is a run for each depth. */
  readonly #runAtDepth = [new Run()];
  #depth = 0;
  /** The run that is being gathered. */
  #run = this.#runAtDepth[0];
  #route = NO_ROUTE;
  #origin = INTERNAL;
  #roomBytes = 0;

  constructor(limits: Limits, logger: Logger) {
    this.limits = limits;
    this.logger = logger;
    this.backpressure = new Backpressure(limits, this.counters);
    this.inputBudget = new InputBudget(limits);
    this.batches = new Batches(this);
  }

  /** Takes a client's message, if the client may publish it and there is room. */
  publish(message: MessageView, publisher: Publisher): void {
    if (isEnvelope(message)) return this.batches.publish(message, publisher);
    const route = this.registry.route(message, publisher.user.publish), { traffic } = publisher;
    // Holding each publisher after its message would still let many together overrun a log.
    const congestion = route === this.#route ? undefined : route?.congestion;
    if (congestion) return publisher.putBack(congestion);
    traffic.inMsgs++;
    traffic.inBytes += message.size;
    if (!route) return publisher.refuse(violation("Publish", message.subject()));
    if (isAckSubject(message.bytes, message.replyStart, message.replyEnd)) {
      const why = `Permissions Violation for Publish with Reply of "${message.reply()}"`;
      return publisher.refuse(why as WireText);
    }
    publisher.onAccepted(route.isLiteral);
    this.send(route, message, publisher);
  }

  /** Takes the relay's own answer. It reaches no log, rollup or uplink, so none can feed on it. */
  answer(message: MessageView, asker: Asker): void {
    const route = this.registry.routeOfReply(message), own = asker.privateRoute?.(route, message);
    this.send(own ?? route.narrow({ taps: [], remote: undefined }), message, INTERNAL);
  }

  /** Takes a message whose route is settled. Services, which are trusted, begin here. */
  send(route: Route, message: MessageView, origin: Origin): void {
    const run = this.#run;
    if (run.count > 0 && !this.#belongsToRun(route, message, origin)) this.#deliver();
    if (run.count === 0) {
      this.#route = route;
      this.#origin = origin;
    }
    run.add(message);
  }

  /** Delivers what has been taken. */
  flush(): void {
    if (this.#run.count === 0) return;
    this.#deliver();
    this.#run.release();
    this.#route = NO_ROUTE;
    this.#origin = INTERNAL;
  }

  #belongsToRun(route: Route, message: MessageView, origin: Origin): boolean {
    const run = this.#run;
    if (route !== this.#route || origin !== this.#origin || !run.canTake(message)) return false;
    if (run.count === 1) {
      // A connection gets each message for all of its subscriptions before it gets the next.
      this.#roomBytes = route.listsAnOwnerTwice(this.registry.version)
        ? 0
        : this.backpressure.roomForRun(route.audience + route.groups.length);
    }
    return run.frameBytes + message.size <= this.#roomBytes;
  }

  #deliver(): void {
    const run = this.#run;
    this.runs = (this.runs + 1) & 0x3fffffff;
    this.#run = this.#runAtDepth[++this.#depth] ??= new Run();
    this.registry.beginFanOut();
    try {
      fanOut(this.#route, run, this.#origin);
      this.flush();
    } finally {
      run.clear();
      this.#run = this.#runAtDepth[--this.#depth];
      this.registry.endFanOut();
    }
  }
}

/** Each receiver takes the first so many messages, which are nearly always all or none. */
function fanOut(route: Route, run: Run, origin: Origin): void {
  const { topics, groups, taps, remote } = route, { count } = run;
  let taken = 0;
  run.audience = route.audience;
  for (let i = 0; i < topics.length; i++) {
    const { members } = topics[i];
    // It reaches those who were there at the start, and have not left since.
    for (let j = 0, size = members.length; j < size; j++) {
      const member = members[j];
      if (member.topic !== undefined) {
        taken = Math.max(taken, member.deliver(run, 0, count, origin));
      }
    }
  }
  const served: number[] | undefined = remote && [];
  for (let i = 0; i < groups.length; i++) {
    const shared = shareOut(groups[i], run, origin);
    served?.push(shared);
    taken = Math.max(taken, shared);
  }
  for (let i = 0; i < taps.length; i++) {
    if (taps[i].tap.deliver(run, taps[i].target, origin)) taken = count;
  }
  for (let i = remote ? 0 : taken; i < count; i++) {
    const message = run.at(i);
    const isSent = remote?.link.offer(message, remote.target, servedAt(route, served!, i), origin);
    if (!isSent && i >= taken && message.hasReply && !route.isNarrowed) {
      origin.onNoResponders?.(message);
    }
  }
}

/** The queue groups that took the message at `index`, given how many each took. */
function servedAt({ groups }: Route, served: number[], index: number): readonly WireText[] {
  if (groups.length === 0) return NO_QUEUES;
  return groups.filter((_, i) => index < served[i]).map(([{ queue }]) => queue);
}
