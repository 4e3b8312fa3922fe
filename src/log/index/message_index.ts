import { MessageView } from "../../core/message/message_view.ts";
import type { Chain, ChainObserver, Placements } from "../chain.ts";
import type { LogContext } from "../context.ts";
import {
  ENVELOPE,
  flagsAt,
  offsetAt,
  sizeAt,
  StoredRecord,
  timeAt,
  viewRecord,
} from "../format.ts";
import { scanNow } from "../scan.ts";
import type { Segment } from "../segment.ts";
import { HAS_LIFETIME, REPLACES_ALL, REPLACES_SUBJECT } from "../types.ts";
import { withRoom } from "./columns.ts";
import { History } from "./history.ts";
import type { IndexedMessage } from "./indexed_message.ts";
import type { ReadCache } from "./read_cache.ts";
import { readMessage } from "./reading.ts";
import { CELLS, Rows, SIZE, SUBJECT } from "./rows.ts";
import { NONE, Subjects } from "./subjects.ts";
import { Table, type TableContext } from "./table.ts";

/** How a log's user wants its messages measured. */
export interface Measures {
  /** What a message counts for in a limit of bytes. */
  sizeOf(message: MessageView): number;
  /** In milliseconds, for a record with the flag `HAS_LIFETIME`. It may be Infinity. */
  lifetimeOf(message: MessageView): number;
}

export interface IndexEvents {
  /** The message can no longer be read, but its subject's id still holds. */
  removed(offset: number, subject: number): void;
  /** All messages are about to be removed at once. */
  clearing(): void;
  sealed(): void;
}

/** Returns false to stop. It may remove messages, but must read none. */
type VisitRow = (offset: number, subject: number) => boolean;

type VisitMessage = (message: MessageView, at: number, position: number) => void;

const PLACE = new Int32Array(2);

/** Knows which messages of a log exist, and finds each by its offset. It never waits. */
export class MessageIndex implements ChainObserver, TableContext {
  readonly log: LogContext;
  readonly cache: ReadCache;
  readonly measures: Measures;
  subjects: Subjects = new Subjects();
  /** One for each of the chain's segments. */
  readonly tables: Table[] = [];
  /** The oldest message's offset, or `last + 1`. */
  first: number;
  last: number;
  /** The stamp of the newest message, even if that is gone. */
  lastTime = 0;
  messages = 0;
  bytes = 0;
  /** Kept only for a log that asks for it. With it, each subject's last offset is exact. */
  history: History | undefined = undefined;
  /** The offset and flags of each message that replaces others, until someone takes them. */
  replacers: [offset: number, flags: number][] = [];
  events: IndexEvents | undefined = undefined;

  readonly #chain: Chain;
  readonly #view = new MessageView();
  #recent = 0;
  /** By subject id, for the cache of values. */
  #tickets = new Float64Array(0);

  constructor(log: LogContext, chain: Chain, cache: ReadCache, measures: Measures) {
    this.log = log;
    this.cache = cache;
    this.#chain = chain;
    this.measures = measures;
    this.first = chain.segments[0].base;
    this.last = this.first - 1;
  }

  get memoryBytes(): number {
    const fixed = this.subjects.memoryBytes + (this.history?.memoryBytes ?? 0) +
      this.#tickets.byteLength;
    return this.tables.reduce((sum, table) => sum + table.memoryBytes, fixed);
  }

  /** The place in `tables` of the one that would hold `offset`. */
  placeOf(offset: number): number {
    const { tables } = this, recent = tables[this.#recent]?.segment;
    if (recent !== undefined && recent.base <= offset && offset < recent.end) return this.#recent;
    let start = 0;
    for (let end = tables.length - 1, middle; start < end;) {
      if (tables[middle = (start + end + 1) >> 1].segment.base <= offset) start = middle;
      else end = middle - 1;
    }
    return this.#recent = start;
  }

  has(offset: number): boolean {
    return this.#rowOf(this.tables[this.placeOf(offset)], offset) >= 0;
  }

  /** The oldest message from `from` on, or 0. */
  next(from: number): number {
    const { tables } = this;
    for (let i = this.placeOf(from); i < tables.length; i++) {
      const table = tables[i],
        row = table.live > 0 ? table.nextLive(table.rowFrom(from)) : Infinity;
      if (row < table.count) return table.offsetAt(row);
    }
    return 0;
  }

  /** The result is borrowed until the next read of any index. A damaged message is removed. */
  read(offset: number): IndexedMessage | undefined {
    const table = this.tables[this.placeOf(offset)], row = this.#rowOf(table, offset);
    if (row < 0) return undefined;
    table.locate(row, PLACE);
    const message = readMessage(this.cache, table, offset, PLACE[0], PLACE[1]);
    if (message) return message;
    this.log.reportDamage(table.segment.name, { first: offset, last: offset });
    this.remove(offset);
    return undefined;
  }

  /** Like `read`, for a subject's newest message, which is likely to be asked for again. */
  readValue(offset: number, subject: number): IndexedMessage | undefined {
    const { values } = this.cache, tickets = this.#tickets = withRoom(this.#tickets, subject + 1);
    const kept = values.recall(tickets[subject], offset), message = kept ?? this.read(offset);
    if (!message || kept) return message;
    // What a message counts for is about the size of its record.
    tickets[subject] = values.keep(message, this.subjects.size * this.bytes / this.messages);
    return message;
  }

  /** For a message that exists. */
  subjectAt(offset: number): number {
    const table = this.tables[this.placeOf(offset)];
    return table.rows.cells[CELLS * table.rowFrom(offset) + SUBJECT];
  }

  /** What a message that exists counts for. */
  sizeAt(offset: number): number {
    const table = this.tables[this.placeOf(offset)];
    table.locate(table.rowFrom(offset), PLACE);
    return PLACE[1];
  }

  /** Shows the messages from `from` to `to` in order. Gives the one that it stopped at, or 0. */
  walk(from: number, to: number, visit: VisitRow): number {
    const { tables } = this;
    for (let i = this.placeOf(from); i < tables.length && tables[i].segment.base <= to; i++) {
      const table = tables[i];
      if (table.live === 0) continue;
      for (let row = table.rowFrom(from); (row = table.nextLive(row)) < table.count; row++) {
        const { rows } = table, offset = rows.offsetAt(row);
        if (offset > to) return 0;
        if (!visit(offset, rows.cells[CELLS * row + SUBJECT])) return offset;
      }
    }
    return 0;
  }

  /** Likewise, from `from` down to the oldest. */
  walkBack(from: number, visit: VisitRow): number {
    for (let i = this.placeOf(from); i >= 0; i--) {
      const table = this.tables[i];
      for (let row = table.live > 0 ? table.rowFrom(from + 1) - 1 : -1; row >= 0; row--) {
        if (!table.isLive(row)) continue;
        const { rows } = table, offset = rows.offsetAt(row);
        if (!visit(offset, rows.cells[CELLS * row + SUBJECT])) return offset;
      }
    }
    return 0;
  }

  /** False if there is no such message. A caller who knows its subject spares the table a load. */
  remove(offset: number, subject: number = NONE): boolean {
    const table = this.tables[this.placeOf(offset)], row = this.#rowOf(table, offset);
    if (row < 0) return false;
    if (subject === NONE) subject = table.rows.cells[CELLS * row + SUBJECT];
    table.locate(row, PLACE);
    table.remove(row, PLACE[1]);
    this.messages--;
    this.bytes -= PLACE[1];
    this.subjects.removeOne(subject);
    this.history?.remove(subject, offset);
    if (this.history && offset === this.subjects.lastOf(subject)) {
      this.subjects.setLast(subject, this.history.newestOf(subject));
    }
    if (offset === this.first) this.first = this.next(offset + 1) || this.last + 1;
    this.events?.removed(offset, subject);
    return true;
  }

  removeBefore(end: number): void {
    while (this.messages > 0 && this.first < end) this.remove(this.first);
  }

  /** Removes all messages, in a time that does not depend on their number. */
  clear(): void {
    this.events?.clearing();
    for (const table of this.tables) table.removeAll();
    this.subjects = new Subjects();
    this.history &&= new History();
    this.messages = this.bytes = 0;
    this.first = this.last + 1;
  }

  keepHistory(isWanted: boolean): void {
    if (!isWanted) this.history = undefined;
    if (!isWanted || this.history) return;
    const history = new History(), { subjects } = this;
    // A subject's bounds are its only message's offset, unless it has had others.
    let isKnown = this.messages === subjects.size;
    for (let id = 0; isKnown && id < subjects.end; id++) {
      if (subjects.countOf(id) === 0) continue;
      isKnown = subjects.firstOf(id) === subjects.lastOf(id);
      history.add(id, subjects.lastOf(id));
    }
    this.history = isKnown ? history : new History();
    if (isKnown) return;
    this.walk(0, this.last, (offset, id) => {
      this.history!.add(id, offset);
      subjects.setLast(id, offset);
      return true;
    });
  }

  /** Adds a table for the next segment, from its file if it has one. False if it must be filled. */
  adopt(segment: Segment): boolean {
    const table = new Table(this, segment);
    const isAdopted = segment !== this.#chain.active && table.adopt();
    this.tables.push(table);
    this.lastTime = Math.max(this.lastTime, segment.latestTime);
    this.messages += table.live;
    this.bytes += table.liveBytes;
    return isAdopted;
  }

  /** Adds the messages of the record at `at` to the last table. */
  addRecord(bytes: Uint8Array, words: DataView, at: number, position: number): void {
    this.#eachMessage(this.tables[this.tables.length - 1], bytes, words, at, position, this.#add);
  }

  /** Call after adding records. */
  catchUp(): void {
    this.last = this.#chain.lastOffset;
    // The active segment may be empty.
    for (const { latestTime } of this.#chain.segments.slice(-2)) {
      this.lastTime = Math.max(this.lastTime, latestTime);
    }
    this.first = this.next(this.first) || this.last + 1;
  }

  extended(words: DataView, start: number, end: number, position: number): void {
    const bytes = new Uint8Array(words.buffer);
    for (let at = start; at < end; at += sizeAt(words, at)) {
      this.addRecord(bytes, words, at, position + at - start);
    }
    this.catchUp();
  }

  began(segment: Segment): void {
    this.tables.push(new Table(this, segment));
    this.events?.sealed();
  }

  advanced(): void {
    const { segments, firstOffset } = this.#chain;
    this.removeBefore(firstOffset);
    while (this.tables[0].segment !== segments[0]) this.tables.shift()!.close();
  }

  holdOpen(segment: Segment): Disposable {
    return this.cache.hold(this.tables[this.placeOf(segment.base)]);
  }

  swapped(old: readonly Segment[], merged: Segment, placements: Placements): void {
    const start = this.placeOf(merged.base), table = new Table(this, merged);
    let at = 0;
    for (const source of this.tables.slice(start, start + old.length)) {
      for (let row = 0; row < source.count; row++) {
        const { rows } = source, offset = rows.offsetAt(row), size = rows.cells[CELLS * row + SIZE];
        while (at < placements.length && placements[at] + placements[at + 1] <= offset) at += 3;
        if (at === placements.length || offset < placements[at]) {
          if (source.isLive(row)) this.remove(offset);
          continue;
        }
        const subject = rows.cells[CELLS * row + SUBJECT];
        table.add(offset, placements[at + 2], size, subject, rows.expiries?.[row] ?? 0);
        if (!source.isLive(row)) table.remove(table.count - 1, size);
      }
    }
    table.bytes = table.liveBytes;
    for (const source of this.tables.splice(start, old.length, table)) source.close();
  }

  rebuild(table: Table): Rows {
    const rows = new Rows(), { segment } = table;
    const add: VisitMessage = (message, at, position) => {
      const { words, subjectStart, subjectEnd } = message;
      const subject = this.subjects.find(words, subjectStart, subjectEnd);
      const size = this.measures.sizeOf(message);
      rows.add(offsetAt(words, at), position, size, subject, this.#expiryOf(message, at));
    };
    scanNow(this.log, segment, segment.start, ({ words }, position, at) => {
      this.#eachMessage(table, new Uint8Array(words.buffer), words, at, position, add);
      return true;
    });
    return rows;
  }

  close(): void {
    for (const table of this.tables) table.close();
  }

  /** Negative if there is no such message. */
  #rowOf(table: Table, offset: number): number {
    if (offset < this.first || offset > this.last) return -1;
    const row = table.rowFrom(offset);
    return row < table.count && table.isLive(row) && table.offsetAt(row) === offset ? row : -1;
  }

  #eachMessage(
    table: Table,
    bytes: Uint8Array,
    words: DataView,
    at: number,
    position: number,
    visit: VisitMessage,
  ): void {
    const view = this.#view;
    if ((flagsAt(words, at) & ENVELOPE) === 0) {
      view.point(bytes, words);
      viewRecord(view, at);
      return visit(view, at, position);
    }
    const record = new StoredRecord(bytes, words, at), { offset, count } = record;
    const opened = this.cache.openEnvelope(table, position, record);
    if (!opened) {
      return this.log.reportDamage(table.segment.name, { first: offset, last: offset + count - 1 });
    }
    view.point(opened.records.bytes, opened.records.words);
    for (const start of opened.starts) {
      viewRecord(view, start);
      visit(view, start, position);
    }
  }

  readonly #add: VisitMessage = (message, at, position) => {
    const { words, subjectStart, subjectEnd } = message;
    const offset = offsetAt(words, at), size = this.measures.sizeOf(message);
    const subject = this.subjects.add(words, subjectStart, subjectEnd, 1, offset, offset);
    const flags = flagsAt(words, at), table = this.tables[this.tables.length - 1];
    table.add(offset, position, size, subject, this.#expiryOf(message, at));
    this.history?.add(subject, offset);
    this.messages++;
    this.bytes += size;
    if ((flags & (REPLACES_SUBJECT | REPLACES_ALL)) !== 0) this.replacers.push([offset, flags]);
  };

  #expiryOf(message: MessageView, at: number): number {
    if ((flagsAt(message.words, at) & HAS_LIFETIME) === 0) return 0;
    return timeAt(message.words, at) + this.measures.lifetimeOf(message);
  }
}
