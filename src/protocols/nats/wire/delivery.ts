// Encodes the MSG or HMSG frame that takes a message to a subscriber.
import { type Block, copyRange } from "../../../core/message/block.ts";
import { COLUMNS, type Run } from "../../../core/message/message_list.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import type { WireText } from "../../../core/message/text.ts";

const { ROW, SUBJECT_START, SUBJECT_END, FLAGS, VERBATIM, HEADER_START } = COLUMNS;
const { PAYLOAD_START, PAYLOAD_END } = COLUMNS;
const MSG_SPACE = 0x2047534d, H = 72, SPACE = 32;

/** The operation, blanks, two sizes and both line ends at their longest. */
const PUNCTUATION_BYTES = 32;

/** An upper bound on all of a run's frames but their bodies. */
export function deliveryOverhead(run: Run, sid: WireText): number {
  return run.addressBytes + run.count * (sid.length + PUNCTUATION_BYTES);
}

/**
 * Writes a frame for each message, and notes in `sidStarts` where the sids are. A subscriber that
 * cannot take headers gets the payloads alone.
 */
export function putDeliveries(
  block: Block,
  { messages, from, to }: Run,
  sid: WireText,
  takesHeaders: boolean,
  sidStarts?: number[],
): void {
  const { rows, view: { words: source } } = messages, { words } = block;
  // A space and the start of the sid. What it writes beyond a short one is overwritten next.
  const { length } = sid;
  let at = block.length, sidWord = SPACE;
  for (let i = 0; i < 3 && i < length; i++) sidWord |= sid.charCodeAt(i) << 8 * (i + 1);
  for (let i = from, row = ROW * from; i < to; i++, row += ROW) {
    const hasHeaders = rows[row + PAYLOAD_START] > rows[row + HEADER_START];
    let restStart = rows[row + SUBJECT_END];
    if (hasHeaders && takesHeaders) words.setUint8(at++, H);
    words.setUint32(at, MSG_SPACE, true);
    at = copyRange(words, at + 4, source, rows[row + SUBJECT_START], restStart);
    words.setInt32(at++, sidWord, true);
    sidStarts?.push(at);
    for (let place = 3; place < length; place++) words.setUint8(at + place, sid.charCodeAt(place));
    at += length;
    // What follows the subject in a tidy PUB is exactly what follows the sid in a MSG.
    if ((rows[row + FLAGS] & VERBATIM) === 0 || (hasHeaders && !takesHeaders)) {
      block.length = at;
      restStart = putLineRest(block, messages.at(i), takesHeaders);
      at = block.length;
    }
    at = copyRange(words, at, source, restStart, rows[row + PAYLOAD_END] + 2);
  }
  block.length = at;
}

/** Writes the frame's line, and returns where in `message` its body starts. */
export function putDeliveryLine(
  block: Block,
  message: MessageView,
  sid: WireText,
  takesHeaders: boolean,
): number {
  block.putWire(takesHeaders && message.headerSize > 0 ? "HMSG " : "MSG ");
  block.putRange(message.words, message.subjectStart, message.subjectEnd);
  block.putWire(` ${sid}`);
  return putLineRest(block, message, takesHeaders);
}

function putLineRest(block: Block, message: MessageView, takesHeaders: boolean): number {
  if (message.hasReply) {
    block.putByte(SPACE);
    block.putRange(message.words, message.replyStart, message.replyEnd);
  }
  const bodyStart = takesHeaders ? message.headerStart : message.payloadStart;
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
