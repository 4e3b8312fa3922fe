import { Block, byteSize, LONG_RANGE_BYTES, wordsOf } from "./block.ts";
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
  /** Counts the messages that this object has held, so that a cache can tell them apart. */
  serial = 0;

  #rest: Uint8Array = NO_BYTES;
  #restStart = -1;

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

  /** Copies the bytes from `start` through the closing CRLF. */
  putRest(block: Block, start: number): void {
    const end = this.payloadEnd + 2;
    if (end - start < LONG_RANGE_BYTES) return block.putRange(this.words, start, end);
    // All subscribers share one view.
    if (start !== this.#restStart) this.#rest = this.bytes.subarray(this.#restStart = start, end);
    block.putBytes(this.#rest);
  }

  /** Begins the next message. */
  point(bytes: Uint8Array, words: DataView): void {
    // Comparing is cheaper than the write barriers, and the buffer seldom changes.
    if (this.words !== words) {
      this.bytes = bytes;
      this.words = words;
    }
    this.advance();
  }

  /** Begins the next message in the same buffer. */
  advance(): void {
    this.serial = (this.serial + 1) & 0x3fffffff;
    this.#restStart = -1;
  }

  /** Lets go of the buffer, which an idle owner would otherwise keep alive. */
  release(): void {
    this.point(NO_BYTES, NO_WORDS);
    this.#rest = NO_BYTES;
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
