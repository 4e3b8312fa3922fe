import { Block, copyRange } from "../../../core/message/block.ts";
import { BlockPool, type PooledBlock } from "../../../core/message/block_pool.ts";
import { ENVELOPE_SUBJECT } from "../../../core/message/batch/format.ts";
import { COLUMNS, MessageList } from "../../../core/message/message_list.ts";
import { startsWith } from "../../../core/message/subject.ts";
import { readWire, type WireText } from "../../../core/message/text.ts";
import { forbidden, MqttError, REASON, V5 } from "./codes.ts";
import { Extras, headerRoom, putHeaders } from "./properties.ts";
import type { Reader } from "./reader.ts";
import { MAX_GROWTH, putSubject } from "./topic.ts";

const { ROW, SUBJECT_START, SUBJECT_END, REPLY_START, REPLY_END, HEADER_START } = COLUMNS;
const { PAYLOAD_START, PAYLOAD_END, FLAGS } = COLUMNS;
/** Of a control line, what a NATS subscriber's frame needs beside the subjects. */
const LINE_FRAMING_BYTES = 64;
const DOLLAR = 36;

/** How many topic aliases a client may have in each direction. */
export const MAX_ALIASES = 32;

const large = new BlockPool(2 << 20);

export interface Limits {
  readonly maxPayload: number;
  readonly maxControlLine: number;
}

/** What reading a message needs of its connection. */
export interface Terms {
  readonly limits: Limits;
  readonly version: number;
  aliases: WireText[] | undefined;
}

/** PUBLISH packets with the same QoS and retain flag, copied into the layout of the relay's messages. */
export class Publishes extends MessageList {
  flags = 0;
  readonly ids: Uint16Array;
  /** Where each packet ends in its chunk. */
  readonly ends: Int32Array;
  readonly extras: Extras = new Extras();
  readonly #usual: Block;
  #block: Block;

  constructor(capacity: number, bytes: number) {
    super(capacity);
    this.ids = new Uint16Array(capacity);
    this.ends = new Int32Array(capacity);
    this.#use(this.#block = this.#usual = new Block(bytes));
  }

  clear(): void {
    if (this.#block !== this.#usual) {
      large.release(this.#block as PooledBlock);
      this.#use(this.#usual);
    }
    this.count = this.#usual.length = 0;
  }

  #use(block: Block): void {
    this.#block = block;
    this.view.point(block.bytes, block.words);
  }

  /** False leaves the packet for the next list. `words` are the reader's bytes. */
  add(reader: Reader, words: DataView, terms: Terms): boolean {
    const { count } = this, topic = reader.skipBinary(), topicEnd = reader.at;
    this.ids[count] = (this.flags & 6) === 0 ? 0 : reader.packetId();
    let room = (topicEnd > topic ? MAX_GROWTH * (topicEnd - topic) : terms.limits.maxControlLine) +
      reader.end - reader.at + 4;
    if (terms.version === V5) room += headerRoom(peekProperties(reader));
    if (room > this.#block.room) {
      if (count > 0) return false;
      this.#use(large.take(room));
    }
    const block = this.#block, start = block.length;
    const subjectEnd = putSubject(block.bytes, start, reader.bytes, topic, topicEnd);
    block.length = subjectEnd;
    this.#address(start, subjectEnd);
    if (terms.version === V5) {
      putHeaders(block, reader, this.extras, false);
      // Were it further on, a list that is taken in part would be read again under the new alias.
      if (this.extras.alias > 0 && topicEnd > topic && count > 0) return false;
    }
    this.#putPayload(subjectEnd, words, reader.at, reader.end);
    if (terms.version === V5) this.#putExtras(reader.bytes, topicEnd > topic, terms);
    else if (topicEnd === topic) throw forbidden("a topic is empty");
    // A service may publish such a message anew, and could not say which of a list it has refused.
    if (count > 0 && this.flags > 0 && (this.#isReserved(0) || this.#isReserved(count))) {
      return false;
    }
    this.#admit(terms.limits);
    this.ends[count] = reader.end;
    return true;
  }

  /** Reads the will of a CONNECT, whose fields come in another order, into a list with room. */
  addWill(reader: Reader, words: DataView, terms: Terms): void {
    const block = this.#block, { bytes } = reader;
    if (terms.version === V5) putHeaders(block, reader, this.extras, true);
    const topic = reader.skipBinary(), topicEnd = reader.at;
    if (topicEnd === topic) throw forbidden("a will's topic is empty");
    this.#putPayload(0, words, reader.skipBinary(), reader.at);
    this.#address(block.length, putSubject(block.bytes, block.length, bytes, topic, topicEnd));
    block.length = this.rows[SUBJECT_END];
    this.#putExtras(bytes, true, terms);
    this.#admit(terms.limits);
  }

  #isReserved(index: number): boolean {
    return this.#block.bytes[this.rows[ROW * index + SUBJECT_START]] === DOLLAR;
  }

  #address(start: number, end: number): void {
    const { rows } = this, row = ROW * this.count;
    rows[row + SUBJECT_START] = start;
    rows[row + SUBJECT_END] = end;
    rows[row + REPLY_START] = rows[row + REPLY_END] = rows[row + FLAGS] = 0;
  }

  #putPayload(headerStart: number, words: DataView, start: number, end: number): void {
    const block = this.#block, { rows } = this, row = ROW * this.count;
    rows[row + HEADER_START] = headerStart;
    rows[row + PAYLOAD_START] = block.length;
    rows[row + PAYLOAD_END] = block.length = copyRange(
      block.words,
      block.length,
      words,
      start,
      end,
    );
    block.putLineEnd();
  }

  #putExtras(bytes: Uint8Array, hasTopic: boolean, terms: Terms): void {
    const block = this.#block, { rows } = this, row = ROW * this.count;
    const { alias, responseStart, responseEnd } = this.extras;
    if (alias > MAX_ALIASES) {
      const why = `Invalid MQTT topic alias: it is above ${MAX_ALIASES}`;
      throw new MqttError(REASON.BAD_TOPIC_ALIAS, why);
    }
    if (!hasTopic) {
      const subject = terms.aliases?.[alias];
      if (!subject) throw forbidden("a message has neither a topic nor a known alias");
      this.#address(block.length, block.length + subject.length);
      block.putWire(subject);
    } else if (alias > 0) {
      const subject = readWire(block.bytes, rows[row + SUBJECT_START], rows[row + SUBJECT_END]);
      (terms.aliases ??= [])[alias] = subject;
    }
    if (responseEnd === responseStart) return;
    rows[row + REPLY_START] = block.length;
    block.length = putSubject(block.bytes, block.length, bytes, responseStart, responseEnd);
    rows[row + REPLY_END] = block.length;
  }

  #admit({ maxPayload, maxControlLine }: Limits): void {
    const { rows } = this, row = ROW * this.count;
    const start = rows[row + SUBJECT_START], end = rows[row + SUBJECT_END];
    if (rows[row + PAYLOAD_END] - rows[row + HEADER_START] > maxPayload) throw tooLarge();
    const replyBytes = rows[row + REPLY_END] - rows[row + REPLY_START];
    if (end - start + replyBytes + LINE_FRAMING_BYTES > maxControlLine) {
      throw new MqttError(REASON.BAD_TOPIC, "Invalid MQTT topic: it is over limits.maxControlLine");
    }
    // The messages inside a batch could not be acknowledged.
    if (end - start === ENVELOPE_SUBJECT.length) {
      if (startsWith(this.#block.bytes, start, end, ENVELOPE_SUBJECT)) {
        throw new MqttError(REASON.BAD_TOPIC, "Invalid MQTT topic: it is that of batches");
      }
    }
    this.count++;
  }
}

/** The size of the properties that come next. */
function peekProperties(reader: Reader): number {
  const { at } = reader, size = reader.varint();
  reader.at = at;
  return Math.min(size, reader.end - at);
}

export function tooLarge(): MqttError {
  return new MqttError(REASON.TOO_LARGE, "An MQTT packet is over limits.maxPayload");
}
