// `skerry unpack` keeps nothing of its own: its input, its progress and its rejects are all streams.
import { RelayError } from "../../core/message/errors.ts";
import { toWire, utf8Decoder } from "../../core/message/text.ts";
import { unlessRefused } from "../../protocols/nats/jetstream/api.ts";
import type { PubAck } from "../../protocols/nats/jetstream/pub_ack.ts";
import type { JetStreamRequester } from "../../protocols/nats/jetstream/requester.ts";
import { ensureStream, getMessage } from "../../protocols/nats/jetstream/streams.ts";
import { Checkpoint } from "../../services/uplink/forward/checkpoint.ts";
import { prepareParcelStream } from "./parcel_stream.ts";

const STATE_STREAM = toWire("SKERRY_UNPACK");
const STATE_PREFIX = "$SKERRY.UNPACK.";

/** Creates what is missing. */
export async function prepareHub(hub: JetStreamRequester, replicas: number): Promise<void> {
  const storage = { storage: "file", num_replicas: replicas };
  const config = { subjects: [`${STATE_PREFIX}>`], max_msgs_per_subject: 1, ...storage };
  await ensureStream(hub, STATE_STREAM, config);
  await prepareParcelStream(hub, storage);
}

/** How far the parcels of `source`, a relay's name and a log's epoch, have been unpacked. */
export async function checkpointOf(hub: JetStreamRequester, source: string): Promise<Checkpoint> {
  const subject = `${STATE_PREFIX}DONE.${source}`;
  const last = await getMessage(hub, STATE_STREAM, { last_by_subj: subject });
  const saved = last && JSON.parse(utf8Decoder.decode(last.data));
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
  hub: JetStreamRequester,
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
  hub: JetStreamRequester,
  subject: string,
  payload: string | Uint8Array,
  headers?: Uint8Array,
): Promise<void> {
  const posted = await hub.post<PubAck>({
    subject: toWire(subject),
    payload,
    headers,
    accepts: ({ stream, error }) => stream === STATE_STREAM || error !== undefined,
  });
  if (typeof posted === "string") {
    throw new RelayError("payload_too_large", `The hub cannot take what is due on ${subject}`);
  }
  const { seq } = await unlessRefused<PubAck>(
    `a message for the stream ${STATE_STREAM}`,
    posted.answer,
  );
  // JetStream gives 0 for a message that it did not store, even one that it calls a duplicate.
  if (Number.isSafeInteger(seq) && seq! > 0) return;
  throw new RelayError(
    "server_error",
    `The stream ${STATE_STREAM} answered, but did not store the message. Give it room, and retention by limits`,
  );
}
