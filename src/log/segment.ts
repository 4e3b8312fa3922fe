import { describe } from "../core/message/errors.ts";
import { type LogContext, randomWord } from "./context.ts";
import { encodeJson, fileName } from "./folder.ts";
import {
  countAt,
  encodeSegmentHeader,
  offsetAt,
  SEGMENT_HEADER_BYTES,
  sizeAt,
  timeAt,
} from "./format.ts";
import { type Place, scan, type Visit } from "./scan.ts";

/** A seek reads at most this much in vain. */
const INDEX_INTERVAL_BYTES = 32 << 10;

/** A record's position and offset, then how many messages precede it and their latest time. */
type IndexEntry = [position: number, offset: number, messages: number, latestTime: number];

interface IndexFile {
  stamp: number;
  size: number;
  messages: number;
  latestTime: number;
  entries: IndexEntry[];
}

/** The first record that holds or follows an offset, or that arrived at or after a time. */
export type Target = { offset: number; time?: undefined } | { offset?: undefined; time: number };

/** One segment file, as far as it is synced, and its index. */
export class Segment {
  readonly name: string;
  readonly base: number;
  readonly compactedEnd: number;
  /** The offset after its last. */
  end: number;
  size = SEGMENT_HEADER_BYTES;
  messages = 0;
  /** Not always its last record's: without a clock note, stamps may go back. */
  latestTime = 0;

  readonly stamp: number;

  readonly #log: LogContext;
  /** Only until they are in the index file, so that memory does not grow with the log. */
  #entries: IndexEntry[] | undefined = [];

  constructor(log: LogContext, base: number, compactedEnd = 0, stamp: number = randomWord()) {
    this.name = fileName(base, "log");
    this.base = base;
    this.compactedEnd = compactedEnd;
    this.end = Math.max(base, compactedEnd);
    this.#log = log;
    this.stamp = stamp;
  }

  get recordBytes(): number {
    return this.size - SEGMENT_HEADER_BYTES;
  }

  get start(): Place {
    return { position: SEGMENT_HEADER_BYTES, offset: this.base, messages: 0 };
  }

  get finish(): Place {
    return { position: this.size, offset: this.end, messages: this.messages };
  }

  header(): Uint8Array {
    const { base, compactedEnd } = this;
    return encodeSegmentHeader({ ...this.#log.identity, base, compactedEnd, stamp: this.stamp });
  }

  /** Accounts for whole records that were just written at its end. */
  extend(words: DataView, start: number, end: number): void {
    for (let at = start; at < end;) {
      const size = sizeAt(words, at), offset = offsetAt(words, at), count = countAt(words, at);
      this.#note(this.size, offset, count, timeAt(words, at));
      this.size += size;
      this.end = Math.max(this.end, offset + count);
      at += size;
    }
  }

  #note(position: number, offset: number, count: number, time: number): void {
    const entries = this.#entries!;
    const last = entries.length > 0 ? entries[entries.length - 1][0] : 0;
    if (position - last >= INDEX_INTERVAL_BYTES) {
      entries.push([position, offset, this.messages, this.latestTime]);
    }
    this.messages += count;
    if (time > this.latestTime) this.latestTime = time;
  }

  /** Builds the index from the records, and shows each to `visit`. */
  async reindex(visit?: (...args: Parameters<Visit>) => void): Promise<void> {
    const rebuilt = new Segment(this.#log, this.base);
    await scan(this.#log, this, this.start, (record, position, at) => {
      rebuilt.#note(position, record.offset, record.count, record.time);
      visit?.(record, position, at);
      return true;
    });
    this.#entries = rebuilt.#entries;
    this.messages = rebuilt.messages;
    this.latestTime = rebuilt.latestTime;
  }

  /** For a segment that will grow no more. If it fails, the index just stays in memory. */
  async saveIndex(): Promise<void> {
    const { size, messages, latestTime } = this, entries = this.#entries;
    if (!entries) return;
    const index: IndexFile = { stamp: this.stamp, size, messages, latestTime, entries };
    try {
      await this.#log.folder.overwrite(fileName(this.base, "index"), encodeJson(index));
      this.#entries = undefined;
    } catch (error) {
      this.#log.report("warn", "A log's index could not be saved", { error: describe(error) });
    }
  }

  /** Reads a sealed segment's index, or rebuilds it if it is missing, damaged or out of date. */
  async loadIndex(): Promise<IndexEntry[]> {
    const index = (await this.#log.folder.readJson<IndexFile>(fileName(this.base, "index")))?.value;
    if (index?.stamp === this.stamp && index.size === this.size) {
      this.messages = index.messages;
      this.latestTime = index.latestTime;
      this.#entries = undefined;
      return index.entries;
    }
    this.#log.report("info", "Rebuilding a log's index", { file: this.name });
    await this.reindex();
    const entries = this.#entries!;
    await this.saveIndex();
    return entries;
  }

  /** A place at or shortly before the target. */
  async near({ offset, time }: Target): Promise<Place> {
    if (offset !== undefined && offset <= this.base) return this.start;
    const entry = (this.#entries ?? await this.loadIndex())
      .findLast((entry) => offset === undefined ? entry[3] < time : entry[1] <= offset);
    return entry ? { position: entry[0], offset: entry[1], messages: entry[2] } : this.start;
  }

  /** Durably, so that no crash brings an older segment back without this one. */
  async remove(): Promise<void> {
    const { folder } = this.#log;
    await folder.remove(fileName(this.base, "index"));
    await folder.remove(fileName(this.base, "table"));
    await folder.remove(this.name);
    await folder.sync();
  }
}
