import { Buffer } from "node:buffer";
import { type EnvelopeHeader, inspectEnvelope } from "../core/message/batch/format.ts";
import { wordsOf } from "../core/message/block.ts";
import { NOT_FOUND, SubjectIndex } from "../core/message/subject_index.ts";
import type { WireText } from "../core/message/text.ts";
import type { Chain } from "./chain.ts";
import type { Sieve, Survivors, Tally } from "./compaction.ts";
import type { LogContext } from "./context.ts";
import type { StoredRecord } from "./format.ts";
import { scan } from "./scan.ts";
import type { Segment } from "./segment.ts";

/** Subjects past this count, or past the memory for them, are not compacted. */
const MAX_SUBJECTS = 1_000_000, ENTRY_BYTES = 40;

/** A subject, as a record has it. */
type Subject = Pick<StoredRecord, "words" | "subjectStart" | "subjectEnd">;

function subjectOf(text: WireText): Subject {
  return { words: wordsOf(Buffer.from(text, "latin1")), subjectStart: 0, subjectEnd: text.length };
}

/** Keeps the latest message of each subject. */
export class LatestSieve implements Sieve {
  readonly mergeBytes: number;

  readonly #log: LogContext;
  readonly #chain: Chain;
  readonly #index = new SubjectIndex();
  /** For each subject: its latest record's offset, share of bytes, and segment's tally. */
  readonly #offsets: number[] = [];
  readonly #bytes: number[] = [];
  readonly #tallies: Tally[] = [];
  #overflowed = false;

  constructor(log: LogContext, chain: Chain) {
    this.#log = log;
    this.#chain = chain;
    this.mergeBytes = log.settings.segmentBytes;
  }

  async tally(sealed: readonly Segment[]): Promise<Tally[]> {
    const tallies: Tally[] = [];
    for (const segment of sealed) tallies.push(await this.#tallyOne(segment));
    if (this.#overflowed) {
      this.#log.report("warn", "A log has too many subjects to compact them all; split it");
    }
    return tallies;
  }

  keeps(record: StoredRecord): boolean {
    return this.#isLatest(record, record.offset);
  }

  survivorsOf({ offset }: StoredRecord, { subjects }: EnvelopeHeader): Survivors {
    const live = subjects.map((text) => this.#isLatest(subjectOf(text), offset));
    return {
      count: live.filter(Boolean).length,
      mustSplit: false,
      offsets(expansion): Set<number> {
        const lastOffsets: number[] = [];
        let next = offset;
        expansion.forEach((_message, subject) => lastOffsets[subject] = next++);
        return new Set(lastOffsets.filter((_, subject) => live[subject]));
      },
    };
  }

  async #tallyOne(segment: Segment): Promise<Tally> {
    const tally: Tally = { liveBytes: 0, isWorthRewriting: false };
    await scan(this.#log, segment, this.#chain.startOf(segment), (record) => {
      const { offset, size, count } = record;
      const subjects = record.isEnvelope ? inspectEnvelope(record.payload).subjects : undefined;
      if (!subjects) this.#note(record, offset, size, tally);
      else if (count > subjects.length) tally.isWorthRewriting = true;
      for (const subject of subjects ?? []) {
        this.#note(subjectOf(subject), offset, size / subjects!.length, tally);
      }
      return true;
    }, { betweenChunks: () => this.#log.checkOpen() });
    return tally;
  }

  #note(subject: Subject, offset: number, bytes: number, tally: Tally): void {
    const index = this.#index, { words, subjectStart, subjectEnd } = subject;
    const { compactionBytes } = this.#log.settings;
    let id = index.find(words, subjectStart, subjectEnd);
    tally.liveBytes += bytes;
    if (id !== NOT_FOUND) {
      this.#tallies[id].liveBytes -= this.#bytes[id];
      this.#tallies[id].isWorthRewriting = true;
    } else if (
      index.size < MAX_SUBJECTS && ENTRY_BYTES * index.size + 2 * index.keyBytes < compactionBytes
    ) {
      id = index.add(words, subjectStart, subjectEnd);
    } else {
      this.#overflowed = true;
      return;
    }
    this.#offsets[id] = offset;
    this.#bytes[id] = bytes;
    this.#tallies[id] = tally;
  }

  /** Whether no record after the one at `offset` has the subject. */
  #isLatest({ words, subjectStart, subjectEnd }: Subject, offset: number): boolean {
    const id = this.#index.find(words, subjectStart, subjectEnd);
    return id === NOT_FOUND || this.#offsets[id] <= offset;
  }
}
