// A stream with `no_ack` never answers, so the proof that it has a message is to read it back.
import { RelayError } from "../../../core/message/errors.ts";
import { fromWire } from "../../../core/message/text.ts";
import { pause } from "../../../core/time/waiting.ts";
import type { JetStreamRequester } from "../../../protocols/nats/jetstream/requester.ts";
import type { Stream } from "../../../protocols/nats/jetstream/streams.ts";
import type { Mark } from "./checkpoint.ts";
import type { Doubt } from "./doubt.ts";
import { type Entry, isParcel } from "./entry.ts";
import { readBack } from "./read_back.ts";

const FIRST_WAIT_MS = 5;

/** Throws if reading back could not prove that `stream` has stored `entry`. */
export function requireEvidence(stream: Stream, entry: Entry): void {
  if (isParcel(entry)) throw noAck(stream, "so it cannot confirm a parcel");
  if (stream.isQueue) {
    throw noAck(stream, "and removes what is consumed, so it can confirm nothing");
  }
}

/** Resolves once all of `sent` is in the stream, which stores a moment after the hub has read. */
export async function awaitStored(
  hub: JetStreamRequester,
  stream: Stream,
  mark: Mark,
  sent: Doubt,
): Promise<void> {
  await hub.flush();
  for (let waitMs = FIRST_WAIT_MS;; waitMs *= 4) {
    await readBack(hub, stream.name, mark, sent);
    if (sent.isOver) return;
    if (waitMs > hub.timeoutMs) throw noAck(stream, "and has not stored a message. It may be full");
    await pause(waitMs, hub.signal);
  }
}

function noAck({ name }: Stream, trouble: string): RelayError {
  const text = `The stream ${fromWire(name)} has no_ack set, ${trouble}. Turn no_ack off`;
  return new RelayError("server_error", text);
}
