import { expandEnvelope, type Expansion } from "../core/message/batch/expansion.ts";
import { type EnvelopeHeader, inspectEnvelope } from "../core/message/batch/format.ts";
import { Block } from "../core/message/block.ts";
import { RelayError } from "../core/message/errors.ts";
import { NO_TEXT } from "../core/message/text.ts";
import { TEMPORARY } from "../io/storage/directory.ts";
import type { Chain } from "./chain.ts";
import type { LogContext } from "./context.ts";
import { countAt, ENVELOPE, offsetAt, putRecord, sizeAt, type StoredRecord } from "./format.ts";
import { scan } from "./scan.ts";
import { Segment } from "./segment.ts";

/** An envelope stays whole if its surviving messages would take this much more without it. */
const MAX_GROWTH_BYTES = 64 << 10;
/** After this much expanding, compaction lets the event loop run. */
const EXPANDED_BYTES_PER_TURN = 1 << 20;

/** What compaction learns of a segment before it rewrites any. */
export interface Tally {
  /** Roughly what would be left of it. */
  liveBytes: number;
  isWorthRewriting: boolean;
}

/** Which messages of an envelope survive, given how to open it. */
export interface Survivors {
  /** At least this many, and 0 only if none does. */
  readonly count: number;
  /** Whether the others must not stay on disk, whatever that costs. */
  readonly mustSplit: boolean;
  offsets(expansion: Expansion): Set<number>;
}

/** Says which messages a compaction keeps. */
export interface Sieve {
  /** Neighbours are merged while what is left of them fits in this. */
  readonly mergeBytes: number;
  tally(sealed: readonly Segment[]): Promise<Tally[]>;
  keeps(record: StoredRecord): boolean;
  survivorsOf(envelope: StoredRecord, header: EnvelopeHeader): Survivors;
  /** Awaited before what was dropped is gone for good. */
  confirm?(): Promise<void>;
}

/** One pass over the sealed segments. It is safe to interrupt, and rejects once the log is closing. */
export async function compact(log: LogContext, chain: Chain, sieve: Sieve): Promise<void> {
  const sealed = chain.segments.slice(0, -1), tallies = await sieve.tally(sealed);
  // Neighbours that have shrunk are merged, or the files would grow in number for ever.
  for (let start = 0, end = 1; start < sealed.length; start = end++) {
    let bytes = tallies[start].liveBytes;
    while (end < sealed.length && (bytes += tallies[end].liveBytes) <= sieve.mergeBytes) end++;
    if (end - start > 1 || tallies[start].isWorthRewriting) {
      await new Merge(log, chain, sieve).run(sealed.slice(start, end));
    }
  }
}

/** Writes what survives of some neighbouring segments into one. */
class Merge {
  readonly #log: LogContext;
  readonly #chain: Chain;
  readonly #sieve: Sieve;
  readonly #kept = new Block(0);
  #removed = 0;
  #expandedBytes = 0;

  constructor(log: LogContext, chain: Chain, sieve: Sieve) {
    this.#log = log;
    this.#chain = chain;
    this.#sieve = sieve;
  }

  async run(old: readonly Segment[]): Promise<void> {
    const log = this.#log, chain = this.#chain, kept = this.#kept;
    const merged = new Segment(log, old[0].base, old.at(-1)!.end), placements: number[] = [];
    await log.folder.prepare(merged.name + TEMPORARY, async (file) => {
      const flush = async (): Promise<void> => {
        const { words, length } = kept;
        log.checkOpen();
        await file.write(kept.view());
        for (let at = 0; chain.observer && at < length; at += sizeAt(words, at)) {
          placements.push(offsetAt(words, at), countAt(words, at), merged.size + at);
        }
        merged.extend(words, 0, length);
        kept.length = this.#expandedBytes = 0;
      };
      const sift = (record: StoredRecord): boolean => {
        if (this.#expandedBytes >= EXPANDED_BYTES_PER_TURN) return false;
        if (record.isEnvelope) this.#siftEnvelope(record);
        else if (this.#sieve.keeps(record)) record.copyTo(kept);
        else this.#removed++;
        return true;
      };
      await file.write(merged.header());
      for (const segment of old) {
        let place = chain.startOf(segment);
        do place = await scan(log, segment, place, sift, { betweenChunks: flush }); while (
          place.time !== undefined
        );
      }
      await flush();
      await this.#sieve.confirm?.();
    });
    await chain.swap(old, merged, placements);
    log.counters.compacted += this.#removed;
    await chain.advance({ offset: chain.firstOffset }); // The oldest record may be another now.
    await chain.sweep();
  }

  /** An envelope is opened only if some of its messages survive, and others do not. */
  #siftEnvelope(record: StoredRecord): void {
    const header = inspectEnvelope(record.payload);
    const survivors = this.#sieve.survivorsOf(record, header), { count } = survivors;
    const left = count === 0 ? 0 : count < record.count && this.#split(record, header, survivors);
    if (left === false) record.copyTo(this.#kept);
    else this.#removed += record.count - left;
  }

  /** Keeps the survivors as plain records, and counts them. False if it had better not. */
  #split(record: StoredRecord, header: EnvelopeHeader, survivors: Survivors): number | false {
    this.#log.counters.compactionExpansions++;
    this.#expandedBytes += header.expandedBytes;
    const expansion = unlessBad(() => expandEnvelope(record.payload, header));
    if (!expansion) return false;
    const kept = this.#kept, start = kept.length, { marker } = this.#log.identity;
    const offsets = survivors.offsets(expansion), flags = record.flags & ~ENVELOPE;
    let offset = record.offset;
    expansion.forEach((message) => {
      if (offsets.has(offset)) {
        putRecord(kept, marker, message, offset, 1, record.time, flags, NO_TEXT);
      }
      offset++;
    });
    const isSmall = kept.length - start <= record.size + MAX_GROWTH_BYTES;
    if (isSmall || survivors.mustSplit) return offsets.size;
    kept.length = start;
    return false;
  }
}

/** Envelopes are stored unopened, so one may prove not to expand. Its readers are told so. */
export function unlessBad<T>(open: () => T): T | undefined {
  try {
    return open();
  } catch (error) {
    if (error instanceof RelayError && error.code === "bad_batch") return undefined;
    throw error;
  }
}
