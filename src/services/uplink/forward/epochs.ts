import * as v from "valibot";
import type { Logger } from "../../../core/logger.ts";
import { describe, RelayError } from "../../../core/message/errors.ts";
import type { ForwardedLog } from "./backlog.ts";

const NOTE = "epochs";
const VERSION = 1;
/** Starts with messages that are still in the log. One more joins the newest. */
const MAX_EPOCHS = 1000;
/** Kept after their messages are freed, to know those that `skerry unpack` publishes later. */
const FINISHED_EPOCHS = 16;

const savedSchema = v.object({
  version: v.literal(VERSION),
  epochs: v.array(v.object({
    epoch: v.string(),
    name: v.string(),
    firstOffset: v.pipe(v.number(), v.safeInteger(), v.minValue(1)),
  })),
});

/** The messages that one start of the relay, under `name`, has appended. */
type Epoch = v.InferOutput<typeof savedSchema>["epochs"][number];

/**
 * The epoch in each message's id. A restored or cloned log gives out offsets that its original has
 * used too, and nothing on the disk shows that it is a copy. So every start begins a new epoch,
 * while the backlog that it inherits keeps the ids by which the hub may know it.
 */
export class Epochs {
  /** The last offset from before this start. */
  readonly inheritedUpTo: number;
  readonly #log: ForwardedLog;
  readonly #logger: Logger;
  readonly #epochs: Epoch[];
  #state: "new" | "unsaved" | "saved" = "new";

  /** It must resolve before the log takes a message from the site. */
  static async begin(
    log: ForwardedLog,
    name: string,
    logger: Logger,
    firstOwed: number = log.firstOffset,
  ): Promise<Epochs> {
    const saved = await log.loadNote(NOTE).catch((error) => {
      const fields = { log: log.name, cause: describe(error) };
      logger.error("The backlog's ids are lost, so the hub may get some messages twice", fields);
      return { version: VERSION, epochs: [] };
    }) ?? { version: VERSION, epochs: [{ epoch: log.epoch, name, firstOffset: 1 }] };
    if (!v.is(savedSchema, saved)) {
      throw new RelayError(
        "storage_failed",
        `The forwarding epochs are not of version ${VERSION}. Use the release that wrote them`,
      );
    }
    const epochs = new Epochs(log, name, saved.epochs, logger, firstOwed);
    await epochs.save();
    return epochs;
  }

  private constructor(
    log: ForwardedLog,
    name: string,
    saved: Epoch[],
    logger: Logger,
    firstOwed: number,
  ) {
    this.#log = log;
    this.#logger = logger;
    this.inheritedUpTo = log.lastOffset;
    const used = saved.filter(({ firstOffset }) => firstOffset <= log.lastOffset);
    const oldest = used.findLastIndex(({ firstOffset }) => firstOffset <= firstOwed);
    const kept = this.#epochs = used.slice(Math.max(oldest - FINISHED_EPOCHS, 0));
    let firstOffset = kept.length === 0 ? 1 : log.lastOffset + 1;
    // A new id for an old message can only repeat it. An old id for a new one could lose it.
    if (kept.length >= MAX_EPOCHS) firstOffset = kept.pop()!.firstOffset;
    // The first half tells `skerry unpack` which epochs are of one log, and so must stay in order.
    const epoch = log.epoch.slice(0, 8) + crypto.randomUUID().slice(0, 8);
    kept.push({ epoch, name, firstOffset });
  }

  at(offset: number): Epoch {
    return this.#epochs.findLast(({ firstOffset }) => firstOffset <= offset) ?? this.#epochs[0];
  }

  /** The last offset of the epoch that holds `offset`. */
  endOf(offset: number): number {
    return (this.#epochs.find(({ firstOffset }) => firstOffset > offset)?.firstOffset ?? Infinity) -
      1;
  }

  /** Does nothing once it has succeeded. A failure stops nothing: forwarding frees a full disk. */
  async save(): Promise<void> {
    if (this.#state === "saved") return;
    try {
      await this.#log.saveNote(NOTE, { version: VERSION, epochs: this.#epochs });
      this.#state = "saved";
    } catch (error) {
      if (this.#state === "new") {
        const fields = { log: this.#log.name, cause: describe(error) };
        this.#logger.error(
          "Cannot save the forwarding epoch, so a restart may cause repeats",
          fields,
        );
      }
      this.#state = "unsaved";
    }
  }
}
