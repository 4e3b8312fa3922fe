import type { WireText } from "../../protocol/text.ts";
import { type Entry, sourceOf } from "./entry.ts";
import type { Search, StoredMessage } from "./read_back.ts";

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

/** Looks for a message of ours that we have not sent, which only a copy of the log can have. */
export class CopySearch implements Search {
  readonly subjects: Map<WireText, unknown> = new Map();
  hasFound = false;
  readonly #epochAt: (offset: number) => string;
  readonly #sentUpTo: number;
  #reads = 0;

  constructor(epochAt: (offset: number) => string, sentUpTo: number) {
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
