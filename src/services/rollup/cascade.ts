// The windows of one subject, and the arithmetic on them. They lie in a row of doubles:
//
//   row     = header, the open finest windows as a ring, one window for each coarser tier
//   window  = its end (0 while it is unused), one cell for each field
import { fieldCount, type Shape } from "./rule.ts";

/** The header. Two are in the series' own time, and HEARD_AT and SEEN_AT in elapsed time. */
export const LATEST = 0, CLOSED_UNTIL = 1, HEARD_AT = 2, SEEN_AT = 3;
/** The earliest end of an open window, or infinity. */
export const NEXT_END = 4;
const HEADER = 5;

export const COUNT = 0, SUM = 1, MIN = 2, MAX = 3, LAST = 4;
const LAST_TIME = 5;
const CELL = 6;

/** Points at a row. It is borrowed, and reused for the next one. */
export interface Row {
  data: Float64Array;
  at: number;
  id: number;
}

/** Takes the summary that lies at `cell` in the row's data. */
type Emit = (row: Row, cell: number, tier: number, field: number, end: number) => void;

/** Updates the rows of one shape. */
export class Cascade {
  readonly rowLength: number;

  readonly #lengths: readonly number[];
  readonly #finestMs: number;
  readonly #graceMs: number;
  readonly #fields: number;
  /** How many of the finest windows the grace period can keep open at once. */
  readonly #ring: number;
  readonly #slots: number;
  readonly #slotLength: number;
  readonly #emit: Emit;

  constructor(shape: Shape, emit: Emit) {
    this.#lengths = shape.windows.map(({ ms }) => ms);
    this.#finestMs = this.#lengths[0];
    this.#graceMs = shape.graceMs;
    this.#fields = fieldCount(shape);
    this.#ring = Math.ceil(shape.graceMs / this.#finestMs) + 1;
    this.#slots = this.#ring + this.#lengths.length - 1;
    this.#slotLength = 1 + CELL * this.#fields;
    this.rowLength = HEADER + this.#slots * this.#slotLength;
    this.#emit = emit;
  }

  reset({ data, at }: Row): void {
    data.fill(0, at, at + this.rowLength);
    data[at + NEXT_END] = Infinity;
  }

  /** Adds a value for each field, skipping NaNs. False means that their window has closed. */
  add(row: Row, time: number, values: Float64Array): boolean {
    const { data, at } = row;
    const number = Math.floor(time / this.#finestMs), end = (number + 1) * this.#finestMs;
    if (end <= data[at + CLOSED_UNTIL] || end <= data[at + LATEST] - this.#graceMs) return false;
    if (time > data[at + LATEST]) data[at + LATEST] = time;
    if (time - this.#graceMs >= data[at + NEXT_END]) this.closeUntil(row, time - this.#graceMs);

    // `%` on a double is a slow library call.
    const slot = number - Math.floor(number / this.#ring) * this.#ring;
    const window = at + HEADER + slot * this.#slotLength;
    data[window] = end;
    if (end < data[at + NEXT_END]) data[at + NEXT_END] = end;
    for (let field = 0, cell = window + 1; field < this.#fields; field++, cell += CELL) {
      const value = values[field];
      if (!Number.isNaN(value)) merge(data, cell, 1, value, value, value, value, time);
    }
    return true;
  }

  /** Closes every window that ends by `time`: the earliest first, and of those the finest. */
  closeUntil(row: Row, time: number): void {
    const { data, at } = row;
    while (true) {
      let first = -1, end = Infinity;
      for (let slot = 0; slot < this.#slots; slot++) {
        const slotEnd = data[at + HEADER + slot * this.#slotLength];
        if (slotEnd === 0 || slotEnd >= end) continue;
        first = slot;
        end = slotEnd;
      }
      data[at + NEXT_END] = end;
      if (first < 0 || end > time) return;
      this.#close(row, first, end);
    }
  }

  /** For each field, how many readings the open windows hold. */
  openCounts({ data, at }: Row): number[] {
    const counts = Array<number>(this.#fields).fill(0);
    for (let slot = 0; slot < this.#slots; slot++) {
      const cells = at + HEADER + slot * this.#slotLength + 1;
      for (let i = 0; i < counts.length; i++) counts[i] += data[cells + i * CELL + COUNT];
    }
    return counts;
  }

  /** The open windows, each as its slot, its end and its cells. */
  openWindows({ data, at }: Row): number[][] {
    const windows: number[][] = [];
    for (let slot = 0; slot < this.#slots; slot++) {
      const window = at + HEADER + slot * this.#slotLength;
      if (data[window] === 0) continue;
      const numbers = [slot];
      for (let i = 0; i < this.#slotLength; i++) numbers.push(data[window + i]);
      windows.push(numbers);
    }
    return windows;
  }

  /** The reverse of `openWindows`. */
  reopen({ data, at }: Row, windows: readonly number[][]): void {
    for (const [slot, ...numbers] of windows) {
      data.set(numbers, at + HEADER + slot * this.#slotLength);
      data[at + NEXT_END] = Math.min(data[at + NEXT_END], numbers[0]);
    }
  }

  #close(row: Row, slot: number, end: number): void {
    const { data, at } = row, tier = Math.max(0, slot - this.#ring + 1);
    const window = at + HEADER + slot * this.#slotLength;
    const cascades = tier + 1 < this.#lengths.length;
    // Any earlier window of the next tier has closed, so this one is unused or the right one.
    const parent = at + HEADER + (this.#ring + tier) * this.#slotLength;
    if (cascades) data[parent] = Math.ceil(end / this.#lengths[tier + 1]) * this.#lengths[tier + 1];
    for (let field = 0; field < this.#fields; field++) {
      const cell = window + 1 + field * CELL;
      if (data[cell + COUNT] === 0) continue;
      if (cascades) mergeCell(data, parent + 1 + field * CELL, cell);
      this.#emit(row, cell, tier, field, end);
    }
    data.fill(0, window, window + this.#slotLength);
    data[at + CLOSED_UNTIL] = end;
  }
}

function mergeCell(data: Float64Array, into: number, from: number): void {
  const min = data[from + MIN], max = data[from + MAX], last = data[from + LAST];
  merge(data, into, data[from + COUNT], data[from + SUM], min, max, last, data[from + LAST_TIME]);
}

function merge(
  data: Float64Array,
  cell: number,
  count: number,
  sum: number,
  min: number,
  max: number,
  last: number,
  lastTime: number,
): void {
  const wasEmpty = data[cell + COUNT] === 0;
  data[cell + COUNT] += count;
  data[cell + SUM] += sum;
  if (wasEmpty || min < data[cell + MIN]) data[cell + MIN] = min;
  if (wasEmpty || max > data[cell + MAX]) data[cell + MAX] = max;
  if (lastTime >= data[cell + LAST_TIME]) {
    data[cell + LAST] = last;
    data[cell + LAST_TIME] = lastTime;
  }
}
