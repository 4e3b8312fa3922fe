// The two ways in which a withBatch scope holds its messages: as frames, or for an envelope.
import {
  AT,
  type Codec,
  ENVELOPE_SUBJECT,
  MAX_EXPANDED_BYTES,
} from "../core/message/batch/format.ts";
import { Packer, USUAL_ENVELOPE_BYTES } from "../core/message/batch/packer.ts";
import { Block } from "../core/message/block.ts";
import { composeMessage, type MessageView } from "../core/message/message_view.ts";
import { fromWire } from "../core/message/text.ts";
import { type PublishEncoder, republish } from "./publish_encoder.ts";
import type { ReconnectingSender } from "./reconnecting_sender.ts";
import { invalidOption } from "./settings.ts";
import { invalidSubject } from "./subjects.ts";
import type { Payload } from "./types.ts";

const MAX_HELD_BYTES = 256 << 10;

export interface Holder {
  readonly heldBytes: number;
  /** Copies a checked message, and first sends what it holds if there is no room for it. */
  add(encoder: PublishEncoder, data: Payload): void;
  /** Moves what it holds to the outgoing buffer. */
  release(): void;
}

/** Sends messages so that a log answers for them. */
export interface Acknowledger {
  /** Throws unless `count` more answers may be awaited. */
  checkRoom(count: number): void;
  send(subject: string, message: MessageView): void;
}

/** Buffers that no scope is using. Growing new ones would cost a scope more than its messages. */
let spareBlock: Block | undefined;
const sparePackers: Packer[] = [], MAX_SPARE_PACKERS = 8;

export class FrameHolder implements Holder {
  readonly #sender: ReconnectingSender;
  #block: Block | undefined;

  constructor(sender: ReconnectingSender) {
    this.#sender = sender;
  }

  get heldBytes(): number {
    return this.#block?.length ?? 0;
  }

  add(encoder: PublishEncoder, data: Payload): void {
    const { frameBytes } = encoder;
    if (this.heldBytes + frameBytes > MAX_HELD_BYTES) this.release();
    if (frameBytes > MAX_HELD_BYTES) return encoder.put(this.#sender.reserve(frameBytes), data);
    if (!this.#block) {
      this.#block = spareBlock ?? new Block(4096);
      spareBlock = undefined;
    }
    this.#block.grow(frameBytes);
    encoder.put(this.#block, data);
  }

  release(): void {
    const block = this.#block;
    if (!block) return;
    this.#sender.reserve(block.length).putBytes(block.view());
    block.length = 0;
    spareBlock = block;
    this.#block = undefined;
  }
}

export class EnvelopeHolder implements Holder {
  readonly #sender: ReconnectingSender;
  readonly #codec: Codec | undefined;
  readonly #acknowledger: Acknowledger | undefined;
  #packer: Packer | undefined;

  constructor(
    sender: ReconnectingSender,
    codec: Codec | undefined,
    acknowledger: Acknowledger | undefined,
  ) {
    this.#sender = sender;
    this.#codec = codec;
    this.#acknowledger = acknowledger;
  }

  get heldBytes(): number {
    return this.#packer?.count ? this.#packer.plainBytes : 0;
  }

  add({ subject, reply, headers, frameBytes }: PublishEncoder, data: Payload): void {
    if (subject === ENVELOPE_SUBJECT) throw invalidSubject(subject, "a batch cannot hold a batch");
    if (reply && this.#acknowledger) {
      throw invalidOption("reply", "leave it out of a durable batch, whose answers are the log's");
    }
    const { maxPayload } = this.#sender, usualBytes = Math.min(USUAL_ENVELOPE_BYTES, maxPayload);
    if (this.#packer && !this.#packer.fits(frameBytes, usualBytes)) this.release();
    const packer = this.#packer ??= sparePackers.pop() ?? new Packer();
    if (packer.fits(frameBytes, Math.min(MAX_EXPANDED_BYTES, maxPayload))) {
      packer.add(subject, data, headers, reply);
    } else this.#send(composeMessage(subject, data, { reply, headers }));
  }

  release(): void {
    const packer = this.#packer, { takesEnvelopes, maxPayload } = this.#sender;
    if (!packer?.count) return;
    this.#sender.checkOpen();
    const allowed = takesEnvelopes && packer.plainBytes <= maxPayload;
    const envelope = allowed ? packer.pack(this.#codec) : undefined;
    // An envelope that did not shrink is only worth having for its single acknowledgement.
    if (envelope && (envelope[AT.codec] !== 0 || this.#acknowledger)) {
      this.#send(composeMessage(ENVELOPE_SUBJECT, envelope));
    } else {
      this.#acknowledger?.checkRoom(packer.count);
      packer.contents().forEach((message) => this.#send(message));
    }
    const isUsual = packer.plainBytes <= USUAL_ENVELOPE_BYTES;
    packer.clear();
    if (isUsual && sparePackers.length < MAX_SPARE_PACKERS) sparePackers.push(packer);
    this.#packer = undefined;
  }

  #send(message: MessageView): void {
    if (this.#acknowledger) this.#acknowledger.send(fromWire(message.subject()), message);
    else republish(this.#sender, message);
  }
}
