import {
  AT,
  type Codec,
  CODECS,
  ENVELOPE_SUBJECT,
  MAX_EXPANDED_BYTES,
} from "../core/message/batch/format.ts";
import { Packer, USUAL_ENVELOPE_BYTES } from "../core/message/batch/packer.ts";
import { Block } from "../core/message/block.ts";
import { RelayError } from "../core/message/errors.ts";
import { composeMessage, type MessageView } from "../core/message/message_view.ts";
import { fromWire, type WireText } from "../core/message/text.ts";
import { warnOfUnknown } from "./call_options.ts";
import { explainUnstored, readAck } from "./log_api.ts";
import { type PublishEncoder, republish } from "./publish_encoder.ts";
import type { ReconnectingSender } from "./reconnecting_sender.ts";
import type { Requests } from "./requests.ts";
import { checkDelay, invalidOption } from "./settings.ts";
import { invalidSubject } from "./subjects.ts";
import type { Batch, BatchOptions, Payload, PublishOptions } from "./types.ts";

const ACK_TIMEOUT_MS = 30_000;
const MAX_HELD_BYTES = 256 << 10;

/** The writer of one `withBatch` call. What it holds is in nobody else's way. */
export class BatchScope implements Batch {
  readonly #sender: ReconnectingSender;
  readonly #holder: Holder;
  readonly #acks: Acknowledgements | undefined;
  #ended = false;

  constructor(requests: Requests, options: BatchOptions) {
    const { sender } = requests;
    const { compression, durable = false, timeoutMs = ACK_TIMEOUT_MS } = options;
    if (!CODECS.includes(compression)) throw invalidOption("compression", 'use "zstd" or "gzip"');
    checkDelay("timeoutMs", timeoutMs);
    sender.checkOpen();
    this.#sender = sender;
    this.#acks = durable ? new Acknowledgements(requests, timeoutMs) : undefined;
    this.#holder = compression || durable
      ? new EnvelopeHolder(sender, compression, this.#acks)
      : new FrameHolder(sender);
  }

  publish(subject: string, data: Payload = "", options?: PublishOptions): void {
    if (this.#ended) throw batchEnded();
    warnOfUnknown("batch.publish", options);
    const sender = this.#sender, { encoder } = sender;
    encoder.check(subject, data, options, sender.maxPayload);
    // What is held counts now, so that handing it over can never be refused.
    if (!sender.hasRoom(this.#holder.heldBytes + encoder.frameBytes)) this.release();
    sender.checkRoom(encoder.frameBytes);
    this.#holder.add(encoder, data);
  }

  async flush(): Promise<void> {
    if (this.#ended) throw batchEnded();
    await this.#send();
  }

  /** Hands over what is held, without waiting. */
  release(): void {
    this.#holder.release();
  }

  end(): Promise<void> {
    this.#ended = true;
    return this.#send();
  }

  async #send(): Promise<void> {
    this.release();
    await (this.#acks ? this.#acks.all() : this.#sender.sent());
  }
}

function batchEnded(): RelayError {
  const message = "This batch's scope has ended. Await all its writes inside withBatch's callback";
  return new RelayError("batch_ended", message);
}

/** A scope holds its messages either as frames, or for an envelope. */
interface Holder {
  readonly heldBytes: number;
  /** Copies a checked message, and first sends what it holds if there is no room for it. */
  add(encoder: PublishEncoder, data: Payload): void;
  /** Moves what it holds to the outgoing buffer. */
  release(): void;
}

/** Buffers that no scope is using. Growing new ones would cost a scope more than its messages. */
let spareBlock: Block | undefined;
const sparePackers: Packer[] = [], MAX_SPARE_PACKERS = 8;

class FrameHolder implements Holder {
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

class EnvelopeHolder implements Holder {
  readonly #sender: ReconnectingSender;
  readonly #codec: Codec | undefined;
  readonly #acks: Acknowledgements | undefined;
  #packer: Packer | undefined;

  constructor(
    sender: ReconnectingSender,
    codec: Codec | undefined,
    acks: Acknowledgements | undefined,
  ) {
    this.#sender = sender;
    this.#codec = codec;
    this.#acks = acks;
  }

  get heldBytes(): number {
    return this.#packer?.count ? this.#packer.plainBytes : 0;
  }

  add({ subject, reply, headers, frameBytes }: PublishEncoder, data: Payload): void {
    if (subject === ENVELOPE_SUBJECT) throw invalidSubject(subject, "a batch cannot hold a batch");
    if (reply && this.#acks) {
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
    if (envelope && (envelope[AT.codec] !== 0 || this.#acks)) {
      this.#send(composeMessage(ENVELOPE_SUBJECT, envelope));
    } else {
      this.#acks?.checkRoom(packer.count);
      packer.contents().forEach((message) => this.#send(message));
    }
    const isUsual = packer.plainBytes <= USUAL_ENVELOPE_BYTES;
    packer.clear();
    if (isUsual && sparePackers.length < MAX_SPARE_PACKERS) sparePackers.push(packer);
    this.#packer = undefined;
  }

  #send(message: MessageView): void {
    if (this.#acks) this.#acks.send(fromWire(message.subject()), message);
    else republish(this.#sender, message);
  }
}

/** The answers that a durable scope is waiting for. */
class Acknowledgements {
  readonly #requests: Requests;
  readonly #options: { timeoutMs: number };
  readonly #awaited = new Set<Promise<void>>();
  #failure: unknown;

  constructor(requests: Requests, timeoutMs: number) {
    this.#requests = requests;
    this.#options = { timeoutMs };
  }

  /** Throws unless `count` more answers may be awaited. */
  checkRoom(count: number): void {
    this.#requests.checkRoom(count);
  }

  send(subject: string, message: MessageView): void {
    const send = (reply: WireText): void => republish(this.#requests.sender, message, reply);
    const answered: Promise<void> = this.#requests
      .open<Uint8Array>(subject, this.#options, send, true)
      .then((answer) => void readAck(answer.data))
      .catch((error) => {
        this.#failure ??= explainUnstored(error, subject);
        // This cuts `all` short, or what was written after the break would wait out its timeout.
        if (error instanceof RelayError && error.code === "connection_lost") throw this.#failure;
      })
      .then(() => void this.#awaited.delete(answered));
    answered.catch(() => {}); // It may fail before anyone waits.
    this.#awaited.add(answered);
  }

  /** Rejects if any message of the scope so far is not stored. */
  async all(): Promise<void> {
    await Promise.all(this.#awaited);
    if (this.#failure) throw this.#failure;
  }
}
