import { composeMessage, type MessageView } from "../../core/message/message_view.ts";
import { isLiteralSubject } from "../../core/message/subject.ts";
import type { WireText } from "../../core/message/text.ts";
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
import { looksUnset, turnOf, wasSetSince } from "./device_clock.ts";
import { Reader } from "./reader.ts";
import { fieldCount, MAX_SUBJECT_BYTES, type Rule } from "./rule.ts";
import { SeriesTable } from "./series_table.ts";
import type { SavedSeries } from "./state_format.ts";
import { SummaryFormat, type SummarySink } from "./summary.ts";
import type { Tally } from "./tally.ts";
import type { Timeline } from "./timeline.ts";

/** A shorter pause in a stream of old readings is the network's doing, and closes nothing. */
const MIN_SILENCE_MS = 1000;
/** A pass over the series offers to stop after this many rows, or this many summaries. */
const ROWS_PER_STEP = 1024, SUMMARIES_PER_STEP = 16;

const CLOCK_UNSET = "the device's clock was not set";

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
    let row = this.#table.find(message), time = this.#hasOwnTime ? reader.time : clock.now;
    if (reader.repeatsAfterMs > 0) {
      time = turnOf(time, reader.repeatsAfterMs, row ? row.data[row.at + LATEST] : 0, clock.now);
    }
    if (time > clock.now + this.rule.maxAheadMs) {
      const cause = "check both clocks and timeZone, or raise maxAhead";
      return tally.refuse("future", count, message, cause);
    }
    // Midnight of 1970 in a zone east of Greenwich. No window starts that early.
    if (time < 0) return tally.refuse("late", count, message, CLOCK_UNSET);
    row ??= this.#admit(message, count);
    if (!row) return;
    const { data, at } = row;
    if (this.#isInDoubt(row) && wasSetSince(data[at + LATEST], time)) this.#dropDoubted(row);
    // Even a late reading keeps the series, which would otherwise forget what it has closed.
    data[at + SEEN_AT] = clock.elapsed;
    const doubted = this.#readingsInDoubt(row);
    if (!this.#cascade.add(row, time, reader.values)) {
      const isUnset = looksUnset(time) && wasSetSince(time, data[at + LATEST]);
      const cause = isUnset ? CLOCK_UNSET : "its window has closed; raise grace";
      return tally.refuse("late", count, message, cause);
    }
    data[at + HEARD_AT] = clock.elapsed;
    if (!this.#isInDoubt(row)) tally.counts.readings += doubted + count;
  }

  /** Closes the windows of silent series, and frees idle ones. Readings may come at each yield. */
  *sweep(): Generator<void> {
    yield* this.#forEach((row) => {
      const { data, at } = row;
      const isIdle = this.#time.elapsed - data[at + SEEN_AT] >= this.rule.idleMs;
      if (!this.#isInDoubt(row)) this.#closeDue(row);
      else if (isIdle) this.#settleDoubt(row);
      if (!isIdle || data[at + NEXT_END] !== Infinity) return;
      this.#table.free(row);
      this.#tally.counts.freed += fieldCount(this.rule);
    });
    yield* this.#table.compact();
  }

  /** Publishes every open window, as partial unless its time has passed. */
  flush(): Generator<void> {
    return this.#forEach((row) => {
      if (this.#isInDoubt(row)) this.#settleDoubt(row);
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

  #admit(message: MessageView, count: number): Row | undefined {
    const tally = this.#tally;
    if (!this.hasRoom) tally.refuse("overflow", count, message, "raise maxSeries");
    else if (message.subjectEnd - message.subjectStart > MAX_SUBJECT_BYTES) {
      tally.refuse("unreadable", count, message, `the subject is over ${MAX_SUBJECT_BYTES} bytes`);
    } else {
      const subject = message.subject();
      if (isLiteralSubject(subject)) return this.#add(subject);
      tally.refuse("unreadable", count, message, "the subject holds a wildcard or a blank");
    }
  }

  #add(subject: WireText): Row {
    const row = this.#table.add(subject);
    this.#cascade.reset(row);
    return row;
  }

  /**
   * Whether the series has only stamps that a clock which was not set could give, and has yet to
   * close a window. Its readings are not counted, and silence closes nothing, until more is known.
   */
  #isInDoubt({ data, at }: Row): boolean {
    return this.#hasOwnTime && data[at + CLOSED_UNTIL] === 0 && data[at + NEXT_END] !== Infinity &&
      looksUnset(data[at + LATEST]);
  }

  #readingsInDoubt(row: Row): number {
    return this.#isInDoubt(row) ? this.#cascade.openCounts(row).reduce((a, b) => a + b) : 0;
  }

  /** No more is coming. Several stamps may be a count from the device's start, but one is not. */
  #settleDoubt(row: Row): void {
    if (Math.max(...this.#cascade.openCounts(row)) === 1) return this.#dropDoubted(row);
    const readings = this.#readingsInDoubt(row);
    this.#closeDue(row);
    if (!this.#isInDoubt(row)) this.#tally.counts.readings += readings;
  }

  #dropDoubted(row: Row): void {
    const message = composeMessage(this.#table.subjectOf(row), "");
    this.#tally.refuse("late", this.#readingsInDoubt(row), message, CLOCK_UNSET);
    this.#cascade.reset(row);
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
