// The stream in which parcels wait. Its consumer announces them, and lets us say that one is done.
// Each is read from the stream itself, so that no lost or repeated delivery can change the order.
import { Buffer } from "node:buffer";
import {
  type Answer,
  hubError,
  type HubSession,
} from "../../services/uplink/forward/hub_session.ts";
import { PARCEL_PREFIX } from "../../services/uplink/forward/parcel.ts";
import { type MessageAnswer, NO_SUCH_MESSAGE } from "../../services/uplink/forward/streams.ts";

export const PARCEL_STREAM = "SKERRY_PACKED";
export const CONSUMER = "unpack";
/** Every parcel that waits is delivered again this often, and nothing depends on it being soon. */
const ACK_WAIT_MS = 600_000;
/** The rest of an epoch changes with each run of a relay. */
const LOG_EPOCH_LENGTH = 8;

export interface StoredParcel {
  readonly subject: string;
  readonly seq: number;
  readonly data: Uint8Array;
}

/** Undefined if `subject` does not name a relay and an epoch. */
export function senderOf(
  subject: string,
): { name: string; epoch: string; lane: string } | undefined {
  const [, name, epoch] = /^([\w-]{1,64})\.(\w{1,64})$/.exec(subject.slice(PARCEL_PREFIX.length)) ??
    [];
  return name ? { name, epoch, lane: `${name}.${epoch.slice(0, LOG_EPOCH_LENGTH)}` } : undefined;
}

export async function prepareConsumer(hub: HubSession): Promise<void> {
  const answer = await hub.call(`CONSUMER.DURABLE.CREATE.${PARCEL_STREAM}.${CONSUMER}`, {
    stream_name: PARCEL_STREAM,
    // With any limit on what is pending, one lane's backlog could hide every other's parcels.
    config: {
      durable_name: CONSUMER,
      ack_policy: "explicit",
      ack_wait: ACK_WAIT_MS * 1e6,
      max_ack_pending: -1,
    },
  });
  if (answer.error) throw hubError(`to create the consumer ${CONSUMER}`, answer);
}

interface ConsumerAnswer extends Answer {
  delivered: { stream_seq: number; consumer_seq: number };
  ack_floor: { stream_seq: number };
  num_ack_pending: number;
}

export async function describeConsumer(hub: HubSession): Promise<ConsumerAnswer> {
  const answer = await hub.call<ConsumerAnswer>(`CONSUMER.INFO.${PARCEL_STREAM}.${CONSUMER}`);
  if (answer.error) throw hubError(`to describe the consumer ${CONSUMER}`, answer);
  return answer;
}

interface InfoAnswer extends Answer {
  total?: number;
  config: { retention: string };
  state: { subjects?: Record<string, number> };
}

async function streamInfo(hub: HubSession, query?: object): Promise<InfoAnswer> {
  const answer = await hub.call<InfoAnswer>(`STREAM.INFO.${PARCEL_STREAM}`, query);
  if (answer.error) throw hubError(`to describe the stream ${PARCEL_STREAM}`, answer);
  return answer;
}

/** A work queue holds only what is owed. A stream that its owner has made may keep more. */
export async function isWorkQueue(hub: HubSession): Promise<boolean> {
  return (await streamInfo(hub)).config.retention === "workqueue";
}

/** Every subject that has a parcel in the stream, a page at a time. */
export async function* parcelSubjects(hub: HubSession): AsyncGenerator<string[]> {
  for (let offset = 0;;) {
    const { state, total = 0 } = await streamInfo(hub, {
      subjects_filter: `${PARCEL_PREFIX}>`,
      offset,
    });
    const page = Object.keys(state.subjects ?? {});
    yield page;
    offset += page.length;
    if (page.length === 0 || offset >= total) return;
  }
}

/** The first parcel on `subject` from the sequence `from` on. */
export async function readParcel(
  hub: HubSession,
  subject: string,
  from: number,
): Promise<StoredParcel | undefined> {
  const query = { seq: from, next_by_subj: subject };
  const answer = await hub.call<MessageAnswer>(`STREAM.MSG.GET.${PARCEL_STREAM}`, query);
  if (answer.error?.err_code === NO_SUCH_MESSAGE) return undefined;
  if (answer.error) throw hubError(`a read from the stream ${PARCEL_STREAM}`, answer);
  const { buffer, byteOffset, length } = Buffer.from(answer.message.data ?? "", "base64");
  // A Buffer's `slice` does not copy.
  return { subject, seq: answer.message.seq, data: new Uint8Array(buffer, byteOffset, length) };
}

/** Acknowledges a parcel that has been delivered. The hub knows it by its sequence alone. */
export function ackSubject(seq: number): string {
  return `$JS.ACK.${PARCEL_STREAM}.${CONSUMER}.1.${seq}.0.0.0`;
}

/** Reads the reply subject of a delivery. Its newer form has more tokens in front. */
export function deliveryOf(reply: string): { isRepeat: boolean; seq: number; serial: number } {
  const tokens = reply.split(".");
  const [count, seq, serial] = tokens.slice(tokens.length === 9 ? 4 : 6).map(Number);
  return { isRepeat: count > 1, seq, serial };
}
