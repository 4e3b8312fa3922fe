import { toWire } from "../../../core/message/text.ts";
import { pauseUntil } from "../../../core/time/waiting.ts";
import type { MessageIndex } from "../../../log/index/message_index.ts";
import { Search } from "../../../log/index/search.ts";
import type { JetStreamRequester } from "../../../protocols/nats/jetstream/requester.ts";
import { Feed } from "./feed.ts";
import type { HubStream } from "./origin.ts";

/** To halve a stretch down to one removal costs about as many bytes as to list this many messages. */
const LISTED_PER_REMOVAL = 48;
/** Stretches that are searched at once, which saves round trips. */
const MAX_LANES = 4;

/**
 * How to look. Counts are cheap, but a write meanwhile can hide a removal. A copy that is behind
 * needs one more of them, and a list of everything needs none.
 */
export type Method = "count" | "count from behind" | "list";

interface Findings {
  /** The offsets of the copy's messages that the hub no longer has, in no order. */
  readonly removed: number[];
  /** Whether the stream's description alone has shown that there are no others. */
  readonly isCertain: boolean;
  /** Whether the hub has counted more messages than the copy has. */
  readonly isShort: boolean;
}

export async function findRemoved(
  hub: JetStreamRequester,
  origin: HubStream,
  index: MessageIndex,
  filters: readonly string[],
  method: Method,
): Promise<Findings> {
  const { firstSeq, lastSeq, messages } = origin, removed: number[] = [];
  const [from, end] = [Math.max(firstSeq, index.first), Math.min(lastSeq, index.last) + 1];
  index.walk(index.first, firstSeq - 1, (offset) => removed.push(offset) > 0);
  const hasNoHoles = messages === lastSeq - firstSeq + 1;
  const isLevel = filters.length === 0 && index.last === lastSeq,
    held = index.messages - removed.length;
  const isEqual = isLevel && index.has(firstSeq) && held === messages;
  let isShort = isLevel && held < messages;
  if (hasNoHoles || isEqual || from >= end) return { removed, isCertain: true, isShort };
  for (const filter of filters.length > 0 ? filters.map((each) => [each]) : [[]]) {
    const sweep = new Sweep(hub, origin, index, filter, removed);
    if (method === "list") {
      await sweep.list(from, end);
      continue;
    }
    const atStart = await sweep.surplusFrom(from);
    const atEnd = method === "count" ? 0 : await sweep.surplusFrom(end);
    isShort ||= atStart < atEnd;
    await sweep.search(from, end, atStart, atEnd);
  }
  return { removed, isCertain: false, isShort };
}

/**
 * A new consumer says how many messages the hub has from its start on. Where the copy has more, the
 * stretch is halved until it is worth listing. Counts only lead the way: the list is the proof.
 */
class Sweep {
  readonly #hub: JetStreamRequester;
  readonly #index: MessageIndex;
  readonly #search: Search;
  readonly #removed: number[];
  readonly #open: (from: number) => Promise<Feed>;
  #lanes = 1;

  constructor(
    hub: JetStreamRequester,
    origin: HubStream,
    index: MessageIndex,
    filters: readonly string[],
    removed: number[],
  ) {
    this.#hub = hub;
    this.#index = index;
    this.#search = new Search(index, filters.map(toWire));
    this.#removed = removed;
    this.#open = (from) => Feed.open(hub, { origin, filters, from, headersOnly: true });
  }

  /** How many more messages the copy has than the hub, from an offset to the very end. */
  async surplusFrom(from: number): Promise<number> {
    using feed = await this.#open(from);
    return this.#search.count(from) - feed.pending;
  }

  /** It is given the surplus at each end of the stretch. */
  async search(from: number, end: number, atStart: number, atEnd: number): Promise<void> {
    const held = this.#search.count(from) - this.#search.count(end);
    const gone = atStart - atEnd;
    if (held <= 0 || gone <= 0) return;
    if (held - gone <= LISTED_PER_REMOVAL * gone) return await this.list(from, end);
    const middle = Math.floor((from + end) / 2), atMiddle = await this.surplusFrom(middle);
    const halves = [
      () => this.search(from, middle, atStart, atMiddle),
      () => this.search(middle, end, atMiddle, atEnd),
    ];
    if (atStart > atMiddle && atMiddle > atEnd && this.#lanes < MAX_LANES) {
      this.#lanes++;
      await Promise.all(halves.map((half) => half()));
      this.#lanes--;
    } else for (const half of halves) await half();
  }

  async list(from: number, end: number): Promise<void> {
    const never = new Promise<void>(() => {});
    const noteGone = (before: number): void => {
      this.#index.walk(from, Math.min(before, end) - 1, (offset, subject) => {
        if (this.#search.matches(subject)) this.#removed.push(offset);
        return true;
      });
      from = before + 1;
    };
    // A running consumer's count can drift, so only a new one proves that nothing is left.
    while (from < end && this.#search.next(from) > 0) {
      using feed = await this.#open(from);
      if (feed.pending === 0) return noteGone(end);
      const isDone = (): boolean => from >= end || feed.pending === 0;
      feed.start({
        take: (_, { seq }) => noteGone(seq),
        congestion: () => isDone() ? never : undefined,
      });
      await pauseUntil(isDone, this.#hub.signal);
    }
  }
}
