// Reads messages into the rows of a list. This is the hottest code in the project: it makes no
// string and no object.
import { COLUMNS, MessageList } from "../../../core/message/message_list.ts";
import { MessageView } from "../../../core/message/message_view.ts";
import { readWire, type WireText } from "../../../core/message/text.ts";
import { type Dialect, FROM_CLIENT } from "./dialect.ts";

/** Why reading stopped at a message. Anything else says what is wrong with its line. */
export const CUT_LINE = "cut line", CUT_BODY = "cut body", LONG_LINE = "long line";
export const TOO_LARGE = "too large", NO_LINE_END = "no line end", UNWANTED_HEADERS = "headers";

export interface Terms {
  readonly dialect: Dialect;
  readonly maxPayload: number;
  /** Counts a line's arguments, as nats-server does: not its operation or its line end. */
  readonly maxControlLine: number;
  takesHeaders: boolean;
}

const { ROW, SUBJECT_START, SUBJECT_END, REPLY_START, REPLY_END, FLAGS } = COLUMNS;
const { HEADER_START, PAYLOAD_START, PAYLOAD_END, VERBATIM, SAME_WAY } = COLUMNS;
const TAB = 9, LF = 10, CR = 13, SPACE = 32, PLUS = 43, ZERO = 48, BAR = 124;
const CRLF = 0x0a0d, LOWER_CASE = 0x20202020;
const MAX_SIZE_DIGITS = 9, MAX_MESSAGES = 512;
const SID = 0, QUEUES_START = 1, QUEUES_END = 2;

// The start and end of the first two fields after the subject, then of the last three.
const fields = new Int32Array(10);
const FIRST = 0, SECOND = 2, THIRD_LAST = 4, SECOND_LAST = 6, LAST = 8;

/** A message, with what only its NATS frame says of it. */
export class ParsedMessage extends MessageView {
  /** From a server: the subscription it is for. */
  sid = 0;
  /** From a leaf link: the queue groups it is for, separated by blanks. */
  queuesStart = 0;
  queuesEnd = 0;

  queues(): WireText[] {
    if (this.queuesEnd === this.queuesStart) return [];
    return readWire(this.bytes, this.queuesStart, this.queuesEnd).split(/[ \t\r]+/) as WireText[];
  }
}

export class ParsedMessages extends MessageList<ParsedMessage> {
  /** Rows like the list's own. */
  readonly extras: Float64Array = new Float64Array(ROW * MAX_MESSAGES);

  constructor() {
    super(MAX_MESSAGES, new ParsedMessage());
  }

  /** Like `at`, with the fields that a client's messages do not have. */
  frameAt(index: number, { hasSid, hasQueues }: Dialect): ParsedMessage {
    const view = this.at(index), { extras } = this, row = ROW * index;
    view.sid = hasSid ? extras[row + SID] : 0;
    view.queuesStart = hasQueues ? extras[row + QUEUES_START] | 0 : 0;
    view.queuesEnd = hasQueues ? extras[row + QUEUES_END] | 0 : 0;
    return view;
  }
}

export function isBlank(byte: number): boolean {
  return byte === SPACE || byte === TAB;
}

/**
 * Adds the whole, sound messages from `at` on to `list`. If it stops at another message, it says
 * why, and leaves what it has read of that in the next row.
 */
export function readMessages(
  list: ParsedMessages,
  at: number,
  end: number,
  terms: Terms,
): string | undefined {
  const { rows, view: { words } } = list, { dialect, maxPayload, maxControlLine } = terms;
  const { plainOp, headedOp } = dialect, plainBytes = dialect.plain.length;
  while (!list.isFull && at + 5 <= end) {
    const word = words.getInt32(at, true) | LOWER_CASE, headed = word === headedOp;
    const opEnd = at + (headed ? 4 : plainBytes), row = ROW * list.count;
    if (!headed && (plainBytes === 3 ? word & 0xffffff : word) !== plainOp) return;
    if (!isBlank(words.getUint8(opEnd))) return;
    const lineLimit = opEnd + 1 + maxControlLine + 2, lineEnd = Math.min(end, lineLimit);
    let subject = opEnd + 1;
    while (subject < lineEnd && isBlank(words.getUint8(subject))) subject++;
    rows[row + SUBJECT_START] = subject;
    const subjectEnd = rows[row + SUBJECT_END] = skipField(words, subject, lineEnd);
    if (!readTidyForm(list, subjectEnd, lineEnd, headed, dialect)) {
      const fault = readAnyForm(list, subjectEnd, lineEnd, headed, dialect);
      if (fault) return fault === CUT_LINE && end >= lineLimit ? LONG_LINE : fault;
    }
    const bodyStart = rows[row + HEADER_START], bodyEnd = rows[row + PAYLOAD_END];
    if (bodyEnd - bodyStart > maxPayload) return TOO_LARGE;
    if (bodyEnd + 2 > end) return CUT_BODY;
    if (words.getUint16(bodyEnd, true) !== CRLF) return NO_LINE_END;
    if (headed && !terms.takesHeaders) return UNWANTED_HEADERS;
    list.count++;
    // The hub's messages are judged by more than their lines.
    const isRepeated = dialect === FROM_CLIENT &&
      repeats(words, at, bodyEnd + 2, bodyStart - at, end);
    at = isRepeated ? addRepeats(list, at, end) : bodyEnd + 2;
  }
}

/**
 * Readings of one size on one subject repeat their line, which then needs no reading and no route
 * lookup. This copies the last row, whose frame is at `first`, and gives the offset after them.
 */
function addRepeats(list: ParsedMessages, first: number, end: number): number {
  const { rows, view: { words } } = list, model = ROW * (list.count - 1);
  const subjectStart = rows[model + SUBJECT_START], subjectEnd = rows[model + SUBJECT_END];
  const replyStart = rows[model + REPLY_START], replyEnd = rows[model + REPLY_END];
  const bodyStart = rows[model + HEADER_START], payloadStart = rows[model + PAYLOAD_START];
  const bodyEnd = rows[model + PAYLOAD_END], flags = rows[model + FLAGS] | SAME_WAY;
  const frameBytes = bodyEnd + 2 - first;
  let row = model + ROW, shift = frameBytes;
  for (; row < rows.length && bodyEnd + shift + 2 <= end; row += ROW, shift += frameBytes) {
    if (!repeats(words, first, first + shift, bodyStart - first, end)) break;
    if (words.getUint16(bodyEnd + shift, true) !== CRLF) break;
    rows[row + SUBJECT_START] = subjectStart + shift;
    rows[row + SUBJECT_END] = subjectEnd + shift;
    rows[row + REPLY_START] = replyStart + shift;
    rows[row + REPLY_END] = replyEnd + shift;
    rows[row + HEADER_START] = bodyStart + shift;
    rows[row + PAYLOAD_START] = payloadStart + shift;
    rows[row + PAYLOAD_END] = bodyEnd + shift;
    rows[row + FLAGS] = flags;
  }
  list.count = row / ROW | 0;
  return first + shift;
}

/** Whether the line of `count` bytes at `first` comes again at `second`. Lines differ near their ends. */
function repeats(
  words: DataView,
  first: number,
  second: number,
  count: number,
  end: number,
): boolean {
  if (second + count > end) return false;
  for (let i = count - 8; i > 0; i -= 8) {
    if (words.getBigInt64(first + i, true) !== words.getBigInt64(second + i, true)) return false;
  }
  return words.getBigInt64(first, true) === words.getBigInt64(second, true);
}

/** Nearly every line has single spaces and no queue groups, and needs no table of fields. */
function readTidyForm(
  list: ParsedMessages,
  at: number,
  end: number,
  headed: boolean,
  dialect: Dialect,
): boolean {
  const { rows, view: { words } } = list, row = ROW * list.count;
  if (at + 1 >= end || words.getUint8(at++) !== SPACE) return false;
  if (dialect.hasSid && (at = readSid(list, row, at, end)) === end) return false;
  if (dialect.hasQueues) list.extras[row + QUEUES_START] = list.extras[row + QUEUES_END] = 0;
  const replyStart = rows[row + REPLY_START] = at;
  if ((words.getUint8(at) - ZERO) >>> 0 > 9) at = skipField(words, at, end);
  rows[row + REPLY_END] = at;
  if (at > replyStart && (at === end || words.getUint8(at++) !== SPACE)) return false;
  let size = 0, headerSize = headed ? -1 : 0, digits = 0;
  for (; at + 2 <= end; at++) {
    const digit = words.getUint8(at) - ZERO;
    if (digit >>> 0 <= 9 && digits++ < MAX_SIZE_DIGITS) size = size * 10 + digit | 0;
    else if (digit === SPACE - ZERO && headerSize < 0 && size > 0) {
      headerSize = size;
      size = digits = 0;
    } else break;
  }
  if (digits === 0 || at + 2 > end || words.getUint16(at, true) !== CRLF) return false;
  rows[row + HEADER_START] = at + 2;
  rows[row + PAYLOAD_START] = at + 2 + headerSize;
  rows[row + PAYLOAD_END] = at + 2 + size;
  rows[row + FLAGS] = dialect.hasSid ? 0 : VERBATIM;
  return headerSize >= 0 && headerSize <= size;
}

/** Gives the offset after the sid and its one space, or else `end`. */
function readSid(list: ParsedMessages, row: number, start: number, end: number): number {
  const { bytes, words } = list.view, at = skipField(words, start, end);
  list.extras[row + SID] = readNumber(bytes, start, at);
  return at > start && at < end && bytes[at] === SPACE ? at + 1 : end;
}

function readAnyForm(
  list: ParsedMessages,
  at: number,
  end: number,
  headed: boolean,
  dialect: Dialect,
): string | undefined {
  const { rows, view: { bytes, words } } = list, row = ROW * list.count;
  let count = 0;
  for (;; count++) {
    while (at < end && (isBlank(bytes[at]) || bytes[at] === CR)) at++;
    if (at === end) return CUT_LINE;
    if (bytes[at] === LF) break;
    for (let i = THIRD_LAST; i < LAST; i++) fields[i] = fields[i + 2];
    fields[LAST] = at;
    fields[LAST + 1] = at = skipField(words, at, end);
    if (count < 2) {
      fields[2 * count] = fields[LAST];
      fields[2 * count + 1] = at;
    }
  }
  if (rows[row + SUBJECT_END] === rows[row + SUBJECT_START]) return "the subject is missing";
  const others = count - (headed ? 2 : 1);
  if (others < 0) return "the size is missing";
  const size = readSize(bytes, LAST), headerSize = headed ? readSize(bytes, SECOND_LAST) : 0;
  if (size < 0 || headerSize < 0) return "a size is not a number of up to nine digits";
  if (headerSize > size) return "the header size is above the total size";
  if (!readAddress(list, others, headed, dialect)) return "wrong number of fields";
  rows[row + HEADER_START] = at + 1;
  rows[row + PAYLOAD_START] = at + 1 + headerSize;
  rows[row + PAYLOAD_END] = at + 1 + size;
  rows[row + FLAGS] = 0;
}

/** Makes sense of the `count` fields between the subject and the sizes, if it can. */
function readAddress(
  list: ParsedMessages,
  count: number,
  headed: boolean,
  dialect: Dialect,
): boolean {
  const { rows, extras, view: { bytes } } = list, row = ROW * list.count;
  let reply = -1;
  extras[row + QUEUES_START] = extras[row + QUEUES_END] = 0;
  if (dialect.hasSid) {
    if (count < 1 || count > 2) return false;
    extras[row + SID] = readNumber(bytes, fields[FIRST], fields[FIRST + 1]);
    if (count === 2) reply = SECOND;
  } else if (count === 1) {
    reply = FIRST;
  } else if (count > 1) {
    const mark = fields[FIRST + 1] - fields[FIRST] === 1 ? bytes[fields[FIRST]] : 0;
    if (!dialect.hasQueues || (mark !== BAR && (mark !== PLUS || count < 3))) return false;
    let queuesStart = fields[SECOND];
    if (mark === PLUS) {
      reply = SECOND;
      queuesStart = fields[SECOND + 1];
      while (isBlank(bytes[queuesStart]) || bytes[queuesStart] === CR) queuesStart++;
    }
    extras[row + QUEUES_START] = queuesStart;
    extras[row + QUEUES_END] = fields[(headed ? THIRD_LAST : SECOND_LAST) + 1];
  }
  rows[row + REPLY_START] = reply < 0 ? 0 : fields[reply];
  rows[row + REPLY_END] = reply < 0 ? 0 : fields[reply + 1];
  return true;
}

function skipField(words: DataView, at: number, end: number): number {
  // Four bytes at a time, up to the first that is a space or below.
  for (; at + 4 <= end; at += 4) {
    const word = words.getInt32(at, true), low = (word - 0x21212121) & ~word & 0x80808080;
    if (low === 0) continue;
    at += (31 - Math.clz32(low & -low)) >> 3;
    break;
  }
  for (; at < end; at++) {
    const byte = words.getUint8(at);
    if (byte <= SPACE && (isBlank(byte) || byte === CR || byte === LF)) break;
  }
  return at;
}

/** Gives -1 for anything but digits. */
function readNumber(bytes: Uint8Array, start: number, end: number): number {
  let value = 0;
  for (let at = start; at < end; at++) {
    const digit = bytes[at] - ZERO;
    if (digit < 0 || digit > 9) return -1;
    value = value * 10 + digit;
  }
  return value;
}

function readSize(bytes: Uint8Array, field: number): number {
  const start = fields[field], end = fields[field + 1];
  return end - start > MAX_SIZE_DIGITS ? -1 : readNumber(bytes, start, end);
}
