import { Buffer } from "node:buffer";
import { wordsOf } from "../core/message/block.ts";
import { NOT_FOUND, SubjectIndex } from "../core/message/subject_index.ts";
import type { WireText } from "../core/message/text.ts";
import type { StoredRecord } from "./format.ts";

/** Subjects past this count, or past the memory for them, are not compacted. */
const MAX_SUBJECTS = 1_000_000, ENTRY_BYTES = 40;

/** What compaction learns of a segment before it rewrites any. */
export interface Tally {
  /** Roughly what would be left of it. */
  liveBytes: number;
  hasReplaced: boolean;
}

/** A subject, as a record has it. */
export type Subject = Pick<StoredRecord, "words" | "subjectStart" | "subjectEnd">;

export function subjectOf(text: WireText): Subject {
  return { words: wordsOf(Buffer.from(text, "latin1")), subjectStart: 0, subjectEnd: text.length };
}

/** For each subject, the latest record that has it. */
export class Latest {
  overflowed = false;

  readonly #maxBytes: number;
  readonly #index = new SubjectIndex();
  readonly #offsets: number[] = [];
  readonly #bytes: number[] = [];
  readonly #tallies: Tally[] = [];

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  /** Call it in order of offset. `tally` is that of the record's segment. */
  note(subject: Subject, offset: number, bytes: number, tally: Tally): void {
    const index = this.#index, { words, subjectStart, subjectEnd } = subject;
    let id = index.find(words, subjectStart, subjectEnd);
    tally.liveBytes += bytes;
    if (id !== NOT_FOUND) {
      this.#tallies[id].liveBytes -= this.#bytes[id];
      this.#tallies[id].hasReplaced = true;
    } else if (
      index.size < MAX_SUBJECTS && ENTRY_BYTES * index.size + 2 * index.keyBytes < this.#maxBytes
    ) {
      id = index.add(words, subjectStart, subjectEnd);
    } else {
      this.overflowed = true;
      return;
    }
    this.#offsets[id] = offset;
    this.#bytes[id] = bytes;
    this.#tallies[id] = tally;
  }

  /** Whether a record after the one at `offset` has the subject. */
  replaces({ words, subjectStart, subjectEnd }: Subject, offset: number): boolean {
    const id = this.#index.find(words, subjectStart, subjectEnd);
    return id !== NOT_FOUND && this.#offsets[id] > offset;
  }
}
