// The stream in which parcels wait. Its consumer announces them, and lets us say that one is done.
// Each is read from the stream itself, so that no lost or repeated delivery can change the order.
import { toWire, type WireText } from "../../core/message/text.ts";
import type { JetStreamApi } from "../../protocols/nats/jetstream/api.ts";
import { type Consumer, createConsumer } from "../../protocols/nats/jetstream/consumers.ts";
import { ensureStream, streamInfo } from "../../protocols/nats/jetstream/streams.ts";
import { PARCEL_PREFIX } from "../../services/uplink/forward/parcel.ts";

export const PARCEL_STREAM: WireText = toWire("SKERRY_PACKED");
export const CONSUMER: Consumer = { stream: PARCEL_STREAM, name: "unpack" };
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

export async function prepareParcelStream(hub: JetStreamApi, storage: object): Promise<void> {
  const config = { subjects: [`${PARCEL_PREFIX}>`], retention: "workqueue", discard: "new" };
  await ensureStream(hub, PARCEL_STREAM, { ...config, ...storage });
  // With any limit on what is pending, one lane's backlog could hide every other's parcels.
  const acks = { ack_policy: "explicit", ack_wait: ACK_WAIT_MS * 1e6, max_ack_pending: -1 };
  await createConsumer(hub, CONSUMER, acks);
}

/** A work queue holds only what is owed. A stream that its owner has made may keep more. */
export async function isWorkQueue(hub: JetStreamApi): Promise<boolean> {
  return (await streamInfo(hub, PARCEL_STREAM)).config.retention === "workqueue";
}

/** Every subject that has a parcel in the stream, a page at a time. */
export async function* parcelSubjects(hub: JetStreamApi): AsyncGenerator<string[]> {
  for (let offset = 0;;) {
    const { state, total = 0 } = await streamInfo(hub, PARCEL_STREAM, {
      subjects_filter: `${PARCEL_PREFIX}>`,
      offset,
    });
    const page = Object.keys(state.subjects ?? {});
    yield page;
    offset += page.length;
    if (page.length === 0 || offset >= total) return;
  }
}
