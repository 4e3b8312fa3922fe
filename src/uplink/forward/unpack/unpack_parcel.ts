import { describe, RelayError } from "../../../protocol/errors.ts";
import type { Logger } from "../../../protocol/logger.ts";
import { matches } from "../../../protocol/subject.ts";
import { fromWire, printable, type WireText } from "../../../protocol/text.ts";
import { type Entry, headersFor, subjectDefect } from "../entry.ts";
import { HubSession, type Line, linkLost } from "../hub_session.ts";
import { isNewerParcel, Parcel, PARCEL_PREFIX } from "../parcel.ts";
import { StreamSender } from "../stream_sender.ts";
import { noStream } from "../streams.ts";
import type { HubMessage } from "./client_line.ts";
import { checkpointOf, keepAside } from "./hub_state.ts";

export const ANSWER_TIMEOUT_MS = 2000;
const MAX_IN_FLIGHT = 512;
/** Room for the headers that explain why something was set aside. */
const ASIDE_HEADER_BYTES = 1024;
const MAX_EXPLANATION_LENGTH = 150;

export interface UnpackRules {
  /** The subjects that a parcel may hold. */
  readonly allow: readonly WireText[];
  /** Whether a message that no stream takes goes to plain subscribers, rather than wait. */
  readonly live: boolean;
  readonly logger: Logger;
}

/** Publishes those of a parcel's messages that the hub does not have yet. */
export async function unpackParcel(
  line: Line,
  { subject, data, reply }: HubMessage,
  rules: UnpackRules,
): Promise<void> {
  const { logger } = rules, source = subject.slice(PARCEL_PREFIX.length);
  using hub = new HubSession(line, ANSWER_TIMEOUT_MS);
  const setAside = async (key: string, on: string, payload: Uint8Array, reason: string) => {
    const explain = (text: string) => printable(text).slice(0, MAX_EXPLANATION_LENGTH);
    const headers = payload.length + ASIDE_HEADER_BYTES > hub.maxPayload
      ? {} as Record<string, string>
      : { "Skerry-Subject": explain(on), "Skerry-Reason": explain(reason) };
    const keptAs = await keepAside(hub, key, payload, headers);
    logger.error("Set aside what cannot be unpacked", { subject: on, reason, keptAs });
  };

  if (isNewerParcel(data)) {
    throw new RelayError("bad_batch", `A parcel on ${subject} is of a newer release. Upgrade`);
  }
  const [, name, epoch] = /^([\w-]{1,64})\.(\w{1,64})$/.exec(source) ?? [];
  let parcel: Parcel;
  try {
    if (!name) throw new Error("its subject does not name a relay and an epoch");
    parcel = new Parcel(data);
  } catch (error) {
    // The acknowledgement's subject ends in the stream's sequence and three more numbers.
    return await setAside(`parcel.${reply!.split(".").at(-4)}`, subject, data, describe(error));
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
    // A message that is too large for the hub is kept in the parcel that brought it.
    setAside: ({ offset, subject, payload }, reason) =>
      setAside(
        `${source}.${offset}`,
        fromWire(subject),
        payload.length > hub.maxPayload ? data : payload,
        reason,
      ),
    async withoutStream(entry): Promise<void> {
      if (!rules.live) throw noStream(entry.subject, entry.subject);
      const headers = headersFor(entry, `${name}:${epoch}`);
      if (!await line.room()) throw linkLost();
      const outcome = line.send(entry.subject, entry.payload, { headers });
      if (outcome === "down") throw linkLost();
      if (outcome !== "sent") await this.setAside(entry, "the hub does not take it");
    },
  });
  function* entries(): Generator<Entry> {
    for (const entry of parcel.entriesAfter(checkpoint.confirmed)) {
      yield { ...entry, defect: entry.defect ?? objection(entry.subject, rules) };
    }
  }
  try {
    if (checkpoint.inDoubt) await sender.recover(entries());
    await sender.send(entries());
  } finally {
    if (!hub.signal.aborted) await checkpoint.settle();
  }
}

/** The hub's permissions saw only the parcel's subject, and these go out under our own login. */
function objection(subject: WireText, { allow }: UnpackRules): string | undefined {
  if (/^(\$|_INBOX\.)/.test(subject)) return "its subject is a system subject or an inbox";
  if (!allow.some((filter) => matches(filter, subject))) return "its subject is not allowed";
  return subjectDefect(subject);
}
