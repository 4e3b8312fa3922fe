// A message's properties travel through the relay as its headers and its reply subject.
import type { Block } from "../../../core/message/block.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import { startsWith } from "../../../core/message/subject.ts";
import { readWire } from "../../../core/message/text.ts";
import { forbidden, malformed, MqttError, PROPERTY, REASON } from "./codes.ts";
import { isText, type Reader } from "./reader.ts";
import { NO_TOPIC, putTopic } from "./topic.ts";
import { putField, putLong, putShort } from "./writer.ts";

const OPENING = "NATS/1.0\r\n", OURS = "Mqtt-", CONTENT_TYPE = "Content-Type";
const PAYLOAD_FORMAT = "Mqtt-Payload-Format", EXPIRY = "Mqtt-Message-Expiry";
/** These are percent-encoded. The last two hold what a header cannot hold as it is. */
const CORRELATION = "Mqtt-Correlation-Data", ODD_TYPE = "Mqtt-Content-Type";
const ODD_USER = "Mqtt-User-Property";

const TAB = 9, LF = 10, CR = 13, SPACE = 32, PERCENT = 37, COLON = 58, EQUALS = 61;
const HEX = "0123456789ABCDEF";

/** What headers and a reply subject can take, given the size of the properties. */
export const headerRoom = (propertyBytes: number): number => 5 * propertyBytes + 160;

/** The properties of the last message read that are no headers. */
export class Extras {
  alias = 0;
  willDelay = 0;
  responseStart = 0;
  responseEnd = 0;
}

/** Reads the properties of a PUBLISH or a will, and writes their headers, if there are any. */
export function putHeaders(block: Block, reader: Reader, extras: Extras, isWill: boolean): void {
  const { bytes } = reader, start = block.length, end = reader.enterProperties();
  extras.alias =
    extras.willDelay =
    extras.responseStart =
    extras.responseEnd =
      0;
  if (!reader.isDone) block.putWire(OPENING);
  for (let seen = 0; !reader.isDone;) {
    const id = reader.byte(), bit = 1 << (id === PROPERTY.TOPIC_ALIAS ? 0 : Math.min(id, 30));
    if (id !== PROPERTY.USER && (seen & bit) !== 0) throw forbidden(`property ${id} is repeated`);
    seen |= bit;
    if (id === PROPERTY.USER) putUserProperty(block, reader);
    else if (id === PROPERTY.MESSAGE_EXPIRY) putNumber(block, EXPIRY, reader.long());
    else if (id === PROPERTY.PAYLOAD_FORMAT) putNumber(block, PAYLOAD_FORMAT, formatIn(reader));
    else if (id === PROPERTY.CORRELATION_DATA) {
      putHeader(block, CORRELATION, bytes, reader.skipBinary(), reader.at);
    } else if (id === PROPERTY.CONTENT_TYPE) {
      const from = reader.skipText(), isPlain = isValue(bytes, from, reader.at);
      putHeader(block, isPlain ? CONTENT_TYPE : ODD_TYPE, bytes, from, reader.at);
    } else if (id === PROPERTY.RESPONSE_TOPIC) {
      extras.responseStart = reader.skipBinary();
      extras.responseEnd = reader.at;
      if (extras.responseStart === reader.at) throw forbidden("a response topic is empty");
    } else if (id === PROPERTY.WILL_DELAY && isWill) extras.willDelay = reader.long();
    else if (id === PROPERTY.TOPIC_ALIAS && !isWill) extras.alias = aliasIn(reader);
    else if (id === PROPERTY.SUBSCRIPTION_ID) throw forbidden("a message has a subscription id");
    else throw malformed(`a message may not have property ${id}`);
  }
  reader.end = end;
  if (block.length > start + OPENING.length) block.putLineEnd();
  else block.length = start;
}

function formatIn(reader: Reader): number {
  const format = reader.byte();
  if (format > 1) throw forbidden("a payload format is neither 0 nor 1");
  return format;
}

function aliasIn(reader: Reader): number {
  const alias = reader.short();
  if (alias === 0) throw new MqttError(REASON.BAD_TOPIC_ALIAS, "Invalid MQTT topic alias: it is 0");
  return alias;
}

function putName(block: Block, name: string): void {
  block.putWire(name);
  block.putWire(": ");
}

function putNumber(block: Block, name: string, value: number): void {
  putName(block, name);
  block.putLongDecimal(value);
  block.putLineEnd();
}

function putHeader(block: Block, name: string, bytes: Uint8Array, from: number, to: number): void {
  putName(block, name);
  putPart(block, bytes, from, to, name !== CONTENT_TYPE);
  block.putLineEnd();
}

function putUserProperty(block: Block, reader: Reader): void {
  const { bytes } = reader, name = reader.skipText(), nameEnd = reader.at;
  const value = reader.skipText(), valueEnd = reader.at;
  const isOdd = !isFreeName(bytes, name, nameEnd) || !isValue(bytes, value, valueEnd);
  if (isOdd) putName(block, ODD_USER);
  putPart(block, bytes, name, nameEnd, isOdd);
  block.putWire(isOdd ? "=" : ": ");
  putPart(block, bytes, value, valueEnd, isOdd);
  block.putLineEnd();
}

function putPart(block: Block, bytes: Uint8Array, at: number, end: number, encodes: boolean): void {
  for (; at < end; at++) {
    const byte = bytes[at];
    if (encodes && (byte <= SPACE || byte > 126 || byte === PERCENT || byte === EQUALS)) {
      block.putByte(PERCENT);
      block.putByte(HEX.charCodeAt(byte >> 4));
      block.putByte(HEX.charCodeAt(byte & 15));
    } else block.putByte(byte);
  }
}

function isFreeName(bytes: Uint8Array, start: number, end: number): boolean {
  for (let at = start; at < end; at++) {
    if (bytes[at] <= SPACE || bytes[at] > 126 || bytes[at] === COLON) return false;
  }
  return end > start && !startsWith(bytes, start, end, OURS) &&
    !(end - start === CONTENT_TYPE.length && startsWith(bytes, start, end, CONTENT_TYPE));
}

/** Readers of headers trim their values. */
function isValue(bytes: Uint8Array, start: number, end: number): boolean {
  for (let at = start; at < end; at++) {
    const byte = bytes[at], isOuter = at === start || at === end - 1;
    if (byte === CR || byte === LF || (isOuter && (byte === SPACE || byte === TAB))) return false;
  }
  return true;
}

const HEADER = /\r\n([^:\r\n]+):[ \t]*([^\r\n]*)/g;
const EXPIRY_HEADER = new RegExp(`\r\n${EXPIRY}:[ \t]*(\\d{1,10})\r\n`);

/** The seconds that a message of this age has left. It is negative once it has expired. */
export function secondsLeft(message: MessageView, ageMs: number): number {
  if (message.headerSize === 0) return Infinity;
  const text = readWire(message.bytes, message.headerStart, message.payloadStart);
  const leftMs = 1000 * Number(EXPIRY_HEADER.exec(text)?.[1] ?? Infinity) - ageMs;
  return leftMs < 0 ? -1 : Math.ceil(leftMs / 1000);
}

/** Writes a message's properties, without their length. What MQTT cannot hold is left out. */
export function putProperties(block: Block, message: MessageView, ageMs: number): void {
  const { bytes, replyStart, replyEnd } = message;
  block.grow(2 * message.headerSize + replyEnd - replyStart + 3);
  const start = block.length, end = putTopic(block.bytes, start + 3, bytes, replyStart, replyEnd);
  if (end !== NO_TOPIC) {
    block.putByte(PROPERTY.RESPONSE_TOPIC);
    putShort(block, end - start - 3);
    block.length = end;
  }
  if (message.headerSize === 0) return;
  const text = readWire(bytes, message.headerStart, message.payloadStart);
  let seen = 0;
  for (const [, name, value] of text.matchAll(HEADER)) {
    const at = block.length, id = ID_OF_HEADER.get(name) ?? PROPERTY.USER;
    block.putByte(id);
    const isNew = id === PROPERTY.USER || (seen & 1 << id) === 0;
    if (isNew && putValue(block, name, value, ageMs)) seen |= 1 << id;
    else block.length = at;
  }
}

const ID_OF_HEADER = new Map<string, number>([
  [PAYLOAD_FORMAT, PROPERTY.PAYLOAD_FORMAT],
  [EXPIRY, PROPERTY.MESSAGE_EXPIRY],
  [CONTENT_TYPE, PROPERTY.CONTENT_TYPE],
  [ODD_TYPE, PROPERTY.CONTENT_TYPE],
  [CORRELATION, PROPERTY.CORRELATION_DATA],
]);

function putValue(block: Block, name: string, value: string, ageMs: number): boolean {
  if (name === PAYLOAD_FORMAT) {
    block.putByte(Number(value));
    return value === "0" || value === "1";
  }
  if (name === EXPIRY) {
    putLong(block, Math.min(Math.max(Number(value) - Math.floor(ageMs / 1000), 0), 0xffffffff));
    return /^\d{1,10}$/.test(value);
  }
  if (name === CORRELATION) return putChecked(block, decoded(value), false);
  if (name === CONTENT_TYPE) return putChecked(block, value);
  if (name === ODD_TYPE) return putChecked(block, decoded(value));
  const [key, text = ""] = name === ODD_USER ? value.split("=", 2).map(decoded) : [name, value];
  return putChecked(block, key) && putChecked(block, text);
}

function putChecked(block: Block, field: string, mustBeText: boolean = true): boolean {
  putField(block, field);
  const { bytes, length } = block;
  return field.length <= 0xffff && (!mustBeText || isText(bytes, length - field.length, length));
}

function decoded(text: string): string {
  return text.replace(/%([\da-f]{2})/gi, (_, hex) => String.fromCharCode(parseInt(hex, 16)));
}
