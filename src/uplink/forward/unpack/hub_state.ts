// `skerry unpack` keeps nothing of its own: its input, its progress and its rejects are all streams.
import { Buffer } from "node:buffer";
import { RelayError } from "../../../protocol/errors.ts";
import { encodeHeaders, type HeaderValues } from "../../../protocol/headers.ts";
import { toWire, type WireText } from "../../../protocol/text.ts";
import { Checkpoint } from "../checkpoint.ts";
import { type Answer, hubError, type HubSession } from "../hub_session.ts";
import { PARCEL_PREFIX } from "../parcel.ts";
import { describeStream, type MessageAnswer, NO_SUCH_MESSAGE } from "../streams.ts";

export const PARCEL_STREAM = "SKERRY_PACKED";
export const CONSUMER = "unpack";
/** After a crash, the parcel in hand comes again this much later. */
export const ACK_WAIT_MS = 3000;

const STATE_STREAM = "SKERRY_UNPACK";
const STATE_PREFIX = "$SKERRY.UNPACK.";

/** Creates what is missing. A stream that exists is left as its owner has configured it. */
export async function prepareHub(hub: HubSession, replicas: number): Promise<void> {
  const streams = [
    { name: STATE_STREAM, subjects: [`${STATE_PREFIX}>`], max_msgs_per_subject: 1 },
    {
      name: PARCEL_STREAM,
      subjects: [`${PARCEL_PREFIX}>`],
      retention: "workqueue",
      discard: "new",
    },
  ];
  for (const stream of streams) {
    if (await describeStream(hub, stream.name as WireText)) continue;
    const config = { ...stream, storage: "file", num_replicas: replicas };
    const answer = await hub.call(`STREAM.CREATE.${stream.name}`, config);
    if (answer.error) throw hubError(`to create the stream ${stream.name}`, answer);
  }
  const answer = await hub.call(`CONSUMER.DURABLE.CREATE.${PARCEL_STREAM}.${CONSUMER}`, {
    stream_name: PARCEL_STREAM,
    // One at a time keeps a relay's parcels in order, through any redelivery.
    config: {
      durable_name: CONSUMER,
      ack_policy: "explicit",
      ack_wait: ACK_WAIT_MS * 1e6,
      max_ack_pending: 1,
    },
  });
  if (answer.error) throw hubError(`to create the consumer ${CONSUMER}`, answer);
}

interface ConsumerAnswer extends Answer {
  delivered: { stream_seq: number; consumer_seq: number };
  num_ack_pending: number;
}

/**
 * After a crash, nats-server 2.9 can await the acknowledgement of a parcel that it has deleted, and
 * so hand out no other. If it does, this gives the subject that acknowledges that parcel.
 */
export async function overdueAck(hub: HubSession): Promise<string | undefined> {
  const info = await hub.call<ConsumerAnswer>(`CONSUMER.INFO.${PARCEL_STREAM}.${CONSUMER}`);
  if (info.error) throw hubError(`to describe the consumer ${CONSUMER}`, info);
  if (info.num_ack_pending === 0) return undefined;
  const { stream_seq: seq, consumer_seq: delivery } = info.delivered;
  const { error } = await hub.call(`STREAM.MSG.GET.${PARCEL_STREAM}`, { seq });
  if (error?.err_code !== NO_SUCH_MESSAGE) return undefined;
  return `$JS.ACK.${PARCEL_STREAM}.${CONSUMER}.1.${seq}.${delivery}.0.0`;
}

/** How far the parcels of `source`, a relay's name and a log's epoch, have been unpacked. */
export async function checkpointOf(hub: HubSession, source: string): Promise<Checkpoint> {
  const subject = `${STATE_PREFIX}DONE.${source}`;
  const answer = await hub.call<MessageAnswer>(`STREAM.MSG.GET.${STATE_STREAM}`, {
    last_by_subj: subject,
  });
  if (answer.error && answer.error.err_code !== NO_SUCH_MESSAGE) {
    throw hubError(`a read from the stream ${STATE_STREAM}`, answer);
  }
  const saved = answer.error
    ? undefined
    : JSON.parse(Buffer.from(answer.message.data ?? "", "base64").toString());
  return new Checkpoint(saved, (next) => store(hub, subject, JSON.stringify(next)));
}

/** Keeps what cannot be unpacked or published, and resolves with the subject that it is under. */
export async function keepAside(
  hub: HubSession,
  key: string,
  payload: Uint8Array,
  headers: HeaderValues,
): Promise<string> {
  const subject = `${STATE_PREFIX}ASIDE.${key}`;
  await store(hub, subject, payload, encodeHeaders(headers));
  return subject;
}

async function store(
  hub: HubSession,
  subject: string,
  payload: string | Uint8Array,
  headers?: Uint8Array,
): Promise<void> {
  const posted = await hub.post<Answer & { stream?: string }>({
    subject: toWire(subject),
    payload,
    headers,
    accepts: ({ stream, error }) => stream === STATE_STREAM || error !== undefined,
  });
  if (typeof posted === "string") {
    throw new RelayError("payload_too_large", `The hub cannot take what is due on ${subject}`);
  }
  const answer = await posted.answer;
  if (answer.error) throw hubError(`a message for the stream ${STATE_STREAM}`, answer);
}
