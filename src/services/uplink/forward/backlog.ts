import { inspectEnvelope } from "../../../core/message/batch/format.ts";
import { withSubjects } from "../../../core/message/batch/renaming.ts";
import { describe, RelayError } from "../../../core/message/errors.ts";
import { matches } from "../../../core/message/subject.ts";
import type { WireText } from "../../../core/message/text.ts";
import type { ReadResult } from "../../../log/chain.ts";
import type { StoredRecord } from "../../../log/format.ts";
import type { LogStorage } from "../../../log/log.ts";
import type { PurgeRange } from "../../../log/purge.ts";
import type { Uplink } from "../link/uplink.ts";
import { type Entry, NO_BYTES, openEnvelope, subjectDefect } from "./entry.ts";
import type { Purged } from "./purged.ts";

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
  /** The offsets of the messages that `changesOnly` does not send. */
  readonly leftOut?: ReadonlySet<number>;
}

type Exit = Pick<Uplink, "mayLeave" | "atHub">;

/** Reads a log as the entries that are to leave the site, with subjects as the hub spells them. */
export class Backlog {
  /** Messages that the site's own filters kept back. */
  withheld = 0;
  readonly #log: ForwardedLog;
  readonly #link: Exit;
  readonly #purged: Purged;
  /** Subjects that may go, and their one string at the hub, which a flight can keep for free. */
  readonly #cleared = new Map<WireText, WireText>();
  /** An offset is read again after a failure, but counted once. */
  #countedUpTo: number;

  constructor(log: ForwardedLog, link: Exit, confirmed: number, purged: Purged) {
    this.#purged = purged;
    this.#countedUpTo = confirmed;
    this.#log = log;
    this.#link = link;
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

  /** How many messages of `range` past `offset` are still to leave, or to be judged for that. */
  async count(
    offset: number,
    { before, filter }: PurgeRange,
    signal: AbortSignal,
  ): Promise<number> {
    let count = 0;
    while (offset < before - 1) {
      signal.throwIfAborted();
      const { first, last, read } = await this.chunkAfter(offset, before - 1);
      for (const record of read.each()) {
        if (!record.fromHub) count += this.#countIn(record, first, last, filter);
      }
      read.free();
      offset = last;
    }
    return count;
  }

  #countIn(record: StoredRecord, first: number, last: number, filter?: WireText): number {
    const { offset } = record;
    const start = Math.max(offset, first), end = Math.min(offset + record.count, last + 1);
    if (start >= end) return 0;
    if (filter === undefined && start >= this.#purged.end) return end - start;
    let subjects = [record.subject];
    try {
      if (record.isEnvelope) subjects = openEnvelope(record.payload).map(({ subject }) => subject);
    } catch {
      // A batch that does not open has no subjects to go by, and is set aside in its turn.
      return filter === undefined ? end - start : 0;
    }
    return subjects.slice(start - offset, end - offset).filter((subject, i) =>
      (filter === undefined || matches(filter, subject)) && !this.#purged.has(start + i, subject)
    ).length;
  }

  /** A compressed envelope stays whole, as one entry with a `last`, if `mayStayWhole` agrees. */
  *entriesOf(chunk: Chunk, mayStayWhole?: (envelope: Entry) => boolean): Generator<Entry> {
    for (const record of chunk.read.each()) {
      if (record.fromHub || record.offset > chunk.last) continue;
      const { offset, time, subject, headers, payload } = record;
      let entries: Entry[] = [{ offset, time, subject, headers, payload }];
      if (record.isEnvelope) {
        const stored = { ...entries[0], headers: NO_BYTES, last: offset + record.count - 1 };
        try {
          const whole = mayStayWhole && this.#leavingWhole(stored, chunk);
          if (whole && mayStayWhole(whole)) {
            yield whole;
            continue;
          }
          entries = openEnvelope(payload).map((each, i) => ({ ...each, offset: offset + i, time }));
        } catch (error) {
          yield { ...stored, defect: describe(error) };
          continue;
        }
      }
      for (const entry of entries) {
        if (entry.offset < chunk.first || entry.offset > chunk.last) continue;
        if (chunk.leftOut?.has(entry.offset)) continue;
        if (this.#purged.has(entry.offset, entry.subject)) continue;
        const leaving = this.#leaving(entry);
        if (leaving) yield leaving;
      }
    }
  }

  /** The entry in the hub's spelling, unless it is withheld. */
  #leaving(entry: Entry): Entry | undefined {
    const { offset, time, headers, payload } = entry;
    let subject = this.#cleared.get(entry.subject);
    if (subject === undefined) {
      if (!this.#link.mayLeave(entry.subject)) return void this.#withhold(entry);
      subject = this.#link.atHub(entry.subject);
      const defect = subjectDefect(subject);
      if (defect) return { ...entry, subject, defect };
      if (this.#cleared.size < MAX_CLEARED_SUBJECTS) this.#cleared.set(entry.subject, subject);
    }
    return { offset, time, subject, headers, payload };
  }

  /** Likewise for an envelope, if it is compressed and all of it is to go. */
  #leavingWhole(stored: Entry, chunk: Chunk): Entry | undefined {
    const { offset, last, payload } = stored, header = inspectEnvelope(payload), link = this.#link;
    if (header.codec === undefined || offset < chunk.first || last! > chunk.last) return undefined;
    for (let at = offset; chunk.leftOut && at <= last!; at++) {
      if (chunk.leftOut.has(at)) return undefined;
    }
    if (offset < this.#purged.end) return undefined;
    if (!header.subjects.every((subject) => link.mayLeave(subject))) return undefined;
    const subjects = header.subjects.map((subject) => link.atHub(subject));
    if (subjects.some(subjectDefect)) return undefined;
    if (subjects.every((subject, i) => subject === header.subjects[i])) return stored;
    return { ...stored, payload: withSubjects(payload, header, subjects) };
  }

  #withhold({ offset }: Entry): void {
    if (offset > this.#countedUpTo) this.withheld++;
    this.#countedUpTo = Math.max(this.#countedUpTo, offset);
  }
}
