import type { Chain } from "./chain.ts";
import { compact } from "./compaction.ts";
import type { LogContext } from "./context.ts";
import type { DedupeWindow } from "./dedupe.ts";
import { LatestSieve } from "./latest.ts";
import { type Recovered, saveState } from "./recovery.ts";
import type { Target } from "./segment.ts";
import { Serial } from "./serial.ts";
import type { Writer } from "./writer.ts";

/** How hard to try: what cannot wait, what is worth the writes, or everything. */
export const URGENT = 0, WORTHWHILE = 1, THOROUGH = 2;

/** Starting a segment costs several syncs, which a trickle should not cause every second. */
const WORTHWHILE_BYTES = 16 << 10;
/** Even a trickle is compacted after this long, or after 100 times what the last pass took. */
const COMPACT_AFTER_MS = 60_000;

/** The housekeeping that a log's message index asks for. */
export interface Upkeep {
  /** Gives the offset before which the index holds nothing. */
  settle(): Promise<number>;
  compact(): Promise<void>;
  save(): Promise<void>;
}

/** Does all that removes data, one thing at a time: release, retention and compaction. */
export class Housekeeper {
  /** The records before this offset are no longer wanted. */
  releasedEnd = 0;
  /** Released records from this offset on stay, until a limit needs their room. */
  heldFrom = Infinity;
  upkeep: Upkeep | undefined;

  readonly #log: LogContext;
  readonly #chain: Chain;
  readonly #ids: DedupeWindow;
  readonly #writer: Writer;
  readonly #turns = new Serial();
  #queued: Promise<void> | undefined;
  #effort = URGENT;
  /** The segments before this offset have been through compaction. */
  #compactedEnd: number;
  #compactAt: number;
  #compactionFailed = false;
  /** Whether an append has been refused for want of room since the last compaction. */
  #wantsRoom = false;
  #refusedBytes = 1;

  constructor(
    log: LogContext,
    { chain, ids }: Recovered,
    writer: Writer,
  ) {
    this.#log = log;
    this.#chain = chain;
    this.#ids = ids;
    this.#writer = writer;
    this.#compactedEnd = chain.segments.findLast((each) => each.compactedEnd)?.compactedEnd ?? 0;
    this.#compactAt = log.time.now() + COMPACT_AFTER_MS;
  }

  /** Asks for a round that starts after this call. Requests share one, and it never rejects. */
  request(effort: number): Promise<void> {
    this.#effort = Math.max(this.#effort, effort);
    return this.#queued ??= this.#turns.run(() => {
      const effort = this.#effort;
      this.#queued = undefined;
      this.#effort = URGENT;
      return this.#round(effort);
    });
  }

  /** Only the part of a round that goes by age. */
  expire(): Promise<void> {
    return this.#turns.run(() => this.#attempt(() => this.#releaseAndExpire()));
  }

  /** Gives how many messages that were. The files go first, since the disk may be full. */
  cutBefore(offset: number): Promise<number> {
    const log = this.#log, chain = this.#chain;
    // Appends go on meanwhile.
    const gone = (): number => log.counters.appended - chain.messages;
    return this.#turns.run(async () => {
      const before = gone();
      if (offset > chain.firstOffset) await chain.advance({ offset });
      const messages = gone() - before;
      await this.#attempt(() => chain.sweep());
      await this.#attempt(() => this.#retireActive(THOROUGH));
      await this.#attempt(() => chain.sweep());
      await saveState(log, chain.firstOffset, chain.lastOffset + 1);
      return messages;
    });
  }

  /** Runs `task` while no segment is removed or replaced. */
  pause<T>(task: () => Promise<T>): Promise<T> {
    return this.#turns.run(task);
  }

  /** Whether a record of this size may be appended. It takes note of one that may not. */
  admits(bytes: number): boolean {
    if (this.#hasRoomFor(bytes)) return true;
    this.#wantsRoom = true;
    this.#refusedBytes = bytes;
    return false;
  }

  /** Whether it would turn away a record as large as the last that it had no room for. */
  get isFull(): boolean {
    return !this.#hasRoomFor(this.#refusedBytes);
  }

  #hasRoomFor(bytes: number): boolean {
    const { maxBytes, whenFull } = this.#log.settings;
    return this.#chain.owedBytes + this.#writer.pendingBytes + bytes <= maxBytes ||
      whenFull !== "refuse" || !this.knowsWhatIsOwed;
  }

  /** Cheap enough for every commit. */
  get needed(): boolean {
    return this.#overfull || this.#canMakeRoom || this.#compactionDue(URGENT);
  }

  /** Until its first release after a start, a log that keeps cannot tell what is still owed. */
  get knowsWhatIsOwed(): boolean {
    return !this.#log.settings.keepsReleased || this.releasedEnd > 0;
  }

  get #canMakeRoom(): boolean {
    const { bytes, owedBytes } = this.#chain;
    return bytes > this.#log.settings.maxBytes && owedBytes < bytes;
  }

  idle(): Promise<void> {
    return this.#turns.idle();
  }

  get #overfull(): boolean {
    const { whenFull, maxBytes } = this.#log.settings;
    return whenFull === "drop" && this.#chain.owedBytes > maxBytes && this.knowsWhatIsOwed;
  }

  /** The bytes that compaction has not yet seen. */
  get #freshBytes(): number {
    const { segments, bytes } = this.#chain;
    let fresh = 0;
    for (let i = segments.length - 1; segments[i]?.base >= this.#compactedEnd; i--) {
      fresh += segments[i].recordBytes;
    }
    return Math.min(fresh, bytes);
  }

  /** Each step is tried on its own: on a full disk, those that only delete still work. */
  async #round(effort: number): Promise<void> {
    const upkeep = effort === URGENT ? undefined : this.upkeep;
    if (upkeep) await this.#attempt(() => this.#releaseRemoved(upkeep));
    await this.#attempt(() => this.#releaseAndExpire());
    await this.#attempt(() => this.#chain.sweep());
    // Before dropping, which would give up the only message of a quiet subject.
    if (this.#compactionDue(effort)) await this.#attempt(() => this.#compact());
    await this.#attempt(() => this.#dropOldest());
    await this.#attempt(() => this.#retireActive(effort));
    await this.#attempt(() => this.#chain.sweep());
    await this.#attempt(() => this.#ids.expire());
    if (upkeep) await this.#attempt(() => upkeep.compact());
    if (upkeep) await this.#attempt(() => upkeep.save());
  }

  /** What the hub is owed stays, though nobody at the site can read it any more. */
  async #releaseRemoved(upkeep: Upkeep): Promise<void> {
    const end = await upkeep.settle();
    // A reader may still start at an offset that compaction has emptied.
    const { owed, compact: compacts } = this.#log.settings;
    if (!owed && !compacts) this.releasedEnd = Math.max(this.releasedEnd, end);
  }

  async #attempt(step: () => Promise<void>): Promise<void> {
    try {
      await step();
    } catch (cause) {
      if (this.#log.closing) return;
      const error = this.#log.failure("tidy up", cause).message;
      this.#log.report("warn", "A log could not free space, and will try again", { error });
    }
  }

  async #releaseAndExpire(): Promise<void> {
    const chain = this.#chain, cutoff = this.#cutoff();
    const { releasedEnd } = this;
    if (!this.knowsWhatIsOwed) return;
    const freedEnd = this.#log.settings.keepsReleased ? 0 : Math.min(releasedEnd, this.heldFrom);
    if (freedEnd < releasedEnd) await chain.markReleased(releasedEnd);
    if (freedEnd > chain.firstOffset) await chain.advance({ offset: freedEnd });
    // A segment at a time, since only a whole one frees the disk.
    while (this.#canMakeRoom) {
      await chain.advance({ offset: Math.min(chain.segments[1]?.base ?? Infinity, releasedEnd) });
    }
    if ((chain.oldestTime ?? Infinity) < cutoff) await this.#drop({ time: cutoff }, "maxAge");
  }

  async #dropOldest(): Promise<void> {
    const { segments } = this.#chain;
    // What compaction has yet to see may well shrink, so it is no reason to drop anything.
    const { compact: compacts, maxBytes } = this.#log.settings;
    const trusted = compacts && (!this.#compactionFailed || this.#log.closing);
    while (this.#overfull && segments.length > 1) {
      if (trusted && this.#chain.bytes - this.#freshBytes <= maxBytes) break;
      await this.#drop({ offset: segments[1].base }, "maxBytes");
    }
  }

  async #drop(target: Target, limit: string): Promise<void> {
    const messages = await this.#chain.advance(target);
    if (messages === 0) return;
    this.#log.counters.dropped += messages;
    const isRoutine = limit === "maxAge" && !this.#log.settings.owed;
    this.#log.report(isRoutine ? "info" : "warn", "A log dropped its oldest messages", {
      messages,
      limit,
      firstOffset: this.#chain.firstOffset,
    });
  }

  /** Only a sealed segment can be deleted, so the last is sealed once nothing in it is wanted. */
  async #retireActive(effort: number): Promise<void> {
    const chain = this.#chain, { recordBytes, latestTime } = chain.active;
    if (effort === URGENT || chain.bytes > 0 || recordBytes === 0 || this.#log.closing) return;
    if (effort < THOROUGH && recordBytes < WORTHWHILE_BYTES && latestTime >= this.#cutoff()) return;
    await this.#writer.seal();
    await chain.advance({ offset: chain.firstOffset });
  }

  #cutoff(): number {
    const { time, settings: { maxAgeMs, owed } } = this.#log;
    return owed ? time.surelyOlderThan(maxAgeMs) : time.now() - maxAgeMs;
  }

  /** A pass reads the whole log, so it waits until the new part is a fair share of that. */
  #compactionDue(effort: number): boolean {
    const { compact: compacts, segmentBytes } = this.#log.settings;
    if (!compacts || this.#log.closing || (this.#compactionFailed && effort === URGENT)) {
      return false;
    }
    const fresh = this.#freshBytes, old = this.#chain.bytes - fresh;
    if (fresh === 0) return false;
    if (effort === THOROUGH) return true;
    if (fresh >= segmentBytes && (fresh >= old || this.#overfull)) return true;
    if (effort === URGENT) return false;
    return this.#wantsRoom || this.#overfull || fresh >= Math.max(old / 2, WORTHWHILE_BYTES) ||
      this.#log.time.now() >= this.#compactAt;
  }

  async #compact(): Promise<void> {
    const log = this.#log, chain = this.#chain, startedAt = log.time.now();
    this.#compactionFailed = true;
    this.#wantsRoom = false;
    await this.#writer.seal();
    const end = chain.active.base;
    await compact(log, chain, new LatestSieve(log, chain));
    this.#compactionFailed = false;
    this.#compactedEnd = end;
    this.#compactAt = log.time.now() +
      Math.max(COMPACT_AFTER_MS, 100 * (log.time.now() - startedAt));
  }
}
