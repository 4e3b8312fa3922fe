import { inspectEnvelope } from "../../../core/message/batch/format.ts";
import { describe, RelayError } from "../../../core/message/errors.ts";
import type { WireText } from "../../../core/message/text.ts";
import type { ReadResult } from "../../../log/chain.ts";
import type { LogStorage } from "../../../log/log.ts";
import { type Entry, NO_BYTES, openEnvelope, subjectDefect } from "./entry.ts";

/** With one opened envelope and one flight, this is all of a backlog that is ever in memory. */
export const CHUNK_BYTES = 512 << 10;

const MAX_CLEARED_SUBJECTS = 1024;

/** What forwarding needs of a log. */
export type ForwardedLog = Pick<
  LogStorage,
  | "name"
  | "epoch"
  | "firstOffset"
  | "lastOffset"
  | "read"
  | "waitFor"
  | "release"
  | "saveNote"
  | "loadNote"
  | "backlog"
  | "stats"
>;

/** The offsets from `first` to `last`. Some may have no record. */
export interface Chunk {
  readonly first: number;
  readonly last: number;
  readonly read: ReadResult;
}

/** Reads a log as the entries that are to leave the site. */
export class Backlog {
  /** Messages that the site's own filters kept back. */
  withheld = 0;
  readonly #log: ForwardedLog;
  readonly #mayLeave: (subject: WireText) => boolean;
  /** Subjects that may go. Their messages share one string, which a flight can keep for free. */
  readonly #cleared = new Map<WireText, WireText>();
  /** An offset is read again after a failure, but counted once. */
  #countedUpTo = 0;

  constructor(log: ForwardedLog, mayLeave: (subject: WireText) => boolean) {
    this.#log = log;
    this.#mayLeave = mayLeave;
  }

  /** The next chunk past `offset` and up to `limit`. The log has reported whatever it dropped. */
  async chunkAfter(offset: number, limit: number): Promise<Chunk> {
    while (true) {
      const first = Math.max(offset + 1, this.#log.firstOffset);
      try {
        const read = await this.#log.read(first, CHUNK_BYTES);
        return { first, last: Math.min(read.next - 1, limit), read };
      } catch (error) {
        if (!(error instanceof RelayError && error.code === "offset_expired")) throw error;
      }
    }
  }

  /** Every message past `offset` and up to `limit`. */
  async *between(offset: number, limit: number): AsyncGenerator<Entry> {
    while (offset < Math.min(limit, this.#log.lastOffset)) {
      const chunk = await this.chunkAfter(offset, limit);
      yield* this.entriesOf(chunk);
      offset = chunk.last;
    }
  }

  /** A compressed envelope stays whole, as one entry with a `last`, if `mayStayWhole` agrees. */
  *entriesOf(chunk: Chunk, mayStayWhole?: (envelope: Entry) => boolean): Generator<Entry> {
    for (const record of chunk.read.each()) {
      if (record.fromHub || record.offset > chunk.last) continue;
      const { offset, time, subject: spelled, headers, payload } = record;
      const subject = this.#cleared.get(spelled) ?? spelled;
      let entries: Entry[] = [{ offset, time, subject, headers, payload }];
      if (record.isEnvelope) {
        const whole = { ...entries[0], headers: NO_BYTES, last: offset + record.count - 1 };
        try {
          if (mayStayWhole?.(whole) && this.#isAllLeaving(whole, chunk)) {
            yield whole;
            continue;
          }
          entries = openEnvelope(payload).map((each, i) => ({ ...each, offset: offset + i, time }));
        } catch (error) {
          yield { ...whole, defect: describe(error) };
          continue;
        }
      }
      for (const entry of entries) {
        if (entry.offset < chunk.first || entry.offset > chunk.last) continue;
        if (this.#cleared.has(entry.subject)) yield entry;
        else if (!this.#mayLeave(entry.subject)) this.#withhold(entry);
        else {
          const defect = subjectDefect(entry.subject);
          if (!defect && this.#cleared.size < MAX_CLEARED_SUBJECTS) {
            this.#cleared.set(entry.subject, entry.subject);
          }
          yield defect ? { ...entry, defect } : entry;
        }
      }
    }
  }

  #isAllLeaving({ offset, last, payload }: Entry, chunk: Chunk): boolean {
    const { codec, subjects } = inspectEnvelope(payload);
    return codec !== undefined && offset >= chunk.first && last! <= chunk.last &&
      subjects.every((subject) => this.#mayLeave(subject) && !subjectDefect(subject));
  }

  #withhold({ offset }: Entry): void {
    if (offset > this.#countedUpTo) this.withheld++;
    this.#countedUpTo = Math.max(this.#countedUpTo, offset);
  }
}
