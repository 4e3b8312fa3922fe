import type { Delivery } from "../../../protocols/nats/jetstream/consumers.ts";
import { type HubStream, isKeyed } from "./origin.ts";

/** Notices messages that left the hub before one feed got to them. */
export class Gaps {
  readonly #isFiltered: boolean;
  /** In a bucket, what is gone has mostly been replaced, which is no loss. */
  readonly #countsAfter: number;
  readonly #onGap: (messages: number) => void;
  #passed: number;
  #pending = 0;

  /** The mirror has seen the stream up to `seenUpTo`. It reports the gap since then. */
  constructor(
    origin: HubStream,
    seenUpTo: number,
    isFiltered: boolean,
    onGap: (messages: number) => void,
  ) {
    this.#isFiltered = isFiltered;
    this.#countsAfter = isKeyed(origin.name) ? Infinity : seenUpTo;
    this.#onGap = onGap;
    this.#passed = Math.max(origin.firstSeq - 1, seenUpTo);
    if (this.#passed > this.#countsAfter) onGap(this.#passed - this.#countsAfter);
  }

  /** With a filter the sequences have holes anyway, but the count of what is to come must not jump. */
  note({ seq, pending }: Delivery): void {
    const gone = this.#isFiltered
      ? this.#pending - 1 - pending
      : seq - 1 - Math.max(this.#passed, this.#countsAfter);
    if (gone > 0 && seq > this.#countsAfter) this.#onGap(gone);
    this.#passed = Math.max(this.#passed, seq);
    this.#pending = pending;
  }
}
