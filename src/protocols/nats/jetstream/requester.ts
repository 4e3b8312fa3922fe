import { RelayError } from "../../../core/message/errors.ts";
import type { MessageView } from "../../../core/message/message_view.ts";
import { fromWire, toWire, utf8Decoder, type WireText } from "../../../core/message/text.ts";
import { pause } from "../../../core/time/waiting.ts";
import type { Answer, JetStreamApi } from "./api.ts";

type Sent = "sent" | "forbidden" | "too_large";

/** A way to the hub: the leaf link for a relay, and a client's connection for `skerry unpack`. */
export interface HubTransport {
  readonly maxPayload: number;
  /** "busy" asks for `room()` first. */
  send(
    subject: WireText,
    payload: string | Uint8Array,
    options?: { reply?: WireText; headers?: Uint8Array },
  ): Sent | "busy" | "down";
  /** This and `flush` resolve false if the way is down. */
  room(): Promise<boolean>;
  flush(): Promise<boolean>;
  /** One more token after the prefix makes a reply subject. */
  openInbox(onMessage: (message: MessageView) => void): { prefix: WireText; close(): void };
  hasInterest?(subject: WireText): boolean;
}

interface Outgoing {
  readonly subject: WireText;
  readonly payload: string | Uint8Array;
  readonly headers?: Uint8Array;
  /** For a message that is told, and answered at some other inbox. */
  readonly reply?: WireText;
}

interface Question<A> extends Outgoing {
  /** Silence then fails this question alone, and the others go on. */
  readonly isOptional?: boolean;
  /** Any subscriber at the hub may reply. This tells the real answer from theirs. */
  readonly accepts: (answer: A) => boolean;
}

/** Waits for the answer to one message. */
export interface Asker<A> extends Omit<Question<A>, "payload" | "headers"> {
  resolve(answer: A): void;
  reject(error: unknown): void;
}

export function linkLost(): RelayError {
  return new RelayError("connection_lost", "The link to the hub is down");
}

/**
 * Questions to the hub, until the first one that fails. From then on it sends nothing, since
 * whatever went after a lost message would be stored ahead of it.
 */
export class JetStreamRequester implements JetStreamApi, Disposable {
  readonly transport: HubTransport;
  readonly timeoutMs: number;
  /** What the API's subjects begin with. */
  readonly api: string;
  readonly #inbox: ReturnType<HubTransport["openInbox"]>;
  /** By serial, from `#firstSerial` on. A busy Map would keep making tables that outlive a scavenge. */
  readonly #pending: (Asker<never> | undefined)[] = [];
  readonly #ended = new AbortController();
  #firstSerial = 1;
  #nextSerial = 1;
  #unanswered = 0;
  #watching = false;

  constructor(transport: HubTransport, timeoutMs: number, api: string = "$JS.API") {
    this.api = api;
    this.transport = transport;
    this.timeoutMs = timeoutMs;
    this.#inbox = transport.openInbox((message) => this.#receive(message));
  }

  get maxPayload(): number {
    this.signal.throwIfAborted();
    return this.transport.maxPayload;
  }

  /** Aborts with the reason for its end. */
  get signal(): AbortSignal {
    return this.#ended.signal;
  }

  /** Resolves once the message is on its way, or with the reason why it can never be. */
  async tell(message: Outgoing): Promise<Sent> {
    while (true) {
      const outcome = this.#send(message, message.reply);
      if (outcome !== "busy") return outcome;
      await this.room();
    }
  }

  /** The same for a message that is to be answered. */
  async post<A>(
    question: Question<A>,
  ): Promise<{ answer: Promise<A> } | "forbidden" | "too_large"> {
    const { promise, resolve, reject } = Promise.withResolvers<A>();
    // The caller may have given up by the time that it fails.
    promise.catch(() => {});
    while (true) {
      const outcome = this.ask(question, { ...question, resolve, reject });
      if (outcome !== "busy") return outcome === "sent" ? { answer: promise } : outcome;
      await this.room();
    }
  }

  /** One try at `post`, or without an `asker` at `tell`. "busy" asks for `room()` first. */
  ask<A>(message: Outgoing, asker?: Asker<A>): Sent | "busy" {
    if (!asker) return this.#send(message);
    const reply = `${this.#inbox.prefix}${this.#nextSerial.toString(36)}` as WireText;
    const outcome = this.#send(message, reply);
    if (outcome !== "sent") return outcome;
    if (this.#unanswered++ === 0) this.#firstSerial = this.#nextSerial;
    this.#pending[this.#nextSerial++ - this.#firstSerial] = asker;
    if (!this.#watching) this.#watchForSilence().catch(() => {});
    return outcome;
  }

  async request(
    endpoint: string,
    body?: object,
    options?: { isOptional: boolean },
  ): Promise<Answer> {
    const subject = `${toWire(this.api)}.${endpoint}` as WireText;
    const posted = await this.post<Answer & { type?: string }>({
      subject,
      payload: body === undefined ? "" : JSON.stringify(body),
      ...options,
      accepts: ({ type }) => String(type).startsWith("io.nats.jetstream."),
    });
    if (typeof posted === "object") return posted.answer;
    throw forbidden(subject);
  }

  fail(reason: unknown): void {
    if (this.signal.aborted) return;
    this.#ended.abort(reason);
    this.#inbox.close();
    for (const asker of this.#pending.splice(0)) asker?.reject(reason);
    this.#unanswered = 0;
  }

  [Symbol.dispose](): void {
    this.fail(new RelayError("closed", "Forwarding has stopped"));
  }

  /** Resolves once the hub has read all that was sent. */
  async flush(): Promise<void> {
    if (!await this.#orEnd(this.transport.flush())) this.fail(linkLost());
  }

  #send({ subject, payload, headers }: Outgoing, reply?: WireText): Sent | "busy" {
    this.signal.throwIfAborted();
    const outcome = this.transport.send(subject, payload, {
      reply,
      headers: headers?.length ? headers : undefined,
    });
    if (outcome !== "down") return outcome;
    this.fail(linkLost());
    throw this.signal.reason;
  }

  async room(): Promise<void> {
    if (!await this.#orEnd(this.transport.room())) this.fail(linkLost());
  }

  #askerOf(serial: number): Asker<never> | undefined {
    return serial >= this.#firstSerial ? this.#pending[serial - this.#firstSerial] : undefined;
  }

  #forget(serial: number): void {
    this.#pending[serial - this.#firstSerial] = undefined;
    this.#unanswered--;
  }

  #receive(message: MessageView): void {
    const serial = parseInt(message.subject().slice(this.#inbox.prefix.length), 36);
    const pending = this.#askerOf(serial);
    // A client cannot see the hub's interest, but is told at once when there is no responder.
    const hasNoResponder = !this.transport.hasInterest && message.payload().length === 0;
    if (hasNoResponder && pending?.isOptional) return this.#giveUp(serial);
    let answer: unknown;
    try {
      answer = JSON.parse(utf8Decoder.decode(message.payload()));
      if (!pending?.accepts(answer as never)) return;
    } catch {
      return; // Not JetStream's, whose answer is still to come.
    }
    this.#forget(serial);
    pending.resolve(answer as never);
  }

  /**
   * A slow link must not pass for a silent hub. So the clock starts when a round trip shows that
   * the question has arrived, and a second one brings home any answer that is still on its way.
   */
  async #watchForSilence(): Promise<void> {
    this.#watching = true;
    while (this.#unanswered > 0) {
      const serial = this.#firstSerial + this.#pending.findIndex(Boolean);
      await this.#sleep(this.timeoutMs / 4);
      if (this.#askerOf(serial)) await this.flush();
      for (let i = 0; i < 4 && this.#askerOf(serial); i++) {
        await this.#sleep(this.timeoutMs / 4);
      }
      if (this.#askerOf(serial)) await this.flush();
      if (this.#askerOf(serial)) this.#giveUp(serial);
    }
    this.#watching = false;
  }

  #giveUp(serial: number): void {
    const asker = this.#askerOf(serial)!, error = silence(asker.subject);
    if (!asker.isOptional) return this.fail(error);
    this.#forget(serial);
    asker.reject(error);
  }

  async #sleep(ms: number): Promise<void> {
    await pause(ms, this.signal);
    this.signal.throwIfAborted();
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

export function forbidden(subject: WireText): RelayError {
  return new RelayError(
    "permission_denied",
    `The hub does not take requests on ${fromWire(subject)}. Let this user publish there`,
  );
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
