// Asks the hub which of the messages in doubt it has. Its duplicate window is too short to rely on.
import { Buffer } from "node:buffer";
import { fromWire, type WireText } from "../../protocol/text.ts";
import type { Mark } from "./checkpoint.ts";
import { sourceOf } from "./entry.ts";
import { hubError, type HubSession } from "./hub_session.ts";
import { describeStream, type MessageAnswer, NO_SUCH_MESSAGE, type Stream } from "./streams.ts";

/** Requests under way at once. */
const LANES = 16;
/** Each reads only what came during the one before. */
const MAX_PASSES = 3;
const ANY_SUBJECT = ">" as WireText;

interface Search {
  readonly epoch: string;
  /** The offsets in doubt, by subject. Those that are found are taken out. */
  readonly missing: Map<WireText, Set<number>>;
  found(offset: number): void;
}

/** Searches one stream from its mark. False means that it may have lost what it once held. */
export async function readBack(
  hub: HubSession,
  name: WireText,
  mark: Mark,
  search: Search,
): Promise<boolean> {
  let stream = await describeStream(hub, name);
  if (!stream) return false;
  const isSame = stream.created === mark.created;
  const isWhole = isSame && stream.firstSeq <= mark.seq + 1 && stream.lastSeq >= mark.seq;
  mark.seq = isSame ? Math.min(mark.seq, stream.lastSeq) : 0;
  mark.created = stream.created;

  for (let pass = 0, from = mark.seq + 1; stream && from <= stream.lastSeq; pass++) {
    const started = performance.now();
    await scan(hub, stream, Math.max(from, stream.firstSeq), search);
    // A straggler from the old link that landed meanwhile must still be in the window at the resend.
    const wasQuick = performance.now() - started < stream.duplicateWindowMs / 2;
    if (wasQuick || search.missing.size === 0 || pass + 1 === MAX_PASSES) break;
    from = stream.lastSeq + 1;
    stream = await describeStream(hub, name);
  }
  return isWhole;
}

/**
 * Only our own subjects are read, unless the stream renames them. Few subjects are split into
 * stretches, to fill the lanes.
 */
async function scan(hub: HubSession, stream: Stream, from: number, search: Search): Promise<void> {
  const subjects = stream.renames ? [ANY_SUBJECT] : [...search.missing.keys()];
  const length = stream.lastSeq + 1 - from;
  const stride = Math.max(8, Math.ceil(length / Math.ceil(LANES / subjects.length)));
  function* stretches(): Generator<[WireText, number, number]> {
    for (let start = from; start <= stream.lastSeq; start += stride) {
      const end = Math.min(start + stride - 1, stream.lastSeq);
      for (const subject of subjects) yield [subject, start, end];
    }
  }
  const work = stretches();
  await Promise.all(Array.from({ length: LANES }, async () => {
    for (const stretch of work) await walk(hub, stream.name, search, ...stretch);
  }));
}

async function walk(
  hub: HubSession,
  stream: WireText,
  search: Search,
  subject: WireText,
  seq: number,
  end: number,
): Promise<void> {
  const { epoch, missing } = search, isAny = subject === ANY_SUBJECT;
  while (seq <= end && (isAny ? missing.size > 0 : missing.has(subject))) {
    const query = { seq, next_by_subj: fromWire(subject) };
    const answer = await hub.call<MessageAnswer>(`STREAM.MSG.GET.${stream}`, query);
    if (answer.error?.err_code === NO_SUCH_MESSAGE) return;
    if (answer.error) throw hubError(`a read from the stream ${fromWire(stream)}`, answer);
    const source = sourceOf(Buffer.from(answer.message.hdrs ?? "", "base64"));
    if (source?.epoch === epoch) strike(search, isAny ? missing.keys() : [subject], source.offset);
    seq = answer.message.seq + 1;
  }
}

/** Ends the doubt about `offset`, if it was sent on one of `subjects`. */
function strike({ missing, found }: Search, subjects: Iterable<WireText>, offset: number): void {
  for (const subject of subjects) {
    const offsets = missing.get(subject);
    if (!offsets?.delete(offset)) continue;
    if (offsets.size === 0) missing.delete(subject);
    return found(offset);
  }
}
