// A stored message as a consumer delivers it, and the subject that acknowledges it.
import { Buffer } from "node:buffer";
import { Block, wordsOf } from "../../../core/message/block.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import type { WireText } from "../../../core/message/text.ts";
import { OPENING_BYTES, putOpenHeaders } from "../headers.ts";
import type { Outlet, Recipient } from "../outlet.ts";

const DOT = 46, ZERO = 48;
const SIZE_HEADER = "Nats-Msg-Size: ",
  MAX_SIZE_HEADER_BYTES = OPENING_BYTES + SIZE_HEADER.length + 16;

/** The numbers of the delivery that is being made. */
const numbers = new Block(128), headers = new Block(0);

/** One consumer's deliveries. Call `prepare`, and then `put` if the message is to go. */
export class Deliveries {
  /** All of an acknowledgement's subject but its numbers. */
  readonly #prefix: DataView;
  isBare = false;

  constructor(prefix: WireText) {
    this.#prefix = wordsOf(Buffer.from(prefix, "latin1"));
  }

  /** Gives the size that a pull's limit of bytes counts. `time` is a date in milliseconds. */
  prepare(
    message: MessageView,
    deliveries: number,
    offset: number,
    number: number,
    time: number,
    pending: number,
  ): number {
    numbers.length = 0;
    numbers.putDecimal(deliveries);
    numbers.putByte(DOT);
    numbers.putLongDecimal(offset);
    numbers.putByte(DOT);
    numbers.putLongDecimal(number);
    numbers.putByte(DOT);
    numbers.putLongDecimal(time);
    numbers.putWire("000000.");
    numbers.putLongDecimal(pending);
    const address = message.subjectEnd - message.subjectStart + this.#prefix.byteLength +
      numbers.length;
    if (!this.isBare) return address + message.size;
    headers.length = 0;
    headers.regrow(message.headerSize + MAX_SIZE_HEADER_BYTES);
    putOpenHeaders(headers, message);
    headers.putWire(SIZE_HEADER);
    headers.putDecimal(message.payloadEnd - message.payloadStart);
    headers.putWire("\r\n\r\n");
    return address + headers.length;
  }

  put(outlet: Outlet, recipient: Recipient, message: MessageView, bytes: number): void {
    const block = outlet.begin(recipient, bytes), { words } = message;
    block.putRange(words, message.subjectStart, message.subjectEnd);
    outlet.endSubject();
    block.putRange(this.#prefix, 0, this.#prefix.byteLength);
    block.putRange(numbers.words, 0, numbers.length);
    outlet.endReply();
    if (this.isBare) block.putRange(headers.words, 0, headers.length);
    else block.putRange(words, message.headerStart, message.payloadStart);
    outlet.endHeaders();
    if (!this.isBare) block.putRange(words, message.payloadStart, message.payloadEnd);
    outlet.endPayload();
  }

  /** The offset that an acknowledgement speaks of, or 0. */
  offsetIn({ bytes, subjectStart, subjectEnd }: MessageView): number {
    let at = subjectStart + this.#prefix.byteLength, offset = 0;
    while (at < subjectEnd && bytes[at++] !== DOT);
    for (; at < subjectEnd && bytes[at] !== DOT; at++) {
      const digit = bytes[at] - ZERO;
      if (digit < 0 || digit > 9) return 0;
      offset = 10 * offset + digit;
    }
    return offset;
  }
}
