import type { Block } from "../core/message/block.ts";
import { BlockPool } from "../core/message/block_pool.ts";
import { RelayError } from "../core/message/errors.ts";
import type { WireText } from "../core/message/text.ts";
import { settlesWithin } from "../core/time/waiting.ts";
import { Outbox } from "../io/transport/outbox.ts";
import { resend, salvage } from "./backlog.ts";
import type { Endpoint } from "./dial.ts";
import { PublishEncoder } from "./publish_encoder.ts";
import type { ConnectionListener, PongWaiter, ServerConnection } from "./server_connection.ts";
import { ServerPool } from "./server_pool.ts";
import { checkDelay, type Settings } from "./settings.ts";
import type { ClientStatus, Payload, PublishOptions } from "./types.ts";

const HIGH_MARK_BYTES = 1 << 20;
const FLUSH_TIMEOUT_MS = 10_000;
/** How long the last write of a broken connection gets to tell how many bytes it took. */
const LAST_WRITE_MS = 100;
const READY = Promise.resolve();

export interface SenderListener extends ConnectionListener {
  /** A connection is up, and nothing has been sent on it yet. */
  onConnect(): void;
  /** The connection is gone, and another will be sought. */
  onBreak(cause: RelayError): void;
  /** A request that was waiting to be sent has moved to the new connection. */
  onResend(reply: WireText): void;
  onEnd(cause: RelayError | undefined): void;
}

/** The client's output, which outlasts its connections. While none is up, publishes gather. */
export class ReconnectingSender {
  status: ClientStatus = "reconnecting";
  /** What the latest server announced. */
  maxPayload = 0;
  takesEnvelopes = false;
  outbox: Outbox = new Outbox(new BlockPool());
  readonly encoder: PublishEncoder = new PublishEncoder();
  readonly closed: Promise<RelayError | undefined>;

  readonly #settings: Settings;
  readonly #listener: SenderListener;
  readonly #servers: ServerPool;
  readonly #highMark: number;
  readonly #stop = new AbortController();
  readonly #end = Promise.withResolvers<RelayError | undefined>();
  readonly #waitingFlushes = new Set<PongWaiter>();
  #connection: ServerConnection | undefined;
  #outboxReplaced = Promise.withResolvers<void>();
  #ready: Promise<void> | undefined;
  #accepting = true;
  #unsentBytes = 0;

  constructor(endpoints: readonly Endpoint[], settings: Settings, listener: SenderListener) {
    this.#settings = settings;
    this.#listener = listener;
    this.#servers = new ServerPool(endpoints, settings, listener, this.#stop.signal);
    this.#highMark = Math.min(HIGH_MARK_BYTES, settings.maxPendingBytes / 2);
    this.closed = this.#end.promise;
  }

  async start(): Promise<void> {
    const connection = await this.#servers.connect();
    this.#adopt(connection);
    this.#stayConnected(connection).then((cause) => this.#finish(cause));
  }

  get connection(): ServerConnection | undefined {
    return this.#connection?.isUp ? this.#connection : undefined;
  }

  /** Pending from the high mark until the buffer is down to a quarter of that. */
  get ready(): Promise<void> {
    if (this.#ready) return this.#ready;
    if (this.outbox.pendingBytes < this.#highMark) return READY;
    return this.#ready = this.#awaitLowMark();
  }

  publish(subject: string, data: Payload, options?: PublishOptions): void {
    const { encoder } = this;
    encoder.check(subject, data, options, this.maxPayload);
    this.checkRoom(encoder.frameBytes);
    encoder.put(this.outbox.reserve(encoder.frameBytes), data);
  }

  checkOpen(): void {
    if (!this.#accepting) throw closedError();
  }

  hasRoom(bytes: number): boolean {
    return this.outbox.pendingBytes + bytes <= this.#settings.maxPendingBytes;
  }

  /** Throws unless `bytes` more may be queued. An empty buffer takes any one message. */
  checkRoom(bytes: number): void {
    this.checkOpen();
    const { pendingBytes } = this.outbox;
    if (this.hasRoom(bytes) || pendingBytes === 0) return;
    throw new RelayError(
      "buffer_full",
      `The outgoing buffer is full, with ${pendingBytes} bytes, and the client is ${this.status}. ` +
        "Await client.ready between publishes, or raise maxPendingBytes",
    );
  }

  /** Room for whole frames, for which `checkRoom` has already been asked. */
  reserve(maxBytes: number): Block {
    this.checkOpen();
    return this.outbox.reserve(maxBytes);
  }

  /** Sends a line that only means something to the present connection, if there is one. */
  sendControl(line: string): void {
    if (this.#accepting) this.connection?.outbox.send(line);
  }

  /** Resolves once a transport has taken all that is pending now. */
  async sent(): Promise<void> {
    if (!await this.#taken(0)) throw (await this.closed) ?? closedError();
  }

  flush(timeoutMs: number = FLUSH_TIMEOUT_MS): Promise<void> {
    return new Promise((resolve, reject) => {
      checkDelay("timeoutMs", timeoutMs);
      this.checkOpen();
      const waiter: PongWaiter = (error) => {
        clearTimeout(timer);
        this.#waitingFlushes.delete(waiter);
        if (error) reject(error);
        else resolve();
      };
      const timer = setTimeout(() => {
        const message = `No server confirmed the flush within ${timeoutMs} ms. Check the link`;
        waiter(new RelayError("timeout", message));
      }, timeoutMs);
      if (this.connection) this.connection.ping(waiter);
      else this.#waitingFlushes.add(waiter);
    });
  }

  /** Gives an error that belongs to no call to the user, whose listener may itself throw. */
  report(error: RelayError, onError: (error: RelayError) => void = this.#settings.onError): void {
    try {
      onError(error);
    } catch (thrown) {
      console.error(thrown);
    }
  }

  /** Takes no more output, tries to send the rest until `deadline`, and ends. */
  async close(deadline: number): Promise<RelayError | undefined> {
    this.#accepting = false;
    const timeLeft = (): number => Math.max(0, deadline - performance.now());
    const sent = await settlesWithin(this.#taken(0), timeLeft());
    if (!sent) this.#unsentBytes = this.outbox.pendingBytes;
    this.#stop.abort();
    // Closing with unread input would reset the server, which could lose what it has not read.
    if (sent && this.connection) await settlesWithin(this.connection.hangUp(), timeLeft());
    this.connection?.destroy(closedError());
    return await this.closed;
  }

  /** Resolves when the sender is over, with the cause unless it was asked to stop. */
  async #stayConnected(connection: ServerConnection): Promise<RelayError | undefined> {
    const stop = this.#stop.signal;
    while (true) {
      const cause = await connection.ended, { reconnect } = this.#settings;
      if (reconnect && !stop.aborted) {
        this.#listener.onBreak(cause);
        this.#announce("reconnecting", cause);
      }
      await settlesWithin(connection.outbox.taken(), LAST_WRITE_MS);
      this.#replaceOutbox(salvage(connection.outbox));
      if (stop.aborted) return;
      if (!reconnect) return cause;
      try {
        connection = await this.#servers.reconnect((error) => {
          if (error.code === "auth_failed") this.report(error);
        });
      } catch (error) {
        return stop.aborted ? undefined : error as RelayError;
      }
      this.#adopt(connection);
      if (stop.aborted) connection.destroy(closedError());
      else this.#announce("connected");
    }
  }

  #adopt(connection: ServerConnection): void {
    const backlog = this.outbox;
    this.#connection = connection;
    this.status = "connected";
    this.maxPayload = connection.maxPayload;
    this.takesEnvelopes = connection.takesEnvelopes;
    this.#replaceOutbox(connection.outbox);
    this.#listener.onConnect();
    const failures = resend(backlog, connection, (reply) => this.#listener.onResend(reply));
    // Only now, as a listener may publish, and that must come after the backlog.
    for (const error of failures) this.report(error);
    for (const waiter of this.#waitingFlushes) connection.ping(waiter);
    this.#waitingFlushes.clear();
  }

  #finish(cause: RelayError | undefined): void {
    this.#accepting = false;
    this.#unsentBytes ||= this.outbox.pendingBytes;
    if (this.#unsentBytes > 0) {
      const message = `The client closed with ${this.#unsentBytes} bytes of messages unsent. ` +
        (cause?.message ?? "No server took them within closeTimeoutMs");
      cause = new RelayError("connection_lost", message, { cause });
    }
    this.status = "closed";
    this.outbox.discard();
    this.#outboxReplaced.resolve();
    for (const waiter of this.#waitingFlushes) waiter(cause ?? closedError());
    this.#listener.onEnd(cause);
    this.#announce("closed", cause);
    this.#end.resolve(cause);
  }

  #replaceOutbox(outbox: Outbox): void {
    this.outbox = outbox;
    this.#outboxReplaced.resolve();
    this.#outboxReplaced = Promise.withResolvers();
  }

  /** Like `Outbox.taken`, across connections: false means that it ended with bytes unsent. */
  async #taken(leftBytes: number): Promise<boolean> {
    while (this.status !== "closed") {
      const replaced = this.#outboxReplaced.promise;
      if (await this.outbox.taken(leftBytes)) return true;
      await replaced;
    }
    return this.#unsentBytes === 0;
  }

  async #awaitLowMark(): Promise<void> {
    do await this.#taken(this.#highMark / 4); while (this.outbox.pendingBytes >= this.#highMark);
    this.#ready = undefined;
  }

  #announce(status: ClientStatus, cause?: RelayError): void {
    this.status = status;
    try {
      this.#settings.onStatus(status, cause);
    } catch (error) {
      this.report(new RelayError("handler_failed", "onStatus threw", { cause: error }));
    }
  }
}

export function closedError(): RelayError {
  return new RelayError("closed", "The client is closed. Connect a new one");
}
