// Sends a message that was set aside once more. It does not go through the log, where it would get
// a new id and time, and reach the site's readers twice.
import type { Logger } from "../../../core/logger.ts";
import { ENVELOPE_SUBJECT } from "../../../core/message/batch/format.ts";
import { RelayError } from "../../../core/message/errors.ts";
import type { WireText } from "../../../core/message/text.ts";
import { JetStreamRequester, linkLost } from "../../../protocols/nats/jetstream/requester.ts";
import { noStream } from "../../../protocols/nats/jetstream/streams.ts";
import type { Uplink } from "../link/uplink.ts";
import type { Checkpoint } from "./checkpoint.ts";
import { type Entry, openEnvelope, subjectDefect } from "./entry.ts";
import { StreamSender } from "./stream_sender.ts";

export interface Resending {
  /** The relay's name. */
  readonly name: string;
  readonly ackTimeout: number;
  readonly link: Uplink;
  readonly logger: Logger;
  readonly closing: AbortSignal;
}

/** Resolves once the hub has it. `checkpoint` is its own, and knows of earlier tries. */
export async function resend(
  kept: Entry,
  epoch: string,
  checkpoint: Checkpoint,
  { name, ackTimeout, link, logger, closing }: Resending,
): Promise<void> {
  closing.throwIfAborted();
  const entries = messagesOf(kept).filter(({ offset }) => offset > checkpoint.confirmed);
  for (const { subject } of entries) {
    const objection = subjectDefect(subject) ?? objectionOf(link, subject);
    if (objection) throw new RelayError("invalid_subject", `It cannot be sent: ${objection}`);
  }
  if (!link.isUp) throw linkLost();

  using ending = new DisposableStack();
  const hub = ending.use(new JetStreamRequester(link, ackTimeout));
  const fail = (): void => hub.fail(linkLost());
  ending.defer(link.watch({ onDown: fail }));
  closing.addEventListener("abort", fail);
  ending.defer(() => closing.removeEventListener("abort", fail));
  const sender = new StreamSender(hub, {
    name,
    epoch,
    checkpoint,
    logger,
    maxInFlight: 1,
    delivered(): void {},
    unverified(): void {},
    setAside: (_, reason) =>
      Promise.reject(new RelayError("server_error", `The hub still refuses it: ${reason}`)),
    withoutStream: ({ subject }) => Promise.reject(noStream(subject, subject)),
  });
  if (checkpoint.inDoubt) await sender.recover(entries);
  await sender.send(entries);
}

/** Throws for a batch that is damaged. */
function messagesOf(kept: Entry): Entry[] {
  if (kept.subject !== ENVELOPE_SUBJECT) return [kept];
  const { offset, time } = kept;
  return openEnvelope(kept.payload).map((each, i) => ({ ...each, offset: offset + i, time }));
}

/** A file has the hub's spelling, and the uplink's rules are in the site's. */
function objectionOf(link: Uplink, atHub: WireText): string | undefined {
  const atSite = atHub.split(".").map((_, i, tokens) => tokens.slice(i).join(".") as WireText)
    .find((subject) => link.atHub(subject) === atHub);
  if (atSite === undefined) return "it was set aside under another uplink.prefix";
  return link.mayLeave(atSite) ? undefined : "uplink.allow.out or uplink.deny.out withholds it";
}
