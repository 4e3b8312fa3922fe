// Reads the line that starts a message. This is the hottest code in the project: it makes no
// string and no object, and leaves its results in the view.
import { ProtocolError } from "../../../core/message/errors.ts";
import { MessageView } from "../../../core/message/message_view.ts";
import { readWire, type WireText } from "../../../core/message/text.ts";
import type { Dialect } from "./dialect.ts";

export const INCOMPLETE = -1;

const TAB = 9, LF = 10, CR = 13, SPACE = 32, PLUS = 43, BAR = 124;
const MAX_SIZE_DIGITS = 9;

// The start and end of the first two fields after the subject, then of the last three.
const fields = new Int32Array(10);
const FIRST = 0, SECOND = 2, THIRD_LAST = 4, SECOND_LAST = 6, LAST = 8;

/** A message, with what only its NATS frame says of it. */
export class ParsedMessage extends MessageView {
  /** Whether it came in an HPUB or HMSG, whose headers may still be empty. */
  headed = false;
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

export function isBlank(byte: number): boolean {
  return byte === SPACE || byte === TAB;
}

/**
 * Reads the fields from `start`, the blank after the operation, and returns the offset after the
 * line, or INCOMPLETE if there is no line end before `end`.
 */
export function readMessageLine(
  message: ParsedMessage,
  start: number,
  end: number,
  dialect: Dialect,
): number {
  const { bytes, words } = message;
  let at = start + 1;
  while (at < end && isBlank(bytes[at])) at++;
  message.subjectStart = at;
  // Four bytes at a time, until one of them is a space or below.
  for (; at + 4 <= end; at += 4) {
    const word = words.getInt32(at, true);
    if (((word - 0x21212121) & ~word & 0x80808080) !== 0) break;
  }
  at = skipField(bytes, at, end);
  message.subjectEnd = at;

  // Most lines are "subject size" or "subject sid size", which need no table of fields.
  if (!message.headed && at < end && bytes[at] === SPACE) {
    const after = readShortForm(message, at + 1, end, dialect.hasSid);
    if (after !== INCOMPLETE) return after;
  }
  return readAnyForm(message, at, end, dialect);
}

function readShortForm(message: ParsedMessage, at: number, end: number, hasSid: boolean): number {
  const { bytes } = message;
  if (hasSid) {
    const sidStart = at;
    at = skipField(bytes, at, end);
    if (at === end || at === sidStart || bytes[at] !== SPACE) return INCOMPLETE;
    message.sid = readNumber(bytes, sidStart, at++);
  }
  const sizeStart = at;
  let size = 0;
  for (; at < end && at - sizeStart < MAX_SIZE_DIGITS; at++) {
    const digit = bytes[at] - 48;
    if (digit < 0 || digit > 9) break;
    size = size * 10 + digit;
  }
  if (at === sizeStart || at + 2 > end || bytes[at] !== CR || bytes[at + 1] !== LF) {
    return INCOMPLETE;
  }
  message.verbatim = !hasSid;
  message.replyStart =
    message.replyEnd =
    message.queuesStart =
    message.queuesEnd =
      0;
  message.headerStart = message.payloadStart = at + 2;
  message.payloadEnd = at + 2 + size;
  return at + 2;
}

function readAnyForm(message: ParsedMessage, at: number, end: number, dialect: Dialect): number {
  const { bytes } = message;
  let count = 0, tidy = true;
  while (true) {
    const gap = at;
    while (at < end && (isBlank(bytes[at]) || bytes[at] === CR)) at++;
    if (at === end) return INCOMPLETE;
    if (bytes[at] === LF) {
      tidy &&= at - gap === 1 && bytes[gap] === CR;
      break;
    }
    tidy &&= at - gap === 1 && bytes[gap] === SPACE;
    for (let i = THIRD_LAST; i < LAST; i++) fields[i] = fields[i + 2];
    fields[LAST] = at;
    fields[LAST + 1] = at = skipField(bytes, at, end);
    if (count < 2) {
      fields[2 * count] = fields[LAST];
      fields[2 * count + 1] = at;
    }
    count++;
  }
  if (message.subjectEnd === message.subjectStart) throw malformed("the subject is missing");
  const others = count - (message.headed ? 2 : 1);
  if (others < 0) throw malformed("the size is missing");
  const size = readSize(bytes, LAST);
  const headerSize = message.headed ? readSize(bytes, SECOND_LAST) : 0;
  if (headerSize > size) throw malformed("the header size is above the total size");
  readAddress(message, others, dialect);

  message.verbatim = tidy && !dialect.hasSid && message.queuesEnd === 0 &&
    message.headed === headerSize > 0;
  message.headerStart = at + 1;
  message.payloadStart = at + 1 + headerSize;
  message.payloadEnd = at + 1 + size;
  return at + 1;
}

/** Makes sense of the `count` fields between the subject and the sizes. */
function readAddress(message: ParsedMessage, count: number, dialect: Dialect): void {
  const { bytes } = message;
  let reply = -1;
  message.queuesStart = message.queuesEnd = 0;
  if (dialect.hasSid) {
    if (count < 1 || count > 2) throw malformed("wrong number of fields");
    message.sid = readNumber(bytes, fields[FIRST], fields[FIRST + 1]);
    if (count === 2) reply = SECOND;
  } else if (count === 1) {
    reply = FIRST;
  } else if (count > 1) {
    const mark = fields[FIRST + 1] - fields[FIRST] === 1 ? bytes[fields[FIRST]] : 0;
    if (!dialect.hasQueues || (mark !== BAR && (mark !== PLUS || count < 3))) {
      throw malformed("wrong number of fields");
    }
    let queuesStart = fields[SECOND];
    if (mark === PLUS) {
      reply = SECOND;
      queuesStart = fields[SECOND + 1];
      while (isBlank(bytes[queuesStart]) || bytes[queuesStart] === CR) queuesStart++;
    }
    message.queuesStart = queuesStart;
    message.queuesEnd = fields[(message.headed ? THIRD_LAST : SECOND_LAST) + 1];
  }
  message.replyStart = reply < 0 ? 0 : fields[reply];
  message.replyEnd = reply < 0 ? 0 : fields[reply + 1];
}

function skipField(bytes: Uint8Array, at: number, end: number): number {
  for (; at < end; at++) {
    const byte = bytes[at];
    if (byte <= SPACE && (isBlank(byte) || byte === CR || byte === LF)) break;
  }
  return at;
}

/** Gives -1 for anything but digits. */
function readNumber(bytes: Uint8Array, start: number, end: number): number {
  let value = 0;
  for (let at = start; at < end; at++) {
    const digit = bytes[at] - 48;
    if (digit < 0 || digit > 9) return -1;
    value = value * 10 + digit;
  }
  return value;
}

function readSize(bytes: Uint8Array, field: number): number {
  const start = fields[field], end = fields[field + 1];
  const size = end - start > MAX_SIZE_DIGITS ? -1 : readNumber(bytes, start, end);
  if (size < 0) throw malformed("a size is not a number of up to nine digits");
  return size;
}

function malformed(why: string): ProtocolError {
  return new ProtocolError(`Parser Error: ${why}`);
}
