import { ANYONE, type User } from "../../core/broker/auth.ts";
import type { Consumer, Lag } from "../../core/broker/backpressure.ts";
import { MIN_CLAIMED_BYTES, type Sender } from "../../core/broker/input_budget.ts";
import { Traffic } from "../../core/broker/settings.ts";
import type { LogFields } from "../../core/logger.ts";
import { describe, NotAuthorized, ProtocolError } from "../../core/message/errors.ts";
import type { MessageView } from "../../core/message/message_view.ts";
import { fromWire, type WireText } from "../../core/message/text.ts";
import { INTERNAL, type Origin } from "../../core/registry/subscriber.ts";
import { settlesWithin } from "../../core/time/waiting.ts";
import { Moment } from "../../io/storage/clock.ts";
import { Outbox } from "../../io/transport/outbox.ts";
import { ReadLoop } from "../../io/transport/read_loop.ts";
import { closeQuietly, type Socket } from "../../io/transport/socket.ts";
import type { ClientSubscription } from "./client_subscription.ts";
import { logIn } from "./login.ts";
import { publish } from "./publishing.ts";
import type { Greeting, Server } from "./server.ts";
import { SubscriptionTable } from "./subscription_table.ts";
import { deliveryOverhead, putDelivery, putDeliveryLine } from "./wire/delivery.ts";
import { FROM_CLIENT } from "./wire/dialect.ts";
import { type ConnectRequest, parseConnect, parseJsonArgument } from "./wire/handshake.ts";
import { type FrameHandler, Parser } from "./wire/parser.ts";

/** How long a closing connection may take to accept its last bytes, and then to hang up. */
const FLUSH_MS = 5000, LINGER_MS = 250;

/** Where a connection comes from. */
export interface Peer {
  readonly transport: "tcp" | "tls" | "ws" | "wss" | "local";
  readonly hostname: string;
  readonly port: number;
  /** Whether its listener admits only those who show a client certificate. */
  readonly needsCertificate?: boolean;
}

/** One client, from its INFO to its last byte. */
export class Connection implements FrameHandler, Origin, Consumer, Sender {
  readonly server: Server;
  readonly greeting: Greeting;
  readonly started: Moment = new Moment();
  readonly input: ReadLoop;
  readonly outbox: Outbox;
  readonly subscriptions: SubscriptionTable = new SubscriptionTable(this);
  readonly traffic: Traffic = new Traffic();
  lag: Lag | undefined = undefined;
  /** The last burst that listed it. */
  burstRound = 0;
  onAdmitted: (() => void) | undefined = undefined;

  // What its CONNECT said. Until then, the protocol's defaults hold.
  request: ConnectRequest | undefined = undefined;
  user: User = ANYONE;
  verbose = true;
  pedantic = true;
  echo = true;
  takesHeaders = false;
  takesEnvelopes = false;
  wantsNoResponders = false;

  readonly #socket: Socket;
  readonly #parser: Parser;
  readonly #inputEnded: Promise<void>;
  #admitted = false;
  #closing = false;
  /** Made only for those who ask. */
  #closed: AbortController | undefined;
  #hasClaim = false;
  #connectTimer: ReturnType<typeof setTimeout> | undefined;
  #pingsOut = 0;
  #receivedAtLastPing = 0;

  constructor(server: Server, socket: Socket, greeting: Greeting) {
    this.server = server;
    this.greeting = greeting;
    this.#socket = socket;
    this.outbox = new Outbox(server.backpressure.pool, socket);
    server.backpressure.consumers.add(this);
    this.#connectTimer = setTimeout(() => this.#timeOut(), server.limits.connectTimeoutMs);
    this.#parser = new Parser(FROM_CLIENT, server.limits, this);
    this.#parser.connectOnly = server.usersFor(greeting) !== undefined;
    this.input = new ReadLoop(this.#parser);
    this.#inputEnded = this.input.run(socket, (error) => this.fail(error)).then(
      () => this.close(),
      // A broken socket is no news, but a broken WebSocket frame is the client's mistake.
      (error) => error instanceof ProtocolError && !this.#closing ? this.fail(error) : this.close(),
    );
  }

  get isAdmitted(): boolean {
    return this.#admitted;
  }

  get logFields(): LogFields {
    const { id, peer } = this.greeting;
    return { cid: id, address: peer.hostname, name: this.request?.name, user: this.user.name };
  }

  onMessage(message: MessageView): void {
    if (!this.#admitted) this.#admitWithoutConnect();
    publish(this, message);
  }

  onControl(op: string, argument: WireText): void {
    this.server.burst.end(this);
    // Its own messages may just have cut it off, and nothing would end a new subscription.
    if (this.#closing) return;
    if (op === "CONNECT") return logIn(this, parseConnect(argument));
    if (!this.#admitted) this.#admitWithoutConnect();
    if (op === "PING") this.#sendLine("PONG\r\n");
    else if (op === "-ERR") this.close();
    else if (op === "INFO") parseJsonArgument(op, argument);
    else if (op === "SUB") this.subscriptions.onSub(argument);
    else if (op === "UNSUB") this.subscriptions.onUnsub(argument);
  }

  onCutMessage(bytes: number): void {
    if (bytes < MIN_CLAIMED_BYTES || this.#hasClaim) return;
    this.#hasClaim = true;
    const admitted = this.server.inputBudget.claim(this, bytes);
    if (admitted) this.hold(admitted);
  }

  onCutFrameDone(): void {
    if (!this.#hasClaim) return;
    this.#hasClaim = false;
    this.server.inputBudget.release(this);
  }

  onFed(): void {
    this.server.burst.end(this);
  }

  /** Lets it in as `user`, or changes whom it acts as. */
  become(user: User): void {
    this.stopConnectTimer();
    this.#parser.connectOnly = false;
    this.#admitted = true;
    this.user = user;
    this.subscriptions.removeForbidden();
    this.onAdmitted?.();
  }

  stopConnectTimer(): void {
    clearTimeout(this.#connectTimer);
    this.#connectTimer = undefined;
  }

  hold(released: Promise<void>): void {
    this.input.hold(released);
  }

  /** Leaves the message that it is handling unread until `released` settles. */
  putBack(released: Promise<void>): void {
    this.#parser.putBack();
    this.hold(released);
  }

  stepThrough(step: () => boolean): Promise<void> | undefined {
    return this.input.stepThrough(step);
  }

  answer(message: MessageView): boolean {
    const own = this.subscriptions.matching(message);
    // With no inbox of its own there, it may have meant the answer for another connection. But a
    // reply subject must not make the relay publish where the client itself may not.
    const isPrivate = own.some((subscription) => !subscription.isCatchAll) ||
      this.user.publish?.passesMessage(message) === false;
    if (isPrivate) this.tell(message, own);
    return isPrivate;
  }

  /** Delivers the relay's own `message` to this connection alone. */
  tell(
    message: MessageView,
    subscriptions: readonly ClientSubscription[] = this.subscriptions.matching(message),
  ): void {
    for (const each of subscriptions) if (each.topic) each.deliver(message, INTERNAL);
  }

  get closed(): AbortSignal {
    return this.#closing ? AbortSignal.abort() : (this.#closed ??= new AbortController()).signal;
  }

  roomForAnswer(): Promise<unknown> {
    return this.outbox.taken(this.server.backpressure.restingBytes);
  }

  maySee(subject: WireText): boolean {
    return this.user.subscribe?.passes(subject) ?? true;
  }

  accepts(message: MessageView, origin: Origin): boolean {
    return (origin !== this || this.echo) && (this.user.subscribe?.passesMessage(message) ?? true);
  }

  sendMessage(message: MessageView, sid: WireText, origin: Origin): void {
    const { outbox } = this, { backpressure } = this.server;
    const overhead = deliveryOverhead(message, sid);
    if (backpressure.shouldShare(message)) {
      const line = outbox.reserveExactly(overhead);
      const bodyStart = putDeliveryLine(line, message, sid, this.takesHeaders);
      outbox.share(backpressure.sharedBody(message, bodyStart));
    } else {
      putDelivery(outbox.reserve(overhead + message.size), message, sid, this.takesHeaders);
    }
    this.countSent(1, message.size, origin);
  }

  /** Call after writing messages to its outbox. It may hold `origin`, or cut this one off. */
  countSent(messages: number, bytes: number, origin: Origin): void {
    this.traffic.outMsgs += messages;
    this.traffic.outBytes += bytes;
    this.server.backpressure.check(this, origin);
  }

  acknowledge(): void {
    if (this.verbose) this.#sendLine("+OK\r\n");
  }

  /** `text` is wire text with no line break. */
  sendError(text: string): void {
    this.#sendLine(`-ERR '${text}'\r\n`);
  }

  /** Reports a permission violation, which does not end the connection. */
  refuse(violation: string): void {
    const cause = fromWire(violation as WireText);
    this.server.counters.permissionViolations++;
    this.server.logger.warn("Refused what a user may not do", { ...this.logFields, cause });
    this.sendError(violation);
  }

  /** Called once per ping interval. Any input is a sign of life, not only a PONG. */
  ping(): void {
    const { receivedBytes, isHeld } = this.input;
    if (receivedBytes > this.#receivedAtLastPing || isHeld) this.#pingsOut = 0;
    this.#receivedAtLastPing = receivedBytes;
    if (!this.#admitted) return;
    if (this.#pingsOut++ < this.server.limits.maxPingsOut) return this.#sendLine("PING\r\n");
    this.#dropAsStale("Dropped a client that answers no pings");
  }

  dropAsStalled(): void {
    this.#dropAsStale("Dropped a client that stalled in a large message while others waited");
  }

  #dropAsStale(why: string): void {
    this.server.counters.staleConnections++;
    this.server.logger.warn(why, this.logFields);
    this.close("Stale Connection");
  }

  cutOff(limit: "maxPending" | "maxTotalPending"): void {
    const { outbox } = this, { counters, logger } = this.server, { pendingBytes } = outbox;
    this.server.onCutOff(this);
    logger.warn("Cut off a slow consumer", { ...this.logFields, pendingBytes, limit });
    this.server.backpressure.consumers.delete(this);
    outbox.dropBacklog();
    counters.droppedBytes += pendingBytes - outbox.pendingBytes;
    this.close("Slow Consumer");
  }

  /** Closes it over something that was thrown while its input was handled. */
  fail(error: unknown): void {
    const { counters, logger } = this.server, cause = describe(error);
    if (error instanceof NotAuthorized) {
      counters.authFailures++;
      logger.warn("Refused a client with wrong or missing credentials", this.logFields);
      this.close(cause);
    } else if (error instanceof ProtocolError) {
      counters.protocolErrors++;
      logger.warn("Closed a client that broke the protocol", { ...this.logFields, cause });
      this.close(cause);
    } else {
      logger.error("Closed a client after an internal error", { ...this.logFields, cause });
      this.close("Internal Error");
    }
  }

  stopInput(): void {
    this.input.discardInput();
    this.onCutFrameDone();
  }

  /** Stops acting on input at once, and hangs up when what is pending, and `error`, are sent. */
  close(error?: string): void {
    if (this.#closing) return;
    this.#closing = true;
    this.stopConnectTimer();
    this.stopInput();
    this.server.onClosed?.(this, error);
    this.subscriptions.clear();
    this.#closed?.abort();
    if (error) this.outbox.send(`-ERR '${error}'\r\n`);
    this.server.onClosing(this, this.#hangUp());
  }

  async #hangUp(): Promise<void> {
    const { outbox } = this, { counters, logger } = this.server;
    const flushed = await settlesWithin(outbox.taken(), FLUSH_MS);
    if (flushed) {
      await settlesWithin(this.#socket.closeWrite().then(() => this.#inputEnded), LINGER_MS);
    } else {
      const fields = { ...this.logFields, pendingBytes: outbox.pendingBytes };
      logger.warn("Closed a connection that did not take its last bytes", fields);
    }
    closeQuietly(this.#socket);
    counters.droppedBytes += outbox.pendingBytes;
    outbox.discard();
    this.server.backpressure.consumers.delete(this);
    await this.#inputEnded;
  }

  #sendLine(line: string): void {
    if (this.#closing) return;
    this.outbox.send(line);
    this.server.backpressure.check(this, this);
  }

  /** With no auth, CONNECT is optional and any operation will do. */
  #admitWithoutConnect(): void {
    if (this.server.usersFor(this.greeting)) throw new NotAuthorized();
    this.become(ANYONE);
  }

  #timeOut(): void {
    this.server.counters.refusedConnections++;
    this.close(this.#parser.connectOnly ? "Authentication Timeout" : "Connect Timeout");
  }
}
