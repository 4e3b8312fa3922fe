import { FilterSet } from "../../core/message/filter_set.ts";
import { hasWildcard } from "../../core/message/subject.ts";
import type { WireText } from "../../core/message/text.ts";
import type { MessageIndex } from "./message_index.ts";

/** A search passes at least this many messages before it asks the subjects where to look. */
const MIN_PASSED = 256;

/** The oldest message on a subject that has one. */
export function oldestOn(index: MessageIndex, id: number): number {
  const { subjects, history } = index;
  if (history) return history.oldestOf(id);
  const bound = subjects.firstOf(id), last = subjects.lastOf(id);
  const isOnlyLast = subjects.countOf(id) === 1 && index.has(last);
  const offset = isOnlyLast ? last : index.walk(bound, last, (_, other) => other !== id);
  subjects.setFirst(id, offset);
  return offset;
}

/** The newest message on a subject, or 0. */
export function newestOn(index: MessageIndex, id: number): number {
  const { subjects, history } = index;
  if (subjects.countOf(id) === 0) return 0;
  const bound = subjects.lastOf(id);
  if (history || index.has(bound)) return bound;
  const offset = index.walkBack(bound, (_, other) => other !== id);
  subjects.setLast(id, offset);
  return offset;
}

/** The first message that arrived at or after a date, or `last + 1`. */
export function offsetAtTime(index: MessageIndex, date: number): number {
  const { time } = index.log;
  time.now(); // So that a clock that has just been set is noticed.
  const stamp = time.stampOf(Math.ceil(date));
  let start = index.first;
  for (let end = index.last + 1; start < end;) {
    const middle = Math.floor((start + end) / 2), next = index.next(middle);
    if (next > 0 && (index.read(next)?.stamp ?? -1) < stamp) start = next + 1;
    else end = middle;
  }
  return index.next(start) || index.last + 1;
}

/** Finds the messages of an index whose subjects match any of some filters. */
export class Search {
  readonly #index: MessageIndex;
  /** Not set if everything matches. */
  readonly #filters: FilterSet | undefined;
  /** Set if no filter has a wildcard. */
  readonly #literals: readonly WireText[] | undefined;

  /** With no filters, everything matches. */
  constructor(index: MessageIndex, filters: readonly WireText[]) {
    const isAll = filters.length === 0 || filters.includes(">" as WireText);
    this.#index = index;
    this.#filters = isAll ? undefined : new FilterSet(filters);
    this.#literals = isAll || filters.some(hasWildcard) ? undefined : [...new Set(filters)];
  }

  matches(id: number): boolean {
    return this.#filters === undefined || this.#index.subjects.matches(id, this.#filters);
  }

  /** The ids of the matching subjects that have messages. */
  subjects(): number[] {
    const { subjects } = this.#index, ids: number[] = [];
    if (this.#literals) {
      return this.#literals.map((text) => subjects.findText(text))
        .filter((id) => subjects.countOf(id) > 0);
    }
    for (let id = 0; id < subjects.end; id++) {
      if (subjects.countOf(id) > 0 && this.matches(id)) ids.push(id);
    }
    return ids;
  }

  /** The oldest match from `from` on, or 0. */
  next(from: number): number {
    const index = this.#index, { subjects } = index;
    if (!this.#filters) return index.next(from);
    const isOther = (_: number, id: number): boolean => !this.matches(id);
    const near = from + MIN_PASSED + (this.#literals ? 0 : subjects.end);
    const found = index.walk(from, near, isOther);
    if (found > 0 || near >= index.last) return found;
    let start = Infinity, end = 0;
    for (const id of this.subjects()) {
      if (subjects.lastOf(id) <= near) continue;
      start = Math.min(start, subjects.firstOf(id));
      end = Math.max(end, subjects.lastOf(id));
    }
    return end === 0 ? 0 : index.walk(Math.max(start, near), end, isOther);
  }

  /** The newest match, or 0. */
  newest(): number {
    const index = this.#index;
    if (!this.#filters) return index.walkBack(index.last, () => false);
    return this.subjects().reduce((newest, id) => Math.max(newest, newestOn(index, id)), 0);
  }

  /** For each matching subject, its newest message up to `upTo`. They are in order. */
  newestOfEach(upTo: number = Infinity): Float64Array {
    const index = this.#index, offsets: number[] = [], later = new Set<number>();
    for (const id of this.subjects()) {
      const newest = newestOn(index, id);
      if (newest <= upTo) offsets.push(newest);
      else if (oldestOn(index, id) <= upTo) later.add(id);
    }
    if (later.size > 0) {
      index.walkBack(
        upTo,
        (offset, id) => (later.delete(id) && offsets.push(offset), later.size > 0),
      );
    }
    return Float64Array.from(offsets).sort();
  }

  /** The first `most` from `from` on that are the newest of a matching subject. */
  newestFrom(from: number, most: number): ArrayLike<number> {
    const index = this.#index, { subjects } = index, found: number[] = [];
    // Whichever looks at less for each page: all subjects, or the messages that lie between.
    if (this.#literals || subjects.size ** 2 < most * index.messages) {
      return this.newestOfEach().filter((offset) => offset >= from).subarray(0, most);
    }
    index.walk(from, index.last, (offset, id) => {
      if (this.matches(id) && newestOn(index, id) === offset) found.push(offset);
      return found.length < most;
    });
    return found;
  }

  /** How many match from `from` on. */
  count(from: number): number {
    const index = this.#index, { subjects } = index;
    if (!this.#filters) return this.#countAll(from);
    if (index.last - from < subjects.end + MIN_PASSED && !this.#literals) {
      return this.countRows(from, index.last);
    }
    let whole = 0, end = 0, isSplit = false;
    for (const id of this.subjects()) {
      if (subjects.lastOf(id) < from) continue;
      whole += subjects.countOf(id);
      end = Math.max(end, subjects.lastOf(id));
      isSplit ||= from > index.first && subjects.firstOf(id) < from;
    }
    return isSplit ? this.countRows(from, end) : whole;
  }

  /** Counts by looking at each, which is best for a short stretch. */
  countRows(from: number, to: number): number {
    let count = 0;
    this.#index.walk(from, to, (_, id) => (this.matches(id) && count++, true));
    return count;
  }

  #countAll(from: number): number {
    const index = this.#index, { tables } = index, place = index.placeOf(from);
    if (from <= index.first) return index.messages;
    const table = tables[place], start = table.rowFrom(from);
    let count = table.count - start;
    if (table.live < table.count) {
      for (let row = start; row < table.count; row++) if (!table.isLive(row)) count--;
    }
    for (let i = place + 1; i < tables.length; i++) count += tables[i].live;
    return count;
  }
}
