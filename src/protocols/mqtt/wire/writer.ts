// The fields of a packet. As with a block's own methods, the caller has made room.
import type { Block } from "../../../core/message/block.ts";

export function varintBytes(value: number): number {
  return value < 1 << 7 ? 1 : value < 1 << 14 ? 2 : value < 1 << 21 ? 3 : 4;
}

export function putVarint(block: Block, value: number): void {
  for (; value > 127; value >>= 7) block.putByte(value & 127 | 128);
  block.putByte(value);
}

export function putShort(block: Block, value: number): void {
  block.words.setUint16(block.length, value);
  block.length += 2;
}

export function putLong(block: Block, value: number): void {
  block.words.setUint32(block.length, value);
  block.length += 4;
}

/** Writes wire text after its length. */
export function putField(block: Block, text: string): void {
  putShort(block, text.length);
  block.putWire(text);
}
