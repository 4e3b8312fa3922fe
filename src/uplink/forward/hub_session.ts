import { RelayError } from "../../protocol/errors.ts";
import type { MessageView } from "../../protocol/message_view.ts";
import { fromWire, utf8Decoder, type WireText } from "../../protocol/text.ts";
import type { HubLink } from "../link/types.ts";

/** A way to the hub: the leaf link for a relay, and a client's connection for `skerry unpack`. */
export type Line = Pick<HubLink, "maxPayload" | "send" | "room" | "flush" | "openInbox">;

/** What every answer from JetStream may hold. */
export interface Answer {
  error?: { err_code?: number; description?: string };
}

interface Question<A> {
  readonly subject: WireText;
  readonly payload: string | Uint8Array;
  readonly headers?: Uint8Array;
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
  readonly #line: Line;
  readonly #timeoutMs: number;
  readonly #inbox: ReturnType<Line["openInbox"]>;
  readonly #pending = new Map<number, Pending>();
  readonly #ended = new AbortController();
  #serial = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #watching = false;

  constructor(line: Line, timeoutMs: number) {
    this.#line = line;
    this.#timeoutMs = timeoutMs;
    this.#inbox = line.openInbox((message) => this.#receive(message));
  }

  get maxPayload(): number {
    this.signal.throwIfAborted();
    return this.#line.maxPayload;
  }

  /** Aborts with the reason for the session's end. */
  get signal(): AbortSignal {
    return this.#ended.signal;
  }

  /** Resolves once the question is on its way, or with the reason why it can never be. */
  async post<A>(
    question: Question<A>,
  ): Promise<{ answer: Promise<A> } | "forbidden" | "too_large"> {
    const serial = ++this.#serial, { subject, payload, headers } = question;
    const reply = `${this.#inbox.prefix}${serial.toString(36)}` as WireText;
    while (true) {
      this.signal.throwIfAborted();
      const outcome = this.#line.send(subject, payload, { reply, headers });
      if (outcome === "sent") break;
      if (outcome === "forbidden" || outcome === "too_large") return outcome;
      if (outcome === "down" || !await this.#orEnd(this.#line.room())) this.fail(linkLost());
    }
    const { promise, resolve, reject } = Promise.withResolvers<A>();
    // The caller may have given up by the time that it fails.
    promise.catch(() => {});
    this.#pending.set(serial, { question, resolve, reject });
    if (!this.#watching) this.#watchForSilence().catch(() => {});
    return { answer: promise };
  }

  /** Calls `$JS.API.<endpoint>`. */
  async call<A extends Answer>(endpoint: string, body?: unknown): Promise<A> {
    const subject = `$JS.API.${endpoint}` as WireText;
    const posted = await this.post<A & { type?: string }>({
      subject,
      payload: body === undefined ? "" : JSON.stringify(body),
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

  #receive(message: MessageView): void {
    const serial = parseInt(message.subject().slice(this.#inbox.prefix.length), 36);
    const pending = this.#pending.get(serial);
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
    for (const [serial, { question }] of this.#pending) {
      await this.#sleep(this.#timeoutMs / 4);
      if (this.#pending.has(serial)) await this.#flush();
      for (let i = 0; i < 4 && this.#pending.has(serial); i++) {
        await this.#sleep(this.#timeoutMs / 4);
      }
      if (this.#pending.has(serial)) await this.#flush();
      if (this.#pending.has(serial)) this.fail(silence(question.subject));
    }
    this.#watching = false;
  }

  async #flush(): Promise<void> {
    if (!await this.#orEnd(this.#line.flush())) this.fail(linkLost());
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
