// Encodes the MSG or HMSG frame that takes a message to a subscriber.
import type { Block } from "../../../core/message/block.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import type { WireText } from "../../../core/message/text.ts";

const MSG_SPACE = 0x2047534d, H = 72, SPACE = 32;

/** The operation, blanks, two sizes and both line ends at their longest. */
const PUNCTUATION_BYTES = 32;

/** An upper bound on the frame's line and closing CRLF, which is all but its body. */
export function deliveryOverhead(message: MessageView, sid: WireText): number {
  return message.subjectEnd - message.subjectStart + message.replyEnd - message.replyStart +
    sid.length + PUNCTUATION_BYTES;
}

/** Writes the whole frame. A subscriber that cannot take headers gets the payload alone. */
export function putDelivery(
  block: Block,
  message: MessageView,
  sid: WireText,
  takesHeaders: boolean,
): void {
  if (message.verbatim && (takesHeaders || message.headerSize === 0)) {
    // What follows the subject in a PUB is exactly what follows the sid in a MSG.
    putAddress(block, message, sid, message.headerSize > 0);
    message.putRest(block, message.subjectEnd);
  } else {
    message.putRest(block, putDeliveryLine(block, message, sid, takesHeaders));
  }
}

/** Writes the frame's line, and returns where in `message` its body starts. */
export function putDeliveryLine(
  block: Block,
  message: MessageView,
  sid: WireText,
  takesHeaders: boolean,
): number {
  const headed = takesHeaders && message.headerSize > 0;
  putAddress(block, message, sid, headed);
  if (message.hasReply) {
    block.putByte(SPACE);
    block.putRange(message.words, message.replyStart, message.replyEnd);
  }
  const bodyStart = headed ? message.headerStart : message.payloadStart;
  putSizes(block, message.payloadStart - bodyStart, message.payloadEnd - bodyStart);
  return bodyStart;
}

/** Ends a message's line: the header size if there are headers, then the total size. */
export function putSizes(block: Block, headerSize: number, totalSize: number): void {
  if (headerSize > 0) {
    block.putByte(SPACE);
    block.putDecimal(headerSize);
  }
  block.putByte(SPACE);
  block.putDecimal(totalSize);
  block.putLineEnd();
}

/** Writes the operation, the subject and the sid. */
function putAddress(
  block: Block,
  message: MessageView,
  sid: WireText,
  headed: boolean,
): void {
  if (headed) block.putByte(H);
  block.putUint32(MSG_SPACE);
  block.putRange(message.words, message.subjectStart, message.subjectEnd);
  block.putByte(SPACE);
  block.putWire(sid);
}
