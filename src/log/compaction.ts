import { expandEnvelope } from "../core/message/batch/expansion.ts";
import { type EnvelopeHeader, inspectEnvelope } from "../core/message/batch/format.ts";
import { Block } from "../core/message/block.ts";
import { RelayError } from "../core/message/errors.ts";
import { NO_TEXT } from "../core/message/text.ts";
import { TEMPORARY } from "../io/storage/directory.ts";
import type { Chain } from "./chain.ts";
import type { LogContext } from "./context.ts";
import { putRecord, type StoredRecord } from "./format.ts";
import { Latest, subjectOf, type Tally } from "./latest.ts";
import { scan } from "./scan.ts";
import { Segment } from "./segment.ts";
import { FROM_HUB } from "./types.ts";

/** An envelope stays whole if its surviving messages would take this much more without it. */
const MAX_GROWTH_BYTES = 64 << 10;
/** After this much expanding, compaction lets the event loop run. */
const EXPANDED_BYTES_PER_TURN = 1 << 20;

/** One pass over the sealed segments, which drops the messages that later ones have replaced. */
export class Compaction {
  readonly #log: LogContext;
  readonly #chain: Chain;
  readonly #latest: Latest;
  readonly #kept = new Block(0);
  #removed = 0;
  #expandedBytes = 0;

  constructor(log: LogContext, chain: Chain) {
    this.#log = log;
    this.#chain = chain;
    this.#latest = new Latest(log.settings.compactionBytes);
  }

  /** It is safe to interrupt anywhere, and rejects once the log is closing. */
  async run(sealed: readonly Segment[]): Promise<void> {
    const tallies: Tally[] = [];
    for (const segment of sealed) tallies.push(await this.#tally(segment));
    if (this.#latest.overflowed) {
      this.#log.report("warn", "A log has too many subjects to compact them all; split it");
    }
    // Neighbours that have shrunk are merged, or the files would grow in number for ever.
    for (let start = 0, end = 1; start < sealed.length; start = end++) {
      let bytes = tallies[start].liveBytes;
      while (end < sealed.length) {
        bytes += tallies[end].liveBytes;
        if (bytes > this.#log.settings.segmentBytes) break;
        end++;
      }
      if (end - start > 1 || tallies[start].hasReplaced) {
        await this.#merge(sealed.slice(start, end));
      }
    }
  }

  async #tally(segment: Segment): Promise<Tally> {
    const tally: Tally = { liveBytes: 0, hasReplaced: false };
    await scan(this.#log, segment, this.#chain.startOf(segment), (record) => {
      const { offset, size, count } = record, subjects = headerOf(record)?.subjects;
      if (!subjects) this.#latest.note(record, offset, size, tally);
      else if (count > subjects.length) tally.hasReplaced = true;
      for (const subject of subjects ?? []) {
        this.#latest.note(subjectOf(subject), offset, size / subjects!.length, tally);
      }
      return true;
    }, { betweenChunks: () => this.#checkOpen() });
    return tally;
  }

  async #merge(old: readonly Segment[]): Promise<void> {
    const log = this.#log, chain = this.#chain, kept = this.#kept;
    const merged = new Segment(log, old[0].base, old.at(-1)!.end);
    this.#removed = 0;
    await log.folder.prepare(merged.name + TEMPORARY, async (file) => {
      const flush = async (): Promise<void> => {
        this.#checkOpen();
        await file.write(kept.view());
        merged.extend(kept.words, 0, kept.length);
        kept.length = this.#expandedBytes = 0;
      };
      const sift = (record: StoredRecord): boolean => {
        if (this.#expandedBytes >= EXPANDED_BYTES_PER_TURN) return false;
        this.#sift(record);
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
    });
    await chain.swap(old, merged);
    log.counters.compacted += this.#removed;
    await chain.advance({ offset: chain.firstOffset }); // The oldest record may be another now.
    await chain.sweep();
  }

  #sift(record: StoredRecord): void {
    const header = headerOf(record);
    if (header) this.#siftEnvelope(record, header);
    else if (this.#latest.replaces(record, record.offset)) this.#removed++;
    else record.copyTo(this.#kept);
  }

  /** An envelope is opened only if some of its messages are replaced, and others are not. */
  #siftEnvelope(record: StoredRecord, header: EnvelopeHeader): void {
    const live = header.subjects.map((text) =>
      !this.#latest.replaces(subjectOf(text), record.offset)
    );
    const liveCount = live.filter(Boolean).length;
    const survivors = liveCount === 0
      ? 0
      : liveCount < record.count && this.#split(record, header, live);
    if (survivors === false) record.copyTo(this.#kept);
    else this.#removed += record.count - survivors;
  }

  /** Keeps the last message on each live subject as a plain record. False if it had better not. */
  #split(record: StoredRecord, header: EnvelopeHeader, live: boolean[]): number | false {
    this.#log.counters.compactionExpansions++;
    this.#expandedBytes += header.expandedBytes;
    const expansion = unlessBad(() => expandEnvelope(record.payload, header));
    if (!expansion) return false;
    const kept = this.#kept, start = kept.length, { marker } = this.#log.identity;
    const lastOffsets: number[] = [], flags = record.fromHub ? FROM_HUB : 0;
    let offset = record.offset, survivors = 0;
    expansion.forEach((_message, subject) => lastOffsets[subject] = offset++);
    offset = record.offset;
    expansion.forEach((message, subject) => {
      if (live[subject] && lastOffsets[subject] === offset) {
        putRecord(kept, marker, message, offset, 1, record.time, flags, NO_TEXT);
        survivors++;
      }
      offset++;
    });
    if (kept.length - start <= record.size + MAX_GROWTH_BYTES) return survivors;
    kept.length = start;
    return false;
  }

  #checkOpen(): void {
    if (this.#log.closing) throw new RelayError("closed", "The log is closing");
  }
}

function headerOf(record: StoredRecord): EnvelopeHeader | undefined {
  return record.isEnvelope ? inspectEnvelope(record.payload) : undefined;
}

/** Envelopes are stored unopened, so one may prove not to expand. Its readers are told so. */
function unlessBad<T>(open: () => T): T | undefined {
  try {
    return open();
  } catch (error) {
    if (error instanceof RelayError && error.code === "bad_batch") return undefined;
    throw error;
  }
}
