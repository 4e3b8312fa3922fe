import { Buffer } from "node:buffer";
import type { WireText } from "../../../core/message/text.ts";
import type { StoredMessage } from "../../../protocols/nats/jetstream/streams.ts";
import { type Entry, sourceOf } from "./entry.ts";
import { ANY_SUBJECT, type Search } from "./read_back.ts";

/** With more subjects than this, a stream is read on all of its own. */
const MAX_SUBJECTS = 10_000;
const PAGE_OFFSETS = 8192;

/** One bit an offset, since the whole backlog of a restored log can be in doubt. */
class OffsetSet {
  readonly #pages = new Map<number, Uint8Array>();

  add(offset: number): void {
    const key = Math.floor(offset / PAGE_OFFSETS), bit = offset % PAGE_OFFSETS;
    if (!this.#pages.has(key)) this.#pages.set(key, new Uint8Array(PAGE_OFFSETS / 8));
    this.#pages.get(key)![bit >> 3] |= 1 << (bit & 7);
  }

  has(offset: number): boolean {
    const page = this.#pages.get(Math.floor(offset / PAGE_OFFSETS)), bit = offset % PAGE_OFFSETS;
    return page !== undefined && (page[bit >> 3] & 1 << (bit & 7)) !== 0;
  }
}

/** The messages that the hub may have, and those among them that a read-back has found there. */
export class Doubt implements Search {
  /** How many are missing on each subject. */
  readonly subjects: Map<WireText, number> = new Map();
  missing = 0;
  /** The highest offset that was found, and the highest sequence. */
  lastFound = 0;
  lastSeq = 0;
  readonly #epochAt: (offset: number) => string;
  readonly #doubted = new OffsetSet();
  readonly #found = new OffsetSet();
  #withoutId:
    | { offset: number; afterSeq: number; headers: Uint8Array; payload: Uint8Array }
    | undefined;

  constructor(epochAt: (offset: number) => string) {
    this.#epochAt = epochAt;
  }

  get isOver(): boolean {
    return this.missing === 0;
  }

  add({ offset, subject }: Entry): void {
    const hasRoom = this.subjects.size < MAX_SUBJECTS || this.subjects.has(subject);
    const key = hasRoom ? subject : ANY_SUBJECT;
    this.subjects.set(key, (this.subjects.get(key) ?? 0) + 1);
    this.#doubted.add(offset);
    this.missing++;
  }

  /** An entry that went with no id, when the stream ended at `afterSeq`, is known by its bytes. */
  knowByContent({ offset, payload }: Entry, headers: Uint8Array, afterSeq: number): void {
    this.#withoutId = { offset, afterSeq, headers, payload };
  }

  isFound(offset: number): boolean {
    return offset <= this.lastFound && this.#found.has(offset);
  }

  see(message: StoredMessage, readOn: WireText): boolean {
    const offset = this.#offsetOf(message);
    if (offset === undefined || !this.#doubted.has(offset) || this.#found.has(offset)) return false;
    this.#found.add(offset);
    this.missing--;
    this.lastFound = Math.max(this.lastFound, offset);
    this.lastSeq = Math.max(this.lastSeq, message.seq);
    if (readOn === ANY_SUBJECT) return true;
    const left = (this.subjects.get(readOn) ?? 0) - 1;
    if (left > 0) this.subjects.set(readOn, left);
    else this.subjects.delete(readOn);
    return true;
  }

  #offsetOf({ seq, headers, data }: StoredMessage): number | undefined {
    const source = sourceOf(headers), sent = this.#withoutId;
    if (source) return source.epoch === this.#epochAt(source.offset) ? source.offset : undefined;
    const isSame = sent && seq > sent.afterSeq && Buffer.compare(data, sent.payload) === 0 &&
      Buffer.compare(headers, sent.headers) === 0;
    return isSame ? sent.offset : undefined;
  }
}
