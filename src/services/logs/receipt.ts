import { BlockPool, type PooledBlock } from "../../core/message/block_pool.ts";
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
  /** The reply subject lies in `words`, from `start` to `end`. */
  acknowledge(receipt: Receipt, start: number, end: number, offset: number, isNew: boolean): void;
  refuse(asker: Asker, error: RelayError): void;
  /** Call after a round of acknowledgements. */
  flush(): void;
}

/** Where an entry's fields are. */
const OFFSET = 0, REPLY_SIZE = 8, IS_NEW = 12, REPLY = 13;

// Objects that wait for a sync survive garbage collections, which makes V8 enlarge its heap.
const pool = new BlockPool(2 << 20);

/** The answers to the publishes of one run, sent when every log that took them has synced or failed. */
export class Receipt {
  readonly origin: Origin;
  /** The log that the answers name. */
  readonly log: string;
  readonly bytes: number;

  readonly #answers: Answerer;
  readonly #entries: PooledBlock;
  /** By where their entries start. */
  #errors: Map<number, RelayError> | undefined = undefined;
  #last = 0;
  /** One for each log still to sync, and one for the tap until it has been to them all. */
  #awaited = 1;

  /** It has room for `count` publishes, whose reply subjects together take up to `replyBytes`. */
  constructor(answers: Answerer, origin: Origin, log: string, count: number, replyBytes: number) {
    this.#answers = answers;
    this.origin = origin;
    this.log = log;
    this.#entries = pool.take(count * REPLY + replyBytes);
    this.bytes = this.#entries.bytes.length;
  }

  get words(): DataView {
    return this.#entries.words;
  }

  /** Adds a publish, which `stored` and `fail` then speak of. */
  add({ words, replyStart, replyEnd }: MessageView): void {
    const entries = this.#entries, at = this.#last = entries.length;
    entries.words.setInt32(at + REPLY_SIZE, replyEnd - replyStart, true);
    entries.length += REPLY;
    entries.putRange(words, replyStart, replyEnd);
  }

  stored(log: string, offset: number, isNew: boolean): void {
    if (log !== this.log) return;
    this.words.setFloat64(this.#last + OFFSET, offset, true);
    this.words.setUint8(this.#last + IS_NEW, isNew ? 1 : 0);
  }

  fail(error: RelayError, at: number = this.#last): void {
    (this.#errors ??= new Map()).getOrInsert(at, error);
  }

  /** `log` has lost all after `lastOffset`. Only the named log's offsets are known here. */
  failAfter(log: string, lastOffset: number, error: RelayError): void {
    for (let at = 0; at < this.#entries.length; at = this.#endOf(at)) {
      const offset = this.words.getFloat64(at + OFFSET, true);
      if (log !== this.log || offset > lastOffset) this.fail(error, at);
    }
  }

  /** A log will call `settle`. */
  expect(): void {
    this.#awaited++;
  }

  settle(): void {
    if (--this.#awaited > 0) return;
    const entries = this.#entries, { words, bytes } = entries, answers = this.#answers;
    for (let at = 0, end; at < entries.length; at = end) {
      const error = this.#errors?.get(at), start = at + REPLY;
      end = this.#endOf(at);
      if (error) answers.refuse({ origin: this.origin, reply: readWire(bytes, start, end) }, error);
      else {
        const offset = words.getFloat64(at + OFFSET, true);
        answers.acknowledge(this, start, end, offset, bytes[at + IS_NEW] === 1);
      }
    }
    pool.release(entries);
  }

  #endOf(at: number): number {
    return at + REPLY + this.words.getInt32(at + REPLY_SIZE, true);
  }
}
