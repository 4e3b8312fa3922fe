// Messages that wait are held as wire text, which costs far less than a buffer for each.
import { Block } from "../../../core/message/block.ts";
import { MessageList, Run } from "../../../core/message/message_list.ts";
import { composeMessage } from "../../../core/message/message_view.ts";
import type { WireText } from "../../../core/message/text.ts";

/** A message starts with the sizes of its subject, reply subject, headers and payload. */
const HEAD_BYTES = 16;
const USUAL_BYTES = 80 << 10, MAX_COUNT = 512;

const packing = new Block(USUAL_BYTES), unpacking = new Block(USUAL_BYTES);
const unpacked = new MessageList(MAX_COUNT);

function blockFor(usual: Block, bytes: number): Block {
  usual.length = 0;
  return bytes > USUAL_BYTES ? new Block(bytes) : usual;
}

/** The bytes are borrowed until the next call. */
export function pack({ messages, from, to, addressBytes, bodyBytes }: Run): Uint8Array {
  const block = blockFor(packing, HEAD_BYTES * (to - from) + addressBytes + bodyBytes);
  for (let i = from; i < to; i++) {
    const message = messages.at(i), { words, subjectStart, subjectEnd } = message;
    const { replyStart, replyEnd, headerStart, payloadStart, payloadEnd } = message;
    block.putUint32(subjectEnd - subjectStart);
    block.putUint32(replyEnd - replyStart);
    block.putUint32(payloadStart - headerStart);
    block.putUint32(payloadEnd - payloadStart);
    block.putRange(words, subjectStart, subjectEnd);
    if (replyEnd > replyStart) block.putRange(words, replyStart, replyEnd);
    block.putRange(words, headerStart, payloadEnd);
  }
  return block.view();
}

/** Up to `count` messages after the first `skipped`. The run is borrowed until the next call. */
export function unpack(packed: WireText, skipped: number = 0, count: number = 1): Run {
  let at = 0;
  for (let i = 0; i < skipped; i++) at = endOf(packed, at);
  const block = blockFor(unpacking, packed.length - at), { view } = unpacked;
  view.point(block.bytes, block.words);
  for (unpacked.count = 0; unpacked.count < count && !unpacked.isFull;) {
    const end = endOf(packed, at);
    view.subjectStart = block.length;
    view.replyStart = view.subjectEnd = view.subjectStart + sizeAt(packed, at);
    view.headerStart = view.replyEnd = view.replyStart + sizeAt(packed, at + 4);
    view.payloadStart = view.headerStart + sizeAt(packed, at + 8);
    block.putWire(packed.slice(at + HEAD_BYTES, at = end));
    view.payloadEnd = block.length;
    block.putLineEnd();
    unpacked.put(unpacked.count++, view);
  }
  return new Run(unpacked, 0).slice(0, unpacked.count);
}

/** A lone message in a buffer of its own, so that others may be unpacked during its fan-out. */
export function unpackApart(packed: WireText): MessageList {
  const message = unpack(packed).messages.at(0);
  const extras = { reply: message.reply(), headers: message.headers() };
  return MessageList.of(composeMessage(message.subject(), message.payload(), extras));
}

function sizeAt(text: WireText, at: number): number {
  return text.charCodeAt(at) | text.charCodeAt(at + 1) << 8 | text.charCodeAt(at + 2) << 16 |
    text.charCodeAt(at + 3) << 24;
}

function endOf(text: WireText, at: number): number {
  return at + HEAD_BYTES + sizeAt(text, at) + sizeAt(text, at + 4) + sizeAt(text, at + 8) +
    sizeAt(text, at + 12);
}
