// The journal of sessions and retained messages, which docs/internals/mqtt-format.md describes.
import type { Block } from "../../../core/message/block.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import { readWire, type WireText } from "../../../core/message/text.ts";

export const FORMAT_VERSION = 1;

/** Each kind, with its numbers and then its text. From `OPEN` on, the first number is a session's key. */
export const EVENT = {
  /** time, QoS; the packed message */
  RETAIN: 1,
  /** ; the subject */
  UNRETAIN: 2,
  /** id, count, time; the packed messages */
  MESSAGES: 3,
  /** key, QoS 2 messages received so far, first sequence number; the client id */
  OPEN: 4,
  /** key, expiry, time of leaving or 0, will's flags, will's delay; the packed will */
  TERMS: 5,
  /** key */
  END: 6,
  /** key, options, identifier, whether it is owed retained messages; the filter */
  SUBSCRIBE: 7,
  /** key; the filter */
  UNSUBSCRIBE: 8,
  /** key, sequence number of the first, id of the messages, flags, subscription identifier */
  OWE: 9,
  /** key, first sequence number that is unsettled, first that was never sent */
  PROGRESS: 10,
  /** key, sequence number: it is acknowledged ahead of its turn */
  SETTLE: 11,
  /** key, sequence number: its PUBREC has come */
  RELEASE: 12,
  /** key, packet id, its number among the QoS 2 messages received, or 0 once the logs have it */
  RECEIVE: 13,
  /** key, packet id: its PUBREL has come */
  FORGET: 14,
} as const;

export interface Event {
  readonly kind: number;
  readonly numbers: number[];
  readonly text: WireText;
}

const HEAD_BYTES = 6;

export function putEvent(
  block: Block,
  kind: number,
  numbers: readonly number[],
  text: string | Uint8Array,
): void {
  block.regrow(HEAD_BYTES + 8 * numbers.length + text.length + 2);
  block.putByte(kind);
  block.putByte(numbers.length);
  block.putUint32(text.length);
  for (const number of numbers) {
    block.words.setFloat64(block.length, number, true);
    block.length += 8;
  }
  if (typeof text === "string") block.putWire(text);
  else block.putBytes(text);
}

/** The events of one record. */
export function* eventsIn(
  { bytes, words, payloadStart, payloadEnd }: MessageView,
): Iterable<Event> {
  for (let at = payloadStart; at < payloadEnd;) {
    const kind = bytes[at], length = bytes[at + 1], start = at + HEAD_BYTES;
    const numbers = Array.from({ length }, (_, i) => words.getFloat64(start + 8 * i, true));
    at = start + 8 * length + words.getUint32(at + 2, true);
    yield { kind, numbers, text: readWire(bytes, start + 8 * length, at) };
  }
}
