import { RelayError } from "../../core/message/errors.ts";
import { yieldToEventLoop } from "../../core/time/waiting.ts";
import type { Chain } from "../chain.ts";
import { compact } from "../compaction.ts";
import type { LogContext } from "../context.ts";
import type { Upkeep } from "../housekeeper.ts";
import { type Place, scan } from "../scan.ts";
import type { Segment } from "../segment.ts";
import type { Writer } from "../writer.ts";
import { IndexSieve } from "./index_sieve.ts";
import { Journal } from "./journal.ts";
import { type IndexEvents, type Measures, MessageIndex } from "./message_index.ts";
import type { ReadCache } from "./read_cache.ts";
import { Retention } from "./retention.ts";

export interface IndexOptions extends Measures {
  readonly cache: ReadCache;
  /** False for a log in memory, which needs no journal and no table files. */
  readonly isDurable: boolean;
  /** It is not opened if its subjects need more memory than this. */
  readonly maxBytes?: number;
}

/** What an index needs of its log. */
interface LogParts {
  readonly log: LogContext;
  readonly chain: Chain;
  readonly writer: Writer;
  /** Says that there will be housekeeping to do, and asks for it now. */
  stir(): void;
  tidy(): void;
}

/** A log whose messages can be found by subject, and removed one by one. */
export class IndexedLog implements Upkeep {
  readonly index: MessageIndex;
  readonly journal: Journal;
  readonly retention: Retention;
  /** Hears of removals, whatever their cause, and of the end of each round of housekeeping. */
  listener: Omit<IndexEvents, "sealed"> & { tidied?(): void } | undefined = undefined;

  readonly #parts: LogParts;
  readonly #isDurable: boolean;
  #firstAtLastRound = 0;

  /** Call it while no segment can be removed or replaced. */
  static async open(parts: LogParts, options: IndexOptions): Promise<IndexedLog> {
    const { log, chain, writer } = parts;
    const index = new MessageIndex(log, chain, options.cache, options);
    const journal = new Journal(index, options.isDurable);
    try {
      const repeatRemovals = await journal.read();
      const checkSize = (): void => {
        log.checkOpen();
        if (index.subjects.memoryBytes <= (options.maxBytes ?? Infinity)) return;
        const why = `Log "${log.name}" has too many subjects to be indexed`;
        throw new RelayError("buffer_full", `${why}: split it, or raise limits.memory`);
      };
      let filled: Place | undefined;
      const fillAll = async (): Promise<void> => {
        for (let i = Math.max(index.tables.length - 1, 0); i < chain.segments.length; i++) {
          const segment = chain.segments[i];
          if (i === index.tables.length) filled = index.adopt(segment) ? undefined : segment.start;
          if (filled) filled = await fill(index, segment, filled, checkSize);
          else if (i % 16 === 15) await yieldToEventLoop();
          checkSize();
        }
      };
      await fillAll();
      // Only for what was written meanwhile do publishers wait.
      return await writer.pause(async () => {
        await fillAll();
        index.catchUp();
        index.advanced();
        repeatRemovals();
        return new IndexedLog(parts, index, journal, options.isDurable);
      });
    } catch (error) {
      index.close();
      await journal.close();
      throw error;
    }
  }

  private constructor(parts: LogParts, index: MessageIndex, journal: Journal, isDurable: boolean) {
    this.#parts = parts;
    this.index = parts.chain.observer = index;
    this.journal = journal;
    this.retention = new Retention(index);
    this.#isDurable = isDurable;
    index.events = {
      removed: (offset, subject) => {
        journal.noteRemoved(offset);
        parts.stir();
        this.listener?.removed(offset, subject);
      },
      clearing: () => {
        journal.touch();
        parts.stir();
        this.listener?.clearing();
      },
      sealed: parts.tidy,
    };
  }

  /** Removes a message now, and its bytes from the disk within seconds. False if there is none. */
  erase(offset: number): boolean {
    if (!this.index.remove(offset)) return false;
    this.journal.erasing.add(offset);
    return true;
  }

  async settle(): Promise<number> {
    const { first, subjects } = this.index;
    subjects.sweep();
    // On a full disk the journal cannot be written until something has been deleted.
    await this.journal.sync().catch(() => {});
    return first;
  }

  async compact(): Promise<void> {
    const { log, chain, writer } = this.#parts, { index, journal } = this;
    const erasing = [...journal.erasing];
    const sieve = new IndexSieve(index, journal, index.first !== this.#firstAtLastRound);
    this.#firstAtLastRound = index.first;
    // The hub may be owed what the site has purged.
    if (log.settings.owed || log.closing) return;
    if (sieve.isWorthRewriting(index.tables.at(-1)!)) await writer.seal();
    if (index.tables.slice(0, -1).some((table) => sieve.isWorthRewriting(table))) {
      await compact(log, chain, sieve);
    }
    for (const offset of erasing) journal.erasing.delete(offset);
    if (erasing.length > 0) journal.touch();
  }

  async save(): Promise<void> {
    const { index, journal } = this;
    for (const table of this.#isDurable ? index.tables.slice(0, -1) : []) {
      // Its file would not say that a message in it has yet to replace others.
      if (table.isSaved || index.replacers.length > 0) continue;
      await table.save(() => {
        if (journal.cursors.size > 0) journal.touch();
        return journal.sync();
      });
    }
    this.listener?.tidied?.();
  }

  async close(): Promise<void> {
    this.retention.close();
    await this.save().catch(() => {}); // The next start can make the tables.
    await this.journal.close();
    this.index.close();
  }
}

/** Adds a segment's records from `start` on, and tells where they end. */
function fill(
  index: MessageIndex,
  segment: Segment,
  start: Place,
  betweenChunks: () => void,
): Promise<Place> {
  let chunk: Uint8Array | undefined;
  return scan(index.log, segment, start, ({ words }, position, at) => {
    if (chunk?.buffer !== words.buffer) chunk = new Uint8Array(words.buffer);
    index.addRecord(chunk, words, at, position);
    return true;
  }, { betweenChunks });
}
