import type { Codec } from "../core/message/batch/format.ts";
import { describe, RelayError } from "../core/message/errors.ts";
import type { MessageView } from "../core/message/message_view.ts";
import { SubjectMemo } from "../core/message/subject_memo.ts";
import { fromWire, NO_TEXT, printable, type WireText } from "../core/message/text.ts";
import type { Dispatcher, Receiver } from "./dispatcher.ts";
import { readData, ReceivedMessage } from "./message.ts";
import type { ReconnectingSender } from "./reconnecting_sender.ts";
import { checkCount, checkFunction } from "./settings.ts";
import { checkFilter, MAX_ADDRESS_BYTES } from "./subjects.ts";
import type { Decoder, Message, SubscribeOptions, Subscription } from "./types.ts";

const subjects = new SubjectMemo(fromWire);

/** What subscriptions with a handler and with an iterator have in common. */
export abstract class BaseSubscription<T> implements Subscription, Receiver {
  readonly subject: string;
  readonly filter: WireText;
  readonly queue: WireText;
  protected readonly sender: ReconnectingSender;
  protected readonly signal: AbortSignal | undefined;

  readonly #dispatcher: Dispatcher;
  readonly #decode: Decoder<T> | undefined;
  readonly #onError: ((error: RelayError) => void) | undefined;
  readonly #max: number;
  readonly #closed = Promise.withResolvers<void>();
  readonly #onAbort = (): void => this.unsubscribe();
  #sid = 0;
  #received = 0;
  #ended = false;

  constructor(dispatcher: Dispatcher, subject: string, options: SubscribeOptions<T>) {
    const { queue, max = Infinity, decode, onError, signal } = options;
    this.subject = subject;
    this.filter = checkFilter(subject);
    const room = MAX_ADDRESS_BYTES - this.filter.length;
    this.queue = queue === undefined ? NO_TEXT : checkFilter(queue, room);
    this.sender = dispatcher.sender;
    this.#dispatcher = dispatcher;
    this.#max = checkCount("max", max);
    this.#decode = decode && checkFunction("decode", decode);
    this.#onError = onError && checkFunction("onError", onError);
    this.signal = signal;
  }

  /** `size` is the message's size on the wire. */
  protected abstract deliver(message: Message<T>, size: number): void;
  protected abstract onEnd(cause: RelayError | undefined): void;

  get closed(): Promise<void> {
    return this.#closed.promise;
  }

  get remaining(): number {
    return this.#max - this.#received;
  }

  start(): this {
    this.#sid = this.#dispatcher.add(this);
    if (this.signal?.aborted) this.unsubscribe();
    else this.signal?.addEventListener("abort", this.#onAbort);
    return this;
  }

  receive(view: MessageView, codec?: Codec): void {
    if (this.#ended) return;
    const isLast = ++this.#received === this.#max;
    try {
      const data = readData(view, this.#decode);
      const message = new ReceivedMessage(this.sender, view, subjects.get(view), data, codec);
      this.deliver(message, view.size);
    } catch (error) {
      this.report(error as RelayError);
    }
    if (isLast) this.end();
  }

  report(error: RelayError): void {
    this.sender.report(error, this.#onError);
  }

  end(cause?: RelayError): void {
    if (this.#ended) return;
    this.#ended = true;
    this.#dispatcher.remove(this.#sid);
    this.signal?.removeEventListener("abort", this.#onAbort);
    this.onEnd(cause);
    this.#closed.resolve();
  }

  unsubscribe(): void {
    this.end();
  }

  async drain(): Promise<void> {
    try {
      if (this.#ended || !this.sender.connection) return;
      this.#dispatcher.mute(this.#sid);
      await this.sender.flush();
    } finally {
      this.end();
    }
  }

  [Symbol.dispose](): void {
    this.unsubscribe();
  }
}

/** Calls a handler for each message, straight from the read loop. */
export class HandlerSubscription<T> extends BaseSubscription<T> {
  readonly #handler: (message: Message<T>) => unknown;

  constructor(
    dispatcher: Dispatcher,
    subject: string,
    handler: (message: Message<T>) => unknown,
    options: SubscribeOptions<T>,
  ) {
    super(dispatcher, subject, options);
    const remedy = "give a function as the second argument, or use messages(subject) to iterate";
    this.#handler = checkFunction("handler", handler, remedy);
  }

  protected deliver(message: Message<T>): void {
    const handler = this.#handler;
    try {
      const result = handler(message);
      if (result instanceof Promise) this.#watch(result);
    } catch (error) {
      this.#onFailure(error);
    }
  }

  protected onEnd(cause: RelayError | undefined): void {
    // Why the whole client ended is told once, by `client.closed` and `onStatus`.
    if (cause && this.sender.status !== "closed") this.report(cause);
  }

  #watch(result: Promise<unknown>): void {
    result.catch((error) => this.#onFailure(error));
  }

  #onFailure(cause: unknown): void {
    const message = `The handler for "${this.subject}" threw: ${printable(describe(cause))}`;
    this.report(new RelayError("handler_failed", message, { cause }));
  }
}
