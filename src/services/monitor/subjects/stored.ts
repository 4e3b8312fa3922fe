// Reads a few subjects' newest messages from a log, going back from its end. It asks for no index,
// since one would take memory for as long as the relay runs.
import { expandEnvelope } from "../../../core/message/batch/expansion.ts";
import { inspectEnvelope } from "../../../core/message/batch/format.ts";
import { RelayError } from "../../../core/message/errors.ts";
import type { WireText } from "../../../core/message/text.ts";
import type { StoredRecord } from "../../../log/format.ts";
import type { LogStorage } from "../../../log/log.ts";
import { copyOf, MAX_POINTS, type Payload, type Reading } from "./payload.ts";

const STEP_BYTES = 256 << 10, MAX_SEARCH_BYTES = 32 << 20;

export interface Stored {
  /** The oldest first. */
  readings: Reading[];
  newest?: Payload;
}

/** The payload is borrowed. */
type Read = (subject: WireText, time: number, payload: Uint8Array) => Reading | undefined;

export async function readStored(
  log: LogStorage,
  subjects: readonly WireText[],
  read: Read,
): Promise<Stored> {
  const search = new Search(log, subjects, read), stored: Stored = { readings: [] };
  const { bytes, firstOffset, lastOffset } = log.stats();
  const step = Math.ceil(STEP_BYTES * (lastOffset + 1 - firstOffset) / Math.max(bytes, STEP_BYTES));
  try {
    for (let end = lastOffset + 1; step > 0 && end > log.firstOffset; end -= step) {
      const { readings, newest } = await search.range(Math.max(end - step, log.firstOffset), end);
      stored.readings = readings.concat(stored.readings).slice(-MAX_POINTS);
      stored.newest ??= newest;
      if (stored.readings.length === MAX_POINTS || search.isSpent) break;
    }
  } catch (error) {
    // Retention or a stop got there first, or the disk failed, which the log has reported.
    if (!(error instanceof RelayError)) throw error;
  }
  return stored;
}

class Search {
  readonly #log: LogStorage;
  readonly #subjects: readonly WireText[];
  readonly #read: Read;
  #bytes = 0;

  constructor(log: LogStorage, subjects: readonly WireText[], read: Read) {
    this.#log = log;
    this.#subjects = subjects;
    this.#read = read;
  }

  get isSpent(): boolean {
    return this.#bytes >= MAX_SEARCH_BYTES;
  }

  /** It gives nothing of a range that it cannot finish, whose newest it would not know. */
  async range(from: number, end: number): Promise<Stored> {
    const found: Stored = { readings: [] };
    for (let next = from; next < end;) {
      const result = await this.#log.read(next, STEP_BYTES);
      try {
        for (const record of result.each()) {
          if (record.offset >= end) break;
          if (this.isSpent) return { readings: [] };
          this.#visit(record, (offset, subject, payload) => {
            // What has been purged or deleted stays in its segment for a while.
            if (offset < next || offset >= end) return;
            if (this.#log.indexed?.index.has(offset) === false) return;
            const reading = this.#read(subject, record.time, payload);
            if (reading) found.readings.push(reading);
            found.newest = copyOf(payload);
          });
        }
      } finally {
        result.free();
      }
      found.readings.splice(0, found.readings.length - MAX_POINTS);
      next = result.next > next ? result.next : end;
    }
    return found;
  }

  #visit(
    record: StoredRecord,
    take: (offset: number, subject: WireText, payload: Uint8Array) => void,
  ): void {
    this.#bytes += record.size;
    if (!record.isEnvelope) {
      const { subject } = record;
      if (this.#subjects.includes(subject)) take(record.offset, subject, record.payload);
      return;
    }
    try {
      const header = inspectEnvelope(record.payload);
      const isWanted = header.subjects.map((subject) => this.#subjects.includes(subject));
      if (!isWanted.includes(true)) return;
      this.#bytes += header.expandedBytes;
      const expansion = expandEnvelope(record.payload, header);
      let offset = record.offset;
      expansion.forEach((message, i) => {
        if (isWanted[i]) take(offset, header.subjects[i], message.payload());
        offset++;
      });
      expansion.free();
    } catch (error) {
      // A batch is stored unopened, so its producer may have lied about what is inside.
      if (!(error instanceof RelayError)) throw error;
    }
  }
}
