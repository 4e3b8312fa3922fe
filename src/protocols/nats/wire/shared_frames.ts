import type { Block } from "../../../core/message/block.ts";
import type { BlockPool, PooledBlock } from "../../../core/message/block_pool.ts";
import type { Run } from "../../../core/message/message_list.ts";
import type { WireText } from "../../../core/message/text.ts";
import { deliveryOverhead, putDeliveries } from "./delivery.ts";

/** With fewer subscribers, or beside the copy of larger messages, sharing saves nothing. */
const MIN_AUDIENCE = 4, MAX_MEAN_BYTES = 1024;
const MAX_SID_LENGTH = 16;

/**
 * A run's frames, built once for all of its subscribers whose sids are of one length. Nothing else
 * differs between them, so each costs one copy and at most a few bytes for each message.
 */
export class SharedFrames {
  /** Those of the run that is being delivered, by the length of the sid and the wish for headers. */
  static #current: SharedFrames[] = [];
  static #run: Run | undefined;

  readonly block: PooledBlock;
  readonly #pool: BlockPool;
  readonly #sid: WireText;
  readonly #sidStarts: number[] = [];

  private constructor(run: Run, sid: WireText, takesHeaders: boolean, pool: BlockPool) {
    this.#pool = pool;
    this.#sid = sid;
    this.block = pool.take(deliveryOverhead(run, sid) + run.bodyBytes);
    putDeliveries(this.block, run, sid, takesHeaders, this.#sidStarts);
  }

  static pay(run: Run, sid: WireText): boolean {
    return run.audience >= MIN_AUDIENCE && run.bodyBytes < run.count * MAX_MEAN_BYTES &&
      sid.length <= MAX_SID_LENGTH;
  }

  /** Whoever keeps it beyond the fan-out must hold its block. */
  static of(run: Run, sid: WireText, takesHeaders: boolean, pool: BlockPool): SharedFrames {
    if (run !== this.#run) {
      if (!this.#run) queueMicrotask(() => this.#moveOn(undefined));
      this.#moveOn(run);
    }
    const kind = 2 * sid.length + (takesHeaders ? 1 : 0);
    return this.#current[kind] ??= new SharedFrames(run, sid, takesHeaders, pool);
  }

  static #moveOn(run: Run | undefined): void {
    this.#current.forEach((frames) => frames.#pool.release(frames.block));
    this.#current = [];
    this.#run = run;
  }

  put(to: Block, sid: WireText): void {
    const starts = this.#sidStarts, { bytes, length: at } = to;
    to.putRange(this.block.words, 0, this.block.length);
    for (let place = 0; place < sid.length; place++) {
      const char = sid.charCodeAt(place);
      if (char === this.#sid.charCodeAt(place)) continue;
      for (let i = 0; i < starts.length; i++) bytes[at + starts[i] + place] = char;
    }
  }
}
