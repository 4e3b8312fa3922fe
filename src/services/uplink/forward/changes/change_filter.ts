import type { Logger } from "../../../../core/logger.ts";
import { describe } from "../../../../core/message/errors.ts";
import type { WireText } from "../../../../core/message/text.ts";
import type { Backlog, Chunk, ForwardedLog } from "../backlog.ts";
import type { Checkpoint } from "../checkpoint.ts";
import type { Entry } from "../entry.ts";
import { Baselines, MAX_SUBJECTS, type Verdict } from "./baselines.ts";
import { fromNote, NO_BASELINES, NOTE, toNote } from "./note.ts";
import { ChangeRule, type ChangeSettings } from "./rule.ts";

/** A chunk of batches can hold millions of messages, and each has a verdict in memory. */
const MAX_VERDICTS = 32_768;
/** Each save wears flash. So the note is given this many bytes a second, or a share of the log's. */
const NOTE_BYTES_PER_S = 256, LOG_BYTES_PER_NOTE_BYTE = 4;
const MIN_SAVE_MS = 5000, MIN_HELD_BYTES = 1 << 20;
/** About what a baseline takes in the note, or a record in the log, beside subject and payload. */
const OVERHEAD_BYTES = 40;

interface FilterParts {
  readonly log: ForwardedLog;
  readonly backlog: Backlog;
  readonly checkpoint: Checkpoint;
  readonly logger: Logger;
}

/**
 * Leaves out of a backlog what has not changed. Its baselines follow the checkpoint. They are saved
 * less often, and the log holds the messages since then, from which a start works them out again.
 */
export class ChangeFilter {
  /** Messages left out since the start. */
  unchanged = 0;
  readonly #parts: FilterParts;
  readonly #rule: ChangeRule;
  readonly #ruleText: string;
  #baselines = new Baselines();
  /** Those of the chunk in hand that are not yet confirmed, the last first. */
  #verdicts: Verdict[] = [];
  #chunkEnd = 0;
  /** Undefined if the note is out of date in a way that the log cannot make up for. */
  #savedOffset: number | undefined;
  #heldFrom = 0;
  #heldBytes = 0;
  #noteBytes = 0;
  #saving: Promise<void> = Promise.resolve();
  #timer: ReturnType<typeof setTimeout> | undefined;
  #hasToldOfLimit = false;

  /** It must resolve before the log is released. Without settings it only voids an earlier note. */
  static async open(
    settings: ChangeSettings | undefined,
    hubSubjects: readonly WireText[],
    parts: FilterParts,
  ): Promise<ChangeFilter | undefined> {
    const { log, logger } = parts;
    const complain = (message: string) => (error: unknown): undefined => {
      logger.warn(message, { log: log.name, cause: describe(error) });
    };
    const note = await log.loadNote(NOTE).catch((error) => {
      complain("The baselines of changesOnly are lost, so each subject is sent anew")(error);
      return NO_BASELINES;
    });
    if (settings) {
      const filter = new ChangeFilter(settings, hubSubjects, parts);
      await filter.#resume(note);
      return filter;
    }
    if (note === undefined || JSON.stringify(note) === JSON.stringify(NO_BASELINES)) return;
    await log.saveNote(NOTE, NO_BASELINES)
      .catch(complain("Cannot discard the baselines of changesOnly"));
  }

  private constructor(settings: ChangeSettings, subjects: readonly WireText[], parts: FilterParts) {
    const { field, by, atLeastEvery } = settings;
    this.#parts = parts;
    this.#rule = new ChangeRule(settings);
    this.#ruleText = JSON.stringify({ field, by, atLeastEvery, subjects });
  }

  async #resume(note: unknown): Promise<void> {
    const { log, checkpoint } = this.#parts, saved = fromNote(note, this.#ruleText);
    if (saved && saved.offset <= log.lastOffset) {
      this.#baselines = saved;
      this.#savedOffset = saved.offset;
      this.#heldFrom = saved.offset + 1;
      checkpoint.confirmed = Math.max(checkpoint.confirmed, saved.offset);
    } else this.#discard(checkpoint.confirmed);
    if ((saved?.staleAfter ?? 0) > log.lastOffset) {
      this.#baselines.staleAfter = log.lastOffset;
      this.#savedOffset = undefined;
    }
    try {
      while (this.#baselines.offset < checkpoint.confirmed) {
        const chunk = await this.#judgeNext(checkpoint.confirmed);
        this.#confirm(chunk.last);
        chunk.read.free();
      }
    } catch {
      // The forwarder reports a log that cannot be read, and the relay must still start.
      this.#discard(checkpoint.confirmed);
    }
    this.unchanged = 0;
    await this.save();
  }

  /** The next chunk past the checkpoint and up to `limit`, with what it leaves out. */
  async nextChunk(limit: number): Promise<Chunk> {
    const { confirmed } = this.#parts.checkpoint, baselines = this.#baselines;
    this.#confirm(confirmed);
    if (confirmed >= (baselines.staleAfter ?? Infinity)) {
      baselines.staleAfter = undefined;
      this.#discard(confirmed);
    }
    const chunk = await this.#judgeNext(Math.min(limit, baselines.staleAfter ?? Infinity));
    if (this.#savedOffset === undefined) await this.save();
    return chunk;
  }

  /** What is to be sent past the checkpoint and up to `limit`, or more than that after a loss. */
  async *upTo(limit: number): AsyncGenerator<Entry> {
    const { log, backlog, checkpoint } = this.#parts;
    this.#confirm(checkpoint.confirmed);
    const judge = this.#baselines.judge(this.#rule);
    let offset = checkpoint.confirmed, isWhole = true;
    while (offset < Math.min(limit, log.lastOffset)) {
      const chunk = await backlog.chunkAfter(offset, limit);
      isWhole &&= follows(chunk, offset);
      for (const entry of backlog.entriesOf(chunk)) {
        if (!isWhole || !judge(entry).isLeftOut) yield entry;
      }
      offset = chunk.last;
    }
  }

  /** Follows the checkpoint, and frees what the log need not hold. */
  release(): Promise<void> {
    const { log, checkpoint } = this.#parts;
    this.#confirm(checkpoint.confirmed);
    if (this.#heldBytes >= Math.max(LOG_BYTES_PER_NOTE_BYTE * this.#noteBytes, MIN_HELD_BYTES)) {
      this.save();
    } else if (this.#savedOffset !== checkpoint.confirmed) {
      const waitMs = Math.max(1000 * this.#noteBytes / NOTE_BYTES_PER_S, MIN_SAVE_MS);
      this.#timer ??= setTimeout(() => this.save(), waitMs);
    }
    return log.release(checkpoint.confirmed, this.#heldFrom);
  }

  /** The hub will never have this message, so nothing more may be left out for being like it. */
  async forget({ subject }: Entry): Promise<void> {
    const { unsure } = this.#baselines;
    if (unsure.get(subject) === this.#chunkEnd) return;
    unsure.set(subject, this.#chunkEnd);
    for (const verdict of this.#verdicts) {
      if (verdict.subject === subject) verdict.baseline = undefined;
    }
    this.#savedOffset = undefined;
    await this.save();
  }

  /** Discards the baselines. Call it while nothing is being sent. */
  reset(): Promise<void> {
    const { confirmed } = this.#parts.checkpoint;
    this.#confirm(confirmed);
    this.#verdicts = [];
    this.#discard(confirmed);
    return this.save();
  }

  /** It never rejects. After a failure the log is freed all the same, as the disk may be full. */
  save(): Promise<void> {
    const { log, checkpoint, logger } = this.#parts;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#heldBytes = 0;
    return this.#saving = this.#saving.then(async () => {
      this.#confirm(checkpoint.confirmed);
      const { offset, readings } = this.#baselines;
      this.#noteBytes = readings.keys().reduce((sum, key) => sum + key.length + OVERHEAD_BYTES, 0);
      if (offset === this.#savedOffset) return;
      this.#savedOffset = offset;
      await log.saveNote(NOTE, toNote(this.#baselines, this.#ruleText)).catch((error) => {
        const text = "Cannot save the baselines of changesOnly, so a restart sends subjects anew";
        logger.warn(text, { log: log.name, cause: describe(error) });
      });
      await log.release(offset, this.#heldFrom = offset + 1);
    });
  }

  async #judgeNext(limit: number): Promise<Chunk> {
    const { log, backlog } = this.#parts, { offset } = this.#baselines;
    const most = Math.max(offset, log.firstOffset - 1) + MAX_VERDICTS;
    const chunk = await backlog.chunkAfter(offset, Math.min(limit, most));
    if (!follows(chunk, offset)) this.#discard(offset);
    const judge = this.#baselines.judge(this.#rule), leftOut = new Set<number>();
    const verdicts: Verdict[] = [];
    for (const entry of backlog.entriesOf(chunk)) {
      const verdict = judge(entry);
      verdicts.push(verdict);
      if (verdict.isLeftOut) leftOut.add(entry.offset);
      this.#heldBytes += entry.subject.length + entry.payload.length + OVERHEAD_BYTES;
    }
    this.#verdicts = verdicts.reverse();
    this.#chunkEnd = chunk.last;
    return { ...chunk, leftOut };
  }

  #confirm(offset: number): void {
    const baselines = this.#baselines, verdicts = this.#verdicts;
    if (offset <= baselines.offset) return;
    while (verdicts.length > 0 && verdicts.at(-1)!.offset <= offset) {
      const verdict = verdicts.pop()!;
      baselines.apply(verdict);
      if (verdict.isLeftOut) this.unchanged++;
    }
    baselines.offset = offset;
    for (const [subject, upTo] of baselines.unsure) {
      if (upTo <= offset) baselines.unsure.delete(subject);
    }
    if (baselines.readings.size < MAX_SUBJECTS || this.#hasToldOfLimit) return;
    this.#hasToldOfLimit = true;
    const { log, logger } = this.#parts;
    logger.warn("changesOnly can follow no more subjects, and sends all readings of new ones", {
      log: log.name,
      limit: MAX_SUBJECTS,
    });
  }

  #discard(offset: number): void {
    const { confirmed, sentUpTo } = this.#parts.checkpoint;
    this.#baselines.discard(offset, Math.max(confirmed, sentUpTo));
    this.#savedOffset = undefined;
  }
}

/** False if the log has lost messages since `offset`. The hub may have had some of those. */
function follows({ first, read }: Chunk, offset: number): boolean {
  return first === offset + 1 && read.damaged.length === 0;
}
