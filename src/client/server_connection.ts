import { ENVELOPE_VERSION } from "../core/message/batch/format.ts";
import { BlockPool } from "../core/message/block_pool.ts";
import { describe, ProtocolError, RelayError } from "../core/message/errors.ts";
import type { MessageView } from "../core/message/message_view.ts";
import { fromWire, printable, toWire, type WireText } from "../core/message/text.ts";
import { yieldToEventLoop } from "../core/time/waiting.ts";
import { Outbox } from "../io/transport/outbox.ts";
import { ReadLoop } from "../io/transport/read_loop.ts";
import { closeQuietly, type Socket } from "../io/transport/socket.ts";
import { SERVER_LIMITS } from "../protocols/nats/dialing/dial.ts";
import { loginFields } from "../protocols/nats/dialing/login.ts";
import { FROM_SERVER } from "../protocols/nats/wire/dialect.ts";
import {
  type ConnectRequest,
  parseJsonArgument,
  VERSION,
} from "../protocols/nats/wire/handshake.ts";
import { type FrameHandler, Parser } from "../protocols/nats/wire/parser.ts";
import { cannotConnect, type Endpoint } from "./dial.ts";
import type { Settings } from "./settings.ts";

const MIN_BLOCK_BYTES = 16 << 10;

/** After these the server goes on. After any other -ERR it hangs up. */
const MILD_ERRORS =
  /^(permissions violation|invalid (\w+ )?(subject|batch)|maximum subscriptions)/i;

/** Called once: with nothing when the PONG comes, or with the reason why it never will. */
export type PongWaiter = (error?: RelayError) => void;

export interface ConnectionListener {
  /** `message` is borrowed. */
  onMessage(message: MessageView): void;
  /** The text of an -ERR that leaves the connection up. */
  onRefusal(text: string): void;
}

/** One socket to one server, from the handshake until it breaks. */
export class ServerConnection implements FrameHandler {
  readonly outbox: Outbox;
  /** Resolves with the cause, once the socket is closed. */
  readonly ended: Promise<RelayError>;
  /** Resolves once the server has accepted CONNECT. */
  readonly accepted: Promise<void>;
  maxPayload = 0;
  takesEnvelopes = false;

  readonly #socket: Socket;
  readonly #endpoint: Endpoint;
  readonly #settings: Settings;
  readonly #listener: ConnectionListener;
  readonly #input = new ReadLoop(new Parser(FROM_SERVER, SERVER_LIMITS, this));
  readonly #handshake = Promise.withResolvers<void>();
  readonly #pongWaiters: PongWaiter[] = [];
  #greeted = false;
  #cause: RelayError | undefined;
  #pingTimer: ReturnType<typeof setInterval> | undefined;
  #pingsOut = 0;
  /** How things stood at the last keep-alive ping, and where that ping lies in the output. */
  #last = { receivedBytes: 0, sentBytes: 0, position: 0 };

  constructor(
    socket: Socket,
    endpoint: Endpoint,
    settings: Settings,
    listener: ConnectionListener,
  ) {
    this.#socket = socket;
    this.#endpoint = endpoint;
    this.#settings = settings;
    this.#listener = listener;
    // A pool of its own, as a write that outlives the connection must not see its block reused.
    this.outbox = new Outbox(new BlockPool(), socket, {
      minBlockBytes: MIN_BLOCK_BYTES,
      isPatient: true,
    });
    this.accepted = this.#handshake.promise;
    this.ended = this.#input.run(socket, (error) => this.#onBadInput(error)).then(
      () => this.destroy(this.#lost("the server closed it")),
      (error) => this.destroy(this.#lost(describe(error), error)),
    );
  }

  get isUp(): boolean {
    return this.#cause === undefined;
  }

  onMessage(message: MessageView): void {
    this.#listener.onMessage(message);
  }

  onControl(op: string, argument: WireText): void {
    if (op === "PING") this.#onPing();
    else if (op === "PONG") this.#pongWaiters.shift()?.();
    else if (op === "INFO") this.#onInfo(parseJsonArgument(op, argument));
    else if (op === "-ERR") this.#onError(fromWire(argument).replace(/^'|'$/g, ""));
  }

  ping(waiter: PongWaiter): void {
    if (this.#cause) return waiter(this.#cause);
    this.#pongWaiters.push(waiter);
    this.outbox.send("PING\r\n");
  }

  /** Pauses reading for one turn of the event loop, in which consumers can catch up. */
  breathe(): void {
    this.#input.hold(yieldToEventLoop());
  }

  /** Resolves when the server has read all that was sent, and has hung up in turn. */
  async hangUp(): Promise<void> {
    clearInterval(this.#pingTimer);
    await this.#socket.closeWrite().catch(() => {});
    await this.ended;
  }

  /** Closes the socket now, and returns the first cause that was given. */
  destroy(cause: RelayError): RelayError {
    if (this.#cause) return this.#cause;
    this.#cause = cause;
    clearInterval(this.#pingTimer);
    this.#input.discardInput();
    closeQuietly(this.#socket);
    this.#handshake.reject(cause);
    for (const waiter of this.#pongWaiters.splice(0)) waiter(cause);
    return cause;
  }

  #onInfo(info: Record<string, unknown>): void {
    if (typeof info.max_payload === "number") this.maxPayload = info.max_payload;
    if (this.#greeted) return;
    this.#greeted = true;
    if (info.tls_required && !this.#endpoint.settlesTls) {
      return this.#refuse("it requires TLS. Use tls://");
    }
    if (!info.headers || !(this.maxPayload > 0)) {
      return this.#refuse("it is not a NATS server of version 2.2 or later");
    }
    this.takesEnvelopes = Number(info.skerry_envelope) >= ENVELOPE_VERSION;
    const request: ConnectRequest = {
      verbose: false,
      pedantic: false,
      protocol: 1,
      headers: true,
      no_responders: true,
      echo: this.#settings.echo,
      name: this.#settings.name,
      lang: "skerry",
      version: VERSION,
      ...loginFields(this.#settings, info.nonce),
      skerry_envelope: this.takesEnvelopes ? ENVELOPE_VERSION : undefined,
    };
    this.outbox.send(toWire(`CONNECT ${JSON.stringify(request)}\r\n`));
    this.ping((error) => {
      if (error) return;
      this.#pingTimer = setInterval(() => this.#keepAlive(), this.#settings.pingIntervalMs);
      this.#handshake.resolve();
    });
  }

  #onPing(): void {
    // A server that pings but never reads must not make the buffer grow for ever.
    if (this.outbox.pendingBytes < 2 * this.#settings.maxPendingBytes) this.outbox.send("PONG\r\n");
  }

  #onError(text: string): void {
    if (MILD_ERRORS.test(text)) return this.#listener.onRefusal(text);
    const said = `it said "${printable(text)}"`;
    const isLogin = /auth(orization|entication) (violation|expired|revoked)/i.test(text);
    const message = `${this.#endpoint.name} refused the credentials: ${said}. ` +
      "Check the token, the nkey, the .creds file, or the user and password";
    this.destroy(isLogin ? new RelayError("auth_failed", message) : this.#lost(said));
  }

  #keepAlive(): void {
    const { receivedBytes } = this.#input, { sentBytes, pendingBytes } = this.outbox;
    const last = this.#last;
    // On a slow connection a ping waits behind the backlog, and then progress is the sign of life.
    const crawling = sentBytes < last.position && sentBytes > last.sentBytes;
    if (receivedBytes > last.receivedBytes || crawling) this.#pingsOut = 0;
    this.#last = { receivedBytes, sentBytes, position: sentBytes + pendingBytes };
    if (this.#pingsOut++ < this.#settings.maxPingsOut) this.ping(() => {});
    else this.destroy(this.#lost("it answers no pings"));
  }

  #onBadInput(error: unknown): void {
    const code = error instanceof ProtocolError ? "protocol_error" : "connection_lost";
    const message = `Cannot read what ${this.#endpoint.name} sent: ${describe(error)}`;
    this.destroy(new RelayError(code, message, { cause: error }));
  }

  #refuse(why: string): void {
    this.destroy(cannotConnect(this.#endpoint, why));
  }

  #lost(why: string, cause?: unknown): RelayError {
    const message = `Lost the connection to ${this.#endpoint.name}: ${why}`;
    return new RelayError("connection_lost", message, { cause });
  }
}
