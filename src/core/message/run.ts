import { MessageView } from "./message_view.ts";

const MAX_MESSAGES = 1024, FIELDS = 8;
/** More than any protocol adds to a message, if its subscription has a short id. */
const FRAMING_BYTES = 48;

let lastSerial = 0;

/**
 * Messages that follow each other in one buffer and have the same receivers, though not always the
 * same subject. It is the unit of delivery: a lone message is a run of one. Like a view, it borrows
 * the bytes and is reused.
 */
export class Run {
  count = 0;
  /** The headers and payloads together. */
  bodyBytes = 0;
  replyBytes = 0;
  /** About what one receiver's frames will take. */
  frameBytes = 0;
  /** How many subscriptions get all of it, so that a protocol can share work among them. */
  audience = 0;
  /** Differs from that of every recent run, so that a cache can tell them apart. */
  serial = 0;

  // Offsets, not views: a pointer to the buffer in each would cost a write barrier per message.
  readonly #offsets = new Int32Array(FIELDS * MAX_MESSAGES);
  readonly #view = new MessageView();
  #viewed = -1;

  canTake(message: MessageView): boolean {
    return message.words === this.#view.words && this.count < MAX_MESSAGES;
  }

  add(message: MessageView): void {
    if (this.count === 0) {
      this.#view.point(message.bytes, message.words);
      this.serial = lastSerial = (lastSerial + 1) & 0x3fffffff;
    }
    const offsets = this.#offsets, at = FIELDS * this.count++, { size } = message;
    const { subjectStart, subjectEnd, replyStart, replyEnd } = message;
    offsets[at] = subjectStart;
    offsets[at + 1] = subjectEnd;
    offsets[at + 2] = replyStart;
    offsets[at + 3] = replyEnd;
    offsets[at + 4] = message.headerStart;
    offsets[at + 5] = message.payloadStart;
    offsets[at + 6] = message.payloadEnd;
    offsets[at + 7] = message.verbatim ? 1 : 0;
    this.bodyBytes += size;
    this.replyBytes += replyEnd - replyStart;
    this.frameBytes += subjectEnd - subjectStart + replyEnd - replyStart + size + FRAMING_BYTES;
  }

  /** The view is borrowed until the next call. */
  at(index: number): MessageView {
    const view = this.#view, offsets = this.#offsets, at = FIELDS * index;
    if (index === this.#viewed) return view;
    this.#viewed = index;
    view.advance();
    view.subjectStart = offsets[at];
    view.subjectEnd = offsets[at + 1];
    view.replyStart = offsets[at + 2];
    view.replyEnd = offsets[at + 3];
    view.headerStart = offsets[at + 4];
    view.payloadStart = offsets[at + 5];
    view.payloadEnd = offsets[at + 6];
    view.verbatim = offsets[at + 7] === 1;
    return view;
  }

  clear(): void {
    this.count =
      this.bodyBytes =
      this.replyBytes =
      this.frameBytes =
        0;
    this.#viewed = -1;
  }

  /** Lets go of the buffer. */
  release(): void {
    this.#view.release();
  }
}
