// Topics and subjects. Every valid topic has one subject, which maps back to it.
import { isUtf8 } from "node:buffer";
import { Block } from "../../../core/message/block.ts";
import { NO_TEXT, readWire, type WireText } from "../../../core/message/text.ts";
import { forbidden, malformed, MqttError, REASON } from "./codes.ts";

const HASH = 35, STAR = 42, PLUS = 43, DOT = 46, SLASH = 47, GREATER = 62;
const HEX = "0123456789ABCDEF", BLANKS = " \t\n\f\r";

/** A topic of n bytes has a subject of at most this many times n. */
export const MAX_GROWTH = 3;
export const NO_TOPIC = -1;

/** Set for the bytes that are the same in a topic and in a subject, wherever they stand. */
const IS_PLAIN = Uint8Array.from(
  { length: 256 },
  (_, byte) => byte > 0 && byte < 128 && !`${BLANKS}#*+./>`.includes(charOf(byte)) ? 1 : 0,
);

function charOf(byte: number): string {
  return String.fromCharCode(byte);
}

/** Writes the subject of the topic in `from`, and gives its end. It throws if that is no topic. */
export function putSubject(
  to: Uint8Array,
  at: number,
  from: Uint8Array,
  start: number,
  end: number,
): number {
  let levelStart = at, isAscii = true;
  for (let i = start; i < end; i++) {
    const byte = from[i];
    if (IS_PLAIN[byte] === 1) to[at++] = byte;
    else if (byte === SLASH) {
      if (at === levelStart) to[at++] = SLASH;
      to[at++] = DOT;
      levelStart = at;
    } else {
      isAscii &&= byte < 128;
      at = putOddByte(to, at, byte, at === levelStart && (i + 1 === end || from[i + 1] === SLASH));
    }
  }
  if (at === levelStart) to[at++] = SLASH;
  if (!isAscii && !isUtf8(from.subarray(start, end))) throw malformed("a topic is not UTF-8");
  return at;
}

function putOddByte(to: Uint8Array, at: number, byte: number, isWholeLevel: boolean): number {
  if (byte === 0) throw malformed("a topic holds a null character");
  if (byte === PLUS || byte === HASH) {
    throw new MqttError(REASON.BAD_TOPIC, "Invalid MQTT topic: it holds + or #");
  }
  if (byte !== DOT && !isEscaped(byte, isWholeLevel)) {
    to[at] = byte;
    return at + 1;
  }
  to[at++] = SLASH;
  if (byte !== DOT) to[at++] = HEX.charCodeAt(byte >> 4);
  to[at] = byte === DOT ? SLASH : HEX.charCodeAt(byte & 15);
  return at + 1;
}

function isEscaped(byte: number, isWholeLevel: boolean): boolean {
  return byte === STAR || byte === GREATER ? isWholeLevel : BLANKS.includes(charOf(byte));
}

/** Writes the topic of the subject in `from`, which is never longer. Gives its end, or `NO_TOPIC`. */
export function putTopic(
  to: Uint8Array,
  at: number,
  from: Uint8Array,
  start: number,
  end: number,
): number {
  const topicStart = at;
  let tokenStart = start, isAscii = true;
  for (let i = start; i < end; i++) {
    let byte = from[i];
    if (IS_PLAIN[byte] === 0) {
      const isFirst = i === tokenStart;
      if (byte === DOT) {
        if (isFirst) return NO_TOPIC;
        byte = SLASH;
        tokenStart = i + 1;
      } else if (byte !== SLASH) {
        if (byte === 0 || byte === PLUS || byte === HASH) return NO_TOPIC;
        if (isEscaped(byte, isFirst && endsToken(from, i, end))) return NO_TOPIC;
        isAscii &&= byte < 128;
      } else if (endsToken(from, i, end)) {
        if (isFirst) continue;
        return NO_TOPIC;
      } else if (from[++i] === SLASH) byte = DOT;
      else {
        byte = ++i < end ? hexAt(from, i - 1) : -1;
        if (byte < 0 || !isEscaped(byte, isFirst && endsToken(from, i, end))) return NO_TOPIC;
      }
    }
    to[at++] = byte;
  }
  if (tokenStart === end || at === topicStart || at - topicStart > 0xffff) return NO_TOPIC;
  return isAscii || isUtf8(to.subarray(topicStart, at)) ? at : NO_TOPIC;
}

function endsToken(subject: Uint8Array, at: number, end: number): boolean {
  return at + 1 === end || subject[at + 1] === DOT;
}

function hexAt(bytes: Uint8Array, at: number): number {
  const high = HEX.indexOf(charOf(bytes[at])), low = HEX.indexOf(charOf(bytes[at + 1]));
  return high < 0 || low < 0 ? -1 : 16 * high + low;
}

const scratch = new Block(256);

/** It throws if `topic` is none. An empty one counts as one empty level. */
export function subjectOf(topic: WireText): WireText {
  scratch.length = 0;
  scratch.grow((1 + MAX_GROWTH) * topic.length + 1);
  scratch.putWire(topic);
  const { bytes, length } = scratch;
  return readWire(bytes, length, putSubject(bytes, length, bytes, 0, length));
}

/** A topic filter in the registry's terms. */
export interface Filter {
  readonly subjects: WireText;
  /** `a/#` also matches `a`, which `a.>` does not. */
  readonly parent: WireText | undefined;
  /** Empty unless it is shared. MQTT, unlike NATS, has a group for each name and filter. */
  readonly queue: WireText;
}

export function readFilter(text: WireText): Filter {
  const [, share, rest = text] = /^\$share\/([^/]*)\/?(.*)$/s.exec(text) ?? [];
  if (rest === "" || (share !== undefined && !/^[^+#]+$/.test(share))) {
    throw forbidden("a filter is empty, or its $share has no name");
  }
  const tokens = rest.split("/").map((level, i, { length }) => {
    if (level === "+") return "*";
    if (level === "#" && i === length - 1) return ">";
    if (/[+#]/.test(level)) throw malformed("a filter has + or # in the wrong place");
    return subjectOf(level as WireText);
  });
  const subjects = tokens.join(".") as WireText;
  const hasParent = rest.endsWith("/#") && rest !== "/#";
  return {
    subjects,
    parent: hasParent ? subjects.slice(0, -2) as WireText : undefined,
    queue: share === undefined
      ? NO_TEXT
      : `${subjectOf(share as WireText)}.${subjects}` as WireText,
  };
}
