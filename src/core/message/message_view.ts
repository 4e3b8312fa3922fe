import { Block, byteSize, wordsOf } from "./block.ts";
import { NO_TEXT, readWire, type WireText } from "./text.ts";

const NO_BYTES = new Uint8Array(0);
const NO_WORDS = wordsOf(NO_BYTES);

/**
 * One message, as offsets into someone else's buffer. The object and the bytes are both reused for
 * the next message, so whoever is handed one copies what it keeps. Headers lie directly before the
 * payload, and CRLF directly after it.
 */
export class MessageView {
  bytes: Uint8Array = NO_BYTES;
  /** The same bytes, for reading several at a time. */
  words: DataView = NO_WORDS;
  subjectStart = 0;
  subjectEnd = 0;
  replyStart = 0;
  replyEnd = 0;
  headerStart = 0;
  payloadStart = 0;
  payloadEnd = 0;
  /** Whether the bytes between the subject and the body can be sent on as they are. */
  verbatim = false;

  get hasReply(): boolean {
    return this.replyEnd > this.replyStart;
  }

  get headerSize(): number {
    return this.payloadStart - this.headerStart;
  }

  /** Headers and payload together. */
  get size(): number {
    return this.payloadEnd - this.headerStart;
  }

  // These allocate, so the steady path uses the offsets instead.

  subject(): WireText {
    return readWire(this.bytes, this.subjectStart, this.subjectEnd);
  }

  reply(): WireText {
    return readWire(this.bytes, this.replyStart, this.replyEnd);
  }

  headers(): Uint8Array {
    return this.bytes.subarray(this.headerStart, this.payloadStart);
  }

  payload(): Uint8Array {
    return this.bytes.subarray(this.payloadStart, this.payloadEnd);
  }

  point(bytes: Uint8Array, words: DataView): void {
    this.bytes = bytes;
    this.words = words;
  }

  /** Lets go of the buffer, which an idle owner would otherwise keep alive. */
  release(): void {
    this.point(NO_BYTES, NO_WORDS);
  }
}

/** Lays out a message that starts inside the relay, such as an acknowledgement or a summary. */
export function composeMessage(
  subject: WireText,
  payload: string | Uint8Array,
  { reply = NO_TEXT, headers = NO_BYTES }: { reply?: WireText; headers?: Uint8Array } = {},
): MessageView {
  const size = byteSize(payload);
  const block = new Block(subject.length + reply.length + headers.length + size + 2);
  const message = new MessageView();
  message.point(block.bytes, block.words);
  block.putWire(subject);
  message.subjectEnd = message.replyStart = block.length;
  block.putWire(reply);
  message.replyEnd = message.headerStart = block.length;
  block.putBytes(headers);
  message.payloadStart = block.length;
  block.putData(payload, size);
  message.payloadEnd = block.length;
  block.putLineEnd();
  return message;
}
