import { Connection, type Peer, type Roster } from "../../core/broker/connection.ts";
import type { User } from "../../core/broker/users.ts";
import { ProtocolError } from "../../core/message/errors.ts";
import { MessageList, Run } from "../../core/message/message_list.ts";
import { fromWire, readWire, type WireText } from "../../core/message/text.ts";
import type { Confirmation } from "../../core/registry/origin.ts";
import { Moment } from "../../io/storage/clock.ts";
import { FLUSH_MS, hangUp, LINGER_MS } from "../../io/transport/hang_up.ts";
import { Outbox } from "../../io/transport/outbox.ts";
import { ReadLoop } from "../../io/transport/read_loop.ts";
import type { Socket } from "../../io/transport/socket.ts";
import { Acks } from "./acks.ts";
import { publish, publishOnce } from "./intake.ts";
import { type Link, Outlet } from "./outlet.ts";
import { pack, unpack } from "./state/packed.ts";
import type { Session, Will } from "./state/session.ts";
import type { Sessions } from "./state/sessions.ts";
import type { MqttOrigin } from "./subscription.ts";
import { encodeConnack, encodeFarewell, encodeVerdicts, PINGRESP } from "./wire/answers.ts";
import { MAX_ACK_BYTES, putAck } from "./wire/answers.ts";
import { forbidden, MqttError, PACKET, qosOf, REASON, V5 } from "./wire/codes.ts";
import { type PacketHandler, Parser } from "./wire/parser.ts";
import type { Publishes } from "./wire/publishes.ts";
import type { Reader } from "./wire/reader.ts";
import { type Connect, readConnect, readDisconnect } from "./wire/requests.ts";
import { readSubscribe, readUnsubscribe } from "./wire/requests.ts";

const { PUBACK, PUBREC, PUBREL, PUBCOMP } = PACKET;
const VERSIONS: Record<number, string> = { 3: "3.1", 4: "3.1.1", 5: "5" };
/** With this many acknowledgements waiting for a disk, a client's input waits too. */
const MAX_WAITING_ACKS = 65_536;

/** The broker's reasons for closing, as reason codes. */
const REASON_OF: Record<string, number> = {
  "Authorization Violation": REASON.NOT_AUTHORIZED,
  "Authentication Timeout": REASON.SERVER_BUSY,
  "Slow Consumer": REASON.QUOTA_EXCEEDED,
  "Memory Limit Exceeded": REASON.QUOTA_EXCEEDED,
  "Stale Connection": REASON.KEEP_ALIVE_TIMEOUT,
  "Session Taken Over": REASON.TAKEN_OVER,
};

/** Turns one MQTT client's packets into calls of the broker and its session, and answers them. */
export class MqttConnection extends Connection implements PacketHandler, Link, MqttOrigin {
  readonly started: Moment = new Moment();
  readonly input: ReadLoop;
  readonly outbox: Outbox;
  readonly sessions: Sessions;
  mqttFlags = 0;
  confirmation: Confirmation | undefined = undefined;

  readonly #socket: Socket;
  readonly #parser: Parser;
  #session: Session | undefined;
  #isBridge = false;
  #keepAliveMs = 0;
  #silentMs = 0;
  #heardBytes = 0;
  /** The reason code for closing. 0 means that the client has left by itself. */
  #farewell: number | undefined;
  /** The ends of the line of acknowledgements that wait, which must go in order. */
  #firstAcks: Acks | undefined;
  #lastAcks: Acks | undefined;
  #waitingAcks = 0;
  #publishedBefore = 0;

  constructor(sessions: Sessions, roster: Roster, socket: Socket, peer: Peer) {
    super(sessions.store.broker, roster, peer);
    this.sessions = sessions;
    this.#socket = socket;
    this.outbox = new Outbox(this.broker.backpressure.pool, socket);
    this.#parser = new Parser(this.broker.limits, this);
    this.input = new ReadLoop(this.#parser);
    this.input.run(socket, (error) => this.fail(error)).then(
      () => this.#leave(),
      (error) =>
        error instanceof ProtocolError && !this.isClosing ? this.fail(error) : this.#leave(),
    );
  }

  get protocol(): "mqtt" {
    return "mqtt";
  }

  get wantsNoPubAcks(): boolean {
    return true;
  }

  get isToldOfEach(): boolean {
    return false;
  }

  get about(): { name?: string; lang: string; version?: string } {
    const name = this.#session && fromWire(this.#session.clientId);
    return { name, lang: "mqtt", version: VERSIONS[this.#parser.version] };
  }

  onPublishes(list: Publishes): number {
    const qos = qosOf(this.mqttFlags = list.flags), { unsynced } = this.#session!;
    // Or a log could hold the message of a session that a crash then forgets.
    if (qos === 2 && unsynced) {
      this.hold(unsynced);
      return 0;
    }
    const acks = qos === 0 ? undefined : new Acks(this, qos === 1 ? PUBACK : PUBREC);
    this.confirmation = acks;
    this.#publishedBefore = this.traffic.inMsgs;
    const taken = qos === 2
      ? publishOnce(this, this.#session!, list, acks!)
      : publish(this, list, acks);
    this.confirmation = undefined;
    if (acks && taken > 0) {
      const mustWait = acks.isAwaitingStores || this.#firstAcks;
      this.#enqueue(acks, mustWait ? list.ids.slice(0, taken) : list.ids, taken);
    }
    return taken;
  }

  onAck(type: number, id: number, reason: number): void {
    const session = this.#session!;
    if (type === PUBREL) this.#answerWhenSafe(PUBCOMP, id, session.forget(id));
    else (session.queue ?? session.openQueue()).acknowledge(type, id, reason);
  }

  onAcksDone(): void {
    this.#session!.resume();
  }

  onPacket(type: number, reader: Reader): void {
    if (type === PACKET.CONNECT) this.#onConnect(readConnect(reader, this.#parser));
    else if (type === PACKET.SUBSCRIBE) this.#onSubscribe(reader);
    else if (type === PACKET.UNSUBSCRIBE) this.#onUnsubscribe(reader);
    else if (type === PACKET.DISCONNECT) this.#onDisconnect(reader);
    else {
      reader.finish();
      this.#send(PINGRESP);
    }
  }

  release(id: number): void {
    this.#answerWhenSafe(PUBREL, id, true);
  }

  giveWay(): void {
    this.broker.logger.info("Closed an MQTT client: another has come with its id", this.logFields);
    this.close("Session Taken Over");
  }

  /** Called as time passes. Any input is a sign of life. */
  checkKeepAlive(passedMs: number): void {
    const { receivedBytes, isHeld } = this.input;
    this.#silentMs = receivedBytes > this.#heardBytes || isHeld ? 0 : this.#silentMs + passedMs;
    this.#heardBytes = receivedBytes;
    if (this.#keepAliveMs > 0 && this.#silentMs >= 1.5 * this.#keepAliveMs) {
      this.dropAsStale("Dropped an MQTT client that was silent for longer than its keep-alive");
    }
  }

  /** An older client will be closed and send the message again, and no later one may overtake it. */
  onStoreRefused(): void {
    if (this.#parser.version !== V5) this.stopInput();
  }

  flushAcks(): void {
    const isV5 = this.#parser.version === V5;
    for (let acks; (acks = this.#firstAcks)?.isReady; this.#firstAcks = acks.next) {
      const { type, ids, count, error } = acks;
      this.#waitingAcks -= count;
      if (this.isClosing) continue;
      // Only an answer to a publish can refuse, and only in version 5.
      if (error && (!isV5 || type === PUBREL || type === PUBCOMP)) {
        this.broker.logger.warn("Closed an MQTT client whose message could not be stored", {
          ...this.logFields,
          cause: error.message,
        });
        return this.close("Storage Failed");
      }
      const block = this.outbox.reserve(MAX_ACK_BYTES * count), hasReasons = acks.reasons || error;
      for (let i = 0; i < count; i++) {
        putAck(block, type, ids[i], isV5 && hasReasons ? acks.reasonAt(i) : 0);
      }
    }
    if (!this.#firstAcks) this.#lastAcks = undefined;
    if (!this.isClosing) this.countSent(0, 0, this);
  }

  override refuse(violation: WireText): void {
    const { confirmation, traffic } = this;
    super.refuse(violation);
    // The broker has counted the message that it refuses, and none after it.
    if (confirmation instanceof Acks) {
      confirmation.setReason(traffic.inMsgs - this.#publishedBefore - 1, REASON.NOT_AUTHORIZED);
    }
  }

  override fail(error: unknown): void {
    if (error instanceof MqttError) this.#farewell ??= error.reason;
    super.fail(error);
  }

  /** After a reload, its session too gives up what the user may no longer have. */
  override become(user: User): void {
    const session = this.#session, wishes = session?.wishes() ?? [];
    super.become(user);
    if (session?.outlet?.link !== this) return;
    for (const { text } of wishes) if (!this.subscriptions.has(text)) session.unsubscribe(text);
    const { will } = session;
    if (will && user.publish?.passesMessage(unpack(will.packed).messages.at(0)) === false) {
      this.sessions.setWill(session, undefined);
      session.recordTerms();
    }
  }

  override close(reason?: string): void {
    if (this.#session?.outlet?.link === this) this.sessions.leave(this.#session);
    super.close(reason);
  }

  // MQTT has no words for these, and its client does the pinging.
  onAccepted(): void {}
  onBatchRefused(): void {}
  checkAlive(): void {}
  protected sendError(): void {}

  protected hangUp(text: string | undefined): Promise<boolean> {
    const reason = this.#farewell ??
      (text === undefined ? REASON.SHUTTING_DOWN : REASON_OF[text] ?? REASON.UNSPECIFIED);
    const last = encodeFarewell(this.#parser.version, reason, this.#session !== undefined);
    if (reason !== 0 && last.length > 0) this.outbox.reserve(last.length).putBytes(last);
    // One that is at fault may answer many packets before it reads why. A reset would hide that.
    const isAtFault = this.#farewell && this.#session && last.length > 0;
    return hangUp(this.#socket, this.outbox, this.input, isAtFault ? FLUSH_MS : LINGER_MS);
  }

  #leave(): void {
    this.#farewell ??= 0;
    this.close();
  }

  #onConnect(request: Connect): void {
    const { user, password } = request;
    this.logIn({ user, password, token: password }, (user) => {
      if (this.isClosing) return;
      this.become(user);
      this.#admit(request);
    });
  }

  #admit(request: Connect): void {
    const { sessions } = this, { store } = sessions, { version, maxPacketBytes } = this.#parser;
    const clientId = request.clientId || `auto-${crypto.randomUUID()}` as WireText;
    const expiryS = store.allowedExpiry(request.expiryS);
    // Only version 5 can be told of another interval than it chose.
    const mostS = version === V5 ? (store.limits.maxKeepAlive ?? Infinity) / 1000 : Infinity;
    const keepAliveS = (request.keepAliveS || Infinity) > mostS ? Math.floor(mostS) : undefined;
    const welcome = {
      hasSession: false,
      maxPacketBytes,
      clientId: request.clientId ? undefined : clientId,
      expiryS: expiryS < request.expiryS ? expiryS : undefined,
      keepAliveS,
    };
    if (encodeConnack(version, welcome).length > request.maxPacketBytes) {
      throw new MqttError(REASON.TOO_LARGE, "An MQTT client's maximum packet size is too small");
    }
    const outlet = new Outlet(this, store, version === V5, request);
    const terms = { clientId, isClean: request.isClean, expiryS };
    const [session, hasSession] = sessions.open(outlet, terms, this.#willOf(request));
    this.#session = session;
    this.#isBridge = request.isBridge;
    this.#keepAliveMs = 1000 * (keepAliveS ?? request.keepAliveS);
    this.#send(encodeConnack(version, { ...welcome, hasSession }));
    if (session.isStored && !hasSession) {
      session.unsynced = store.journal!.synced().then(() => session.unsynced = undefined);
    }
    session.resume();
  }

  #willOf({ will }: Connect): Will | undefined {
    if (!will || !this.mayPublish(will.message)) return undefined;
    const bytes = pack(new Run(MessageList.of(will.message), 0));
    return { packed: readWire(bytes, 0, bytes.length), flags: will.flags, delayS: will.delayS };
  }

  #onSubscribe(reader: Reader): void {
    const { id, wishes } = readSubscribe(reader, this.#parser.version, this.#isBridge);
    const reasons = wishes.map((wish) =>
      wish.filter.subjects.length + wish.filter.queue.length + 64 >
          this.broker.limits.maxControlLine
        ? REASON.BAD_FILTER
        : this.#session!.subscribe(wish, this.sessions.retained)
    );
    this.#sendVerdicts(PACKET.SUBACK, id, reasons);
  }

  #onUnsubscribe(reader: Reader): void {
    const { id, texts } = readUnsubscribe(reader, this.#parser.version);
    const reasons = texts.map((text) =>
      this.#session!.unsubscribe(text) ? 0 : REASON.NO_SUBSCRIPTION
    );
    this.#sendVerdicts(PACKET.UNSUBACK, id, reasons);
  }

  #sendVerdicts(type: number, id: number, reasons: number[]): void {
    const session = this.#session!,
      send = (isSafe: boolean): void => {
        if (!isSafe) return this.close("Storage Failed");
        this.#send(encodeVerdicts(type, this.#parser.version, id, reasons));
        session.resume();
      };
    if (session.isStored) this.hold(session.store.journal!.synced().then(send));
    else send(true);
  }

  #onDisconnect(reader: Reader): void {
    const { reason, expiryS } = readDisconnect(reader, this.#parser.version);
    const session = this.#session!;
    if (expiryS && session.expiryS === 0) throw forbidden("a session cannot be kept after all");
    if (expiryS !== undefined) session.expiryS = session.store.allowedExpiry(expiryS);
    if (reason === REASON.SUCCESS) this.sessions.setWill(session, undefined);
    this.#leave();
  }

  /** A PUBREL or a PUBCOMP lets the client forget a message, so the session must not remember it. */
  #answerWhenSafe(type: number, id: number, isKnown: boolean): void {
    const acks = new Acks(this, type), { isStored, store } = this.#session!;
    if (!isKnown) acks.setReason(0, REASON.ID_NOT_FOUND);
    if (isStored) store.journal!.confirm(acks);
    this.#enqueue(acks, [id], 1);
  }

  #enqueue(acks: Acks, ids: ArrayLike<number>, count: number): void {
    acks.ids = ids;
    this.#waitingAcks += acks.count = count;
    if (this.#lastAcks) this.#lastAcks.next = acks;
    else this.#firstAcks = acks;
    this.#lastAcks = acks;
    acks.settle();
    if (this.#waitingAcks > MAX_WAITING_ACKS) this.hold(this.#firstAcks!.whenReady());
  }

  #send(packet: Uint8Array): void {
    if (this.isClosing) return;
    this.outbox.reserve(packet.length).putBytes(packet);
    this.countSent(0, 0, this);
  }
}
