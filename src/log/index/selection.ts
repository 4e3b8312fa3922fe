import type { WireText } from "../../core/message/text.ts";
import { placeOf } from "./columns.ts";
import type { MessageIndex } from "./message_index.ts";
import { Search } from "./search.ts";

/** The messages that one reader has yet to be given, and how many those are. */
export class Selection {
  readonly search: Search;
  /** All up to here is given, or does not match. */
  passed: number;

  readonly #index: MessageIndex;
  /** Up to this offset, only the listed messages are wanted. */
  readonly #listedUpTo: number;
  #listed: Float64Array | undefined;
  /** How many there are up to `#countedUpTo`, which is 0 until someone asks. */
  #count = 0;
  #countedUpTo = 0;

  /** Of the messages up to `newestUpTo`, it takes only each subject's newest. */
  constructor(index: MessageIndex, filters: readonly WireText[], passed: number, newestUpTo = 0) {
    this.#index = index;
    this.search = new Search(index, filters);
    this.passed = passed;
    this.#listedUpTo = newestUpTo;
    if (newestUpTo > passed) this.#listed = this.search.newestOfEach(newestUpTo);
  }

  get memoryBytes(): number {
    return this.#listed?.byteLength ?? 0;
  }

  get count(): number {
    const index = this.#index, { last } = index, listed = this.#listed;
    if (this.#countedUpTo === last) return this.#count;
    if (this.#countedUpTo === 0 && listed) {
      const ahead = listed.subarray(placeOf(listed, 0, listed.length, this.passed + 1));
      this.#count = ahead.reduce((count, offset) => count + Number(index.has(offset)), 0);
    }
    const from = Math.max(this.#countedUpTo, this.passed, this.#listedUpTo) + 1;
    if (from <= last) this.#count += this.search.count(from);
    this.#countedUpTo = last;
    return this.#count;
  }

  /** The next to be given, or 0. */
  peek(): number {
    const index = this.#index, listed = this.#listed;
    if (listed) {
      for (let i = placeOf(listed, 0, listed.length, this.passed + 1); i < listed.length; i++) {
        if (index.has(listed[i])) return listed[i];
      }
      this.passed = Math.max(this.passed, this.#listedUpTo);
      this.#listed = undefined;
    }
    if (this.passed >= index.last) return 0;
    const next = this.search.next(this.passed + 1);
    this.passed = next > 0 ? next - 1 : index.last;
    return next;
  }

  /** For the offset that `peek` gave. */
  take(offset: number): void {
    this.passed = offset;
    if (offset <= this.#countedUpTo) this.#count--;
  }

  /** Whether a message that exists, or has just been removed, is still to be given. */
  includes(offset: number, subject: number): boolean {
    if (offset <= this.passed) return false;
    if (offset > this.#listedUpTo) return this.search.matches(subject);
    const listed = this.#listed!;
    return listed[placeOf(listed, 0, listed.length, offset)] === offset;
  }

  /** True if the message was still to be given. */
  noteRemoved(offset: number, subject: number): boolean {
    if (!this.includes(offset, subject)) return false;
    if (offset <= this.#countedUpTo) this.#count--;
    return true;
  }

  /** Call before all messages are removed. It gives how many were still to be given. */
  clear(): number {
    const { count } = this;
    this.#count = 0;
    this.#countedUpTo = this.#index.last;
    this.passed = Math.max(this.passed, this.#index.last);
    this.#listed = undefined;
    return count;
  }
}
