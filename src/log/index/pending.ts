import { placeOf, resized } from "./columns.ts";

const EMPTY = new Float64Array(0);
/** An entry's numbers besides its offset. It is settled once it has no deliveries. */
const NUMBER = 0, DELIVERIES = 1, DUE_AT = 2, FIELDS = 3;

/** The messages that a reader was given and has not settled, by offset. Places shift on `add`. */
export class Pending {
  size = 0;
  /** The entries lie from `start`, which is never a settled one, to `end`. */
  start = 0;
  end = 0;

  #offsets = EMPTY;
  #fields = EMPTY;

  get memoryBytes(): number {
    return this.#offsets.byteLength + this.#fields.byteLength;
  }

  /** Negative if it is not pending. */
  find(offset: number): number {
    const { start, end } = this, offsets = this.#offsets;
    if (start === end) return -1;
    const place = offsets[start] === offset ? start : placeOf(offsets, start, end, offset);
    return place < end && offsets[place] === offset && this.deliveriesAt(place) > 0 ? place : -1;
  }

  /** The place of the first entry after `offset`. */
  placeAfter(offset: number): number {
    return placeOf(this.#offsets, this.start, this.end, offset + 1);
  }

  offsetAt(place: number): number {
    return this.#offsets[place];
  }

  /** The number of its first delivery, among all of the reader's. */
  numberAt(place: number): number {
    return this.#fields[FIELDS * place + NUMBER];
  }

  deliveriesAt(place: number): number {
    return this.#fields[FIELDS * place + DELIVERIES];
  }

  /** When it is to be delivered again, in the log's time. */
  dueAt(place: number): number {
    return this.#fields[FIELDS * place + DUE_AT];
  }

  /** `offset` is after all the others. */
  add(offset: number, number: number, deliveries: number, dueAt: number): void {
    if (this.end === this.#offsets.length) this.#repack();
    const place = this.end++;
    this.#offsets[place] = offset;
    this.#fields[FIELDS * place + NUMBER] = number;
    this.update(place, deliveries, dueAt);
    this.size++;
  }

  update(place: number, deliveries: number, dueAt: number): void {
    this.#fields[FIELDS * place + DELIVERIES] = deliveries;
    this.#fields[FIELDS * place + DUE_AT] = dueAt;
  }

  settle(place: number): void {
    this.#fields[FIELDS * place + DELIVERIES] = 0;
    this.size--;
    while (this.start < this.end && this.deliveriesAt(this.start) === 0) this.start++;
  }

  /** Gives back the room that a burst has left. */
  shrink(): void {
    if (4 * this.size < this.#offsets.length) this.#repack();
  }

  #repack(): void {
    const offsets = this.#offsets, fields = this.#fields, capacity = 2 * this.size + 4;
    let end = 0;
    for (let place = this.start; place < this.end; place++) {
      if (this.deliveriesAt(place) === 0) continue;
      for (let i = 0; i < FIELDS; i++) fields[FIELDS * end + i] = fields[FIELDS * place + i];
      offsets[end++] = offsets[place];
    }
    this.start = 0;
    this.end = end;
    if (offsets === EMPTY) {
      this.#offsets = new Float64Array(capacity);
      this.#fields = new Float64Array(FIELDS * capacity);
    } else if (capacity > offsets.length || 4 * capacity < offsets.length) {
      this.#offsets = resized(offsets, capacity);
      this.#fields = resized(fields, FIELDS * capacity);
    }
  }
}
