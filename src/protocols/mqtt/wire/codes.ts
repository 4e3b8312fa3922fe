// The numbers of MQTT 3.1, 3.1.1 and 5.
import { ProtocolError } from "../../../core/message/errors.ts";

/** The protocol level in CONNECT. */
export const V31 = 3, V311 = 4, V5 = 5;

/** A packet's first byte, with the flags that its type must have. */
export const PACKET = {
  CONNECT: 0x10,
  CONNACK: 0x20,
  PUBLISH: 0x30,
  PUBACK: 0x40,
  PUBREC: 0x50,
  PUBREL: 0x62,
  PUBCOMP: 0x70,
  SUBSCRIBE: 0x82,
  SUBACK: 0x90,
  UNSUBSCRIBE: 0xa2,
  UNSUBACK: 0xb0,
  PINGREQ: 0xc0,
  PINGRESP: 0xd0,
  DISCONNECT: 0xe0,
} as const;

/** The flags of a PUBLISH. Its QoS lies between them. */
export const RETAIN = 1, DUP = 8;

export const qosOf = (flags: number): number => flags >> 1 & 3;

/** Packet ids run from 1 to this. */
export const MAX_PACKET_ID = 65_535;

/** Version 5's reason codes. From 0x80 on they are failures. */
export const REASON = {
  SUCCESS: 0,
  NO_SUBSCRIPTION: 0x11,
  UNSPECIFIED: 0x80,
  MALFORMED: 0x81,
  PROTOCOL_ERROR: 0x82,
  IMPLEMENTATION_SPECIFIC: 0x83,
  UNSUPPORTED_VERSION: 0x84,
  BAD_CLIENT_ID: 0x85,
  NOT_AUTHORIZED: 0x87,
  SERVER_BUSY: 0x89,
  SHUTTING_DOWN: 0x8b,
  BAD_AUTH_METHOD: 0x8c,
  KEEP_ALIVE_TIMEOUT: 0x8d,
  TAKEN_OVER: 0x8e,
  BAD_FILTER: 0x8f,
  BAD_TOPIC: 0x90,
  ID_NOT_FOUND: 0x92,
  RECEIVE_MAXIMUM_EXCEEDED: 0x93,
  BAD_TOPIC_ALIAS: 0x94,
  TOO_LARGE: 0x95,
  QUOTA_EXCEEDED: 0x97,
} as const;

export const PROPERTY = {
  PAYLOAD_FORMAT: 0x01,
  MESSAGE_EXPIRY: 0x02,
  CONTENT_TYPE: 0x03,
  RESPONSE_TOPIC: 0x08,
  CORRELATION_DATA: 0x09,
  SUBSCRIPTION_ID: 0x0b,
  SESSION_EXPIRY: 0x11,
  ASSIGNED_CLIENT_ID: 0x12,
  SERVER_KEEP_ALIVE: 0x13,
  AUTH_METHOD: 0x15,
  AUTH_DATA: 0x16,
  REQUEST_PROBLEM_INFO: 0x17,
  WILL_DELAY: 0x18,
  REQUEST_RESPONSE_INFO: 0x19,
  SERVER_REFERENCE: 0x1c,
  REASON_STRING: 0x1f,
  RECEIVE_MAXIMUM: 0x21,
  TOPIC_ALIAS_MAXIMUM: 0x22,
  TOPIC_ALIAS: 0x23,
  USER: 0x26,
  MAXIMUM_PACKET_SIZE: 0x27,
} as const;

/** Ends a connection. A version 5 client is told `reason`, and the log gets the text. */
export class MqttError extends ProtocolError {
  readonly reason: number;

  constructor(reason: number, text: string) {
    super(text);
    this.reason = reason;
  }
}

export function malformed(why: string): MqttError {
  return new MqttError(REASON.MALFORMED, `Malformed MQTT packet: ${why}`);
}

export function forbidden(why: string): MqttError {
  return new MqttError(REASON.PROTOCOL_ERROR, `MQTT protocol error: ${why}`);
}
