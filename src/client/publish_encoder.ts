// Encodes the PUB or HPUB frame that takes a message to the server.
import { Block, byteSize } from "../core/message/block.ts";
import { RelayError } from "../core/message/errors.ts";
import { encodeHeaders } from "../core/message/headers.ts";
import type { MessageView } from "../core/message/message_view.ts";
import { NO_TEXT, type WireText } from "../core/message/text.ts";
import { putSizes } from "../protocols/nats/wire/delivery.ts";
import { invalidOption } from "./settings.ts";
import { checkSubject, MAX_ADDRESS_BYTES } from "./subjects.ts";
import type { Payload, PublishOptions } from "./types.ts";

const PUB_SPACE = 0x20425550, H = 72, SPACE = 32;

/** The operation, blanks, two sizes and both line ends at their longest. */
const PUNCTUATION_BYTES = 32;

/**
 * The message being published. `check` does all that can throw, so that `put` always writes a
 * whole frame. One object serves every publish, and remembers the last subject.
 */
export class PublishEncoder {
  subject: WireText = NO_TEXT;
  reply: WireText = NO_TEXT;
  headers: Uint8Array | undefined = undefined;
  /** The payload's size. */
  size = 0;
  /** An upper bound on the frame's size. */
  frameBytes = 0;

  /** "PUB" and the subject, to be copied a word at a time. */
  readonly #opening = new Block(64);
  #givenSubject = "";

  constructor() {
    this.#address("_");
  }

  check(
    subject: string,
    data: Payload,
    options: PublishOptions | undefined,
    maxPayload: number,
  ): void {
    let reply = NO_TEXT, headers: Uint8Array | undefined;
    // First, as a getter among the options could itself publish.
    const givenReply = options?.reply;
    if (options?.headers !== undefined) headers = encodeHeaders(options.headers);
    if (subject !== this.#givenSubject) this.#address(subject);
    if (givenReply !== undefined) {
      reply = checkSubject(givenReply, MAX_ADDRESS_BYTES - this.subject.length);
    }
    if (typeof data !== "string" && !(data instanceof Uint8Array)) {
      throw invalidOption("data", "give a string or a Uint8Array; for JSON, use JSON.stringify");
    }
    const size = byteSize(data), total = headers ? headers.length + size : size;
    if (total > maxPayload) throw tooLarge(total, maxPayload);
    this.reply = reply;
    this.headers = headers;
    this.size = size;
    this.frameBytes = this.subject.length + reply.length + total + PUNCTUATION_BYTES;
  }

  /** Writes the message that was just checked to a block with room for `frameBytes`. */
  put(block: Block, data: Payload): void {
    const { headers, reply, size } = this, headerSize = headers ? headers.length : 0;
    if (headers) block.putByte(H);
    block.putRange(this.#opening.words, 0, this.#opening.length);
    if (reply !== NO_TEXT) {
      block.putByte(SPACE);
      block.putWire(reply);
    }
    putSizes(block, headerSize, headerSize + size);
    if (headers) block.putBytes(headers);
    block.putData(data, size);
    block.putLineEnd();
  }

  #address(subject: string): void {
    const wire = this.subject = checkSubject(subject), opening = this.#opening;
    this.#givenSubject = subject;
    opening.length = 0;
    opening.grow(4 + wire.length);
    opening.putUint32(PUB_SPACE);
    opening.putWire(wire);
  }
}

export function tooLarge(size: number, maxPayload: number): RelayError {
  return new RelayError(
    "payload_too_large",
    `A message of ${size} bytes is over the server's limit of ${maxPayload}. Split it up`,
  );
}

/** Encodes a message that is already laid out. `reply`, if given, replaces its own. */
export function republish(
  target: { reserve(maxBytes: number): Block },
  message: MessageView,
  reply: WireText = message.hasReply ? message.reply() : NO_TEXT,
): void {
  const { words, subjectStart, subjectEnd, headerSize, size } = message;
  const block = target.reserve(subjectEnd - subjectStart + reply.length + size + PUNCTUATION_BYTES);
  if (headerSize > 0) block.putByte(H);
  block.putUint32(PUB_SPACE);
  block.putRange(words, subjectStart, subjectEnd);
  if (reply !== NO_TEXT) {
    block.putByte(SPACE);
    block.putWire(reply);
  }
  putSizes(block, headerSize, size);
  block.putRange(words, message.headerStart, message.payloadEnd + 2);
}
