// `skerry unpack` keeps nothing of its own: its input, its progress and its rejects are all streams.
import { Buffer } from "node:buffer";
import { RelayError } from "../../core/message/errors.ts";
import { toWire, type WireText } from "../../core/message/text.ts";
import { Checkpoint } from "../../services/uplink/forward/checkpoint.ts";
import {
  type Answer,
  hubError,
  type HubSession,
} from "../../services/uplink/forward/hub_session.ts";
import { PARCEL_PREFIX } from "../../services/uplink/forward/parcel.ts";
import {
  describeStream,
  type MessageAnswer,
  NO_SUCH_MESSAGE,
} from "../../services/uplink/forward/streams.ts";
import { PARCEL_STREAM, prepareConsumer } from "./parcel_stream.ts";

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
  await prepareConsumer(hub);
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

/** A message for the state stream, on the subject of what is set aside and then `suffix`. */
export interface AsidePart {
  readonly suffix: string;
  readonly payload: Uint8Array;
  readonly headers?: Uint8Array;
}

/** Keeps what cannot be unpacked or published, and resolves with the subject that it is under. */
export async function keepAside(
  hub: HubSession,
  key: string,
  parts: readonly AsidePart[],
): Promise<string> {
  const subject = `${STATE_PREFIX}ASIDE.${key}`;
  for (const { suffix, payload, headers } of parts) {
    await store(hub, subject + suffix, payload, headers);
  }
  return subject;
}

async function store(
  hub: HubSession,
  subject: string,
  payload: string | Uint8Array,
  headers?: Uint8Array,
): Promise<void> {
  const posted = await hub.post<Answer & { stream?: string; seq?: number }>({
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
  // JetStream gives 0 for a message that it did not store, even one that it calls a duplicate.
  if (Number.isSafeInteger(answer.seq) && answer.seq! > 0) return;
  throw new RelayError(
    "server_error",
    `The stream ${STATE_STREAM} answered, but did not store the message. Give it room, and retention by limits`,
  );
}
