import { toWire } from "../../../core/message/text.ts";
import { pauseUntil } from "../../../core/time/waiting.ts";
import type { MessageIndex } from "../../../log/index/message_index.ts";
import { Search } from "../../../log/index/search.ts";
import type { JetStreamRequester } from "../../../protocols/nats/jetstream/requester.ts";
import { Feed } from "./feed.ts";
import type { HubStream } from "./origin.ts";

/** To halve a stretch down to one removal costs about as many bytes as to list this many messages. */
const LISTED_PER_REMOVAL = 48;
/** A count that a write has blurred is taken again, up to this often in all. */
const MAX_COUNTS = 3;
/** Stretches that are searched at once, which saves round trips. */
const MAX_LANES = 4;

interface Sides {
  readonly hub: JetStreamRequester;
  readonly origin: HubStream;
  readonly index: MessageIndex;
  /** Resolves once the index has what the hub had at the call. */
  catchUp(): Promise<void>;
}

/** How many more messages the copy has than the hub, from some offset to the very end. */
interface Surplus {
  readonly least: number;
  readonly most: number;
}

const NONE: Surplus = { least: 0, most: 0 };

/** The offsets of the copy's messages that the hub has removed without a word, in no order. */
export async function findRemoved(sides: Sides, filters: readonly string[]): Promise<number[]> {
  const { index, origin: { firstSeq, lastSeq, messages } } = sides, removed: number[] = [];
  index.walk(index.first, firstSeq - 1, (offset) => removed.push(offset) > 0);
  const hasNoHoles = messages === lastSeq - firstSeq + 1;
  const isEqual = filters.length === 0 && index.last === lastSeq &&
    index.messages - removed.length === messages;
  if (hasNoHoles || isEqual) return removed;
  for (const filter of filters.length > 0 ? filters.map((each) => [each]) : [[]]) {
    const [from, end] = [Math.max(firstSeq, index.first), Math.min(lastSeq, index.last) + 1];
    await new Sweep(sides, filter, removed).search(from, end, NONE);
  }
  return removed;
}

/**
 * A new consumer says how many messages the hub has from its start on. Where the copy may have
 * more, the stretch is halved until it is worth listing. Counts lead the way; the list is the proof.
 */
class Sweep {
  readonly #sides: Sides;
  readonly #filters: readonly string[];
  readonly #search: Search;
  readonly #removed: number[];
  #lanes = 1;

  constructor(sides: Sides, filters: readonly string[], removed: number[]) {
    this.#sides = sides;
    this.#filters = filters;
    this.#search = new Search(sides.index, filters.map(toWire));
    this.#removed = removed;
  }

  async search(from: number, end: number, atEnd: Surplus, atStart?: Surplus): Promise<void> {
    const held = this.#search.count(from) - this.#search.count(end);
    if (held <= 0) return;
    atStart ??= await this.#surplusFrom(from);
    const gone = atStart.most - atEnd.least;
    if (gone <= 0) return;
    if (held - gone <= LISTED_PER_REMOVAL * gone) return await this.#list(from, end);
    const middle = Math.floor((from + end) / 2), atMiddle = await this.#surplusFrom(middle);
    const halves = [
      () => this.search(from, middle, atMiddle, atStart),
      () => this.search(middle, end, atEnd, atMiddle),
    ];
    const bothHaveSome = atStart.most > atMiddle.least && atMiddle.most > atEnd.least;
    if (bothHaveSome && this.#lanes < MAX_LANES) {
      this.#lanes++;
      await Promise.all(halves.map((half) => half()));
      this.#lanes--;
    } else for (const half of halves) await half();
  }

  /** The hub counts at some moment between our two counts, and a write can only raise them. */
  async #surplusFrom(from: number): Promise<Surplus> {
    let least = 0, most = Infinity;
    for (let i = 0; i < MAX_COUNTS && least < most; i++) {
      const before = this.#search.count(from);
      using feed = await this.#open(from);
      await this.#sides.catchUp();
      least = Math.max(least, before - feed.pending);
      most = Math.min(most, this.#search.count(from) - feed.pending);
    }
    // They cross where the copy lacks something, as when its own limits have removed it.
    return { least: Math.min(least, most), most };
  }

  async #list(from: number, end: number): Promise<void> {
    using feed = await this.#open(from);
    const { hub, index } = this.#sides, never = new Promise<void>(() => {});
    const noteGone = (before: number): void => {
      index.walk(from, Math.min(before, end) - 1, (offset, subject) => {
        if (this.#search.matches(subject)) this.#removed.push(offset);
        return true;
      });
      from = before + 1;
    };
    const isDone = (): boolean => from >= end || feed.pending === 0;
    feed.start({
      take: (_, { seq }) => noteGone(seq),
      congestion: () => isDone() ? never : undefined,
    });
    await pauseUntil(isDone, hub.signal);
    noteGone(end);
  }

  #open(from: number): Promise<Feed> {
    const { hub, origin } = this.#sides;
    return Feed.open(hub, { origin, filters: this.#filters, from, headersOnly: true });
  }
}
