// Finds what the hub has removed without a word, for a few requests where little is gone.
import { toWire } from "../../../core/message/text.ts";
import { pauseUntil } from "../../../core/time/waiting.ts";
import type { MessageIndex } from "../../../log/index/message_index.ts";
import { Search } from "../../../log/index/search.ts";
import type { JetStreamRequester } from "../../../protocols/nats/jetstream/requester.ts";
import type { Stream } from "../../jetstream/stream/stream.ts";
import { Feed } from "./feed.ts";
import type { HubStream } from "./origin.ts";

/** To halve a stretch down to one removal costs about as many bytes as to list this many messages. */
const LISTED_PER_REMOVAL = 48;

/** The offsets of the copy's messages that the hub no longer has, in no order. */
export async function findRemoved(
  hub: JetStreamRequester,
  origin: HubStream,
  filters: readonly string[],
  copy: Stream,
): Promise<number[]> {
  const { index } = copy, { firstSeq, lastSeq, messages } = origin, removed: number[] = [];
  index.walk(index.first, firstSeq - 1, (offset) => removed.push(offset) > 0);
  const hasNoHoles = messages === lastSeq - firstSeq + 1;
  const isEqual = filters.length === 0 && index.last === lastSeq &&
    index.messages - removed.length === messages;
  if (hasNoHoles || isEqual) return removed;
  for (const filter of filters.length > 0 ? filters.map((each) => [each]) : [[]]) {
    const sweep = new Sweep(hub, origin, filter, copy, removed);
    await sweep.search(Math.max(firstSeq, index.first), Math.min(lastSeq, index.last) + 1, 0);
  }
  return removed;
}

/**
 * A new consumer says how many messages the hub has from its start on. Where the copy has more, the
 * stretch is halved until it is worth listing. Counts only lead the way: the list is the proof.
 */
class Sweep {
  readonly #hub: JetStreamRequester;
  readonly #query: { origin: HubStream; filters: readonly string[]; headersOnly: true };
  readonly #copy: Stream;
  readonly #index: MessageIndex;
  readonly #search: Search;
  readonly #removed: number[];

  constructor(
    hub: JetStreamRequester,
    origin: HubStream,
    filters: readonly string[],
    copy: Stream,
    removed: number[],
  ) {
    this.#hub = hub;
    this.#query = { origin, filters, headersOnly: true };
    this.#copy = copy;
    this.#index = copy.index;
    this.#search = new Search(copy.index, filters.map(toWire));
    this.#removed = removed;
  }

  /** A surplus is how many more the copy has than the hub, from some offset to the very end. */
  async search(from: number, end: number, surplusAtEnd: number, known?: number): Promise<void> {
    const held = this.#search.count(from) - this.#search.count(end);
    if (held <= 0) return;
    const surplus = known ?? await this.#surplusFrom(from), gone = surplus - surplusAtEnd;
    if (gone <= 0) return;
    if (held - gone <= LISTED_PER_REMOVAL * gone) return await this.#list(from, end);
    const middle = Math.floor((from + end) / 2), atMiddle = await this.#surplusFrom(middle);
    await this.search(from, middle, atMiddle, surplus);
    await this.search(middle, end, surplusAtEnd, atMiddle);
  }

  async #surplusFrom(from: number): Promise<number> {
    using feed = await Feed.open(this.#hub, { ...this.#query, from });
    await this.#copy.storage.settled();
    return this.#search.count(from) - feed.pending;
  }

  async #list(from: number, end: number): Promise<void> {
    using feed = await Feed.open(this.#hub, { ...this.#query, from });
    const noteGone = (before: number): void => {
      this.#index.walk(from, Math.min(before, end) - 1, (offset, subject) => {
        if (this.#search.matches(subject)) this.#removed.push(offset);
        return true;
      });
      from = before + 1;
    };
    const isDone = (): boolean => from >= end || feed.pending === 0;
    const never = new Promise<void>(() => {});
    feed.start({
      take: (_, { seq }) => noteGone(seq),
      congestion: () => isDone() ? never : undefined,
    });
    await pauseUntil(isDone, this.#hub.signal);
    noteGone(end);
  }
}
