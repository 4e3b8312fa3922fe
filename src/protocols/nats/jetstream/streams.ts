// The calls to a hub's streams.
import { RelayError } from "../../../core/message/errors.ts";
import { matches } from "../../../core/message/subject.ts";
import { fromWire, toWire, type WireText } from "../../../core/message/text.ts";
import { type JetStreamApi, noneIf, unlessRefused } from "./api.ts";

const NO_SUCH_STREAM = 10059, NO_SUCH_MESSAGE = 10037;
/** Stands for the time of creation of a stream in another account. */
export const FOREIGN = "foreign";

export interface Stream {
  readonly name: WireText;
  /** Tells it from an earlier stream of the same name. */
  readonly created: string;
  readonly subjects: readonly WireText[];
  /** Whether it may store a message under another subject than the one it was sent on. */
  readonly renames: boolean;
  /** False with `no_ack`. */
  readonly answers: boolean;
  /** Whether it removes a message once it is consumed. */
  readonly isQueue: boolean;
  /** Whether a message can push out an earlier one on its subject. */
  readonly limitsSubjects: boolean;
  readonly firstSeq: number;
  readonly lastSeq: number;
  readonly maxMessageBytes: number;
  readonly duplicateWindowMs: number;
}

export interface StreamInfo {
  /** The subjects that match a `subjects_filter`, on all pages. */
  total?: number;
  created: string;
  config: {
    description?: string;
    subjects?: string[];
    subject_transform?: unknown;
    no_ack?: boolean;
    retention?: string;
    max_msgs_per_subject?: number;
    max_age?: number;
    max_msg_size?: number;
    allow_rollup_hdrs?: boolean;
    duplicate_window?: number;
  };
  state: {
    first_seq: number;
    last_seq: number;
    last_ts: string;
    messages: number;
    subjects?: Record<string, number>;
  };
  cluster?: { leader?: string; replicas?: { name: string; current?: boolean }[] };
}

export interface StoredMessage {
  readonly seq: number;
  readonly headers: Uint8Array;
  readonly data: Uint8Array;
}

export function streamInfo(hub: JetStreamApi, name: WireText, query?: object): Promise<StreamInfo> {
  const request = hub.request(`STREAM.INFO.${name}`, query);
  return unlessRefused(`to describe the stream ${fromWire(name)}`, request);
}

/** Undefined if there is no such stream. It throws if a replica answers for want of a leader. */
export async function ledStreamInfo(
  hub: JetStreamApi,
  name: WireText,
): Promise<StreamInfo | undefined> {
  const info = await streamInfo(hub, name).catch(noneIf(NO_SUCH_STREAM));
  if (!info?.cluster?.replicas?.length || info.cluster.leader) return info;
  throw new RelayError("server_error", `The stream ${fromWire(name)} has no leader yet`);
}

/** Undefined if there is no such stream. */
export async function describeStream(
  hub: JetStreamApi,
  name: WireText,
): Promise<Stream | undefined> {
  const info = await ledStreamInfo(hub, name);
  if (!info) return undefined;
  const { created, config, state } = info;
  return {
    name,
    created,
    subjects: (config.subjects ?? []).map(toWire),
    renames: Boolean(config.subject_transform),
    answers: !config.no_ack,
    isQueue: (config.retention ?? "limits") !== "limits",
    limitsSubjects: (config.max_msgs_per_subject ?? 0) > 0,
    firstSeq: state.first_seq,
    lastSeq: state.last_seq,
    maxMessageBytes: (config.max_msg_size ?? 0) > 0 ? config.max_msg_size! : Infinity,
    duplicateWindowMs: (config.duplicate_window ?? 0) / 1e6,
  };
}

/** A stream that exists is left as its owner has configured it. */
export async function ensureStream(
  hub: JetStreamApi,
  name: WireText,
  config: object,
): Promise<void> {
  if (await describeStream(hub, name)) return;
  const request = hub.request(`STREAM.CREATE.${name}`, { name: fromWire(name), ...config });
  await unlessRefused(`to create the stream ${fromWire(name)}`, request);
}

/** How many messages the stream holds on the subjects of `filter`. */
export async function countMessages(
  hub: JetStreamApi,
  name: WireText,
  filter: WireText,
): Promise<number> {
  const { state } = await streamInfo(hub, name, { subjects_filter: fromWire(filter) });
  return Object.values(state.subjects ?? {}).reduce((sum, count) => sum + count, 0);
}

/** Undefined if the stream has no such message. */
export async function getMessage(
  hub: JetStreamApi,
  name: WireText,
  query: { seq: number; next_by_subj: string } | { last_by_subj: string },
): Promise<StoredMessage | undefined> {
  const answer = await unlessRefused<{ message: { seq: number; hdrs?: string; data?: string } }>(
    `a read from the stream ${fromWire(name)}`,
    hub.request(`STREAM.MSG.GET.${name}`, query),
  ).catch(noneIf(NO_SUCH_MESSAGE));
  if (!answer) return undefined;
  const { seq, hdrs = "", data = "" } = answer.message;
  return { seq, headers: Uint8Array.fromBase64(hdrs), data: Uint8Array.fromBase64(data) };
}

/** A stream that answers on an imported subject, from an account that we cannot look into. */
export function foreignStream(name: WireText): Stream {
  return {
    name,
    created: FOREIGN,
    subjects: [],
    renames: false,
    answers: true,
    isQueue: false,
    limitsSubjects: false,
    firstSeq: 0,
    lastSeq: 0,
    maxMessageBytes: Infinity,
    duplicateWindowMs: 0,
  };
}

export function lists({ subjects }: Stream, subject: WireText): boolean {
  return subjects.some((each) => matches(each, subject));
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
