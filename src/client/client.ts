import type { RelayError } from "../core/message/errors.ts";
import { settlesWithin } from "../core/time/waiting.ts";
import { BatchScope } from "./batch_scope.ts";
import { warnOfUnknown } from "./call_options.ts";
import type { Dispatcher } from "./dispatcher.ts";
import { append, publishBatch } from "./log_api.ts";
import { RemoteLog } from "./log_reader.ts";
import type {
  AppendOptions,
  AppendResult,
  LogBatch,
  LogReader,
  PublishBatchOptions,
} from "./log_types.ts";
import { MessageQueue } from "./message_queue.ts";
import type { ReconnectingSender } from "./reconnecting_sender.ts";
import { Requests } from "./requests.ts";
import { checkFunction, invalidOption } from "./settings.ts";
import { checkSubject } from "./subjects.ts";
import { BaseSubscription, HandlerSubscription } from "./subscription.ts";
import type {
  Batch,
  BatchOptions,
  Client,
  ClientStatus,
  Message,
  MessageIterator,
  MessagesOptions,
  Payload,
  PublishOptions,
  RequestOptions,
  SubscribeOptions,
  Subscription,
} from "./types.ts";

/** The public face of a sender, its subscriptions and its requests. `Client` documents it. */
export class SkerryClient implements Client {
  readonly #dispatcher: Dispatcher;
  readonly #sender: ReconnectingSender;
  readonly #requests: Requests;
  readonly #scopes = new Set<BatchScope>();
  readonly #closeTimeoutMs: number;
  #draining: Promise<void> | undefined;
  #closing: Promise<void> | undefined;

  constructor(dispatcher: Dispatcher, closeTimeoutMs: number) {
    this.#dispatcher = dispatcher;
    this.#sender = dispatcher.sender;
    this.#requests = new Requests(dispatcher);
    this.#closeTimeoutMs = closeTimeoutMs;
  }

  get status(): ClientStatus {
    return this.#sender.status;
  }

  get closed(): Promise<RelayError | undefined> {
    return this.#sender.closed;
  }

  get ready(): Promise<void> {
    return this.#sender.ready;
  }

  get pendingBytes(): number {
    return this.#sender.outbox.pendingBytes;
  }

  get maxPayload(): number {
    return this.#sender.maxPayload;
  }

  publish(subject: string, data: Payload = "", options?: PublishOptions): void {
    warnOfUnknown("publish", options);
    this.#sender.publish(subject, data, options);
  }

  flush(options?: { timeoutMs?: number }): Promise<void> {
    warnOfUnknown("flush", options);
    return this.#sender.flush(options?.timeoutMs);
  }

  async withBatch<R>(
    write: (batch: Batch) => R | Promise<R>,
    options: BatchOptions = {},
  ): Promise<R> {
    checkFunction("callback", write);
    warnOfUnknown("withBatch", options);
    const scope = new BatchScope(this.#requests, options);
    this.#scopes.add(scope);
    let result: R;
    try {
      result = await write(scope);
    } catch (error) {
      // The caller's own error is the one to throw, and need not wait for a server to come back.
      scope.end().catch((other) => other === error || this.#sender.report(other));
      throw error;
    } finally {
      this.#scopes.delete(scope);
    }
    await scope.end();
    return result;
  }

  sink(subject: string, options?: PublishOptions): WritableStream<Payload> {
    checkSubject(subject);
    warnOfUnknown("sink", options);
    return new WritableStream({
      write: (chunk) => {
        this.#sender.publish(subject, chunk, options);
        return this.ready;
      },
      close: () => this.#sender.sent(),
    });
  }

  subscribe<T>(
    subject: string,
    handler: (message: Message<T>) => unknown,
    options: SubscribeOptions<T> = {},
  ): Subscription {
    warnOfUnknown("subscribe", options);
    return new HandlerSubscription(this.#dispatcher, subject, handler, options).start();
  }

  messages<T>(subject: string, options: MessagesOptions<T> = {}): MessageIterator<T> {
    warnOfUnknown("messages", options);
    return new MessageQueue(this.#dispatcher, subject, options).start();
  }

  request<T>(
    subject: string,
    data: Payload = "",
    options: RequestOptions<T> = {},
  ): Promise<Message<T>> {
    try {
      // That is its name in nats.js, and ignoring it would mean a silent wait of the default time.
      if ("timeout" in options) throw invalidOption("timeout", "use timeoutMs");
      warnOfUnknown("request", options);
      return this.#requests.ask(subject, data, options, false);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  append(subject: string, data: Payload, options?: AppendOptions): Promise<AppendResult> {
    warnOfUnknown("append", options);
    return append(this.#requests, subject, data, options);
  }

  log(name: string): LogReader {
    return new RemoteLog(this.#requests, name);
  }

  publishBatch(batch: LogBatch, options?: PublishBatchOptions): Promise<void> {
    warnOfUnknown("publishBatch", options);
    return publishBatch(this.#requests, batch, options);
  }

  drain(): Promise<void> {
    return this.#draining ??= this.#closing ?? this.#drain();
  }

  close(): Promise<void> {
    return this.#closeBy(performance.now() + this.#closeTimeoutMs);
  }

  /** A failure that an earlier `close` or `drain` has thrown is not thrown again. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.#closing?.catch(() => {}) ?? this.close();
  }

  async #drain(): Promise<void> {
    const deadline = performance.now() + this.#closeTimeoutMs;
    this.#releaseScopes();
    const quiet = this.#subscriptions().map((subscription) => subscription.drain());
    const answered = Promise.allSettled(quiet).then(() => this.#requests.settled());
    await settlesWithin(answered, this.#closeTimeoutMs / 2);
    await this.#closeBy(deadline);
  }

  #closeBy(deadline: number): Promise<void> {
    return this.#closing ??= this.#close(deadline);
  }

  async #close(deadline: number): Promise<void> {
    if (this.status === "closed") return;
    this.#releaseScopes();
    const closed = this.#sender.close(deadline);
    for (const subscription of this.#subscriptions()) subscription.end();
    const cause = await closed;
    if (cause) throw cause;
  }

  #releaseScopes(): void {
    for (const scope of this.#scopes) {
      try {
        scope.release();
      } catch { /* It keeps what it holds, and so fails when its scope ends. */ }
    }
  }

  #subscriptions(): BaseSubscription<unknown>[] {
    return [...this.#dispatcher.receivers.values()].filter((one) =>
      one instanceof BaseSubscription
    );
  }
}
