import { wordsOf } from "../../../core/message/block.ts";
import type { PooledBlock } from "../../../core/message/block_pool.ts";
import { gather, releaseCarry } from "../../../core/message/carry.ts";
import type { WireText } from "../../../core/message/text.ts";
import { DUP, forbidden, malformed, PACKET, PROPERTY, qosOf, V31, V5 } from "./codes.ts";
import { type Limits, Publishes, type Terms, tooLarge } from "./publishes.ts";
import { Reader } from "./reader.ts";

export interface PacketHandler {
  /** Takes the messages, or the first so many, and gives their count. It borrows them. */
  onPublishes(publishes: Publishes): number;
  /** A PUBACK, PUBREC, PUBREL or PUBCOMP. */
  onAck(type: number, id: number, reason: number): void;
  /** Follows the last of some such packets in a row. */
  onAcksDone(): void;
  /** Any other packet that a client may send. The reader is borrowed. */
  onPacket(type: number, reader: Reader): void;
  /** A packet of this many bytes goes past the end of the chunk, and will be gathered. */
  onCutMessage?(bytes: number): void;
  onCutFrameDone?(): void;
}

const { CONNECT, PUBLISH, PUBACK, PUBREC, PUBREL, PUBCOMP } = PACKET;
const OTHERS: readonly number[] = [
  PACKET.SUBSCRIBE,
  PACKET.UNSUBSCRIBE,
  PACKET.PINGREQ,
  PACKET.DISCONNECT,
];
/** The last is AUTH. */
const UNWANTED = [CONNECT, PACKET.CONNACK, PACKET.SUBACK, PACKET.UNSUBACK, PACKET.PINGRESP, 0xf0];
const ACK_PROPERTIES = [PROPERTY.REASON_STRING];
const MAX_CONNECT_BYTES = 64 << 10;
/** In place of an offset. */
const CUT = -1;

// Shared, so that idle parsers need no list of their own.
const publishes = new Publishes(512, 80 << 10), reader = new Reader();

/**
 * Turns chunks of bytes into packets, with no I/O. Only a packet that is cut by a chunk's end is
 * gathered in a buffer first. After an MqttError it is of no further use.
 */
export class Parser implements Terms {
  readonly limits: Limits;
  /** Set by the handler when it reads CONNECT. Until then no other packet is allowed. */
  version = 0;
  aliases: WireText[] | undefined = undefined;

  readonly #handler: PacketHandler;
  #carry: PooledBlock | undefined;
  /** The length of the packet that is cut, or 0 while that is not known. */
  #packetBytes = 0;
  #halted = false;

  constructor(limits: Limits, handler: PacketHandler) {
    this.limits = limits;
    this.#handler = handler;
  }

  /** Version 5 is told a limit for the whole packet. Older versions have room for a topic besides. */
  get maxPacketBytes(): number {
    const { version, limits: { maxPayload, maxControlLine } } = this;
    if (version === 0) return MAX_CONNECT_BYTES;
    return version === V5 ? maxPayload : maxPayload + maxControlLine;
  }

  halt(): void {
    this.#halted = true;
  }

  get hasWholeFrame(): boolean {
    return this.#carry?.length === this.#packetBytes;
  }

  feed(chunk: Uint8Array, at: number = 0): number {
    const words = wordsOf(chunk), end = chunk.length;
    this.#halted = false;
    try {
      if (this.#carry) at = this.#finishCutPacket(chunk, at);
      while (at < end && !this.#halted) {
        const next = this.#packets(chunk, words, at, end);
        if (next === CUT) this.#carry = gather(undefined, chunk.subarray(at));
        at = next === CUT ? end : next;
      }
    } finally {
      reader.release();
    }
    return at;
  }

  release(): void {
    releaseCarry(this.#carry);
    this.#carry = undefined;
  }

  /** Room for all of the packet is taken only when more of it comes, as it has then been granted. */
  #finishCutPacket(chunk: Uint8Array, at: number): number {
    while (at < chunk.length || this.hasWholeFrame) {
      const wanted = this.#packetBytes > 0 ? this.#packetBytes - this.#carry!.length : 1;
      const part = chunk.subarray(at, at + wanted);
      const carry = this.#carry = gather(this.#carry, part, this.#packetBytes);
      at += part.length;
      if (carry.length < this.#packetBytes) break;
      const next = this.#packets(carry.bytes, carry.words, 0, carry.length);
      if (next === CUT && !this.#halted) continue;
      if (next > 0) {
        this.release();
        this.#handler.onCutFrameDone?.();
      }
      break;
    }
    return at;
  }

  /** Handles the packet at `at`, with those of its kind that follow, and returns where it stopped. */
  #packets(bytes: Uint8Array, words: DataView, at: number, end: number): number {
    const type = this.#typeOf(bytes[at]), packetEnd = this.#open(bytes, at, end);
    if (packetEnd === CUT || packetEnd > end) {
      this.#packetBytes = packetEnd === CUT ? 0 : packetEnd - at;
      this.#handler.onCutMessage?.(this.#packetBytes);
      return CUT;
    }
    if (type === PUBLISH) return this.#publishes(bytes, words, at, end);
    if (isAck(type)) return this.#acks(type, bytes, end);
    this.#handler.onPacket(type, reader);
    return packetEnd;
  }

  #typeOf(first: number): number {
    if (this.version === 0) {
      if (first === CONNECT) return CONNECT;
      throw forbidden("the first packet is not CONNECT");
    }
    if ((first & 0xf0) === PUBLISH) return PUBLISH;
    // Version 3.1 marks any repeated packet.
    const type = this.version === V31 ? first & ~DUP : first;
    if (isAck(type) || OTHERS.includes(type)) return type;
    if (UNWANTED.includes(first)) {
      throw forbidden(`a client may not send a packet of type ${first >> 4} here`);
    }
    throw malformed(`its first byte is ${first}`);
  }

  /** Points the reader at the body of the packet at `at`, and gives its end if that is known yet. */
  #open(bytes: Uint8Array, at: number, end: number): number {
    let body = at + 1, length = 0;
    for (let shift = 0, byte = 128; byte > 127; shift += 7) {
      if (shift === 28) throw malformed("its length has too many bytes");
      if (body === end) return CUT;
      length |= ((byte = bytes[body++]) & 127) << shift;
    }
    if (body + length - at > this.maxPacketBytes) throw tooLarge();
    reader.point(bytes, body, body + length);
    return body + length;
  }

  #publishes(bytes: Uint8Array, words: DataView, at: number, end: number): number {
    const first = bytes[at], qos = qosOf(first);
    if (qos === 3) throw malformed("a message has QoS 3");
    if (qos === 0 && (first & DUP) !== 0) throw malformed("a message with QoS 0 is marked DUP");
    try {
      publishes.flags = first & 7;
      publishes.add(reader, words, this);
      // What is retained or has QoS 2 changes some state, and so goes alone.
      if ((first & 5) === 0) this.#addFollowing(first, bytes, words, end);
      const taken = this.#handler.onPublishes(publishes);
      if (taken < publishes.count) this.halt();
      return taken === 0 ? at : publishes.ends[taken - 1];
    } finally {
      publishes.clear();
    }
  }

  #addFollowing(first: number, bytes: Uint8Array, words: DataView, end: number): void {
    try {
      for (let at = reader.end; at < end && bytes[at] === first && !publishes.isFull;) {
        const next = this.#open(bytes, at, end);
        if (next === CUT || next > end || !publishes.add(reader, words, this)) return;
        at = next;
      }
    } catch { /* A faulty packet is judged when it comes first. */ }
  }

  #acks(type: number, bytes: Uint8Array, end: number): number {
    const handler = this.#handler, id = reader.packetId(), isLong = this.version === V5;
    const reason = isLong && !reader.isDone ? reader.byte() : 0;
    if (isLong && !reader.isDone) reader.properties(ACK_PROPERTIES);
    reader.finish();
    let at = reader.end;
    handler.onAck(type, id, reason);
    for (; at + 4 <= end && bytes[at] === type && bytes[at + 1] === 2 && !this.#halted; at += 4) {
      const id = bytes[at + 2] << 8 | bytes[at + 3];
      if (id === 0) break;
      handler.onAck(type, id, 0);
    }
    handler.onAcksDone();
    return at;
  }
}

function isAck(type: number): boolean {
  return type === PUBACK || type === PUBREC || type === PUBREL || type === PUBCOMP;
}
