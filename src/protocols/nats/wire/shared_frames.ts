import { Block } from "../../../core/message/block.ts";
import type { Run } from "../../../core/message/message_list.ts";
import { NO_TEXT, type WireText } from "../../../core/message/text.ts";
import { deliveryOverhead, putDeliveries } from "./delivery.ts";

/** With fewer subscribers, or beside the copy of larger messages, sharing saves nothing. */
const MIN_AUDIENCE = 4, MAX_MEAN_BYTES = 1024;
const MAX_SID_LENGTH = 16;

/**
 * A run's frames, built once for all of its subscribers whose sids are of one length. Nothing else
 * differs between them, so each costs one copy and at most a few bytes for each message.
 */
export class SharedFrames {
  /** By the length of the sid, and by whether headers are wanted. */
  static readonly #all: SharedFrames[] = [];

  readonly #frames = new Block(0);
  readonly #sidStarts: number[] = [];
  #run: Run | undefined;
  #sid = NO_TEXT;

  static pay(run: Run, sid: WireText): boolean {
    return run.audience >= MIN_AUDIENCE && run.bodyBytes < run.count * MAX_MEAN_BYTES &&
      sid.length <= MAX_SID_LENGTH;
  }

  static of(run: Run, sid: WireText, takesHeaders: boolean): SharedFrames {
    const shared = this.#all[2 * sid.length + (takesHeaders ? 1 : 0)] ??= new SharedFrames();
    if (shared.#run !== run) shared.#build(run, sid, takesHeaders);
    return shared;
  }

  get size(): number {
    return this.#frames.length;
  }

  put(block: Block, sid: WireText): void {
    const starts = this.#sidStarts, { bytes, length: at } = block;
    block.putRange(this.#frames.words, 0, this.#frames.length);
    for (let place = 0; place < sid.length; place++) {
      const char = sid.charCodeAt(place);
      if (char === this.#sid.charCodeAt(place)) continue;
      for (let i = 0; i < starts.length; i++) bytes[at + starts[i] + place] = char;
    }
  }

  #build(run: Run, sid: WireText, takesHeaders: boolean): void {
    const frames = this.#frames;
    this.#run = run;
    this.#sid = sid;
    this.#sidStarts.length = frames.length = 0;
    frames.grow(deliveryOverhead(run, sid) + run.bodyBytes);
    putDeliveries(frames, run, sid, takesHeaders, this.#sidStarts);
  }
}
