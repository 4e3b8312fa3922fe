import { withRoom } from "./columns.ts";

/** A row's cells: where its record is in the segment, what its message counts for, and its subject. */
export const POSITION = 0, SIZE = 1, SUBJECT = 2, CELLS = 3;

/** A row for each message of one segment, in order. */
export class Rows {
  count = 0;
  firstOffset = 0;
  cells: Int32Array = new Int32Array(0);
  /** Only if they are not consecutive. */
  offsets: Float64Array | undefined = undefined;
  /** Only if a message has a lifetime of its own: its stamp of expiry, Infinity, or 0 for none. */
  expiries: Float64Array | undefined = undefined;

  get memoryBytes(): number {
    return this.cells.byteLength + (this.offsets?.byteLength ?? 0) +
      (this.expiries?.byteLength ?? 0);
  }

  offsetAt(row: number): number {
    return this.offsets ? this.offsets[row] : this.firstOffset + row;
  }

  add(offset: number, position: number, size: number, subject: number, expiry: number): void {
    const row = this.count++, at = CELLS * row;
    if (at + CELLS > this.cells.length) this.cells = withRoom(this.cells, at + CELLS);
    this.cells[at + POSITION] = position;
    this.cells[at + SIZE] = size;
    this.cells[at + SUBJECT] = subject;
    if (row === 0) this.firstOffset = offset;
    if (this.offsets || offset !== this.firstOffset + row) {
      this.offsets ??= new Float64Array(row).map((_, i) => this.firstOffset + i);
      (this.offsets = withRoom(this.offsets, row + 1))[row] = offset;
    }
    if (this.expiries || expiry !== 0) {
      (this.expiries = withRoom(this.expiries ?? new Float64Array(0), row + 1))[row] = expiry;
    }
  }
}
