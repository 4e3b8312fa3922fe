// The frames that carry a message over a leaf link.
import type { Block } from "../../../core/message/block.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import { isAckSubject } from "../../../core/message/subject.ts";
import type { WireText } from "../../../core/message/text.ts";
import { putSizes } from "../../../protocols/nats/wire/delivery.ts";

/** nats-server's default. A much longer line makes it close the link. */
export const MAX_LINE_BYTES = 4096;
/** The operation, blanks, marks, two sizes and both line ends at their longest. */
const PUNCTUATION_BYTES = 36;
const LMSG = 0x47534d4c, HMSG = 0x47534d48, SPACE = 32, DOT = 46, AT = 64;
const ACK_DOTS = 8;

/** An upper bound on all of the frame but its body. `queues` are separated by blanks. */
export function frameOverhead(message: MessageView, queues: string): number {
  return message.subjectEnd - message.subjectStart + message.replyEnd - message.replyStart +
    queues.length + PUNCTUATION_BYTES;
}

export function putLeafMessage(block: Block, message: MessageView, queues: string): void {
  block.putUint32(message.headerSize > 0 ? HMSG : LMSG);
  block.putByte(SPACE);
  block.putRange(message.words, message.subjectStart, message.subjectEnd);
  if (queues) block.putWire(message.hasReply ? " +" : " |");
  if (message.hasReply) {
    block.putByte(SPACE);
    block.putRange(message.words, message.replyStart, message.replyEnd);
  }
  if (queues) {
    block.putByte(SPACE);
    block.putWire(queues);
  }
  putSizes(block, message.headerSize, message.size);
  block.putRange(message.words, message.headerStart, message.payloadEnd + 2);
}

/** The line that says how many subscribe to `key`: a filter, or a filter and a queue name. */
export function interestLine(key: WireText, members: number): string {
  if (members === 0) return `LS- ${key}\r\n`;
  return key.includes(" ") ? `LS+ ${key} ${members}\r\n` : `LS+ ${key}\r\n`;
}

/**
 * JetStream addresses a delivery to the consumer's inbox, and puts its real subject after an "@"
 * in the reply. This gives such a message the subject and reply that its client must see.
 */
export function unwrapDelivery(message: MessageView): boolean {
  const { bytes, replyStart, replyEnd } = message;
  if (!hasAckReply(message)) return false;
  // The names of the stream and the consumer, which come first, may hold an "@" of their own.
  for (let at = replyStart, dots = 0; at < replyEnd - 1; at++) {
    if (bytes[at] === DOT) dots++;
    else if (bytes[at] === AT && dots >= ACK_DOTS) {
      message.replyEnd = at;
      message.subjectStart = at + 1;
      message.subjectEnd = replyEnd;
      message.verbatim = false;
      return true;
    }
  }
  return false;
}

export function hasAckReply({ bytes, replyStart, replyEnd }: MessageView): boolean {
  return isAckSubject(bytes, replyStart, replyEnd);
}
