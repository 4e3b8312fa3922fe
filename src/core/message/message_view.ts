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
  /** Where the parser will go on, which a `Train` may move up to the end of its input. */
  frameEnd = 0;
  inputEnd = 0;
  /** Whether the bytes after the subject are spelled just as a MSG needs them after its sid. */
  verbatim = false;
  /** Whether it came in an HPUB or HMSG, whose headers may still be empty. */
  headed = false;
  /** From a server: the subscription it is for. */
  sid = 0;
  /** From a leaf link: the queue groups it is for, separated by blanks. */
  queuesStart = 0;
  queuesEnd = 0;
  /** For a consumer's delivery: the inbox that it was sent to. Otherwise the end is 0. */
  inboxStart = 0;
  inboxEnd = 0;
  /** Counts the messages that this object has held, so that a cache can tell them apart. */
  serial = 0;

  #run: Uint8Array = NO_BYTES;
  #runStart = -1;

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

  queues(): WireText[] {
    if (this.queuesEnd === this.queuesStart) return [];
    return readWire(this.bytes, this.queuesStart, this.queuesEnd).split(/[ \t\r]+/) as WireText[];
  }

  headers(): Uint8Array {
    return this.bytes.subarray(this.headerStart, this.payloadStart);
  }

  payload(): Uint8Array {
    return this.bytes.subarray(this.payloadStart, this.payloadEnd);
  }

  /** The bytes from `start` through the closing CRLF, in one view that all subscribers share. */
  runFrom(start: number): Uint8Array {
    if (start !== this.#runStart) {
      this.#run = this.bytes.subarray(start, this.payloadEnd + 2);
      this.#runStart = start;
    }
    return this.#run;
  }

  /** Begins the next message. */
  point(bytes: Uint8Array, words: DataView): void {
    // Comparing is cheaper than the write barriers, and the buffer seldom changes.
    if (this.words !== words) {
      this.bytes = bytes;
      this.words = words;
    }
    this.serial = (this.serial + 1) | 0;
    this.#runStart = -1;
  }

  /** Lets go of the buffer, which an idle owner would otherwise keep alive. */
  release(): void {
    this.point(NO_BYTES, NO_WORDS);
    this.#run = NO_BYTES;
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
