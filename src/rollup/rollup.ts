import type { MessageView } from "../protocol/message_view.ts";
import { isLiteralSubject } from "../protocol/subject.ts";
import type { WireText } from "../protocol/text.ts";
import {
  Cascade,
  CLOSED_UNTIL,
  COUNT,
  HEARD_AT,
  LAST,
  LATEST,
  MAX,
  MIN,
  NEXT_END,
  type Row,
  SEEN_AT,
  SUM,
} from "./cascade.ts";
import type { Timeline } from "./clock.ts";
import { Reader } from "./reader.ts";
import { fieldCount, MAX_SUBJECT_BYTES, type Rule } from "./rule.ts";
import { SeriesTable } from "./series_table.ts";
import type { SavedSeries } from "./state_format.ts";
import { SummaryFormat, type SummarySink } from "./summary.ts";
import type { Tally } from "./tally.ts";

/** A shorter pause in a stream of old readings is the network's doing, and closes nothing. */
const MIN_SILENCE_MS = 1000;
/** A pass over the series offers to stop after this many rows, or this many summaries. */
const ROWS_PER_STEP = 1024, SUMMARIES_PER_STEP = 16;

/** What the rollups of one relay share. */
export interface RollupContext {
  readonly time: Timeline;
  readonly tally: Tally;
  readonly sink: SummarySink;
}

/** The series of one rule. It decides which readings count, and when windows close. */
export class Rollup {
  readonly rule: Rule;
  /** Windows that start before this may have lost readings. */
  partialUntil = 0;

  readonly #sink: SummarySink;
  readonly #time: Timeline;
  readonly #tally: Tally;
  readonly #reader: Reader;
  readonly #cascade: Cascade;
  readonly #table: SeriesTable;
  readonly #formats: SummaryFormat[];
  readonly #hasOwnTime: boolean;
  /** Set while windows are closed before their time. */
  #cutShort = false;

  constructor(rule: Rule, context: RollupContext) {
    this.rule = rule;
    this.#sink = context.sink;
    this.#time = context.time;
    this.#tally = context.tally;
    this.#reader = new Reader(rule, context.tally);
    this.#cascade = new Cascade(rule, this.#emit.bind(this));
    this.#table = new SeriesTable(this.#cascade.rowLength);
    this.#formats = rule.windows.map((_, tier) => new SummaryFormat(rule, tier));
    this.#hasOwnTime = rule.timeField !== undefined;
  }

  get series(): number {
    return this.#table.size * fieldCount(this.rule);
  }

  get hasRoom(): boolean {
    return this.series + fieldCount(this.rule) <= this.rule.maxSeries;
  }

  take(message: MessageView): void {
    const reader = this.#reader, tally = this.#tally, clock = this.#time;
    clock.refresh();
    const count = reader.read(message);
    if (count === 0) return;
    const time = this.#hasOwnTime ? reader.time : clock.now;
    if (time > clock.now + this.rule.maxAheadMs) {
      return tally.refuse("future", count, message, "check both clocks, or raise maxAhead");
    }
    const row = this.#table.find(message) ?? this.#admit(message, count);
    if (!row) return;
    // Even a late reading keeps the series, which would otherwise forget what it has closed.
    row.data[row.at + SEEN_AT] = clock.elapsed;
    if (!this.#cascade.add(row, time, reader.values)) {
      return tally.refuse("late", count, message, "its window has closed; raise grace");
    }
    row.data[row.at + HEARD_AT] = clock.elapsed;
    tally.counts.readings += count;
  }

  /** Closes the windows of silent series, and frees idle ones. Readings may come at each yield. */
  *sweep(): Generator<void> {
    yield* this.#forEach((row) => {
      this.#closeDue(row);
      const { data, at } = row;
      if (data[at + NEXT_END] !== Infinity) return;
      if (this.#time.elapsed - data[at + SEEN_AT] < this.rule.idleMs) return;
      this.#table.free(row);
      this.#tally.counts.freed += fieldCount(this.rule);
    });
    yield* this.#table.compact();
  }

  /** Publishes every open window, as partial unless its time has passed. */
  flush(): Generator<void> {
    return this.#forEach((row) => {
      this.#closeDue(row);
      this.#cutShort = true;
      this.#cascade.closeUntil(row, Infinity);
      this.#cutShort = false;
    });
  }

  /** Readings taken up to now may be gone, so every window that could have held one says so. */
  markLoss(): void {
    const latest = this.#time.now + (this.#hasOwnTime ? this.rule.maxAheadMs : 0);
    this.partialUntil = Math.max(this.partialUntil, latest);
  }

  *save(): Generator<SavedSeries> {
    for (let id = 0; id < this.#table.idLimit; id++) {
      const row = this.#table.get(id);
      if (!row) continue;
      const { data, at } = row;
      yield [
        this.#table.subjectOf(row),
        data[at + LATEST],
        data[at + CLOSED_UNTIL],
        Math.floor(this.#time.elapsed - data[at + HEARD_AT]),
        this.#cascade.openWindows(row),
      ];
    }
  }

  /** Time spent stopped is not silence: devices may be holding readings for these windows. */
  restore([subject, latest, closedUntil, silentMs, windows]: SavedSeries): void {
    const row = this.#add(subject), { data, at } = row;
    data[at + LATEST] = latest;
    data[at + CLOSED_UNTIL] = closedUntil;
    data[at + HEARD_AT] = this.#time.elapsed - silentMs;
    data[at + SEEN_AT] = this.#time.elapsed;
    this.#cascade.reopen(row, windows);
  }

  #admit(message: MessageView, count: number): Row | void {
    if (!this.hasRoom) return this.#tally.refuse("overflow", count, message, "raise maxSeries");
    if (message.subjectEnd - message.subjectStart > MAX_SUBJECT_BYTES) {
      const cause = `the subject is over ${MAX_SUBJECT_BYTES} bytes`;
      return this.#tally.refuse("unreadable", count, message, cause);
    }
    const subject = message.subject();
    if (isLiteralSubject(subject)) return this.#add(subject);
    this.#tally.refuse("unreadable", count, message, "the subject holds a wildcard or a blank");
  }

  #add(subject: WireText): Row {
    const row = this.#table.add(subject);
    this.#cascade.reset(row);
    return row;
  }

  #closeDue(row: Row): void {
    const { data, at } = row;
    let time = this.#time.now;
    if (this.#hasOwnTime) {
      // A silent series' time runs on from its latest reading.
      const silentMs = this.#time.elapsed - data[at + HEARD_AT];
      if (silentMs < MIN_SILENCE_MS) return;
      time = data[at + LATEST] + silentMs;
    }
    time -= this.rule.graceMs;
    if (time >= data[at + NEXT_END]) this.#cascade.closeUntil(row, time);
  }

  *#forEach(visit: (row: Row) => void): Generator<void> {
    for (let id = 0; id < this.#table.idLimit;) {
      id = this.#step(id, visit);
      yield;
    }
  }

  /** Visits some rows from `id` on, and gives the id to carry on from. */
  #step(id: number, visit: (row: Row) => void): number {
    const { counts } = this.#tally, enough = counts.summaries + SUMMARIES_PER_STEP;
    const limit = Math.min(id + ROWS_PER_STEP, this.#table.idLimit);
    while (id < limit && counts.summaries < enough) {
      const row = this.#table.get(id++);
      if (row) visit(row);
    }
    return id;
  }

  #emit(row: Row, cell: number, tier: number, field: number, end: number): void {
    const format = this.#formats[tier], { counts } = this.#tally;
    const partial = this.#cutShort || end - format.lengthMs < this.partialUntil;
    counts.summaries++;
    if (partial) counts.partialSummaries++;
    const { data } = row;
    this.#sink.send({
      format,
      source: this.#table.subjectOf(row),
      field,
      end,
      count: data[cell + COUNT],
      sum: data[cell + SUM],
      min: data[cell + MIN],
      max: data[cell + MAX],
      last: data[cell + LAST],
      partial,
    });
  }
}
