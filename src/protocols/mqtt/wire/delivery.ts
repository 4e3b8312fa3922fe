// Encodes the PUBLISH that takes a message to a subscriber.
import { type Block, copyRange } from "../../../core/message/block.ts";
import { COLUMNS, type MessageList } from "../../../core/message/message_list.ts";
import { MAX_PACKET_ID, PACKET } from "./codes.ts";
import { putTopic } from "./topic.ts";
import { putShort, putVarint, varintBytes } from "./writer.ts";

const { ROW, SUBJECT_START, SUBJECT_END, REPLY_START, REPLY_END, HEADER_START } = COLUMNS;
const { PAYLOAD_START, PAYLOAD_END } = COLUMNS, { PUBLISH } = PACKET;

/** The most that a packet takes beside its topic, properties and payload. */
export const FRAMING_BYTES = 13;

/** What shapes a client's packets. */
export interface Dialect {
  readonly isV5: boolean;
  readonly maxPacketBytes: number;
}

/**
 * Writes the usual messages from `from` on, and gives the index of the first that is not: one with
 * properties, an escape in its subject, or too many bytes for the client or the block. Packet ids
 * count up from `id`.
 */
export function putPublishes(
  block: Block,
  { rows, view: { bytes: source, words: sourceWords } }: MessageList,
  from: number,
  to: number,
  flags: number,
  id: number,
  { isV5, maxPacketBytes }: Dialect,
): number {
  const { bytes, words } = block, hasId = (flags & 6) !== 0;
  const fixedBytes = 2 + (hasId ? 2 : 0) + (isV5 ? 1 : 0);
  for (let row = ROW * from; from < to; from++, row += ROW) {
    const start = rows[row + SUBJECT_START], end = rows[row + SUBJECT_END];
    const payloadStart = rows[row + PAYLOAD_START], payloadEnd = rows[row + PAYLOAD_END];
    if (isV5) {
      if (payloadStart > rows[row + HEADER_START]) break;
      if (rows[row + REPLY_END] > rows[row + REPLY_START]) break;
    }
    let at = block.length, length = fixedBytes + end - start + payloadEnd - payloadStart;
    if (length + 5 > maxPacketBytes || at + length + 5 > bytes.length) break;
    bytes[at++] = PUBLISH | flags;
    for (; length > 127; length >>= 7) bytes[at++] = length & 127 | 128;
    bytes[at++] = length;
    words.setUint16(at, end - start);
    if (putTopic(bytes, at += 2, source, start, end) !== (at += end - start)) break;
    if (hasId) {
      words.setUint16(at, id);
      at += 2;
      id = id === MAX_PACKET_ID ? 1 : id + 1;
    }
    if (isV5) bytes[at++] = 0;
    block.length = copyRange(words, at, sourceWords, payloadStart, payloadEnd);
  }
  return from;
}

/** All of a packet but its payload. Versions before 5 have no `properties`. */
export interface Head {
  readonly flags: number;
  readonly id: number;
  readonly topic: Block;
  readonly properties: Block | undefined;
  readonly payloadBytes: number;
}

function bodyBytes({ flags, topic, properties, payloadBytes }: Head): number {
  const propertyBytes = properties ? varintBytes(properties.length) + properties.length : 0;
  return 2 + topic.length + ((flags & 6) === 0 ? 0 : 2) + propertyBytes + payloadBytes;
}

export function packetBytes(head: Head): number {
  return 1 + varintBytes(bodyBytes(head)) + bodyBytes(head);
}

export function putHead(block: Block, head: Head): void {
  const { flags, id, topic, properties } = head;
  block.putByte(PUBLISH | flags);
  putVarint(block, bodyBytes(head));
  putShort(block, topic.length);
  block.putRange(topic.words, 0, topic.length);
  if ((flags & 6) !== 0) putShort(block, id);
  if (!properties) return;
  putVarint(block, properties.length);
  block.putRange(properties.words, 0, properties.length);
}
