import type { WireText } from "../../../core/message/text.ts";
import { matches } from "../../../core/message/subject.ts";
import type { MessageIndex } from "../../../log/index/message_index.ts";
import { newestOn, oldestOn, Search } from "../../../log/index/search.ts";
import type { LogStorage } from "../../../log/log.ts";

/** One message that is on its way to the disk. */
export interface Write {
  readonly offset: number;
  readonly subject: WireText;
  /** The message before it on its subject, or 0. */
  readonly previous: number;
  readonly size: number;
  /** What the stream will have gained by it, once the limit for its subject is applied. */
  readonly messages: number;
  readonly bytes: number;
}

/**
 * The stream as it will be once its writes are synced, which is what a publish is judged by. It
 * looks at those writes only when it is asked, so a plain publish costs nothing here.
 */
export class Unsynced {
  maxPerSubject = Infinity;

  readonly #storage: LogStorage;
  readonly #index: MessageIndex;
  #mark = 0;
  #writes: Write[] = [];
  readonly #bySubject = new Map<WireText, Write[]>();
  #messages = 0;
  #bytes = 0;

  constructor(storage: LogStorage, index: MessageIndex) {
    this.#storage = storage;
    this.#index = index;
  }

  get messages(): number {
    this.catchUp();
    return this.#index.messages + this.#messages;
  }

  get bytes(): number {
    this.catchUp();
    return this.#index.bytes + this.#bytes;
  }

  countOn(subject: WireText): number {
    this.catchUp();
    return this.#countOn(subject);
  }

  /** The newest message that matches, or 0. */
  newestOn(filter: WireText, isWild: boolean): number {
    this.catchUp();
    if (!isWild) return this.#newestOn(filter);
    return this.#writes.findLast(({ subject }) => matches(filter, subject))?.offset ??
      new Search(this.#index, [filter]).newest();
  }

  /** The size of the message that another on a full subject would replace. */
  replacedBytes(subject: WireText): number {
    const index = this.#index, id = index.subjects.findText(subject);
    const replacing = this.#bySubject.get(subject)?.at(-this.maxPerSubject);
    if (replacing || index.subjects.countOf(id) === 0) return replacing?.size ?? 0;
    return index.sizeAt(oldestOn(index, id));
  }

  catchUp(): void {
    this.#mark = this.#storage.showUnsynced(this.#mark, (record) => {
      if (record.isEnvelope) return;
      this.add(record.offset, record.subject, this.#index.measures.sizeOf(record.message()));
    });
  }

  /** For the messages of an envelope, which it does not open. Catch up before appending that. */
  add(offset: number, subject: WireText, size: number): void {
    const isFull = this.#countOn(subject) >= this.maxPerSubject, previous = this.#newestOn(subject);
    const messages = isFull ? 0 : 1, bytes = isFull ? size - this.replacedBytes(subject) : size;
    const write = { offset, subject, previous, size, messages, bytes };
    this.#writes.push(write);
    this.#bySubject.getOrInsert(subject, []).push(write);
    this.#messages += messages;
    this.#bytes += bytes;
  }

  /** Gives up the writes up to `lastOffset` that it has seen. */
  retire(lastOffset: number): Write[] {
    const end = this.#writes.findLastIndex(({ offset }) => offset <= lastOffset) + 1;
    const retired = this.#writes.splice(0, end);
    for (const { subject, messages, bytes } of retired) {
      this.#messages -= messages;
      this.#bytes -= bytes;
      const same = this.#bySubject.get(subject);
      if (!same || same[0].offset > lastOffset) continue;
      const later = same.filter(({ offset }) => offset > lastOffset);
      if (later.length > 0) this.#bySubject.set(subject, later);
      else this.#bySubject.delete(subject);
    }
    return retired;
  }

  #countOn(subject: WireText): number {
    const { subjects } = this.#index;
    return subjects.countOf(subjects.findText(subject)) +
      (this.#bySubject.get(subject)?.length ?? 0);
  }

  #newestOn(subject: WireText): number {
    return this.#bySubject.get(subject)?.at(-1)?.offset ??
      newestOn(this.#index, this.#index.subjects.findText(subject));
  }
}
