import { isUtf8 } from "node:buffer";
import { readWire, type WireText } from "../../../core/message/text.ts";
import { forbidden, malformed, PROPERTY } from "./codes.ts";

const NO_BYTES = new Uint8Array(0);

/** The size of each property's value that is a number. */
const NUMBER_BYTES: Record<number, number> = {
  [PROPERTY.SESSION_EXPIRY]: 4,
  [PROPERTY.MAXIMUM_PACKET_SIZE]: 4,
  [PROPERTY.RECEIVE_MAXIMUM]: 2,
  [PROPERTY.TOPIC_ALIAS_MAXIMUM]: 2,
  [PROPERTY.REQUEST_PROBLEM_INFO]: 1,
  [PROPERTY.REQUEST_RESPONSE_INFO]: 1,
};

/** Reads the fields of one packet, and throws where it would pass the end. */
export class Reader {
  bytes: Uint8Array = NO_BYTES;
  at = 0;
  end = 0;

  point(bytes: Uint8Array, at: number, end: number): this {
    this.bytes = bytes;
    this.at = at;
    this.end = end;
    return this;
  }

  /** Lets go of the buffer. */
  release(): void {
    this.bytes = NO_BYTES;
  }

  get isDone(): boolean {
    return this.at === this.end;
  }

  finish(): void {
    if (!this.isDone) throw malformed("it has bytes after its last field");
  }

  /** Passes over so many bytes, and gives their start. */
  skip(count: number): number {
    if (count > this.end - this.at) throw malformed("a field goes past its end");
    return (this.at += count) - count;
  }

  byte(): number {
    return this.bytes[this.skip(1)];
  }

  short(): number {
    const at = this.skip(2);
    return this.bytes[at] << 8 | this.bytes[at + 1];
  }

  long(): number {
    return this.short() * 0x10000 + this.short();
  }

  varint(): number {
    for (let value = 0, shift = 0; shift < 28; shift += 7) {
      const byte = this.byte();
      value |= (byte & 127) << shift;
      if (byte === 0 && shift > 0) break;
      if (byte < 128) return value;
    }
    throw malformed("a length has too many bytes");
  }

  packetId(): number {
    const id = this.short();
    if (id === 0) throw forbidden("a packet id is 0");
    return id;
  }

  /** Passes over a field that has its length before it, and gives its start. */
  skipBinary(): number {
    return this.skip(this.short());
  }

  skipText(): number {
    const start = this.skipBinary();
    if (!isText(this.bytes, start, this.at)) {
      throw malformed("a text is not UTF-8, or holds a null");
    }
    return start;
  }

  binary(): WireText {
    return readWire(this.bytes, this.skipBinary(), this.at);
  }

  text(): WireText {
    return readWire(this.bytes, this.skipText(), this.at);
  }

  /** Narrows it to the properties that come next, and gives the end to restore after them. */
  enterProperties(): number {
    const { end } = this, length = this.varint();
    this.at = this.skip(length);
    this.end = this.at + length;
    return end;
  }

  /** The properties of a packet other than PUBLISH. Texts are checked, and stand as 0. */
  properties(allowed: readonly number[]): Map<number, number> {
    const found = new Map<number, number>(), end = this.enterProperties();
    while (!this.isDone) {
      const id = this.byte();
      if (id === PROPERTY.USER) this.skipText();
      else if (!allowed.includes(id)) throw malformed(`it may not have property ${id}`);
      else if (found.has(id)) throw forbidden(`property ${id} is repeated`);
      found.set(id, this.#value(id));
    }
    this.end = end;
    return found;
  }

  #value(id: number): number {
    const size = NUMBER_BYTES[id];
    if (size) return size === 1 ? this.byte() : size === 2 ? this.short() : this.long();
    if (id === PROPERTY.SUBSCRIPTION_ID) return this.varint();
    if (id === PROPERTY.AUTH_DATA) this.skipBinary();
    else this.skipText();
    return 0;
  }
}

export function isText(bytes: Uint8Array, start: number, end: number): boolean {
  let all = 0;
  for (let at = start; at < end; all |= bytes[at++]) if (bytes[at] === 0) return false;
  return all < 128 || isUtf8(bytes.subarray(start, end));
}
