import type { Broker } from "../../core/broker/broker.ts";
import { Connection, type Peer, type Roster } from "../../core/broker/connection.ts";
import { ANYONE, type User } from "../../core/broker/users.ts";
import { ENVELOPE_VERSION } from "../../core/message/batch/format.ts";
import { NotAuthorized, ProtocolError, type RelayError } from "../../core/message/errors.ts";
import type { MessageList } from "../../core/message/message_list.ts";
import { composeMessage, type MessageView } from "../../core/message/message_view.ts";
import { isValidFilter } from "../../core/message/subject.ts";
import { NO_TEXT, utf8Encoder, type WireText } from "../../core/message/text.ts";
import { Moment } from "../../io/storage/clock.ts";
import { hangUp } from "../../io/transport/hang_up.ts";
import { Outbox } from "../../io/transport/outbox.ts";
import { ReadLoop } from "../../io/transport/read_loop.ts";
import type { Socket } from "../../io/transport/socket.ts";
import { NatsSubscription } from "./subscription.ts";
import { FROM_CLIENT } from "./wire/dialect.ts";
import { type ConnectRequest, parseConnect, parseJsonArgument } from "./wire/handshake.ts";
import { verifyNonce } from "./wire/nkey.ts";
import { type FrameHandler, Parser } from "./wire/parser.ts";
import { encodeRefusal } from "./wire/refusal.ts";

const NO_RESPONDERS = utf8Encoder.encode("NATS/1.0 503\r\n\r\n");
const CREDENTIALS = ["auth_token", "user", "pass", "nkey", "sig", "jwt"] as const;

export interface NatsPeer extends Peer {
  /** What it must sign to log in with an nkey. */
  readonly nonce?: string;
}

/** Turns one NATS client's frames into calls of the broker, and the outcomes into frames. */
export class NatsConnection extends Connection implements FrameHandler {
  declare readonly peer: NatsPeer;
  readonly started: Moment = new Moment();
  readonly input: ReadLoop;
  readonly outbox: Outbox;

  // What its CONNECT said. Until then, the protocol's defaults hold.
  about: ConnectRequest | undefined = undefined;
  echo = true;
  takesHeaders = false;
  takesEnvelopes = false;
  /** Its `verbose`. */
  isToldOfEach = true;

  readonly #socket: Socket;
  readonly #parser: Parser;
  #pingsOut = 0;
  #receivedAtLastPing = 0;

  constructor(broker: Broker, roster: Roster, socket: Socket, peer: NatsPeer) {
    super(broker, roster, peer);
    this.#socket = socket;
    this.outbox = new Outbox(broker.backpressure.pool, socket);
    this.#parser = new Parser(FROM_CLIENT, broker.limits, this);
    this.#parser.connectOnly = this.needsLogin;
    this.#parser.takesHeaders = false;
    this.input = new ReadLoop(this.#parser);
    this.input.run(socket, (error) => this.fail(error)).then(
      () => this.close(),
      // A broken socket is no news, but a broken WebSocket frame is the client's mistake.
      (error) =>
        error instanceof ProtocolError && !this.isClosing ? this.fail(error) : this.close(),
    );
  }

  get protocol(): "nats" {
    return "nats";
  }

  onMessages(messages: MessageList): number {
    if (!this.isAdmitted) this.#admitWithoutConnect();
    return this.broker.publish(messages, this);
  }

  onControl(op: string, argument: WireText): void {
    if (op === "CONNECT") return this.#onConnect(parseConnect(argument));
    if (!this.isAdmitted) this.#admitWithoutConnect();
    if (op === "PING") this.#sendLine("PONG\r\n");
    else if (op === "-ERR") this.close();
    else if (op === "INFO") parseJsonArgument(op, argument);
    else if (op === "SUB") this.#onSub(splitFields(op, argument, 2, 3));
    else if (op === "UNSUB") this.#onUnsub(splitFields(op, argument, 1, 2));
  }

  onAccepted(isLiteral: boolean): void {
    // Like nats-server, it complains and carries on.
    if (!isLiteral && (this.about?.pedantic ?? true)) this.sendError("Invalid Publish Subject");
    this.#acknowledge();
  }

  onNoResponders(request: MessageView): void {
    if (!this.about?.no_responders) return;
    this.tell(composeMessage(request.reply(), "", { headers: NO_RESPONDERS }));
  }

  /** "No responders" would tell its producer that no log stores the batch. */
  onBatchRefused(carrier: MessageView, error: RelayError): void {
    if (error.code === "bad_batch") this.sendError(error.message);
    if (carrier.hasReply) this.tell(composeMessage(carrier.reply(), encodeRefusal(error)));
  }

  /** Any input is a sign of life, not only a PONG. */
  checkAlive(): void {
    const { receivedBytes, isHeld } = this.input, { limits } = this.broker;
    if (receivedBytes > this.#receivedAtLastPing || isHeld) this.#pingsOut = 0;
    this.#receivedAtLastPing = receivedBytes;
    if (!this.isAdmitted) return;
    if (this.#pingsOut++ < limits.maxPingsOut) this.#sendLine("PING\r\n");
    else this.dropAsStale("Dropped a client that answers no pings");
  }

  /** `text` is wire text with no line break. */
  protected sendError(text: string): void {
    this.#sendLine(`-ERR '${text}'\r\n`);
  }

  protected hangUp(reason: string | undefined): Promise<boolean> {
    if (reason) this.outbox.send(`-ERR '${reason}'\r\n`);
    return hangUp(this.#socket, this.outbox, this.input);
  }

  #onConnect(update: ConnectRequest): void {
    // A second CONNECT keeps what the first one said, as in nats-server.
    const earlier = this.about, request = this.about = { ...earlier, ...update };
    // Proving the same again would let a few bytes of input cost a signature check each.
    if (this.isAdmitted && CREDENTIALS.every((key) => request[key] === earlier?.[key])) {
      return this.#admit(request, this.user);
    }
    const { auth_token: token, user, pass: password, nkey: key, sig = "" } = request;
    const { nonce } = this.peer;
    const provesKey = key ? (): boolean => !!nonce && verifyNonce(key, nonce, sig) : undefined;
    const credentials = { token, user, password, key, provesKey, hasOther: !!request.jwt };
    this.logIn(credentials, (user) => this.#admit(request, user));
  }

  #admit(request: ConnectRequest, user: User): void {
    if (![0, 1].includes(request.protocol ?? 0)) throw new ProtocolError("Invalid Client Protocol");
    if (request.no_responders && !request.headers) {
      throw new ProtocolError("no responders requires headers support");
    }
    this.isToldOfEach = request.verbose ?? true;
    this.echo = request.echo ?? true;
    this.#parser.takesHeaders = this.takesHeaders = request.headers ?? false;
    this.takesEnvelopes = (request.skerry_envelope ?? 0) >= ENVELOPE_VERSION;
    this.#parser.connectOnly = false;
    this.become(user);
    this.#acknowledge();
  }

  /** With no auth, CONNECT is optional and any operation will do. */
  #admitWithoutConnect(): void {
    if (this.needsLogin) throw new NotAuthorized();
    this.become(ANYONE);
  }

  #onSub(fields: WireText[]): void {
    const filter = fields[0], sid = fields.at(-1)!, queue = fields.length > 2 ? fields[1] : NO_TEXT;
    if (this.subscriptions.has(sid)) return this.#acknowledge();
    if (!isValidFilter(filter)) return this.sendError("Invalid Subject");
    const subscription = new NatsSubscription(this, sid, this.broker.backpressure);
    if (this.subscribe(subscription, filter, queue)) this.#acknowledge();
  }

  #onUnsub([sid, max]: WireText[]): void {
    const subscription = this.subscriptions.get(sid);
    if (subscription) {
      subscription.max = /^\d+$/.test(max ?? "") ? Number(max) : 0;
      if (subscription.max <= subscription.delivered) this.unsubscribe(subscription);
    }
    this.#acknowledge();
  }

  #acknowledge(): void {
    if (this.isToldOfEach) this.#sendLine("+OK\r\n");
  }

  #sendLine(line: string): void {
    if (this.isClosing) return;
    this.outbox.send(line);
    this.countSent(0, 0, this);
  }
}

function splitFields(op: string, argument: WireText, min: number, max: number): WireText[] {
  const fields = argument.match(/[^ \t\r]+/g) ?? [];
  if (fields.length >= min && fields.length <= max) return fields as WireText[];
  throw new ProtocolError(`Parser Error: wrong number of fields in ${op}`);
}
