import { Block } from "../../../core/message/block.ts";
import { NOT_FOUND, SubjectIndex } from "../../../core/message/subject_index.ts";
import type { WireText } from "../../../core/message/text.ts";

export const MAX_SUBJECTS = 131_072, MAX_SUBJECT_BYTES = 512;
/** What a subject takes beside its name, which is kept as text and in an index that doubles. */
const ENTRY_BYTES = 200, NAME_COPIES = 3;
/** How much of the past is left in a subject's habits each time that it is heard. */
const RATE_MEMORY = 0.7, GAP_MEMORY = 0.9;
/** A subject is silent after this many of its longest recent gaps, once it has shown a habit. */
const SILENT_GAPS = 3, MIN_SILENCE_MS = 10_000, MIN_HEARINGS = 3;

/** A hearing is a sample in which the subject had messages. */
const MESSAGES = 0, HEARINGS = 1, HEARD_AT = 2, GAP_MS = 3, RECENT = 4, RECENT_MS = 5, ROW = 6;

const spelling = new Block(MAX_SUBJECT_BYTES);

/**
 * How often and when each subject was heard. A message only adds to a count, and `settle` does the
 * rest for the subjects that had any. Times are elapsed milliseconds.
 */
export class SubjectTable {
  readonly index: SubjectIndex = new SubjectIndex();
  readonly names: WireText[] = [];

  readonly #maxBytes: number;
  #bytes = 0;
  #unsettled = new Float64Array(64);
  #rows = new Float64Array(64 * ROW);
  readonly #stirred: number[] = [];

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  get isFull(): boolean {
    return this.names.length >= MAX_SUBJECTS || this.#bytes >= this.#maxBytes;
  }

  find(name: WireText): number {
    if (name.length > MAX_SUBJECT_BYTES) return NOT_FOUND;
    return this.index.find(spell(name), 0, name.length);
  }

  add(name: WireText): number {
    if (this.names.length === this.#unsettled.length) {
      this.#unsettled = doubled(this.#unsettled);
      this.#rows = doubled(this.#rows);
    }
    this.#bytes += ENTRY_BYTES + NAME_COPIES * name.length;
    this.names.push(name);
    return this.index.add(spell(name), 0, name.length);
  }

  count(id: number, messages: number): void {
    if (this.#unsettled[id] === 0) this.#stirred.push(id);
    this.#unsettled[id] += messages;
  }

  settle(now: number): void {
    const rows = this.#rows;
    for (const id of this.#stirred.splice(0)) {
      const row = ROW * id, messages = this.#unsettled[id], gapMs = now - rows[row + HEARD_AT];
      this.#unsettled[id] = 0;
      rows[row + MESSAGES] += messages;
      rows[row + HEARD_AT] = now;
      if (rows[row + HEARINGS]++ === 0) continue;
      rows[row + GAP_MS] = Math.max(gapMs, GAP_MEMORY * rows[row + GAP_MS]);
      rows[row + RECENT] = RATE_MEMORY * rows[row + RECENT] + messages;
      rows[row + RECENT_MS] = RATE_MEMORY * rows[row + RECENT_MS] + gapMs;
    }
  }

  messages(id: number): number {
    return this.#rows[ROW * id + MESSAGES] + this.#unsettled[id];
  }

  hasRepeated(id: number): boolean {
    return this.#rows[ROW * id + HEARINGS] > 1;
  }

  quietMs(id: number, now: number): number {
    return this.#unsettled[id] > 0 ? 0 : Math.max(0, now - this.#rows[ROW * id + HEARD_AT]);
  }

  isSilent(id: number, now: number): boolean {
    const rows = this.#rows, row = ROW * id;
    return rows[row + HEARINGS] >= MIN_HEARINGS &&
      this.quietMs(id, now) > Math.max(MIN_SILENCE_MS, SILENT_GAPS * rows[row + GAP_MS]);
  }

  /** Messages a second while it is heard. It is 0 until the second hearing. */
  usualRate(id: number): number {
    return 1000 * this.#rows[ROW * id + RECENT] / this.#rows[ROW * id + RECENT_MS] || 0;
  }

  /** The usual rate, which fades once a message is overdue. */
  rate(id: number, now: number): number {
    if (this.isSilent(id, now)) return 0;
    const quietMs = this.quietMs(id, now), gapMs = this.#rows[ROW * id + GAP_MS];
    return this.usualRate(id) * (quietMs > gapMs ? gapMs / quietMs : 1);
  }

  /** A new table with only those subjects, numbered in that order. Call it after `settle`. */
  with(ids: readonly number[]): SubjectTable {
    const table = new SubjectTable(this.#maxBytes);
    for (const id of ids) {
      const at = ROW * table.add(this.names[id]);
      table.#rows.set(this.#rows.subarray(ROW * id, ROW * (id + 1)), at);
    }
    return table;
  }
}

function doubled(numbers: Float64Array): Float64Array<ArrayBuffer> {
  const larger = new Float64Array(2 * numbers.length);
  larger.set(numbers);
  return larger;
}

function spell(name: WireText): DataView {
  spelling.length = 0;
  spelling.putWire(name);
  return spelling.words;
}
