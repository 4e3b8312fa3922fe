import { free } from "../core/message/block.ts";
import { RelayError } from "../core/message/errors.ts";
import { TEMPORARY } from "../io/storage/directory.ts";
import type { LogContext } from "./context.ts";
import { SEGMENT_HEADER_BYTES, sizeAt, StoredRecord, timeAt } from "./format.ts";
import { type Place, scan } from "./scan.ts";
import type { Segment, Target } from "./segment.ts";
import { Serial } from "./serial.ts";
import type { OffsetRange } from "./types.ts";

const MAX_READ_BYTES = 16 << 20;
const SEEK_CHUNK_BYTES = 40 << 10;
const NEAR_BYTES = 256 << 10;
/** This many readers at once can go on from their last read without the index. */
const MAX_BOOKMARKS = 64;

export interface ReadResult {
  /** In order. The first may be an envelope that starts before `from`. Empty only at the end. */
  readonly records: StoredRecord[];
  /** The same records, each made only when it is reached, for a reader that takes its time. */
  each(): Iterable<StoredRecord>;
  /** Gives the records' memory back at once. Nobody may use their bytes afterwards. */
  free(): void;
  /** Where to read next. Compaction and damage leave gaps, so do not count. */
  readonly next: number;
  /** Offsets from `from` up to `next` that were lost to damage. They are already logged. */
  readonly damaged: OffsetRange[];
}

interface Location {
  readonly segment: Segment;
  readonly place: Place;
}

/** Sound records that lie side by side in what was read. */
interface Span {
  readonly words: DataView;
  readonly start: number;
  end: number;
}

/** For each record of a merged segment: its offset, its count of messages and its position. */
export type Placements = readonly number[];

/** Is told of each change to a chain at the moment that it is made. */
export interface ChainObserver {
  /** The active segment has new records, from `position` on. */
  extended(words: DataView, start: number, end: number, position: number): void;
  began(segment: Segment): void;
  /** The files of the segments that have left are still there. */
  advanced(): void;
  /** Another file is about to take the segment's name, until the result is disposed of. */
  holdOpen(segment: Segment): Disposable;
  swapped(old: readonly Segment[], merged: Segment, placements: Placements): void;
}

/** A log's segments in order, and the part of them that may be read. */
export class Chain {
  /** The last is the one being written. */
  readonly segments: Segment[];
  firstOffset: number;
  /** Of the records from `firstOffset` on. */
  bytes = 0;
  oldestTime: number | undefined;
  observer: ChainObserver | undefined = undefined;

  readonly #log: LogContext;
  /** Reads take turns with whatever replaces or deletes a file. The writer needs no turn. */
  readonly #turns = new Serial();
  readonly #bookmarks = new Map<number, Location>();
  /** Where the readable part starts in the first segment. */
  #head: Place;
  /** Where the records start that are not released, in a log that keeps the others. */
  #owed: Location | undefined;
  /** What lies between the head and there. */
  #released = { bytes: 0, messages: 0 };
  /** Out of the chain, but perhaps still on disk. */
  readonly #doomed: Segment[] = [];

  /** Call `advance` next, which finds the oldest record. */
  constructor(log: LogContext, segments: Segment[]) {
    this.#log = log;
    this.segments = segments;
    this.firstOffset = segments[0].base;
    this.#head = segments[0].start;
    this.#recount();
  }

  get active(): Segment {
    return this.segments[this.segments.length - 1];
  }

  get lastOffset(): number {
    return this.active.end - 1;
  }

  get messages(): number {
    const all = this.segments.reduce((sum, segment) => sum + segment.messages, 0);
    return Math.max(0, all - this.#head.messages);
  }

  get owedBytes(): number {
    return this.bytes - this.#released.bytes;
  }

  get owedMessages(): number {
    return this.messages - this.#released.messages;
  }

  get oldestOwedTime(): number | undefined {
    return this.#owed ? this.#owed.place.time : this.oldestTime;
  }

  get diskBytes(): number {
    return [...this.#doomed, ...this.segments].reduce((sum, segment) => sum + segment.size, 0);
  }

  /** Where the readable part of `segment` starts. */
  startOf(segment: Segment): Place {
    return segment === this.segments[0] ? this.#head : segment.start;
  }

  /** Shows readers the records that were just synced. */
  extend(words: DataView, start: number, end: number): void {
    const position = this.active.size;
    this.active.extend(words, start, end);
    this.observer?.extended(words, start, end, position);
    this.bytes += end - start;
    this.oldestTime ??= timeAt(words, start);
    const owed = this.#owed;
    if (owed && owed.place.time === undefined) {
      this.#owed = { ...owed, place: { ...owed.place, time: timeAt(words, start) } };
    }
  }

  /** Makes `segment` the active one. */
  begin(segment: Segment): void {
    this.segments.push(segment);
    this.observer?.began(segment);
  }

  read(from: number, maxBytes: number): Promise<ReadResult> {
    return this.#turns.run(() => this.#read(from, Math.min(maxBytes, MAX_READ_BYTES)));
  }

  async #read(from: number, maxBytes: number): Promise<ReadResult> {
    if (!(from >= this.firstOffset)) {
      throw new RelayError(
        "offset_expired",
        `Offset ${from} of log "${this.#log.name}" has expired: the oldest is ${this.firstOffset}`,
      );
    }
    const spans: Span[] = [], damaged: OffsetRange[] = [];
    const { time } = this.#log;
    time.now(); // So that a clock that has just been set is noticed.
    let next = from, room = maxBytes;
    const take = (record: StoredRecord, _: number, at: number): boolean => {
      if (record.offset + record.count <= from) return true;
      if (record.size > room && spans.length > 0) return false;
      room -= record.size;
      const { words, size } = record, span = spans.at(-1);
      if (span?.words === words && span.end === at) span.end += size;
      else spans.push({ words, start: at, end: at + size });
      return true;
    };
    const onDamage = ({ first, last }: OffsetRange): void => {
      if (last >= from) damaged.push({ first: Math.max(first, from), last });
    };
    const options = {
      onDamage,
      keepsBytes: true,
      chunkBytes: Math.max(maxBytes, 0) + SEEK_CHUNK_BYTES,
    };

    // What is committed meanwhile waits for the next read, or a busy log would never let this end.
    for (const last = this.lastOffset; next <= last;) {
      const segment = this.segments.find((segment) => segment.end > next)!;
      const bookmark = this.#bookmarks.get(next);
      const start = bookmark?.segment === segment
        ? bookmark.place
        : await segment.near({ offset: next });
      const place = await scan(this.#log, segment, start, take, options);
      this.#bookmarks.delete(next);
      if (this.#bookmarks.size === MAX_BOOKMARKS) this.#bookmarks.clear();
      this.#bookmarks.set(next = place.offset, { segment, place });
      if (place.time !== undefined) break;
    }
    function* each(): Generator<StoredRecord> {
      for (const { words, start, end } of spans) {
        const bytes = new Uint8Array(words.buffer, words.byteOffset, words.byteLength);
        for (let at = start; at < end; at += sizeAt(words, at)) {
          const record = new StoredRecord(bytes, words, at);
          record.time = time.wallOf(record.time);
          yield record;
        }
      }
    }
    let all: StoredRecord[] | undefined;
    return {
      get records(): StoredRecord[] {
        return all ??= [...each()];
      },
      each,
      free: () => spans.forEach(({ words }) => words.buffer.byteLength > 0 && free(words)),
      next,
      damaged,
    };
  }

  offsetAt(time: number): Promise<number> {
    return this.#turns.run(async () => (await this.#find({ time })).place.offset);
  }

  /** The target's record, or the end of the log as it is when this returns. */
  async #find(target: Target): Promise<Location> {
    const { offset = 0, time = -Infinity } = target;
    const before = (record: StoredRecord): boolean =>
      record.offset + record.count <= offset || record.time < time;
    for (let i = 0;; i++) {
      const segment = this.segments[i];
      let place: Place;
      if (segment.end <= offset || segment.latestTime < time) {
        place = segment.finish;
      } else {
        // A forwarded log is released in small steps, which should not each load the index.
        const owed = this.#owed,
          isAfterOwed = owed?.segment === segment && owed.place.offset <= offset;
        const start = isAfterOwed ? owed.place : this.startOf(segment);
        const gapBytes = (offset - start.offset) * segment.recordBytes / segment.messages;
        const near = offset > 0 && gapBytes < NEAR_BYTES ? start : await segment.near(target);
        place = near.position > start.position ? near : start;
        do place = await scan(this.#log, segment, place, before, {
          chunkBytes: SEEK_CHUNK_BYTES,
        }); while (place.time === undefined && place.position < segment.size);
      }
      if (place.time !== undefined || segment === this.active) return { segment, place };
    }
  }

  async #findExactly(target: Target): Promise<Location> {
    const found = await this.#find(target), { time, offset } = found.place;
    // A commit may have slipped in since the end was found, and its time would be missed.
    return time === undefined && offset <= this.lastOffset ? this.#find({ offset }) : found;
  }

  /** Notes that nobody is owed what is before `offset`, though it may still be read. */
  markReleased(offset: number): Promise<void> {
    return this.#turns.run(async () => {
      if (offset <= (this.#owed?.place.offset ?? this.firstOffset)) return;
      this.#owed = await this.#findExactly({ offset });
      this.#recount();
    });
  }

  /** Gives up all that is before the target, and tells how many messages of that were still owed. */
  advance(target: Target): Promise<number> {
    return this.#turns.run(async () => {
      const kept = target.offset ?? Infinity;
      let { segment, place } = await this.#findExactly(target);
      // Offsets that compaction has emptied are not expired: a reader may still start at them.
      const holder = this.segments.find((each) => each === segment || each.end > kept)!;
      if (holder !== segment) [segment, place] = [holder, { ...holder.finish, time: place.time }];
      const before = this.owedMessages;
      this.#doomed.push(...this.segments.splice(0, this.segments.indexOf(segment)));
      this.#head = place;
      this.oldestTime = place.time;
      this.firstOffset = Math.max(this.firstOffset, Math.min(place.offset, kept));
      this.#recount();
      this.observer?.advanced();
      return Math.max(0, before - this.owedMessages);
    });
  }

  /** Puts `merged`, which is prepared under a temporary name, in the place of `old`. */
  swap(old: readonly Segment[], merged: Segment, placements: Placements): Promise<void> {
    return this.#turns.run(async () => {
      using _held = this.observer?.holdOpen(old[0]);
      await this.#log.folder.rename(merged.name + TEMPORARY, merged.name);
      if (old[0] === this.segments[0]) this.#head = merged.start;
      this.segments.splice(this.segments.indexOf(old[0]), old.length, merged);
      this.#doomed.push(...old.slice(1));
      this.#bookmarks.clear();
      this.#recount();
      this.observer?.swapped(old, merged, placements);
      await merged.saveIndex();
    });
  }

  /** Deletes the files that have left the chain. After a failure, the next call goes on. */
  async sweep(): Promise<void> {
    // A merged segment must be sure of its name before those that it replaces go.
    if (this.#doomed.length > 0) await this.#log.folder.sync();
    while (this.#doomed.length > 0) {
      await this.#doomed[0].remove();
      this.#doomed.shift();
    }
  }

  idle(): Promise<void> {
    return this.#turns.idle();
  }

  #recount(): void {
    const all = this.segments.reduce((sum, segment) => sum + segment.recordBytes, 0);
    this.bytes = all - (this.#head.position - SEGMENT_HEADER_BYTES);
    if (this.#owed && this.#owed.place.offset <= this.#head.offset) this.#owed = undefined;
    const { segment, place } = this.#owed ?? { segment: this.segments[0], place: this.#head };
    const released = this.#released = {
      bytes: place.position - this.#head.position,
      messages: place.messages - this.#head.messages,
    };
    for (const each of this.segments.slice(0, this.segments.indexOf(segment))) {
      released.bytes += each.recordBytes;
      released.messages += each.messages;
    }
  }
}
