import { MessageView } from "./message_view.ts";

/**
 * Where a message's offsets are in its row. They mean what they do in a view. Hot code takes these
 * apart into constants of its own, since V8 looks an imported one up at each use.
 */
export const COLUMNS = {
  SUBJECT_START: 0,
  SUBJECT_END: 1,
  REPLY_START: 2,
  REPLY_END: 3,
  HEADER_START: 4,
  PAYLOAD_START: 5,
  PAYLOAD_END: 6,
  FLAGS: 7,
  ROW: 8,
  /** A flag, as in a view. */
  VERBATIM: 1,
  /** A flag that a parser may set: nothing that decides a route differs from the row before. */
  SAME_WAY: 2,
  /** A flag by which the monitor counts a row once. Whoever fills a row writes all its flags anew. */
  COUNTED: 4,
} as const;

const { SUBJECT_START, SUBJECT_END, REPLY_START, REPLY_END, FLAGS, ROW, VERBATIM } = COLUMNS;
const { HEADER_START, PAYLOAD_START, PAYLOAD_END, SAME_WAY } = COLUMNS;

/** More than any protocol adds to a message, if its subscription has a short id. */
const FRAMING_BYTES = 48;
const NO_LIMIT = 2 ** 30 - 1, always = (): boolean => true;

/**
 * Messages that lie in one borrowed buffer, as rows of offsets. Parsing, routing and encoding each
 * go through the rows in one tight loop, which is faster than a chain of calls per message.
 */
export class MessageList<View extends MessageView = MessageView> {
  count = 0;
  readonly rows: Int32Array;
  /** It points at the buffer, and `at` moves it from message to message. */
  readonly view: View;

  constructor(capacity: number, view: View = new MessageView() as View) {
    this.rows = new Int32Array(ROW * capacity);
    this.view = view;
  }

  /** A list of one, which takes `message` over. */
  static of(message: MessageView): MessageList {
    const list = new MessageList(1, message);
    list.put(list.count++, message);
    return list;
  }

  get isFull(): boolean {
    return ROW * this.count === this.rows.length;
  }

  /** The view is borrowed until the next call. */
  at(index: number): View {
    const { view, rows } = this, row = ROW * index;
    view.subjectStart = rows[row + SUBJECT_START];
    view.subjectEnd = rows[row + SUBJECT_END];
    view.replyStart = rows[row + REPLY_START];
    view.replyEnd = rows[row + REPLY_END];
    view.headerStart = rows[row + HEADER_START];
    view.payloadStart = rows[row + PAYLOAD_START];
    view.payloadEnd = rows[row + PAYLOAD_END];
    view.verbatim = (rows[row + FLAGS] & VERBATIM) !== 0;
    return view;
  }

  /** `message` must lie in the list's buffer. */
  put(index: number, message: MessageView): void {
    const { rows } = this, row = ROW * index;
    rows[row + SUBJECT_START] = message.subjectStart;
    rows[row + SUBJECT_END] = message.subjectEnd;
    rows[row + REPLY_START] = message.replyStart;
    rows[row + REPLY_END] = message.replyEnd;
    rows[row + HEADER_START] = message.headerStart;
    rows[row + PAYLOAD_START] = message.payloadStart;
    rows[row + PAYLOAD_END] = message.payloadEnd;
    rows[row + FLAGS] = message.verbatim ? VERBATIM : 0;
  }
}

/**
 * The unit of delivery: messages that follow each other in a list and have the same receivers,
 * though not always the same subject. A lone message is a run of one.
 */
export class Run {
  readonly messages: MessageList;
  readonly from: number;
  to: number;
  /** How many subscriptions get all of it, so that a protocol can share work among them. */
  readonly audience: number;
  /** The headers and payloads together. */
  bodyBytes: number;
  /** The subjects and reply subjects together. */
  addressBytes: number;

  /** It holds the message at `from`, and more once it is extended. */
  constructor(messages: MessageList, from: number, audience: number = 1) {
    const { rows } = this.messages = messages, row = ROW * from;
    this.from = from;
    this.to = from + 1;
    this.audience = audience;
    this.bodyBytes = rows[row + PAYLOAD_END] - rows[row + HEADER_START];
    this.addressBytes = rows[row + SUBJECT_END] - rows[row + SUBJECT_START] +
      rows[row + REPLY_END] - rows[row + REPLY_START];
  }

  get count(): number {
    return this.to - this.from;
  }

  /**
   * Takes in the messages before `end` while they belong, and while its frames fit in about
   * `roomBytes`. One that is marked as going the same way belongs without asking.
   */
  extend(end: number, roomBytes: number, belongs: (index: number) => boolean): void {
    const { rows } = this.messages;
    let { to, bodyBytes, addressBytes } = this;
    for (; to < end; to++) {
      const row = ROW * to, size = rows[row + PAYLOAD_END] - rows[row + HEADER_START];
      if (bodyBytes + addressBytes + size > (roomBytes -= FRAMING_BYTES)) break;
      if ((rows[row + FLAGS] & SAME_WAY) === 0 && !belongs(to)) break;
      bodyBytes += size;
      addressBytes += rows[row + SUBJECT_END] - rows[row + SUBJECT_START] +
        rows[row + REPLY_END] - rows[row + REPLY_START];
    }
    this.to = to;
    this.bodyBytes = bodyBytes;
    this.addressBytes = addressBytes;
  }

  /** `count` of its messages, after the first `skipped`. */
  slice(skipped: number, count: number): Run {
    const part = new Run(this.messages, this.from + skipped);
    part.extend(part.from + count, NO_LIMIT, always);
    return part;
  }
}
