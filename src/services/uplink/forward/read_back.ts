// Asks the hub which of the messages in doubt it has. Its duplicate window is too short to rely on.
import { fromWire, type WireText } from "../../../core/message/text.ts";
import type { JetStreamApi } from "../../../protocols/nats/jetstream/api.ts";
import {
  countMessages,
  describeStream,
  FOREIGN,
  getMessage,
  lists,
  type StoredMessage,
  type Stream,
} from "../../../protocols/nats/jetstream/streams.ts";
import type { Mark } from "./checkpoint.ts";

/** Requests under way at once. */
const LANES = 16;
/** Each reads only what came during the one before. */
const MAX_PASSES = 3;
/** A mapping is suspected by this many subjects, and looked for in this many messages. */
const SUSPECT_SUBJECTS = 16, SUSPECT_MESSAGES = 5000;
export const ANY_SUBJECT = ">" as WireText;

export interface Search {
  /** Those that are still worth reading. */
  readonly subjects: ReadonlyMap<WireText, unknown>;
  readonly isOver: boolean;
  /** True if it is one of the messages that are sought. */
  see(message: StoredMessage, readOn: WireText): boolean;
}

/** Searches one stream from its mark. False means that it may have had more than it showed. */
export async function readBack(
  hub: JetStreamApi,
  name: WireText,
  mark: Mark,
  search: Search,
): Promise<boolean> {
  let stream = mark.created === FOREIGN ? undefined : await describeStream(hub, name);
  if (!stream) return false;
  const isSame = stream.created === mark.created;
  const isWhole = isSame && stream.firstSeq <= mark.seq + 1 && stream.lastSeq >= mark.seq;
  const isAside = isSame && !mark.isMapped && listedBy(stream, search).length === 0;
  mark.seq = isSame ? Math.min(mark.seq, stream.lastSeq) : 0;
  mark.created = stream.created;

  for (let pass = 0, from = mark.seq + 1; stream && from <= stream.lastSeq; pass++) {
    const started = performance.now();
    await searchFrom(hub, stream, Math.max(from, stream.firstSeq), mark, search);
    // A straggler from the old link that landed meanwhile must still be in the window at the resend.
    const wasQuick = performance.now() - started < stream.duplicateWindowMs / 2;
    if (wasQuick || search.isOver || pass + 1 === MAX_PASSES) break;
    from = stream.lastSeq + 1;
    stream = await describeStream(hub, name);
  }
  return isWhole || isAside;
}

function listedBy(stream: Stream, { subjects }: Search): WireText[] {
  return [...subjects.keys()].filter((each) => each === ANY_SUBJECT || lists(stream, each));
}

/** Only our own subjects are read, unless the stream or the hub's mappings rename them. */
async function searchFrom(
  hub: JetStreamApi,
  stream: Stream,
  from: number,
  mark: Mark,
  search: Search,
): Promise<void> {
  const { name, lastSeq } = stream;
  if (!stream.renames && !mark.isMapped && !search.subjects.has(ANY_SUBJECT)) {
    await scan(hub, name, [...search.subjects.keys()], from, lastSeq, search);
    if (search.isOver || !await lacksASubject(hub, stream, search)) return;
    const end = Math.min(from + SUSPECT_MESSAGES - 1, lastSeq);
    if (!await scan(hub, name, [ANY_SUBJECT], from, end, search)) return;
    mark.isMapped = true;
    from = end + 1;
  }
  await scan(hub, name, [ANY_SUBJECT], from, lastSeq, search);
}

/**
 * No API shows a mapping, and a stream that takes both the old subject and the new one answers as
 * usual. The only sign is that it holds nothing at all under the old one.
 */
async function lacksASubject(hub: JetStreamApi, stream: Stream, search: Search): Promise<boolean> {
  const subjects = listedBy(stream, search).slice(0, SUSPECT_SUBJECTS);
  const counts = subjects.map((each) => countMessages(hub, stream.name, each));
  return (await Promise.all(counts)).includes(0);
}

/** Few subjects are split into stretches, to fill the lanes. True if anything was found. */
async function scan(
  hub: JetStreamApi,
  stream: WireText,
  subjects: WireText[],
  first: number,
  last: number,
  search: Search,
): Promise<boolean> {
  const stride = Math.max(8, Math.ceil((last + 1 - first) / Math.ceil(LANES / subjects.length)));
  function* stretches(): Generator<[WireText, number, number]> {
    for (let start = first; start <= last; start += stride) {
      for (const subject of subjects) yield [subject, start, Math.min(start + stride - 1, last)];
    }
  }
  let hasFound = false;
  async function walk(subject: WireText, seq: number, end: number): Promise<void> {
    while (seq <= end && !search.isOver) {
      if (subject !== ANY_SUBJECT && !search.subjects.has(subject)) return;
      const message = await getMessage(hub, stream, { seq, next_by_subj: fromWire(subject) });
      if (!message) return;
      if (search.see(message, subject)) hasFound = true;
      seq = message.seq + 1;
    }
  }
  const work = stretches();
  await Promise.all(Array.from({ length: LANES }, async () => {
    for (const stretch of work) await walk(...stretch);
  }));
  return hasFound;
}
