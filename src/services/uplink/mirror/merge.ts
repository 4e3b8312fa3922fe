import { composeMessage, type MessageView } from "../../../core/message/message_view.ts";
import { toWire } from "../../../core/message/text.ts";
import type { Delivery } from "../../../protocols/nats/jetstream/consumers.ts";
import type { JetStreamRequester } from "../../../protocols/nats/jetstream/requester.ts";
import { getMessage } from "../../../protocols/nats/jetstream/streams.ts";
import { Feed, type Messages, type Query, type Sink } from "./feed.ts";

/** How long a lane may keep the others waiting before the stream is asked again. */
const RECHECK_MS = 1000;

interface Lane {
  readonly filter: string;
  readonly feed: Feed;
  /** What it has brought and cannot hand on yet, from `next` on. */
  waiting: [MessageView, Delivery][];
  next: number;
  emptied: PromiseWithResolvers<void> | undefined;
  /** The stream's leader has nothing more for it up to here. */
  clearUpTo: number;
  askAgainAt: number;
}

/** Before nats-server 2.10 a consumer has one filter. This puts those of several in one order. */
export class Merge implements Messages {
  readonly #hub: JetStreamRequester;
  readonly #stream: string;
  readonly #lanes: Lane[] = [];
  #timer: ReturnType<typeof setTimeout> | undefined;
  #isClosed = false;
  passed: number;

  static async open(hub: JetStreamRequester, query: Query): Promise<Merge> {
    using opening = new DisposableStack();
    const merge = opening.use(new Merge(hub, query));
    for (const filter of query.filters) {
      const feed = await Feed.open(hub, { ...query, filters: [filter] });
      const unasked = { clearUpTo: 0, askAgainAt: 0 };
      merge.#lanes.push({ filter, feed, waiting: [], next: 0, emptied: undefined, ...unasked });
    }
    opening.move();
    return merge;
  }

  private constructor(hub: JetStreamRequester, { origin, from }: Query) {
    this.#hub = hub;
    this.#stream = origin.name;
    this.passed = from - 1;
  }

  get pending(): number {
    const ofLane = ({ feed, waiting, next }: Lane): number => feed.pending + waiting.length - next;
    return this.#lanes.reduce((sum, lane) => sum + ofLane(lane), 0);
  }

  start(sink: Sink): void {
    for (const lane of this.#lanes) {
      lane.feed.start({
        take: (message, delivery) => {
          const headers = message.headers();
          lane.waiting.push([
            composeMessage(message.subject(), message.payload(), { headers }),
            delivery,
          ]);
          this.#handOn(sink);
        },
        congestion: () =>
          lane.waiting.length > 0
            ? (lane.emptied ??= Promise.withResolvers()).promise
            : sink.congestion?.(),
      });
    }
  }

  [Symbol.dispose](): void {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    for (const { feed } of this.#lanes) feed[Symbol.dispose]();
  }

  /** A message goes on once no lane can still bring an earlier one. */
  #handOn(sink: Sink): void {
    const lanes = this.#lanes,
      headOf = ({ waiting, next }: Lane) => waiting[next]?.[1].seq ?? Infinity;
    while (!this.#isClosed && !this.#hub.signal.aborted) {
      const first = lanes.reduce((a, b) => headOf(a) < headOf(b) ? a : b), seq = headOf(first);
      if (seq === Infinity) return;
      const unsure = lanes.filter(({ waiting, feed, clearUpTo }) =>
        waiting.length === 0 && Math.max(feed.passed, clearUpTo) < seq
      );
      if (unsure.length > 0) return this.#clear(unsure, sink);
      const [message, delivery] = first.waiting[first.next++];
      if (first.next === first.waiting.length) {
        first.emptied?.resolve();
        Object.assign(first, { waiting: [], next: 0, emptied: undefined });
      }
      this.passed = seq;
      sink.take(message, { ...delivery, pending: this.pending });
    }
  }

  /** Only the stream's leader can say that a quiet lane has nothing on its way. */
  #clear(unsure: Lane[], sink: Sink): void {
    const hub = this.#hub, newest = Math.max(...this.#lanes.map(({ feed }) => feed.passed));
    const goOn = (): Promise<void> =>
      Promise.resolve().then(() => this.#handOn(sink)).catch((error) => hub.fail(error));
    for (const lane of unsure) {
      if (lane.feed.pending > 0 || performance.now() < lane.askAgainAt) continue;
      const query = {
        seq: Math.max(lane.feed.passed, lane.clearUpTo) + 1,
        next_by_subj: lane.filter,
      };
      lane.askAgainAt = Infinity;
      getMessage(hub, toWire(this.#stream), query).then((found) => {
        lane.clearUpTo = found ? found.seq - 1 : newest;
        lane.askAgainAt = found ? performance.now() + RECHECK_MS : 0;
        return goOn();
      }, (error) => hub.fail(error));
    }
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      goOn();
    }, RECHECK_MS);
  }
}
