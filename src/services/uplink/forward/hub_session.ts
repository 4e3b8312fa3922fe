import { RelayError } from "../../../core/message/errors.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import { fromWire, utf8Decoder, type WireText } from "../../../core/message/text.ts";
import type { HubLink, SendOutcome } from "../link/types.ts";

/** A way to the hub: the leaf link for a relay, and a client's connection for `skerry unpack`. */
export type Line =
  & Pick<HubLink, "maxPayload" | "send" | "room" | "flush" | "openInbox">
  & Partial<Pick<HubLink, "hasInterest">>;

/** What every answer from JetStream may hold. */
export interface Answer {
  error?: { err_code?: number; description?: string };
}

interface Outgoing {
  readonly subject: WireText;
  readonly payload: string | Uint8Array;
  readonly headers?: Uint8Array;
}

interface Question<A> extends Outgoing {
  /** Silence then fails this question alone, and the session goes on. */
  readonly isOptional?: boolean;
  /** Any subscriber at the hub may reply. This tells the real answer from theirs. */
  readonly accepts: (answer: A) => boolean;
}

interface Pending {
  readonly question: Question<never>;
  resolve(answer: unknown): void;
  reject(error: unknown): void;
}

export function linkLost(): RelayError {
  return new RelayError("connection_lost", "The link to the hub is down");
}

/**
 * Questions to the hub, until the first one that fails. From then on it sends nothing, since
 * whatever went after a lost message would be stored ahead of it.
 */
export class HubSession implements Disposable {
  readonly line: Line;
  readonly timeoutMs: number;
  readonly #inbox: ReturnType<Line["openInbox"]>;
  readonly #pending = new Map<number, Pending>();
  readonly #ended = new AbortController();
  #serial = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #watching = false;

  constructor(line: Line, timeoutMs: number) {
    this.line = line;
    this.timeoutMs = timeoutMs;
    this.#inbox = line.openInbox((message) => this.#receive(message));
  }

  get maxPayload(): number {
    this.signal.throwIfAborted();
    return this.line.maxPayload;
  }

  /** Aborts with the reason for the session's end. */
  get signal(): AbortSignal {
    return this.#ended.signal;
  }

  /** Resolves once the message is on its way, or with the reason why it can never be. */
  async tell(message: Outgoing): Promise<"sent" | "forbidden" | "too_large"> {
    while (true) {
      const outcome = this.#send(message);
      if (outcome !== "busy") return outcome;
      await this.#room();
    }
  }

  /** The same for a message that is to be answered. */
  async post<A>(
    question: Question<A>,
  ): Promise<{ answer: Promise<A> } | "forbidden" | "too_large"> {
    const serial = ++this.#serial;
    const reply = `${this.#inbox.prefix}${serial.toString(36)}` as WireText;
    while (true) {
      const outcome = this.#send(question, reply);
      if (outcome === "sent") break;
      if (outcome !== "busy") return outcome;
      await this.#room();
    }
    const { promise, resolve, reject } = Promise.withResolvers<A>();
    // The caller may have given up by the time that it fails.
    promise.catch(() => {});
    this.#pending.set(serial, { question, resolve, reject });
    if (!this.#watching) this.#watchForSilence().catch(() => {});
    return { answer: promise };
  }

  /** Calls `$JS.API.<endpoint>`. */
  async call<A extends Answer>(
    endpoint: string,
    body?: unknown,
    options?: { isOptional: boolean },
  ): Promise<A> {
    const subject = `$JS.API.${endpoint}` as WireText;
    const posted = await this.post<A & { type?: string }>({
      subject,
      payload: body === undefined ? "" : JSON.stringify(body),
      ...options,
      accepts: ({ type }) => String(type).startsWith("io.nats.jetstream."),
    });
    if (typeof posted === "object") return posted.answer;
    throw new RelayError(
      "permission_denied",
      `The hub does not take requests on ${fromWire(subject)}. Let this user publish there`,
    );
  }

  fail(reason: unknown): void {
    if (this.signal.aborted) return;
    this.#ended.abort(reason);
    clearTimeout(this.#timer);
    this.#inbox.close();
    for (const { reject } of this.#pending.values()) reject(reason);
    this.#pending.clear();
  }

  [Symbol.dispose](): void {
    this.fail(new RelayError("closed", "Forwarding has stopped"));
  }

  /** Resolves once the hub has read all that was sent. */
  async flush(): Promise<void> {
    if (!await this.#orEnd(this.line.flush())) this.fail(linkLost());
  }

  #send({ subject, payload, headers }: Outgoing, reply?: WireText): Exclude<SendOutcome, "down"> {
    this.signal.throwIfAborted();
    const outcome = this.line.send(subject, payload, {
      reply,
      headers: headers?.length ? headers : undefined,
    });
    if (outcome !== "down") return outcome;
    this.fail(linkLost());
    throw this.signal.reason;
  }

  async #room(): Promise<void> {
    if (!await this.#orEnd(this.line.room())) this.fail(linkLost());
  }

  #receive(message: MessageView): void {
    const serial = parseInt(message.subject().slice(this.#inbox.prefix.length), 36);
    const pending = this.#pending.get(serial);
    // A client cannot see the hub's interest, but is told at once when there is no responder.
    const hasNoResponder = !this.line.hasInterest && message.payload().length === 0;
    if (hasNoResponder && pending?.question.isOptional) return this.#giveUp(serial);
    try {
      const answer = JSON.parse(utf8Decoder.decode(message.payload()));
      if (!pending?.question.accepts(answer as never)) return;
      this.#pending.delete(serial);
      pending.resolve(answer);
    } catch {
      // Not JetStream's, whose answer is still to come.
    }
  }

  /**
   * A slow link must not pass for a silent hub. So the clock starts when a round trip shows that
   * the question has arrived, and a second one brings home any answer that is still on its way.
   */
  async #watchForSilence(): Promise<void> {
    this.#watching = true;
    for (const serial of this.#pending.keys()) {
      await this.#sleep(this.timeoutMs / 4);
      if (this.#pending.has(serial)) await this.flush();
      for (let i = 0; i < 4 && this.#pending.has(serial); i++) {
        await this.#sleep(this.timeoutMs / 4);
      }
      if (this.#pending.has(serial)) await this.flush();
      if (this.#pending.has(serial)) this.#giveUp(serial);
    }
    this.#watching = false;
  }

  #giveUp(serial: number): void {
    const { question, reject } = this.#pending.get(serial)!, error = silence(question.subject);
    if (!question.isOptional) return this.fail(error);
    this.#pending.delete(serial);
    reject(error);
  }

  #sleep(ms: number): Promise<void> {
    this.signal.throwIfAborted();
    return this.#orEnd(new Promise((resolve) => this.#timer = setTimeout(resolve, ms)));
  }

  #orEnd<T>(promise: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const end = (): void => reject(this.signal.reason);
      if (this.signal.aborted) return end();
      this.signal.addEventListener("abort", end);
      promise.then(resolve, reject).finally(() => this.signal.removeEventListener("abort", end));
    });
  }
}

export function isSilence(error: unknown): boolean {
  return error instanceof RelayError && error.code === "timeout";
}

function silence(subject: WireText): RelayError {
  return new RelayError(
    "timeout",
    `JetStream did not answer on ${fromWire(subject)}. Unless the hub is starting or electing a ` +
      "leader, check that JetStream is enabled for this account",
  );
}

/** An error that JetStream answered with, and that may pass. */
export function hubError(doing: string, { error }: Answer): RelayError {
  const cause = `${error?.description} (${error?.err_code})`;
  return new RelayError("server_error", `The hub refused ${doing}: ${cause}`);
}
