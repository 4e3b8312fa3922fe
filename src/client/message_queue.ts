import { RelayError } from "../core/message/errors.ts";
import type { Dispatcher } from "./dispatcher.ts";
import { checkCount } from "./settings.ts";
import { BaseSubscription } from "./subscription.ts";
import type { Message, MessageIterator, MessagesOptions } from "./types.ts";

type Result<T> = IteratorResult<Message<T>, undefined>;

/** Reading pauses for a turn after at most this many, so that only a slow loop falls behind. */
const BREATHE_AFTER_MESSAGES = 4096;

/** A subscription whose messages wait, up to a limit, for a `for await` loop. */
export class MessageQueue<T> extends BaseSubscription<T> implements MessageIterator<T> {
  readonly #maxMessages: number;
  readonly #maxBytes: number;
  readonly #readers: ((result: Result<T> | Promise<Result<T>>) => void)[] = [];
  /** Messages from `#head` on, and their sizes. */
  #messages: (Message<T> | undefined)[] = [];
  #sizes: number[] = [];
  #head = 0;
  #bytes = 0;
  /** The share of its allowance that has been queued since reading last paused. */
  #burst = 0;
  #done = false;
  #failure: RelayError | undefined;

  constructor(dispatcher: Dispatcher, subject: string, options: MessagesOptions<T>) {
    super(dispatcher, subject, options);
    this.#maxMessages = checkCount("maxPendingMessages", options.maxPendingMessages ?? 100_000);
    this.#maxBytes = checkCount("maxPendingBytes", options.maxPendingBytes ?? 64 << 20);
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  next(): Promise<Result<T>> {
    // The signal may be aborted after the subscription has ended, with messages still waiting.
    if (this.#done && this.signal?.aborted) this.unsubscribe();
    if (this.#head < this.#messages.length) {
      return Promise.resolve({ done: false, value: this.#shift() });
    }
    return this.#done ? this.#finish() : new Promise((resolve) => this.#readers.push(resolve));
  }

  return(): Promise<Result<T>> {
    this.unsubscribe();
    return this.#finish();
  }

  override unsubscribe(): void {
    this.#messages = [];
    this.#sizes = [];
    this.#head = this.#bytes = 0;
    this.#failure = undefined;
    this.end();
  }

  protected deliver(message: Message<T>, size: number): void {
    if (this.#readers.length > 0) return this.#readers.shift()!({ done: false, value: message });
    const waiting = this.#messages.length - this.#head;
    if (waiting >= this.#maxMessages || (waiting > 0 && this.#bytes + size > this.#maxBytes)) {
      const text =
        `The loop over "${this.subject}" fell ${waiting} messages (${this.#bytes} bytes) ` +
        "behind. Read faster, or raise maxPendingMessages and maxPendingBytes";
      return this.end(new RelayError("slow_consumer", text));
    }
    this.#messages.push(message);
    this.#sizes.push(size);
    this.#bytes += size;
    this.#burst += Math.max(
      1 / Math.min(BREATHE_AFTER_MESSAGES, this.#maxMessages / 2),
      2 * size / this.#maxBytes,
    );
    if (this.#burst < 1) return;
    this.#burst = 0;
    this.sender.connection?.breathe();
  }

  protected onEnd(cause: RelayError | undefined): void {
    this.#done = true;
    this.#failure = cause;
    for (const reader of this.#readers.splice(0)) reader(this.#finish());
  }

  #shift(): Message<T> {
    const head = this.#head++, message = this.#messages[head]!;
    this.#messages[head] = undefined;
    this.#bytes -= this.#sizes[head];
    if (this.#head >= 1024 && 2 * this.#head >= this.#messages.length) {
      this.#messages = this.#messages.slice(this.#head);
      this.#sizes = this.#sizes.slice(this.#head);
      this.#head = 0;
    }
    return message;
  }

  /** Throws the failure, if there is one, once. */
  #finish(): Promise<Result<T>> {
    const failure = this.#failure;
    this.#failure = undefined;
    return failure ? Promise.reject(failure) : Promise.resolve({ done: true, value: undefined });
  }
}
