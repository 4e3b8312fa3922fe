import { Block } from "../../core/message/block.ts";
import type { RelayError } from "../../core/message/errors.ts";
import type { MessageView } from "../../core/message/message_view.ts";
import { readWire, type WireText } from "../../core/message/text.ts";
import type { Origin } from "../../core/registry/origin.ts";

/** Who wants an answer, and where. */
export interface Asker {
  readonly origin: Origin;
  readonly reply: WireText;
}

export interface Answerer {
  acknowledge(receipt: Receipt, log: string, offset: number, duplicate: boolean): void;
  refuse(asker: Asker, error: RelayError): void;
  /** Call after a round of acknowledgements. */
  flush(): void;
}

/** Small, since one receipt that waits for a stalled disk keeps a whole slab alive. */
const SLAB_BYTES = 1 << 10;

/** Receipts keep their reply subjects side by side in this, since a string costs far more. */
let slab = new Block(0);

/** The one answer to a publish, sent when every log that took it has synced it or failed. */
export class Receipt implements Asker {
  readonly origin: Origin;

  readonly #slab: Block;
  readonly #replyStart: number;
  readonly #replyEnd: number;
  readonly #answers: Answerer;
  /** One for each log still to sync, and one for the tap until it has been to them all. */
  #awaited = 1;
  #log: string | undefined = undefined;
  #offset = 0;
  #duplicate = false;
  #error: RelayError | undefined = undefined;

  constructor(answers: Answerer, origin: Origin, { words, replyStart, replyEnd }: MessageView) {
    this.#answers = answers;
    this.origin = origin;
    const bytes = replyEnd - replyStart;
    if (slab.room < bytes) slab = new Block(Math.max(bytes, SLAB_BYTES));
    this.#slab = slab;
    this.#replyStart = slab.length;
    slab.putRange(words, replyStart, replyEnd);
    this.#replyEnd = slab.length;
  }

  get reply(): WireText {
    return readWire(this.#slab.bytes, this.#replyStart, this.#replyEnd);
  }

  get replyBytes(): number {
    return this.#replyEnd - this.#replyStart;
  }

  putReply(block: Block): void {
    block.putRange(this.#slab.words, this.#replyStart, this.#replyEnd);
  }

  /** Notes that a log has it, and will call `settle`. The answer names the first such log. */
  expect(log: string, offset: number, duplicate: boolean): void {
    this.#awaited++;
    if (this.#log !== undefined) return;
    this.#log = log;
    this.#offset = offset;
    this.#duplicate = duplicate;
  }

  fail(error: RelayError): void {
    this.#error ??= error;
  }

  settle(): void {
    if (--this.#awaited > 0) return;
    if (this.#error) this.#answers.refuse(this, this.#error);
    else this.#answers.acknowledge(this, this.#log!, this.#offset, this.#duplicate);
  }
}
