// The packets of a client that are neither messages nor acknowledgements.
import { wordsOf } from "../../../core/message/block.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import { fromWire, type WireText } from "../../../core/message/text.ts";
import { forbidden, malformed, MAX_PACKET_ID, MqttError, PROPERTY } from "./codes.ts";
import { REASON, V31, V311, V5 } from "./codes.ts";
import { headerRoom } from "./properties.ts";
import { Publishes, type Terms } from "./publishes.ts";
import type { Reader } from "./reader.ts";
import { type Filter, readFilter } from "./topic.ts";

const RESERVED = 1, CLEAN = 2, WILL = 4, WILL_QOS = 24, WILL_RETAIN = 32, PASSWORD = 64, USER = 128;
/** Mosquitto adds this to the protocol level when it connects as a bridge. */
const BRIDGE = 128;
const MAX_CLIENT_ID_BYTES = 1024;

/** A subscription's options, beside its QoS in the lowest two bits. */
export const NO_LOCAL = 4, RETAIN_AS_PUBLISHED = 8, RETAINED_IF_NEW = 16, NO_RETAINED = 32;
/** As a session's expiry. */
export const NEVER = 0xffffffff;

export interface Connect {
  /** Empty if the relay is to choose one. */
  readonly clientId: WireText;
  readonly isClean: boolean;
  readonly isBridge: boolean;
  readonly keepAliveS: number;
  readonly expiryS: number;
  readonly receiveMaximum: number;
  readonly maxPacketBytes: number;
  readonly maxAliases: number;
  readonly user: string | undefined;
  readonly password: string | undefined;
  readonly will: { message: MessageView; flags: number; delayS: number } | undefined;
}

const CONNECT_PROPERTIES = [
  PROPERTY.SESSION_EXPIRY,
  PROPERTY.RECEIVE_MAXIMUM,
  PROPERTY.MAXIMUM_PACKET_SIZE,
  PROPERTY.TOPIC_ALIAS_MAXIMUM,
  PROPERTY.REQUEST_PROBLEM_INFO,
  PROPERTY.REQUEST_RESPONSE_INFO,
  PROPERTY.AUTH_METHOD,
  PROPERTY.AUTH_DATA,
];

/** It sets the version in `terms` as soon as that is known, so that a refusal can be worded. */
export function readConnect(reader: Reader, terms: Terms & { version: number }): Connect {
  const name = reader.binary(), level = reader.byte(), version = level & ~BRIDGE;
  if (name !== "MQTT" && name !== "MQIsdp") throw malformed("it names another protocol");
  if (name === "MQTT" ? version !== V311 && version !== V5 : version !== V31) {
    terms.version = version > V5 ? V5 : V311;
    throw new MqttError(REASON.UNSUPPORTED_VERSION, `Unknown MQTT protocol level ${level}`);
  }
  terms.version = version;
  const flags = reader.byte(), keepAliveS = reader.short(), isClean = (flags & CLEAN) !== 0;
  checkConnectFlags(flags, version);
  const properties = version === V5 ? reader.properties(CONNECT_PROPERTIES) : new Map();
  const clientId = reader.text();
  const will = (flags & WILL) === 0 ? undefined : readWill(reader, flags, terms);
  const user = (flags & USER) === 0 ? undefined : fromWire(reader.text());
  const password = (flags & PASSWORD) === 0 ? undefined : fromWire(reader.binary());
  reader.finish();
  checkConnectProperties(properties);
  const mayBeEmpty = version === V5 || (version === V311 && isClean);
  if (clientId.length > MAX_CLIENT_ID_BYTES || (!clientId && !mayBeEmpty)) {
    const why = `give one of 1 to ${MAX_CLIENT_ID_BYTES} bytes`;
    throw new MqttError(REASON.BAD_CLIENT_ID, `Invalid MQTT client id: ${why}`);
  }
  return {
    clientId,
    isClean,
    isBridge: level !== version,
    keepAliveS,
    expiryS: properties.get(PROPERTY.SESSION_EXPIRY) ?? (version === V5 || isClean ? 0 : NEVER),
    receiveMaximum: properties.get(PROPERTY.RECEIVE_MAXIMUM) ?? MAX_PACKET_ID,
    maxPacketBytes: Math.min(properties.get(PROPERTY.MAXIMUM_PACKET_SIZE) ?? Infinity, 1 << 28),
    maxAliases: properties.get(PROPERTY.TOPIC_ALIAS_MAXIMUM) ?? 0,
    user,
    password,
    will,
  };
}

function checkConnectFlags(flags: number, version: number): void {
  const hasStrayWill = (flags & WILL) === 0 && (flags & (WILL_QOS | WILL_RETAIN)) !== 0;
  const hasStrayPassword = version !== V5 && (flags & (USER | PASSWORD)) === PASSWORD;
  const isWrong = (flags & RESERVED) !== 0 || hasStrayWill || hasStrayPassword;
  if ((flags & WILL_QOS) === WILL_QOS || (isWrong && version !== V31)) {
    throw malformed("the flags of CONNECT contradict each other");
  }
}

function checkConnectProperties(found: Map<number, number>): void {
  if (found.get(PROPERTY.RECEIVE_MAXIMUM) === 0 || found.get(PROPERTY.MAXIMUM_PACKET_SIZE) === 0) {
    throw forbidden("a maximum is 0");
  }
  const requests = [PROPERTY.REQUEST_PROBLEM_INFO, PROPERTY.REQUEST_RESPONSE_INFO];
  if (requests.some((id) => found.get(id)! > 1)) throw forbidden("a request is neither 0 nor 1");
  if (found.has(PROPERTY.AUTH_METHOD)) {
    const why = "Enhanced MQTT authentication is not supported: give a user and a password";
    throw new MqttError(REASON.BAD_AUTH_METHOD, why);
  }
  if (found.has(PROPERTY.AUTH_DATA)) throw forbidden("authentication data has no method");
}

function readWill(reader: Reader, flags: number, terms: Terms): Connect["will"] {
  const list = new Publishes(1, headerRoom(reader.end - reader.at));
  list.flags = (flags & WILL_QOS) >> 2 | (flags & WILL_RETAIN) >> 5;
  list.addWill(reader, wordsOf(reader.bytes), terms);
  return { message: list.at(0), flags: list.flags, delayS: list.extras.willDelay };
}

/** What a client asks of one subscription. */
export interface Wish {
  readonly text: WireText;
  readonly filter: Filter;
  readonly options: number;
  /** Its subscription identifier, or 0. */
  readonly identifier: number;
}

/** A bridge wants no echo of its own messages, and must know which others are retained. */
export function readSubscribe(
  reader: Reader,
  version: number,
  isBridge: boolean,
): { id: number; wishes: Wish[] } {
  const id = reader.packetId(), wishes: Wish[] = [];
  const identifier = version === V5
    ? reader.properties([PROPERTY.SUBSCRIPTION_ID]).get(PROPERTY.SUBSCRIPTION_ID)
    : undefined;
  if (identifier === 0) throw forbidden("a subscription identifier is 0");
  do {
    const text = reader.text(), options = reader.byte(), filter = readFilter(text);
    if (options > (version === V5 ? 63 : 3) || (options & 3) === 3) {
      throw malformed("a subscription has unknown options");
    }
    if (options >= RETAINED_IF_NEW + NO_RETAINED) throw forbidden("retain handling is 3");
    if (filter.queue && (options & NO_LOCAL) !== 0) throw forbidden("$share is with No Local");
    const implied = isBridge ? NO_LOCAL | RETAIN_AS_PUBLISHED : 0;
    wishes.push({ text, filter, options: options | implied, identifier: identifier ?? 0 });
  } while (!reader.isDone);
  return { id, wishes };
}

export function readUnsubscribe(
  reader: Reader,
  version: number,
): { id: number; texts: WireText[] } {
  const id = reader.packetId(), texts: WireText[] = [];
  if (version === V5) reader.properties([]);
  do texts.push(reader.text()); while (!reader.isDone);
  texts.forEach(readFilter);
  return { id, texts };
}

export function readDisconnect(
  reader: Reader,
  version: number,
): { reason: number; expiryS: number | undefined } {
  const reason = version === V5 && !reader.isDone ? reader.byte() : 0;
  const allowed = [PROPERTY.SESSION_EXPIRY, PROPERTY.REASON_STRING, PROPERTY.SERVER_REFERENCE];
  const properties = version === V5 && !reader.isDone ? reader.properties(allowed) : undefined;
  reader.finish();
  return { reason, expiryS: properties?.get(PROPERTY.SESSION_EXPIRY) };
}
