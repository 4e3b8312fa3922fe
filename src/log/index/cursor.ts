import { Pending } from "./pending.ts";

/** What a journal's line says of one cursor. Without `delivered`, the cursor was deleted. */
export interface CursorChange {
  name: string;
  /** If it is there, the cursor is new or its owner has described it anew. */
  about?: unknown;
  delivered?: number;
  count?: number;
  floor?: [offset: number, number: number];
  /** For each new or changed entry: its offset, number, deliveries and time due. */
  pending?: number[];
  settled?: number[];
  abandoned?: number[];
}

/** How far a reader of a log is, and what it has yet to settle. The journal makes it durable. */
export class Cursor {
  readonly name: string;
  /** Whatever its owner needs to take it up again, as JSON. */
  about: unknown;
  /** The newest offset that was delivered or passed over. */
  delivered: number;
  /** How many deliveries there were, with the repeated ones. */
  count = 0;
  /** All up to this offset, and to this delivery, is settled. */
  floorOffset = 0;
  floorNumber = 0;
  readonly pending: Pending = new Pending();
  /** How many of those were delivered more than once. */
  repeated = 0;
  /** The messages that it has given up on, though nobody has settled them. */
  abandoned: Set<number> | undefined = undefined;

  readonly #onChange: ((cursor: Cursor) => void) | undefined;
  #isDirty = false;
  #isAboutSaved = false;
  /** The entries after this offset are unknown to the journal. Of the others, these have changed. */
  #savedUpTo = 0;
  #changed: number[] = [];

  /** With no `onChange`, it is not durable. */
  constructor(name: string, about: unknown, delivered: number, onChange?: (it: Cursor) => void) {
    this.name = name;
    this.about = about;
    this.delivered = delivered;
    this.#onChange = onChange;
  }

  describe(about: unknown): void {
    this.about = about;
    this.#isAboutSaved = false;
    this.#touch();
  }

  /** For a message that needs no acknowledgement. */
  pass(offset: number): void {
    this.floorOffset = this.delivered = offset;
    this.floorNumber = ++this.count;
    this.#touch();
  }

  /** For messages that are gone before it got to them. */
  skipTo(offset: number): void {
    this.delivered = Math.max(this.delivered, offset);
    if (this.pending.size === 0) this.#raiseFloor();
    this.#touch();
  }

  deliver(offset: number, dueAt: number): void {
    this.pending.add(this.delivered = offset, ++this.count, 1, dueAt);
    this.#touch();
  }

  deliverAgain(place: number, dueAt: number): void {
    const deliveries = this.pending.deliveriesAt(place) + 1;
    if (deliveries === 2) this.repeated++;
    this.count++;
    this.pending.update(place, deliveries, dueAt);
    this.#touchEntry(this.pending.offsetAt(place));
  }

  postpone(place: number, dueAt: number): void {
    this.pending.update(place, this.pending.deliveriesAt(place), dueAt);
    this.#touchEntry(this.pending.offsetAt(place));
  }

  settle(place: number): void {
    const { pending } = this, isOldest = place === pending.start;
    this.#drop(place);
    if (isOldest) this.#raiseFloor();
  }

  abandon(place: number): void {
    (this.abandoned ??= new Set()).add(this.pending.offsetAt(place));
    this.#drop(place);
  }

  /** False if it was not abandoned. */
  settleAbandoned(offset: number): boolean {
    if (!this.abandoned?.delete(offset)) return false;
    this.#touchEntry(offset);
    return true;
  }

  /** For a new cursor. Of the other's unsettled messages, it takes those that `exist`. */
  takePlaceOf({ delivered, pending }: Cursor, exist: (offset: number) => boolean): void {
    for (let at = pending.start; at < pending.end; at++) {
      const offset = pending.offsetAt(at), deliveries = pending.deliveriesAt(at);
      if (deliveries === 0 || !exist(offset)) continue;
      this.pending.add(offset, pending.numberAt(at), deliveries, pending.dueAt(at));
      if (deliveries > 1) this.repeated++;
    }
    this.delivered = delivered;
    this.#raiseFloor();
  }

  /** What has changed since the last call, or with `isWhole` all there is. */
  takeChange(isWhole: boolean): CursorChange {
    const { name, delivered, count, pending } = this;
    const entries: number[] = [], settled: number[] = [], abandoned: number[] = [];
    const put = (place: number): unknown =>
      entries.push(
        pending.offsetAt(place),
        pending.numberAt(place),
        pending.deliveriesAt(place),
        pending.dueAt(place),
      );
    for (const offset of isWhole ? this.abandoned ?? [] : new Set(this.#changed)) {
      const place = pending.find(offset);
      if (place >= 0) put(place);
      else (this.abandoned?.has(offset) ? abandoned : settled).push(offset);
    }
    for (let at = pending.placeAfter(isWhole ? 0 : this.#savedUpTo); at < pending.end; at++) {
      if (pending.deliveriesAt(at) > 0) put(at);
    }
    const about = isWhole || !this.#isAboutSaved ? this.about : undefined;
    const floor: [number, number] = [this.floorOffset, this.floorNumber];
    this.#markSaved();
    return { name, about, delivered, count, floor, pending: entries, settled, abandoned };
  }

  /** Repeats a change that the journal has kept. */
  restore({ about, delivered, count, floor, ...lists }: CursorChange): void {
    const { pending } = this, entries = lists.pending!;
    for (const offset of [...lists.settled!, ...lists.abandoned!]) {
      const place = pending.find(offset);
      if (place >= 0) this.#drop(place);
      this.abandoned?.delete(offset);
    }
    for (const offset of lists.abandoned!) (this.abandoned ??= new Set()).add(offset);
    for (let at = 0; at < entries.length; at += 4) {
      const [offset, number, deliveries, dueAt] = entries.slice(at, at + 4);
      const place = pending.find(offset);
      if (deliveries > 1 && (place < 0 || pending.deliveriesAt(place) === 1)) this.repeated++;
      if (place < 0) pending.add(offset, number, deliveries, dueAt);
      else pending.update(place, deliveries, dueAt);
    }
    this.about = about ?? this.about;
    this.delivered = delivered!;
    this.count = count!;
    [this.floorOffset, this.floorNumber] = floor!;
    this.#markSaved();
  }

  #raiseFloor(): void {
    const { pending } = this, isEmpty = pending.size === 0;
    this.floorOffset = isEmpty ? this.delivered : pending.offsetAt(pending.start) - 1;
    this.floorNumber = isEmpty ? this.count : pending.numberAt(pending.start) - 1;
  }

  #markSaved(): void {
    this.#isDirty = false;
    this.#isAboutSaved = true;
    this.#savedUpTo = this.delivered;
    this.#changed = [];
  }

  #drop(place: number): void {
    const { pending } = this, offset = pending.offsetAt(place);
    if (pending.deliveriesAt(place) > 1) this.repeated--;
    pending.settle(place);
    this.#touchEntry(offset);
  }

  #touchEntry(offset: number): void {
    if (!this.#onChange) return;
    if (offset <= this.#savedUpTo || this.abandoned?.has(offset)) this.#changed.push(offset);
    this.#touch();
  }

  #touch(): void {
    if (this.#isDirty) return;
    this.#isDirty = true;
    this.#onChange?.(this);
  }
}
