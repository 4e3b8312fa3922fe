import { Block } from "../../../core/message/block.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import { NO_TEXT, type WireText } from "../../../core/message/text.ts";
import { deliveryOverhead, putDelivery } from "./delivery.ts";

/**
 * The frames of several messages with their sids left open. Nothing else differs between the
 * subscribers of a fan-out, so each of them costs one copy and a few bytes for each message.
 */
export class Stencil {
  static readonly MAX_SID_LENGTH = 16;

  /** The frames with no sids, and where each sid belongs. */
  readonly #frames = new Block(0);
  readonly #gaps: number[] = [];
  /** The same with room for the sids, by their length. Each is made when it is first needed. */
  readonly #spaced = Array.from({ length: Stencil.MAX_SID_LENGTH + 1 }, () => new Block(0));

  get isEmpty(): boolean {
    return this.#gaps.length === 0;
  }

  /** Copies a message with its headers, and returns an upper bound on its frame's size. */
  add(message: MessageView): number {
    const frames = this.#frames, bytes = deliveryOverhead(message, NO_TEXT) + message.size;
    const op = message.headerSize > 0 ? "HMSG " : "MSG ";
    frames.grow(bytes);
    this.#gaps.push(frames.length + op.length + message.subjectEnd - message.subjectStart + 1);
    putDelivery(frames, message, NO_TEXT, true);
    return bytes + Stencil.MAX_SID_LENGTH;
  }

  sizeFor(sid: WireText): number {
    return this.#frames.length + sid.length * this.#gaps.length;
  }

  stamp(block: Block, sid: WireText): void {
    const gaps = this.#gaps, width = sid.length, spaced = this.#spacedFor(sid);
    const { bytes, length: start } = block;
    block.putRun(spaced.words, 0, spaced.length);
    for (let place = 0; place < width; place++) {
      const char = sid.charCodeAt(place);
      for (let i = 0; i < gaps.length; i++) bytes[start + gaps[i] + i * width + place] = char;
    }
  }

  clear(): void {
    if (this.isEmpty) return;
    this.#gaps.length = this.#frames.length = 0;
    for (const spaced of this.#spaced) spaced.length = 0;
  }

  #spacedFor(sid: WireText): Block {
    const spaced = this.#spaced[sid.length], frames = this.#frames;
    if (spaced.length > 0) return spaced;
    spaced.grow(this.sizeFor(sid));
    let at = 0;
    for (const gap of this.#gaps) {
      spaced.putRun(frames.words, at, gap);
      spaced.length += sid.length;
      at = gap;
    }
    spaced.putRun(frames.words, at, frames.length);
    return spaced;
  }
}
