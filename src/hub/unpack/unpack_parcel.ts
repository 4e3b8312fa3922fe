import type { Logger } from "../../core/logger.ts";
import { describe, RelayError } from "../../core/message/errors.ts";
import { matches } from "../../core/message/subject.ts";
import { fromWire, toWire, type WireText } from "../../core/message/text.ts";
import {
  type HubTransport,
  JetStreamRequester,
  linkLost,
} from "../../protocols/nats/jetstream/requester.ts";
import { noStream } from "../../protocols/nats/jetstream/streams.ts";
import {
  type Entry,
  fitHeaders,
  NO_BYTES,
  subjectDefect,
} from "../../services/uplink/forward/entry.ts";
import { isNewerParcel, Parcel, PARCEL_PREFIX } from "../../services/uplink/forward/parcel.ts";
import { StreamSender } from "../../services/uplink/forward/stream_sender.ts";
import { asideParts, type Refused } from "./aside_parts.ts";
import { checkpointOf, keepAside } from "./hub_state.ts";
import { senderOf, type StoredParcel } from "./parcel_stream.ts";

export const ANSWER_TIMEOUT_MS = 2000;
const MAX_IN_FLIGHT = 512;

export interface UnpackRules {
  /** The subjects that a parcel may hold. The token `{name}` stands for its relay's name. */
  readonly allow: readonly WireText[];
  /** Whether a message that no stream takes goes to plain subscribers, rather than wait. */
  readonly live: boolean;
  readonly logger: Logger;
}

/** Publishes those of a parcel's messages that the hub does not have yet. */
export async function unpackParcel(
  transport: HubTransport,
  { subject, seq, data }: StoredParcel,
  rules: UnpackRules,
): Promise<void> {
  const { logger } = rules, source = subject.slice(PARCEL_PREFIX.length);
  using hub = new JetStreamRequester(transport, ANSWER_TIMEOUT_MS);
  const setAside = async (key: string, refused: Refused, reason: string): Promise<void> => {
    const keptAs = await keepAside(hub, key, asideParts(refused, reason, data, hub.maxPayload));
    logger.error("Set aside what cannot be unpacked", {
      subject: fromWire(refused.subject),
      reason,
      keptAs,
    });
  };

  if (isNewerParcel(data)) {
    throw new RelayError("bad_batch", `A parcel on ${subject} is of a newer release. Upgrade`);
  }
  const { name = "", epoch = "" } = senderOf(subject) ?? {};
  let parcel: Parcel;
  try {
    if (!name) throw new Error("its subject does not name a relay and an epoch");
    parcel = new Parcel(data);
  } catch (error) {
    const refused = { subject: toWire(subject), headers: NO_BYTES, payload: data };
    return await setAside(`parcel.${seq}`, refused, describe(error));
  }

  const checkpoint = await checkpointOf(hub, source);
  const sender = new StreamSender(hub, {
    name,
    epoch,
    checkpoint,
    logger,
    maxInFlight: MAX_IN_FLIGHT,
    delivered(): void {},
    unverified(): void {},
    setAside: (entry, reason) => setAside(`${source}.${entry.offset}`, entry, reason),
    async withoutStream(entry): Promise<void> {
      if (!rules.live) throw noStream(entry.subject, entry.subject);
      const { headers } = fitHeaders(entry, `${name}:${epoch}`, undefined, hub.maxPayload);
      if (!await transport.room()) throw linkLost();
      const outcome = await hub.tell({ subject: entry.subject, payload: entry.payload, headers });
      if (outcome !== "sent") await this.setAside(entry, "the hub does not take it");
    },
  });
  const allow = rules.allow.map((filter) => withName(filter, name));
  function* entries(): Generator<Entry> {
    for (const entry of parcel.entriesAfter(checkpoint.confirmed)) {
      yield { ...entry, defect: entry.defect ?? objection(entry.subject, allow) };
    }
  }
  try {
    if (checkpoint.inDoubt) await sender.recover(entries());
    await sender.send(entries());
  } finally {
    if (!hub.signal.aborted) await checkpoint.settle();
  }
}

function withName(filter: WireText, name: string): string {
  return filter.split(".").map((token) => token === "{name}" ? name : token).join(".");
}

/** The hub's permissions saw only the parcel's subject, and these go out under our own login. */
function objection(subject: WireText, allow: readonly string[]): string | undefined {
  if (/^(\$|_INBOX\.)/.test(subject)) return "its subject is a system subject or an inbox";
  if (!allow.some((filter) => matches(filter, subject))) return "its subject is not allowed";
  return subjectDefect(subject);
}
