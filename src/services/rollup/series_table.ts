import { Block } from "../../core/message/block.ts";
import type { MessageView } from "../../core/message/message_view.ts";
import { NOT_FOUND, SubjectIndex } from "../../core/message/subject_index.ts";
import type { WireText } from "../../core/message/text.ts";
import type { Row } from "./cascade.ts";
import { MAX_SUBJECT_BYTES } from "./rule.ts";

/** Rows come in pages, so that growing copies nothing and the garbage collector sees no series. */
const PAGE_SHIFT = 8, PAGE_ROWS = 1 << PAGE_SHIFT;
const NO_DATA = new Float64Array(0);
const MIN_STALE_SUBJECTS = 256;

const spelling = new Block(MAX_SUBJECT_BYTES);

/** Row ids by subject. A SubjectIndex cannot forget, so a freed subject maps to NOT_FOUND. */
class RowIds {
  readonly #index = new SubjectIndex();
  readonly #ids: number[] = [];

  get size(): number {
    return this.#index.size;
  }

  get(message: MessageView): number {
    const key = this.#index.findSubject(message);
    return key === NOT_FOUND ? NOT_FOUND : this.#ids[key];
  }

  set(subject: WireText, id: number): void {
    spelling.length = 0;
    spelling.putWire(subject);
    const key = this.#index.find(spelling.words, 0, subject.length);
    this.#ids[key === NOT_FOUND ? this.#index.add(spelling.words, 0, subject.length) : key] = id;
  }
}

/** A row of doubles for each subject. Every method that gives a row gives the same object. */
export class SeriesTable {
  readonly #rowLength: number;
  readonly #row: Row = { data: NO_DATA, at: 0, id: 0 };
  readonly #pages: Float64Array[] = [];
  readonly #usedInPage: number[] = [];
  readonly #subjects: (WireText | undefined)[] = [];
  readonly #freeIds: number[] = [];
  #ids = new RowIds();
  /** Takes over from `#ids` once `compact` has filled it. */
  #nextIds: RowIds | undefined;

  constructor(rowLength: number) {
    this.#rowLength = rowLength;
  }

  get size(): number {
    return this.#subjects.length - this.#freeIds.length;
  }

  /** Every id is below this. */
  get idLimit(): number {
    return this.#subjects.length;
  }

  /** How many subjects the index holds, freed ones included. */
  get indexed(): number {
    return this.#ids.size;
  }

  find(message: MessageView): Row | undefined {
    const id = this.#ids.get(message);
    return id === NOT_FOUND ? undefined : this.#point(id);
  }

  get(id: number): Row | undefined {
    return this.#subjects[id] === undefined ? undefined : this.#point(id);
  }

  subjectOf(row: Row): WireText {
    return this.#subjects[row.id]!;
  }

  /** Adds a subject of at most MAX_SUBJECT_BYTES. Its row holds whatever was there before. */
  add(subject: WireText): Row {
    const id = this.#freeIds.pop() ?? this.#subjects.length, page = id >> PAGE_SHIFT;
    this.#subjects[id] = subject;
    this.#usedInPage[page] ??= 0;
    if (this.#usedInPage[page]++ === 0) {
      this.#pages[page] = new Float64Array(PAGE_ROWS * this.#rowLength);
    }
    this.#ids.set(subject, id);
    this.#nextIds?.set(subject, id);
    return this.#point(id);
  }

  free({ id }: Row): void {
    this.#ids.set(this.#subjects[id]!, NOT_FOUND);
    this.#nextIds?.set(this.#subjects[id]!, NOT_FOUND);
    this.#subjects[id] = undefined;
    this.#freeIds.push(id);
    if (--this.#usedInPage[id >> PAGE_SHIFT] === 0) this.#pages[id >> PAGE_SHIFT] = NO_DATA;
  }

  /** Rebuilds the index if it is mostly freed subjects. The table stays usable at each yield. */
  *compact(): Generator<void> {
    if (this.#ids.size < 2 * this.size + MIN_STALE_SUBJECTS) return;
    const ids = this.#nextIds = new RowIds();
    for (let id = 0; id < this.#subjects.length; id++) {
      const subject = this.#subjects[id];
      if (subject !== undefined) ids.set(subject, id);
      if (id % PAGE_ROWS === 0) yield;
    }
    this.#ids = ids;
    this.#nextIds = undefined;
  }

  #point(id: number): Row {
    const row = this.#row;
    row.data = this.#pages[id >> PAGE_SHIFT];
    row.at = (id & (PAGE_ROWS - 1)) * this.#rowLength;
    row.id = id;
    return row;
  }
}
