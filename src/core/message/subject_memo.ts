import type { MessageView } from "./message_view.ts";
import { NOT_FOUND, SubjectIndex } from "./subject_index.ts";
import type { WireText } from "./text.ts";

const MAX_SUBJECTS = 16_384;
const MAX_KEY_BYTES = 1 << 20;

/** Remembers a function of the subject, so that a known one costs no string. Full, it starts over. */
export class SubjectMemo<T> {
  readonly #compute: (subject: WireText) => T;
  #index = new SubjectIndex();
  #values: T[] = [];

  constructor(compute: (subject: WireText) => T) {
    this.#compute = compute;
  }

  get(message: MessageView): T {
    const id = this.#index.findSubject(message);
    return id === NOT_FOUND ? this.#learn(message) : this.#values[id];
  }

  #learn(message: MessageView): T {
    if (this.#index.size >= MAX_SUBJECTS || this.#index.keyBytes >= MAX_KEY_BYTES) {
      this.#index = new SubjectIndex();
      this.#values = [];
    }
    const value = this.#compute(message.subject());
    this.#index.add(message.words, message.subjectStart, message.subjectEnd);
    this.#values.push(value);
    return value;
  }
}
