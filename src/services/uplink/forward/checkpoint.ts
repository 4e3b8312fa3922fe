import * as v from "valibot";
import { RelayError } from "../../../core/message/errors.ts";
import type { WireText } from "../../../core/message/text.ts";

const VERSION = 1;

/** Offsets reserved by one save. More means fewer syncs, and more to look for after a crash. */
const RESERVED_OFFSETS = 4096;

const whole = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
const savedSchema = v.object({
  version: v.literal(VERSION),
  packed: v.boolean(),
  confirmed: whole,
  sentUpTo: whole,
  streams: v.array(
    v.object({
      name: v.string(),
      created: v.string(),
      seq: whole,
      isMapped: v.optional(v.boolean()),
    }),
  ),
  withoutId: v.optional(v.object({ offset: whole, afterSeq: whole })),
  copiedUpTo: v.optional(whole),
});

type SavedCheckpoint = v.InferOutput<typeof savedSchema>;

/** No unconfirmed message of ours is in the stream at or below `seq`. */
export interface Mark {
  created: string;
  seq: number;
  /** Whether our messages reach it under other subjects than those they were sent on. */
  isMapped?: boolean;
}

/**
 * How far a log has got at the hub. Offsets after `confirmed` and up to `sentUpTo` are in doubt.
 * What is saved may lag behind, but never understates that doubt.
 */
export class Checkpoint {
  confirmed = 0;
  sentUpTo = 0;
  /** The form in which the offsets in doubt were sent. */
  packed = false;
  readonly marks = new Map<WireText, Mark>();
  /** The message under way that had no room for an id, and where its stream ended before it. */
  withoutId: SavedCheckpoint["withoutId"];

  readonly #store: (saved: SavedCheckpoint) => Promise<void>;
  readonly #onFailure: ((error: unknown) => void) | undefined;
  #copiedUpTo = 0;
  #reservedUpTo = 0;
  #savedText = "";
  #saving: Promise<void> = Promise.resolve();

  /**
   * `saved` is what `store` was last given, if anything. Throws if it is not understood. With
   * `onFailure`, a save that fails goes there and does not reject.
   */
  constructor(
    saved: unknown,
    store: (saved: SavedCheckpoint) => Promise<void>,
    onFailure?: (error: unknown) => void,
  ) {
    this.#store = store;
    this.#onFailure = onFailure;
    if (saved === undefined) return;
    if (!v.is(savedSchema, saved)) {
      throw new RelayError(
        "storage_failed",
        `The forwarding checkpoint is not of version ${VERSION}. Use the release that wrote it`,
      );
    }
    ({ confirmed: this.confirmed, sentUpTo: this.sentUpTo, packed: this.packed } = saved);
    this.withoutId = saved.withoutId;
    this.#copiedUpTo = saved.copiedUpTo ?? 0;
    for (const { name, ...mark } of saved.streams) this.marks.set(name as WireText, mark);
  }

  get inDoubt(): boolean {
    return this.sentUpTo > this.confirmed;
  }

  /** The offset up to which the original of a restored log may have sent to any stream, or 0. */
  get copiedUpTo(): number {
    return this.#copiedUpTo > this.confirmed ? this.#copiedUpTo : 0;
  }

  /** For a copy of a relay that was sending, and went on to streams that have no mark here. */
  markCopied(): void {
    this.#copiedUpTo = Math.max(this.#copiedUpTo, this.sentUpTo);
  }

  /** What is past the log's end was never sent, and its offsets go to new messages. */
  endAt(lastOffset: number): void {
    this.sentUpTo = Math.min(this.sentUpTo, lastOffset);
    this.#copiedUpTo = Math.min(this.#copiedUpTo, lastOffset);
    if ((this.withoutId?.offset ?? 0) > lastOffset) this.withoutId = undefined;
  }

  /** Makes the next `reserve` save, after a change that must be durable before the next send. */
  invalidate(): void {
    this.#reservedUpTo = 0;
  }

  isReserved(offset: number): boolean {
    return offset <= this.#reservedUpTo;
  }

  /** Must resolve before offsets up to `offset` are sent. */
  async reserve(offset: number): Promise<void> {
    if (this.isReserved(offset)) return;
    this.#reservedUpTo = offset + RESERVED_OFFSETS;
    await this.save();
  }

  /** Saves with no reservation, so that the next start doubts only what was really sent. */
  settle(): Promise<void> {
    this.invalidate();
    return this.save();
  }

  save(): Promise<void> {
    const write = async (): Promise<void> => {
      const saved: SavedCheckpoint = {
        version: VERSION,
        packed: this.packed,
        confirmed: this.confirmed,
        sentUpTo: Math.max(this.sentUpTo, this.#reservedUpTo),
        streams: [...this.marks].map(([name, mark]) => ({ name, ...mark })),
        ...this.withoutId && { withoutId: this.withoutId },
        ...this.copiedUpTo > 0 && { copiedUpTo: this.copiedUpTo },
      };
      const text = JSON.stringify(saved);
      if (text === this.#savedText) return;
      await this.#store(saved);
      this.#savedText = text;
    };
    return this.#saving = this.#saving.then(write, write).catch(this.#onFailure);
  }
}
