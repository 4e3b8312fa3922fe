import type { Client, Message } from "../../client/types.ts";
import { describe, RelayError } from "../../core/message/errors.ts";
import { pause } from "../../core/time/waiting.ts";
import { gentleBackoff } from "../../io/transport/backoff.ts";
import { pullSubject } from "../../protocols/nats/jetstream/consumers.ts";
import {
  type HubTransport,
  JetStreamRequester,
  linkLost,
} from "../../protocols/nats/jetstream/requester.ts";
import { newInbox, transportOver } from "./client_transport.ts";
import { prepareHub } from "./hub_state.ts";
import { Intake } from "./intake.ts";
import { CONSUMER, PARCEL_STREAM } from "./parcel_stream.ts";
import { ANSWER_TIMEOUT_MS, type UnpackRules } from "./unpack_parcel.ts";

const PULL_MS = 5000;
const MAX_RETRY_MS = 5000;
const REQUEST_EXPIRED = 408;

interface UnpackSettings extends UnpackRules {
  /** For the streams that it creates. */
  readonly replicas: number;
  /** Ends it once the parcels in hand are done. */
  readonly signal: AbortSignal;
}

/** Unpacks parcels until `signal` aborts. Only a failure of the first connection rejects. */
export async function runUnpacker(
  connect: () => Promise<Client>,
  settings: UnpackSettings,
): Promise<void> {
  const { logger, signal } = settings;
  let client: Client | undefined = await connect();
  const backoff = gentleBackoff(MAX_RETRY_MS);
  let problem: string | undefined, isAnnounced = false;
  const working = (): void => {
    if (problem) logger.info("Unpacking has resumed");
    problem = undefined;
    backoff.reset();
  };
  do {
    try {
      client ??= await connect();
      const transport = transportOver(client);
      {
        using hub = new JetStreamRequester(transport, ANSWER_TIMEOUT_MS);
        await prepareHub(hub, settings.replicas);
      }
      if (!isAnnounced) logger.info("Unpacking", { stream: PARCEL_STREAM });
      isAnnounced = true;
      await serve(client, transport, settings, working);
    } catch (error) {
      const text = describe(error);
      if (text !== problem) {
        logger.warn("Unpacking is waiting, and the hub keeps the data", { cause: text });
      }
      problem = text;
    }
    await client?.close().catch(() => {});
    client = undefined;
    await pause(backoff.nextMs(), signal);
  } while (!signal.aborted);
}

async function serve(
  client: Client,
  transport: HubTransport,
  settings: UnpackSettings,
  working: () => void,
): Promise<void> {
  const inbox = newInbox();
  let arrival = new AbortController(), arrived: Message | undefined;
  client.subscribe(inbox, (message) => {
    arrived = message;
    arrival.abort();
  });
  const wake = (): void => arrival.abort();
  client.closed.then(wake);
  settings.signal.addEventListener("abort", wake);

  async function pull(): Promise<Message | undefined> {
    if (settings.signal.aborted) return undefined;
    arrival = new AbortController();
    arrived = undefined;
    const request = JSON.stringify({ batch: 1, expires: PULL_MS * 1e6 });
    client.publish(pullSubject(CONSUMER), request, { reply: inbox });
    await pause(PULL_MS + ANSWER_TIMEOUT_MS, arrival.signal);
    return arrived;
  }

  await using intake = new Intake(client, transport, settings);
  try {
    while (!settings.signal.aborted) {
      await intake.surveyIfDue();
      const message = await pull();
      if (settings.signal.aborted) return;
      if (client.status !== "connected") throw linkLost();
      if (message?.reply) await intake.take(message);
      else if (message?.headers?.status !== REQUEST_EXPIRED) {
        throw new RelayError("server_error", `The stream ${PARCEL_STREAM} is not answering`);
      }
      working();
    }
  } finally {
    settings.signal.removeEventListener("abort", wake);
  }
}
