import { describe } from "../../core/message/errors.ts";
import { hasWildcard } from "../../core/message/subject.ts";
import { HAS_LIFETIME, REPLACES_ALL } from "../types.ts";
import type { MessageIndex } from "./message_index.ts";
import { oldestOn, Search } from "./search.ts";

/** Up to this limit for each subject, the index lists their messages. A bucket keeps 64 at most. */
const MAX_HISTORY = 256;
/** Expiry runs no more often than this, and gives way to other work after so many messages. */
const MIN_EXPIRY_GAP_MS = 50, MAX_EXPIRED_AT_ONCE = 20_000;
const MAX_TIMER_MS = 3_600_000, RETRY_MS = 1000;

/** Each may be Infinity. */
interface RetentionLimits {
  readonly maxMessages: number;
  readonly maxBytes: number;
  readonly maxAgeMs: number;
  readonly maxPerSubject: number;
}

export const NO_LIMITS: RetentionLimits = {
  maxMessages: Infinity,
  maxBytes: Infinity,
  maxAgeMs: Infinity,
  maxPerSubject: Infinity,
};

/**
 * Removes the messages that a limit, a lifetime or a later message leaves no room for. All of it
 * follows from the records, so what a crash makes the journal forget is simply removed again.
 */
export class Retention {
  /** Messages that were given up to a limit on their number, size or age. */
  dropped = 0;
  /** Called before a message expires, when it can still be read. */
  onExpiring: ((offset: number) => void) | undefined = undefined;

  readonly #index: MessageIndex;
  #limits = NO_LIMITS;
  /** The limit for each subject has been applied up to here. */
  #applied: number;
  /** The messages before this one are exempt from the limit on age. */
  #mortal = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #dueAt = Infinity;
  /** Whether the timer is set in time for the oldest message to reach its age. */
  #isAgeing = false;

  constructor(index: MessageIndex) {
    this.#index = index;
    this.#applied = index.last;
  }

  /** Whether some message is waiting to expire. */
  get countsTime(): boolean {
    return Number.isFinite(this.#dueAt);
  }

  /** Applies them to all that is there. */
  setLimits(limits: RetentionLimits): void {
    const index = this.#index, { subjects } = index, { maxPerSubject } = this.#limits = limits;
    index.keepHistory(maxPerSubject <= MAX_HISTORY);
    if (index.messages > subjects.size) {
      for (let id = 0; maxPerSubject < Infinity && id < subjects.end; id++) this.#trim(id);
    }
    this.#applied = index.last;
    this.apply();
    this.#expire();
  }

  /** Call after a commit. */
  apply(): void {
    const index = this.#index, { maxPerSubject, maxMessages, maxBytes, maxAgeMs } = this.#limits;
    if (index.replacers.length > 0) this.#replace();
    if (maxPerSubject < Infinity) {
      index.walk(this.#applied + 1, index.last, (_, id) => (this.#trim(id), true));
    }
    for (; index.messages > maxMessages || index.bytes > maxBytes; this.dropped++) {
      index.remove(index.first);
    }
    let dueAt = this.#isAgeing || maxAgeMs === Infinity || index.messages === 0 ? Infinity : 0;
    for (let i = index.placeOf(this.#applied + 1); i < index.tables.length; i++) {
      dueAt = Math.min(dueAt, index.tables[i].earliestExpiry);
    }
    if (dueAt < this.#dueAt) this.#expireAt(dueAt);
    this.#applied = index.last;
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#limits = NO_LIMITS;
    this.#dueAt = -Infinity;
  }

  #trim(id: number): void {
    const index = this.#index, { maxPerSubject } = this.#limits;
    while (index.subjects.countOf(id) > maxPerSubject) index.remove(oldestOn(index, id), id);
  }

  #replace(): void {
    const index = this.#index;
    for (const [offset, flags] of index.replacers.splice(0)) {
      if ((flags & REPLACES_ALL) !== 0) index.removeBefore(offset);
      else if (index.has(offset) && hasWildcard(index.subjects.nameOf(index.subjectAt(offset)))) {
        this.#replaceMatches(offset);
      } else {
        const id = index.subjectAt(offset);
        // If it is gone, its id may be another subject's. What it replaces went with it.
        for (let oldest; index.has(offset) && (oldest = oldestOn(index, id)) < offset;) {
          index.remove(oldest, id);
        }
      }
    }
  }

  /** As in nats-server, where a bucket's client can purge "a.*" so. */
  #replaceMatches(offset: number): void {
    const index = this.#index;
    const search = new Search(index, [index.subjects.nameOf(index.subjectAt(offset))]);
    index.walk(
      search.next(0),
      offset - 1,
      (old, id) => !search.matches(id) || index.remove(old, id),
    );
  }

  #expireAt(stamp: number, atLeastMs: number = MIN_EXPIRY_GAP_MS): void {
    clearTimeout(this.#timer);
    const now = this.#index.log.time.now();
    const waitMs = Math.min(Math.max(stamp - now, atLeastMs), MAX_TIMER_MS);
    this.#dueAt = stamp;
    if (stamp === Infinity) return;
    this.#timer = setTimeout(() => {
      try {
        this.#expire(MAX_EXPIRED_AT_ONCE);
      } catch (error) {
        this.#index.log.report("warn", "A log could not expire messages, and will try again", {
          error: describe(error),
        });
        this.#expireAt(0, RETRY_MS);
      }
    }, waitMs);
  }

  #expire(most: number = Infinity): void {
    const index = this.#index, now = index.log.time.now(), end = this.dropped + most;
    let dueAt = this.#expireByAge(now, end);
    this.#isAgeing = dueAt < Infinity;
    for (const table of index.tables) {
      if (table.earliestExpiry <= now && this.dropped < end) {
        const due: number[] = [], { rows } = table;
        table.earliestExpiry = Infinity;
        for (let row = 0; (row = table.nextLive(row)) < table.count; row++) {
          const expiry = rows.expiries![row] || Infinity;
          if (expiry <= now) due.push(rows.offsetAt(row));
          else table.earliestExpiry = Math.min(table.earliestExpiry, expiry);
        }
        for (const offset of due) this.#expireOne(offset);
      }
      dueAt = Math.min(dueAt, table.earliestExpiry);
    }
    this.#expireAt(dueAt, this.dropped < end ? MIN_EXPIRY_GAP_MS : 0);
  }

  /** Gives the stamp at which the next is due. */
  #expireByAge(now: number, end: number): number {
    const index = this.#index, { maxAgeMs } = this.#limits;
    if (maxAgeMs === Infinity) return Infinity;
    // Nothing is spared and nobody is told, so there is no need to look at each.
    const { tables } = index,
      isPlain = !this.onExpiring && tables.every((each) => !each.hasExpiries);
    if (isPlain && index.messages > 0 && index.lastTime + maxAgeMs <= now) {
      this.dropped += index.messages;
      index.clear();
    }
    for (let offset; (offset = index.next(this.#mortal)) > 0; this.#mortal = offset + 1) {
      const message = index.read(offset);
      if (!message || ((message.flags & HAS_LIFETIME) !== 0 && this.#isImmortal(offset))) continue;
      if (message.stamp + maxAgeMs > now || this.dropped >= end) return message.stamp + maxAgeMs;
      this.#expireOne(offset);
    }
    return Infinity;
  }

  #isImmortal(offset: number): boolean {
    const table = this.#index.tables[this.#index.placeOf(offset)];
    return table.rows.expiries![table.rowFrom(offset)] === Infinity;
  }

  #expireOne(offset: number): void {
    this.onExpiring?.(offset);
    if (this.#index.remove(offset)) this.dropped++;
  }
}
