// The calls and subjects of a hub's pull consumers.
import { toWire } from "../../../core/message/text.ts";
import { type JetStreamApi, unlessRefused } from "./api.ts";

const DOT = 46, ZERO = 48, NANO_DIGITS = 6;

export interface Consumer {
  readonly stream: string;
  readonly name: string;
}

interface ConsumerInfo {
  delivered: { stream_seq: number; consumer_seq: number };
  ack_floor: { stream_seq: number };
  num_ack_pending: number;
  num_pending: number;
  cluster?: { leader?: string };
}

export interface Delivery {
  readonly isRepeat: boolean;
  readonly seq: number;
  /** Counts the consumer's deliveries. */
  readonly serial: number;
  /** When the stream stored it, in whole milliseconds. */
  readonly time: number;
  /** How many more the consumer has. */
  readonly pending: number;
}

/** One that exists takes the new `config`. */
export function createConsumer(
  hub: JetStreamApi,
  { stream, name }: Consumer,
  config: object,
): Promise<ConsumerInfo> {
  const body = { stream_name: stream, config: { durable_name: name, ...config } };
  const request = hub.request(`CONSUMER.DURABLE.CREATE.${stream}.${name}`, body);
  return unlessRefused(`to create the consumer ${name}`, request);
}

/** A lone filter is in the request's subject too, where the hub's permissions can insist on it. */
export function createEphemeral(
  hub: JetStreamApi,
  { stream, name }: Consumer,
  filters: readonly string[],
  config: object,
): Promise<ConsumerInfo> {
  const isLone = filters.length <= 1;
  const chosen = isLone ? { filter_subject: filters[0] } : { filter_subjects: filters };
  const endpoint = toWire(["CONSUMER.CREATE", stream, name, ...isLone ? filters : []].join("."));
  const request = hub.request(endpoint, {
    stream_name: stream,
    config: { name, ...chosen, ...config },
  });
  return unlessRefused(`a consumer of the stream ${stream}`, request);
}

export function describeConsumer(
  hub: JetStreamApi,
  { stream, name }: Consumer,
): Promise<ConsumerInfo> {
  const request = hub.request(`CONSUMER.INFO.${stream}.${name}`);
  return unlessRefused(`to describe the consumer ${name}`, request);
}

export function pullSubject({ stream, name }: Consumer): string {
  return `$JS.API.CONSUMER.MSG.NEXT.${stream}.${name}`;
}

/** Acknowledges a message that has been delivered. The hub knows it by its sequence alone. */
export function ackSubject({ stream, name }: Consumer, seq: number): string {
  return `$JS.ACK.${stream}.${name}.1.${seq}.0.0.0`;
}

/** Reads the numbers that end a delivery's reply subject. A mirror does so for every message. */
export function deliveryOf(
  bytes: Uint8Array,
  start: number = 0,
  end: number = bytes.length,
): Delivery {
  const read = (skipped: number = 0): number => {
    let value = 0;
    end -= skipped;
    for (let worth = 1; --end >= start && bytes[end] !== DOT; worth *= 10) {
      value += worth * (bytes[end] - ZERO);
    }
    return value;
  };
  const pending = read(), time = read(NANO_DIGITS), serial = read(), seq = read();
  return { isRepeat: read() > 1, seq, serial, time, pending };
}
