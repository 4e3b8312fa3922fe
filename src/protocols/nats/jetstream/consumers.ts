// The calls and subjects of a hub's durable pull consumers.
import { type JetStreamApi, unlessRefused } from "./api.ts";

export interface Consumer {
  readonly stream: string;
  readonly name: string;
}

interface ConsumerInfo {
  delivered: { stream_seq: number; consumer_seq: number };
  ack_floor: { stream_seq: number };
  num_ack_pending: number;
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

/** Reads the reply subject of a delivery. Its newer form has more tokens in front. */
export function deliveryOf(reply: string): { isRepeat: boolean; seq: number; serial: number } {
  const tokens = reply.split(".");
  const [count, seq, serial] = tokens.slice(tokens.length === 9 ? 4 : 6).map(Number);
  return { isRepeat: count > 1, seq, serial };
}
