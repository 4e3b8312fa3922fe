// Reads WebSocket input as a stream. NATS has no use for the ends of messages, and `ws` would keep
// each one until its end, out of sight of every limit on input and of the checks for a dead link.
import { ProtocolError } from "../../core/message/errors.ts";

export const TOO_LARGE = "Maximum Transport Message Exceeded";

const END_OF_HTTP_HEAD = 0x0d0a0d0a;
const FIN = 0x80, RESERVED = 0x70, OPCODE = 0x0f, CONTROL = 0x08, CONTINUATION = 0, BINARY = 2;
const MASKED = 0x80, LENGTH = 0x7f, LENGTH_IN_2_BYTES = 126, LENGTH_IN_8_BYTES = 127;
const MIN_HEADER_BYTES = 2, MASK_BYTES = 4, MAX_HEADER_BYTES = 14;

export interface FrameSink {
  /** Some of a data frame's payload, unmasked. */
  onData(bytes: Uint8Array): void;
  /** Some of the HTTP head or of a control frame, as it came. */
  onOther(bytes: Uint8Array): void;
}

/** Splits a connection's input, from its first byte on. It keeps one frame header at most. */
export class WebSocketSplitter {
  readonly #peer: "client" | "server";
  readonly #maxMessageBytes: number;
  readonly #sink: FrameSink;
  readonly #header = new Uint8Array(MAX_HEADER_BYTES);
  /** The last four bytes of the HTTP head so far. */
  #httpTail = 0;
  #headerBytes = 0;
  #leftBytes = 0;
  #mask = 0;
  /** The frames of the message under way, with their headers and any control frames between. */
  #messageBytes = 0;
  #isInMessage = false;

  constructor(peer: "client" | "server", maxMessageBytes: number, sink: FrameSink) {
    this.#peer = peer;
    this.#maxMessageBytes = maxMessageBytes;
    this.#sink = sink;
  }

  /** Takes `chunk` over, and unmasks it in place. Throws a ProtocolError for a bad frame. */
  feed(chunk: Uint8Array): void {
    let at = 0;
    while (this.#httpTail !== END_OF_HTTP_HEAD && at < chunk.length) {
      this.#httpTail = this.#httpTail << 8 | chunk[at++];
    }
    if (at > 0) this.#sink.onOther(chunk.subarray(0, at));
    while (at < chunk.length) {
      if (this.#leftBytes === 0) {
        this.#header[this.#headerBytes++] = chunk[at++];
        if (this.#headerBytes === this.#wholeHeaderBytes()) this.#beginFrame();
        continue;
      }
      const part = chunk.subarray(at, at + this.#leftBytes);
      at += part.length;
      this.#leftBytes -= part.length;
      if (this.#header[0] & CONTROL) this.#sink.onOther(part);
      else this.#sink.onData(this.#unmask(part));
    }
  }

  #wholeHeaderBytes(): number {
    const second = this.#header[1], length = second & LENGTH;
    const lengthBytes = length === LENGTH_IN_8_BYTES ? 8 : length === LENGTH_IN_2_BYTES ? 2 : 0;
    return MIN_HEADER_BYTES + lengthBytes + (second & MASKED ? MASK_BYTES : 0);
  }

  #beginFrame(): void {
    const header = this.#header, size = this.#headerBytes, first = header[0];
    const isMasked = (header[1] & MASKED) !== 0, maskAt = isMasked ? size - MASK_BYTES : size;
    let length = maskAt > MIN_HEADER_BYTES ? 0 : header[1] & LENGTH, mask = 0;
    for (let at = MIN_HEADER_BYTES; at < maskAt; at++) length = length * 256 + header[at];
    for (let at = maskAt; at < size; at++) mask = mask << 8 | header[at];
    this.#headerBytes = 0;
    this.#leftBytes = length;
    this.#mask = mask;

    if ((this.#messageBytes += size + length) > this.#maxMessageBytes) {
      throw new ProtocolError(TOO_LARGE);
    }
    if (isMasked !== (this.#peer === "client")) throw invalid("only a client masks, and it must");
    // `ws` judges a control frame's header before it keeps any of the payload.
    if (first & CONTROL) this.#sink.onOther(header.slice(0, size));
    else this.#beginData(first);
    if (!this.#isInMessage) this.#messageBytes = 0;
  }

  #beginData(first: number): void {
    const opcode = first & OPCODE;
    if (first & RESERVED || opcode > BINARY) throw invalid("it is of an unknown kind");
    if ((opcode === CONTINUATION) !== this.#isInMessage) throw invalid("it is out of order");
    this.#isInMessage = !(first & FIN);
  }

  /** Leaves the mask turned to where the next part begins. */
  #unmask(part: Uint8Array): Uint8Array {
    let mask = this.#mask, at = 0;
    if (mask === 0) return part;
    const words = new DataView(part.buffer, part.byteOffset, part.length);
    for (; at + MASK_BYTES <= part.length; at += MASK_BYTES) {
      words.setInt32(at, words.getInt32(at) ^ mask);
    }
    for (; at < part.length; at++) {
      mask = mask << 8 | mask >>> 24;
      part[at] ^= mask;
    }
    this.#mask = mask;
    return part;
  }
}

function invalid(why: string): ProtocolError {
  return new ProtocolError(`Invalid WebSocket frame: ${why}`);
}
