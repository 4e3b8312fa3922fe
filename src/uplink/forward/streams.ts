// What forwarding needs to know of the hub's streams.
import { RelayError } from "../../protocol/errors.ts";
import { matches } from "../../protocol/subject.ts";
import { fromWire, toWire, type WireText } from "../../protocol/text.ts";
import { type Answer, hubError, type HubSession } from "./hub_session.ts";

const NO_SUCH_STREAM = 10059;
export const NO_SUCH_MESSAGE = 10037;

export interface Stream {
  readonly name: WireText;
  /** Tells it from an earlier stream of the same name. */
  readonly created: string;
  readonly subjects: readonly WireText[];
  /** Whether it may store a message under another subject than the one it was sent on. */
  readonly renames: boolean;
  readonly firstSeq: number;
  readonly lastSeq: number;
  readonly maxMessageBytes: number;
  readonly duplicateWindowMs: number;
}

interface InfoAnswer extends Answer {
  created: string;
  config: {
    subjects?: string[];
    subject_transform?: unknown;
    max_msg_size?: number;
    duplicate_window?: number;
  };
  state: { first_seq: number; last_seq: number };
  cluster?: { leader?: string; replicas?: unknown[] };
}

/** The answer to `STREAM.MSG.GET`. Headers and data are in base64. */
export interface MessageAnswer extends Answer {
  message: { seq: number; hdrs?: string; data?: string };
}

/** Undefined if there is no such stream. */
export async function describeStream(hub: HubSession, name: WireText): Promise<Stream | undefined> {
  const answer = await hub.call<InfoAnswer>(`STREAM.INFO.${name}`);
  if (answer.error?.err_code === NO_SUCH_STREAM) return undefined;
  if (answer.error) throw hubError(`to describe the stream ${fromWire(name)}`, answer);
  const { created, config, state, cluster } = answer;
  if (cluster?.replicas?.length && !cluster.leader) {
    throw new RelayError("server_error", `The stream ${fromWire(name)} has no leader yet`);
  }
  return {
    name,
    created,
    subjects: (config.subjects ?? []).map(toWire),
    renames: Boolean(config.subject_transform),
    firstSeq: state.first_seq,
    lastSeq: state.last_seq,
    maxMessageBytes: (config.max_msg_size ?? 0) > 0 ? config.max_msg_size! : Infinity,
    duplicateWindowMs: (config.duplicate_window ?? 0) / 1e6,
  };
}

/** Subjects that are remembered as having no stream. */
const MAX_STREAMLESS = 4096;

/** Which stream takes which subject, as far as one session has had to ask. */
export class StreamDirectory {
  readonly #hub: HubSession;
  readonly #streams: Stream[] = [];
  readonly #streamless = new Set<WireText>();

  constructor(hub: HubSession) {
    this.#hub = hub;
  }

  known(subject: WireText): Stream | undefined {
    return this.#streams.find(({ subjects }) => subjects.some((each) => matches(each, subject)));
  }

  async find(subject: WireText): Promise<Stream | undefined> {
    const known = this.known(subject);
    if (known || this.#streamless.has(subject)) return known;
    const answer = await this.#hub.call<Answer & { streams?: string[] | null }>("STREAM.NAMES", {
      subject: fromWire(subject),
    });
    if (answer.error) throw hubError("to list its streams", answer);
    for (const name of answer.streams ?? []) {
      const stream = await describeStream(this.#hub, toWire(name));
      if (!stream?.subjects.some((each) => matches(each, subject))) continue;
      this.#streams.push(stream);
      return stream;
    }
    if (this.#streamless.size < MAX_STREAMLESS) this.#streamless.add(subject);
    return undefined;
  }
}

/** `filter` is what the new stream should take. */
export function noStream(subject: WireText, filter: WireText): RelayError {
  const quoted = `'${fromWire(filter).replaceAll("'", "'\\''")}'`;
  return new RelayError(
    "no_responders",
    `No stream at the hub takes ${fromWire(subject)}. Create one there, for example with: ` +
      `nats stream add EDGE --subjects ${quoted} --defaults`,
  );
}
