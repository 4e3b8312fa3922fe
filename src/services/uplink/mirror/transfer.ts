import { RelayError } from "../../../core/message/errors.ts";
import { pause, pauseUntil } from "../../../core/time/waiting.ts";
import type { JetStreamRequester } from "../../../protocols/nats/jetstream/requester.ts";
import { NANOS_PER_MS } from "../../jetstream/json.ts";
import { limitOf } from "../../jetstream/stream/config.ts";
import type { Copy } from "./copy.ts";
import { broken, Feed, type Messages } from "./feed.ts";
import { Gaps } from "./gaps.ts";
import { Merge } from "./merge.ts";
import { describeOrigin, type HubStream } from "./origin.ts";
import { findRemoved } from "./sweep.ts";

/** With the sweep's own time, what the hub has removed goes within an hour. */
export const CHECK_MS = 55 * 60_000;
/** Between a stream's leader and the replica that feeds us. */
const HUB_DELAY_MS = 100;
/** After this many counts that a write has spoiled, the whole stream is listed. */
const MAX_COUNTS = 4;
/** The least time between checks that are brought forward. */
const MIN_CHECK_MS = 1000, OBJECTS_CHECK_MS = 10_000;
/** In a long copy, the clock is read only once for so many messages. */
const NOTED_EVERY = 64;

/** One unbroken spell of copying, which lasts as long as its requester. */
export class Transfer {
  /** Whether the copy has had all that the hub had at the start, and nothing that it had removed. */
  isWhole = false;
  activeAt: number | undefined;

  readonly #copy: Copy;
  readonly #hub: JetStreamRequester;
  readonly #hubVersion: string | undefined;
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
    this.#hubVersion = hubVersion;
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
    if (copy.isFull) await this.#makeRoom(origin);
    const kind = filters.length > 1 && origin.isOld ? Merge : Feed;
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
      this.#onWorking();
      await this.#awaitCheck(origin);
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
        if (this.isWhole) return;
        // Only what is on disk shows that it works.
        copy.settled().then(() => this.#hub.signal.aborted || this.#onWorking());
      },
      congestion: () => copy.congestion,
    });
  }

  async #describe(): Promise<HubStream> {
    const copy = this.#copy,
      { name } = copy.source,
      origin = await describeOrigin(this.#hub, name, this.#hubVersion);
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
    await pauseUntil(() => copy.isPublished, signal);
    copy.noteReached(origin);
  }

  /** Sooner than usual if the hub has probably removed something: by its age, or an object's old chunks. */
  async #awaitCheck({ name, config }: HubStream): Promise<void> {
    const copy = this.#copy, { signal } = this.#hub, { stream } = copy.hosted, { index } = stream;
    const maxAgeMs = limitOf(config.max_age) / NANOS_PER_MS, checked = index.last;
    const isObjects = name.startsWith("OBJ_");
    const stepMs = Math.min(
      Math.max(maxAgeMs / 10, MIN_CHECK_MS),
      isObjects ? OBJECTS_CHECK_MS : CHECK_MS,
    );
    for (let leftMs = CHECK_MS; leftMs > 0 && !signal.aborted; leftMs -= stepMs) {
      await pause(Math.min(stepMs, leftMs), signal);
      if (signal.aborted || !copy.converges) continue;
      const oldest = maxAgeMs < Infinity ? index.read(index.first) : undefined;
      if (oldest && stream.dateOf(oldest.stamp) + maxAgeMs < Date.now()) return;
      if (isObjects && index.last > checked) return;
    }
  }

  /** What the hub has removed may be all that is in the way of what it has added. */
  async #makeRoom(origin: HubStream): Promise<void> {
    const copy = this.#copy, hub = this.#hub, { index } = copy.hosted.stream;
    copy.isFull = false;
    if (!copy.converges || copy.isDrafting) return;
    const { removed } = await findRemoved(hub, origin, index, copy.filters, "count from behind");
    await copy.remove(removed, hub.signal);
  }

  async #sweep(messages: Messages, origin: HubStream): Promise<void> {
    const copy = this.#copy, hub = this.#hub, { index } = copy.hosted.stream;
    for (let counts = 0, isOver = !copy.converges; !isOver; counts++) {
      const method = counts < MAX_COUNTS ? "count" : "list", lastBefore = index.last;
      const { removed, isCertain, isShort } = await findRemoved(
        hub,
        origin,
        index,
        copy.filters,
        method,
      );
      if (isCertain && isShort) copy.noteShort();
      if (isCertain && removed.length === 0) return;
      // A key that was only replaced meanwhile must get its new value first, or it would seem purged.
      if (removed.length > 0) origin = await this.#describeAgain();
      await pause(HUB_DELAY_MS, hub.signal);
      await this.#reach(messages, origin);
      isOver = isCertain || method === "list" ||
        (index.last === lastBefore && messages.pending === 0);
      if (isOver && isShort) copy.noteShort();
      await copy.remove(removed, hub.signal);
    }
  }
}
