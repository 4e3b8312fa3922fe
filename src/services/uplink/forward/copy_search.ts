// Whether a copy of the log, restored or cloned, has been sending the same backlog.
import type { WireText } from "../../../core/message/text.ts";
import type { JetStreamRequester } from "../../../protocols/nats/jetstream/requester.ts";
import {
  lists,
  type StoredMessage,
  type Stream,
} from "../../../protocols/nats/jetstream/streams.ts";
import type { Checkpoint } from "./checkpoint.ts";
import { type Entry, sourceOf } from "./entry.ts";
import { readBack, type Search } from "./read_back.ts";

/** A copy sends in order, so the first few subjects show whether it has begun. */
const SAMPLE_SUBJECTS = 8, SAMPLE_OFFSETS = 1024;
/** Others' messages on those subjects must be read too, and this happens after every restart. */
export const MAX_COPY_READS = 50_000;

/** The first entry on each of a few subjects: some up to `sentUpTo`, and the others past it. */
export async function sampleOf(
  entries: AsyncIterable<Entry> | Iterable<Entry>,
  sentUpTo: number,
): Promise<Entry[]> {
  const sample = new Map<WireText, Entry>();
  let end = Infinity;
  for await (const entry of entries) {
    if (entry.offset > end || sample.size === SAMPLE_SUBJECTS) break;
    if (entry.defect) continue;
    if (entry.offset > sentUpTo) end = Math.min(end, entry.offset + SAMPLE_OFFSETS);
    else if (sample.size >= SAMPLE_SUBJECTS / 2) continue;
    if (!sample.has(entry.subject)) sample.set(entry.subject, entry);
  }
  return [...sample.values()];
}

/** Reads the subjects of `sample` for offsets up to `last`. A stream with a find keeps its mark. */
export async function findCopy(
  hub: JetStreamRequester,
  { confirmed, sentUpTo, marks }: Checkpoint,
  sample: ReadonlyMap<WireText, Stream>,
  epochAt: (offset: number) => string,
  last: number,
): Promise<"found" | "none" | "gave_up"> {
  let outcome: "none" | "gave_up" = "none";
  for (const [stream, pairs] of Map.groupBy(sample, ([, stream]) => stream)) {
    const { name, created } = stream, mark = { created, seq: 0, ...marks.get(name) };
    // We have sent nothing that is in doubt to a stream without a mark.
    const ownUpTo = marks.has(name) ? Math.max(sentUpTo, confirmed) : confirmed;
    if (ownUpTo >= last) continue;
    if (pairs.some(([subject]) => !lists(stream, subject))) mark.isMapped = true;
    const search = new CopySearch(new Map(pairs), epochAt, ownUpTo);
    await readBack(hub, name, mark, search);
    if (search.hasFound) {
      marks.set(name, mark);
      return "found";
    }
    if (search.isOver) outcome = "gave_up";
  }
  return outcome;
}

/** Looks for a message of ours that we have not sent, which only a copy of the log can have. */
class CopySearch implements Search {
  readonly subjects: Search["subjects"];
  hasFound = false;
  readonly #epochAt: (offset: number) => string;
  readonly #sentUpTo: number;
  #reads = 0;

  constructor(subjects: Search["subjects"], epochAt: (offset: number) => string, sentUpTo: number) {
    this.subjects = subjects;
    this.#epochAt = epochAt;
    this.#sentUpTo = sentUpTo;
  }

  get isOver(): boolean {
    return this.hasFound || this.#reads >= MAX_COPY_READS;
  }

  see({ headers }: StoredMessage): boolean {
    const { offset = 0, epoch } = sourceOf(headers) ?? {};
    const isSign = offset > this.#sentUpTo && epoch === this.#epochAt(offset);
    this.#reads++;
    this.hasFound ||= isSign;
    return isSign;
  }
}
