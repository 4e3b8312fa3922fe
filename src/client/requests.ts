import type { Codec } from "../core/message/batch/format.ts";
import { RelayError } from "../core/message/errors.ts";
import { decodeHeaders } from "../core/message/headers.ts";
import type { MessageView } from "../core/message/message_view.ts";
import { NO_TEXT, type WireText } from "../core/message/text.ts";
import { FETCH_PREFIX } from "../protocols/nats/wire/log_page.ts";
import type { Dispatcher, Receiver } from "./dispatcher.ts";
import { readData, ReceivedMessage } from "./message.ts";
import { closedError, type ReconnectingSender } from "./reconnecting_sender.ts";
import { checkDelay } from "./settings.ts";
import type { Message, Payload, RequestOptions } from "./types.ts";

const DEFAULT_TIMEOUT_MS = 5000;
const MAX_IN_FLIGHT = 262_144;
/** A log answers at its next sync, so after a break only a quick reconnect can still bring that. */
const LOG_GRACE_MS = 1000;

interface Pending {
  readonly subject: string;
  readonly reply: string;
  readonly options: RequestOptions<unknown>;
  readonly deadline: number;
  readonly isForLog: boolean;
  /** Set if its connection broke, unless it had not left and has gone on the next. */
  loss: { readonly cause: RelayError; readonly deadline: number } | undefined;
  readonly answer: PromiseWithResolvers<Message<unknown>>;
  onAbort: (() => void) | undefined;
}

/** All requests in flight. They share one inbox subscription and one timer. */
export class Requests implements Receiver {
  readonly queue: WireText = NO_TEXT;
  readonly remaining = Infinity;
  readonly filter: WireText;
  readonly sender: ReconnectingSender;

  readonly #dispatcher: Dispatcher;
  readonly #prefix: string;
  readonly #pending = new Map<number, Pending>();
  #sid = 0;
  #lastId = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #timerDeadline = Infinity;

  constructor(dispatcher: Dispatcher) {
    this.#dispatcher = dispatcher;
    this.sender = dispatcher.sender;
    const random = crypto.getRandomValues(new Uint8Array(12));
    this.#prefix = `_INBOX.${random.toBase64({ alphabet: "base64url" })}.`;
    this.filter = `${this.#prefix}*` as WireText;
    dispatcher.onDenied = (subject, error) => this.#deny(subject, error);
    dispatcher.onResend = (reply) => this.#onResend(reply);
  }

  /** Publishes a request, and awaits its answer as `open` does. */
  ask<T = Uint8Array>(
    subject: string,
    data: Payload,
    options: RequestOptions<T>,
    isForLog: boolean,
  ): Promise<Message<T>> {
    const { headers } = options;
    const send = (reply: string): void => this.sender.publish(subject, data, { headers, reply });
    return this.open(subject, options, send, isForLog);
  }

  /**
   * Awaits the answer to what `send` publishes. If that throws, so does this, at once. A request
   * that `isForLog` fails soon after its connection breaks.
   */
  open<T>(
    subject: string,
    options: RequestOptions<T>,
    send: (reply: WireText) => void,
    isForLog: boolean,
  ): Promise<Message<T>> {
    const { signal, timeoutMs = DEFAULT_TIMEOUT_MS } = options;
    const deadline = performance.now() + checkDelay("timeoutMs", timeoutMs);
    signal?.throwIfAborted();
    this.checkRoom(1);
    this.#sid ||= this.#dispatcher.add(this);
    const id = ++this.#lastId, reply = this.#prefix + id;
    send(reply as WireText);

    const answer = Promise.withResolvers<Message<unknown>>();
    const pending: Pending = {
      subject,
      reply,
      options,
      deadline,
      isForLog,
      loss: undefined,
      answer,
      onAbort: undefined,
    };
    this.#pending.set(id, pending);
    if (signal) {
      pending.onAbort = () => this.#take(id)?.answer.reject(signal.reason);
      signal.addEventListener("abort", pending.onAbort);
    }
    this.#wakeAt(deadline);
    return answer.promise as Promise<Message<T>>;
  }

  /** Throws unless `count` more may be in flight. */
  checkRoom(count: number): void {
    if (this.#pending.size + count <= MAX_IN_FLIGHT) return;
    const message = `${MAX_IN_FLIGHT} requests await their answers. Wait for some of them first`;
    throw new RelayError("buffer_full", message);
  }

  /** Resolves when those now in flight are over. A log's follower never is, so not its fetch. */
  async settled(): Promise<void> {
    const awaited = [...this.#pending.values()].filter(({ subject }) =>
      !subject.startsWith(FETCH_PREFIX)
    );
    await Promise.allSettled(awaited.map((pending) => pending.answer.promise));
  }

  receive(view: MessageView, codec?: Codec): void {
    const pending = this.#take(this.#idOf(view));
    if (!pending) return;
    const { subject, reply, options, answer } = pending;
    if (view.headerSize > 0 && view.size === view.headerSize) {
      if (decodeHeaders(view.headers()).status === 503) {
        const message =
          `Nobody subscribes to "${subject}". Start the responder, or check the subject`;
        return answer.reject(new RelayError("no_responders", message));
      }
    }
    try {
      const data = readData(view, options.decode);
      answer.resolve(new ReceivedMessage(this.sender, view, reply, data, codec));
    } catch (error) {
      answer.reject(error);
    }
  }

  report(error: RelayError): void {
    this.sender.report(error);
  }

  /** A log forgets a fetch with its connection. Any other answer may still come over the next. */
  onBreak(cause: RelayError): void {
    const loss = { cause, deadline: performance.now() + LOG_GRACE_MS };
    for (const [id, pending] of this.#pending) {
      if (pending.subject.startsWith(FETCH_PREFIX)) this.#take(id)!.answer.reject(cause);
      else if (pending.isForLog) {
        pending.loss ??= loss;
        this.#wakeAt(loss.deadline);
      }
    }
  }

  /** The message with this reply subject has left after all, so the break did not lose it. */
  #onResend(reply: WireText): void {
    if (!reply.startsWith(this.#prefix)) return;
    const pending = this.#pending.get(Number(reply.slice(this.#prefix.length)));
    if (pending) pending.loss = undefined;
  }

  end(cause: RelayError = closedError()): void {
    this.#dispatcher.remove(this.#sid);
    this.#sid = 0;
    clearTimeout(this.#timer);
    this.#timerDeadline = Infinity;
    for (const id of this.#pending.keys()) this.#take(id)!.answer.reject(cause);
  }

  /** The number after the prefix, or 0, which no request has. */
  #idOf({ bytes, subjectStart, subjectEnd }: MessageView): number {
    let id = 0;
    for (let at = subjectStart + this.#prefix.length; at < subjectEnd; at++) {
      const digit = bytes[at] - 48;
      if (digit < 0 || digit > 9) return 0;
      id = 10 * id + digit;
    }
    return id;
  }

  #take(id: number): Pending | undefined {
    const pending = this.#pending.get(id);
    this.#pending.delete(id);
    if (pending?.onAbort) pending.options.signal!.removeEventListener("abort", pending.onAbort);
    return pending;
  }

  #deny(subject: string, error: RelayError): boolean {
    for (const [id, pending] of this.#pending) {
      if (pending.subject !== subject) continue;
      this.#take(id)!.answer.reject(error);
      return true;
    }
    return false;
  }

  #wakeAt(deadline: number): void {
    if (deadline >= this.#timerDeadline) return;
    clearTimeout(this.#timer);
    this.#timerDeadline = deadline;
    const delayMs = Math.max(1, Math.ceil(deadline - performance.now()));
    this.#timer = setTimeout(() => this.#expire(), delayMs);
  }

  #expire(): void {
    const now = performance.now();
    let next = this.#timerDeadline = Infinity;
    for (const [id, pending] of this.#pending) {
      const deadline = Math.min(pending.deadline, pending.loss?.deadline ?? Infinity);
      if (deadline > now) next = Math.min(next, deadline);
      else this.#take(id)!.answer.reject(unanswered(pending));
    }
    this.#wakeAt(next);
  }
}

function unanswered({ subject, options, deadline, loss }: Pending): RelayError {
  if (loss && loss.deadline < deadline) {
    const { cause } = loss;
    const message = `${cause.message}. The log had not answered, so a write may or may not be ` +
      "stored. Try again, with the same id if it had one";
    return new RelayError("connection_lost", message, { cause });
  }
  const message = `No answer on "${subject}" within ${options.timeoutMs ?? DEFAULT_TIMEOUT_MS} ` +
    "ms. Check the responder, or raise timeoutMs";
  return new RelayError("timeout", message);
}
