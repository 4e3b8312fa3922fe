import { RelayError } from "../../../core/message/errors.ts";
import { pause, pauseUntil } from "../../../core/time/waiting.ts";
import type { JetStreamRequester } from "../../../protocols/nats/jetstream/requester.ts";
import type { Copy } from "./copy.ts";
import { broken, Feed, type Messages } from "./feed.ts";
import { Gaps } from "./gaps.ts";
import { Merge } from "./merge.ts";
import { describeOrigin, type HubStream } from "./origin.ts";
import { findRemoved } from "./sweep.ts";

/** With the sweep's own time, what the hub has removed goes within an hour. */
export const CHECK_MS = 55 * 60_000;
/** Between a stream's leader and the replica that feeds us. */
const USUAL_HUB_DELAY_MS = 20, LONG_HUB_DELAY_MS = 100;
/** In a long copy, the clock is read only once for so many messages. */
const NOTED_EVERY = 64;

/** One unbroken spell of copying, which lasts as long as its requester. */
export class Transfer {
  /** Whether the copy has had all that the hub had at the start, and nothing that it had removed. */
  isWhole = false;
  activeAt: number | undefined;

  readonly #copy: Copy;
  readonly #hub: JetStreamRequester;
  readonly #takesOneFilter: boolean;
  readonly #onWorking: () => void;
  readonly #startedAt = performance.now();

  constructor(
    copy: Copy,
    hub: JetStreamRequester,
    hubVersion: string | undefined,
    onWorking: () => void,
  ) {
    this.#copy = copy;
    this.#hub = hub;
    this.#takesOneFilter = /^2\.\d\./.test(hubVersion ?? "");
    this.#onWorking = onWorking;
  }

  get ageMs(): number {
    return performance.now() - this.#startedAt;
  }

  /** It resolves once a new copy has replaced the old, and otherwise ends only by throwing. */
  async run(): Promise<void> {
    const copy = this.#copy, hub = this.#hub, { filters } = copy;
    let origin = await this.#describe();
    const from = await copy.prepare(origin, hub.signal);
    const kind = filters.length > 1 && this.#takesOneFilter ? Merge : Feed;
    using messages = await kind.open(hub, { origin, filters, from, startTime: copy.startTime });
    using _ = copy.onFailure((error) => hub.fail(error));
    this.#start(messages, origin);
    await this.#reach(messages, origin);
    if (copy.isDrafting) {
      messages[Symbol.dispose]();
      return await copy.replace();
    }
    while (true) {
      await this.#sweep(messages, origin);
      this.isWhole = true;
      await pause(CHECK_MS, hub.signal);
      await this.#reach(messages, origin = await this.#describeAgain());
    }
  }

  #start(messages: Messages, origin: HubStream): void {
    const copy = this.#copy, isFiltered = copy.filters.length > 0;
    const gaps = new Gaps(origin, copy.seenUpTo, isFiltered, (count) => copy.noteGap(count));
    copy.noteSeen(origin.firstSeq - 1);
    copy.pending = messages.pending;
    this.activeAt = performance.now();
    if (messages.pending === 0) this.#onWorking();
    messages.start({
      take: (message, delivery) => {
        gaps.note(delivery);
        copy.take(message, delivery);
        if (delivery.pending > 0 && delivery.serial % NOTED_EVERY !== 1) return;
        this.activeAt = performance.now();
        this.#onWorking();
      },
      congestion: () => copy.congestion,
    });
  }

  async #describe(): Promise<HubStream> {
    const copy = this.#copy, { name } = copy.source, origin = await describeOrigin(this.#hub, name);
    if (origin) return origin;
    await copy.noteAbsent();
    const text = `The hub has no stream named ${name}. It is copied once it has been created there`;
    throw new RelayError("no_such_log", text);
  }

  async #describeAgain(): Promise<HubStream> {
    // What is copied while the answer is on its way may be newer than the answer.
    const copied = this.#copy.lastSequence, origin = await this.#describe();
    if (this.#copy.isOf(origin, copied)) return origin;
    throw broken("its stream was made anew");
  }

  /** Resolves once all that the stream had when it was described is on disk here, and published. */
  async #reach(messages: Messages, origin: HubStream): Promise<void> {
    const copy = this.#copy, { signal } = this.#hub;
    await pauseUntil(() => messages.pending === 0 || messages.passed >= origin.lastSeq, signal);
    await copy.settled();
    await pauseUntil(() => !copy.congestion, signal);
    copy.noteReached(origin);
  }

  async #sweep(messages: Messages, origin: HubStream): Promise<void> {
    const copy = this.#copy, hub = this.#hub;
    if (!copy.converges) return;
    const catchUp = async (): Promise<void> => {
      await pause(USUAL_HUB_DELAY_MS, hub.signal);
      await pauseUntil(() => messages.pending === 0, hub.signal);
      await copy.settled();
    };
    const { index } = copy.hosted.stream;
    const removed = await findRemoved({ hub, origin, index, catchUp }, copy.filters);
    if (removed.length === 0) return;
    // A key that was only replaced meanwhile must get its new value first, or it would seem purged.
    const latest = await this.#describeAgain();
    await pause(LONG_HUB_DELAY_MS, hub.signal);
    await this.#reach(messages, latest);
    await copy.remove(removed, hub.signal);
  }
}
