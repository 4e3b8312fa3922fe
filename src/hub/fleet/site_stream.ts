import type { Client } from "../../client/types.ts";
import { RelayError } from "../../core/message/errors.ts";
import { toWire } from "../../core/message/text.ts";
import { type JetStreamApi, noneIf, unlessRefused } from "../../protocols/nats/jetstream/api.ts";
import { ensureStream, streamInfo } from "../../protocols/nats/jetstream/streams.ts";
import { MAX_STATUS_BYTES, SITE_PREFIX } from "../../services/status/format.ts";
import { nameIn, readSite, type Site } from "./site.ts";

const STREAM = toWire("SKERRY_FLEET");
export const ALL_SITES = `${SITE_PREFIX}*`;
const NO_SUCH_STREAM = 10059, NO_SUCH_MESSAGE = 10037;
const ANSWER_TIMEOUT_MS = 5000;

/** The hub's stream with the last status of each site. It fills while no `skerry fleet` runs. */
export class SiteStream {
  readonly #hub: JetStreamApi;

  constructor(client: Client) {
    this.#hub = {
      request: (endpoint, body) =>
        client.request(`$JS.API.${endpoint}`, body ? JSON.stringify(body) : "", {
          timeoutMs: ANSWER_TIMEOUT_MS,
        }).then((answer) => answer.json(), explainSilence),
    };
  }

  ensure(replicas: number): Promise<void> {
    return ensureStream(this.#hub, STREAM, {
      subjects: [ALL_SITES],
      max_msgs_per_subject: 1,
      max_msg_size: MAX_STATUS_BYTES,
      num_replicas: replicas,
    });
  }

  /** It stops at the page that brings `most`. */
  async names(most: number): Promise<string[]> {
    const subjects: string[] = [];
    while (true) {
      const query = { subjects_filter: ALL_SITES, offset: subjects.length };
      const { state, total = 0 } = await streamInfo(this.#hub, STREAM, query);
      const page = Object.keys(state.subjects ?? {});
      for (const subject of page) subjects.push(subject);
      if (page.length === 0 || subjects.length >= Math.min(total, most)) break;
    }
    return subjects.flatMap((subject) => nameIn(subject) ?? []).slice(0, most);
  }

  /** Undefined if the site has been forgotten. */
  async read(name: string): Promise<Site | undefined> {
    const answer = await unlessRefused<{ message: { time: string; data?: string } }>(
      `a read from the stream ${STREAM}`,
      this.#hub.request(`STREAM.MSG.GET.${STREAM}`, { last_by_subj: SITE_PREFIX + name }),
    ).catch(noneIf(NO_SUCH_MESSAGE));
    if (!answer) return undefined;
    const { time, data = "" } = answer.message;
    return readSite(name, Uint8Array.fromBase64(data), new Date(time), false);
  }

  /** False if there is no such site. */
  async forget(name: string): Promise<boolean> {
    const answer = await unlessRefused<{ purged: number }>(
      `to purge the stream ${STREAM}`,
      this.#hub.request(`STREAM.PURGE.${STREAM}`, { filter: SITE_PREFIX + name }),
    ).catch(noneIf(NO_SUCH_STREAM));
    return Boolean(answer?.purged);
  }
}

function explainSilence(error: unknown): never {
  if (!(error instanceof RelayError) || !["timeout", "no_responders"].includes(error.code)) {
    throw error;
  }
  throw new RelayError(
    error.code,
    "JetStream does not answer. Unless the hub is starting or electing a leader, check that " +
      "--server is the hub, and that this user may use its JetStream",
  );
}
