import type { Sieve, Survivors, Tally } from "../compaction.ts";
import type { StoredRecord } from "../format.ts";
import type { Segment } from "../segment.ts";
import type { Journal } from "./journal.ts";
import type { MessageIndex } from "./message_index.ts";
import type { Table } from "./table.ts";

/** Less waste than this is not worth a rewrite. */
const MIN_WASTED_BYTES = 256 << 10;

/** Keeps the messages that the index still has. */
export class IndexSieve implements Sieve {
  readonly mergeBytes: number;

  readonly #index: MessageIndex;
  readonly #journal: Journal;
  readonly #isDraining: boolean;

  /** If the log `isDraining` from its oldest end, its first segment will soon go by itself. */
  constructor(index: MessageIndex, journal: Journal, isDraining: boolean) {
    this.#index = index;
    this.#journal = journal;
    this.#isDraining = isDraining;
    this.mergeBytes = index.log.settings.segmentBytes / 4;
  }

  isWorthRewriting(table: Table): boolean {
    const { bytes, liveBytes, live, segment: { base, end } } = table, { tables } = this.#index;
    if (this.#erasesIn(base, end)) return true;
    if (this.#isDraining && table === tables[0]) return false;
    if (live === 0 && table !== tables.at(-1)) return bytes > 0;
    return bytes - liveBytes > Math.max(liveBytes, Math.min(MIN_WASTED_BYTES, this.mergeBytes));
  }

  tally(sealed: readonly Segment[]): Promise<Tally[]> {
    return Promise.resolve(sealed.map((_, i) => {
      const table = this.#index.tables[i];
      return { liveBytes: table.liveBytes, isWorthRewriting: this.isWorthRewriting(table) };
    }));
  }

  keeps({ offset }: StoredRecord): boolean {
    return this.#index.has(offset);
  }

  survivorsOf({ offset, count }: StoredRecord): Survivors {
    const offsets = new Set<number>();
    for (let at = offset; at < offset + count; at++) if (this.#index.has(at)) offsets.add(at);
    const mustSplit = this.#erasesIn(offset, offset + count);
    return { count: offsets.size, mustSplit, offsets: () => offsets };
  }

  /** A dropped message may be all that says, after a crash, that it had replaced others. */
  confirm(): Promise<void> {
    return this.#journal.sync();
  }

  #erasesIn(start: number, end: number): boolean {
    return this.#journal.erasing.values().some((offset) => offset >= start && offset < end);
  }
}
