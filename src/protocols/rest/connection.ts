import { Buffer } from "node:buffer";
import type { Broker } from "../../core/broker/broker.ts";
import { Connection, type Peer, type Roster } from "../../core/broker/connection.ts";
import type { OpenRequests } from "../../core/broker/responses.ts";
import type { Credentials } from "../../core/broker/users.ts";
import { Block } from "../../core/message/block.ts";
import { describe, RelayError } from "../../core/message/errors.ts";
import { MessageList } from "../../core/message/message_list.ts";
import type { MessageView } from "../../core/message/message_view.ts";
import { fromWire, type WireText } from "../../core/message/text.ts";
import { type Confirmation, INTERNAL, type Origin } from "../../core/registry/origin.ts";
import type { Route } from "../../core/registry/route.ts";
import { settlesWithin } from "../../core/time/waiting.ts";
import { Moment } from "../../io/storage/clock.ts";
import { FLUSH_MS } from "../../io/transport/hang_up.ts";
import { Outbox } from "../../io/transport/outbox.ts";
import { explainClosing } from "./refusals.ts";
import { RequestInput } from "./request_input.ts";
import { ResponseBody } from "./response_body.ts";
import { errorEvent, heartbeat } from "./wire/records.ts";

const MAX_NAME_LENGTH = 100;
/** A body of unknown length is gathered this far before it claims room for the largest. */
const UNCLAIMED_BYTES = 8 << 10;

/** One HTTP request as a client of the broker, from its login to the end of its response. */
export class RestConnection extends Connection {
  readonly started: Moment = new Moment();
  readonly input: RequestInput = new RequestInput();
  readonly outbox: Outbox;
  readonly about: { name?: string };
  readonly isToldOfEach = false;

  confirmation: Confirmation | undefined = undefined;
  onNoResponders: (() => void) | undefined = undefined;
  /** The stream of events that brought the request which this one answers. */
  answersFor: RestConnection | undefined = undefined;
  /** Where the relay's own answers go, if it needs no inbox for them. */
  answerRoute: Route | undefined = undefined;
  /** In a stream from a log, how far it has read. */
  lastOffset: number | undefined = undefined;

  readonly #body = new ResponseBody(() => this.close());
  #sendsEvents = false;
  #error: RelayError | undefined;
  /** Ends the one wait that is under way. */
  #abandon: ((error: RelayError) => void) | undefined;
  /** The pings for which its body has been on its way. */
  #bodyPings: number | undefined;
  /** The pings for which it has read none of what waits for it, and what it had read by then. */
  #unreadPings = 0;
  #readBytes = 0;

  constructor(broker: Broker, roster: Roster, peer: Peer, userAgent: string | null) {
    super(broker, roster, peer);
    this.outbox = new Outbox(broker.backpressure.pool, this.#body);
    this.about = { name: userAgent?.slice(0, MAX_NAME_LENGTH) };
  }

  get protocol(): "http" {
    return "http";
  }

  override get openRequests(): OpenRequests | undefined {
    return this.answersFor?.user === this.user ? this.answersFor.openRequests : super.openRequests;
  }

  override privateRoute(route: Route, answers: MessageList, index: number): Route | undefined {
    return this.answerRoute ?? super.privateRoute(route, answers, index);
  }

  /** Throws the reason, once it has been refused or closed. */
  throwIfEnded(): void {
    if (this.#error) throw this.#error;
    if (this.input.isDiscarding) throw explainClosing(undefined);
  }

  /** Like `promise`, but it rejects with the reason as soon as the connection closes. */
  wait<T>(promise: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      promise.then(resolve, reject);
      if (this.#error) reject(this.#error);
      this.#abandon = reject;
    });
  }

  async authenticate(credentials: Credentials): Promise<void> {
    this.throwIfEnded();
    try {
      this.logIn(credentials, (user) => this.become(user));
    } catch (error) {
      this.fail(error);
    }
    await this.#released();
  }

  /** Gathers the body within the budget for partial input, which `publish` gives back. */
  async readBody({ body, headers }: Request, maxBytes: number): Promise<Uint8Array> {
    const statedBytes = Number(headers.get("content-length")) || 0, block = new Block(0);
    if (statedBytes > maxBytes) throw tooLarge(maxBytes);
    if (!body) return block.view();
    const reader = body.getReader();
    const broken = (error: unknown): never => {
      throw new RelayError("protocol_error", `Cannot read the body: ${describe(error)}`);
    };
    this.#bodyPings = 0;
    this.onCutMessage(statedBytes);
    while (true) {
      await this.#released();
      const { done, value } = await this.wait(reader.read().catch(broken));
      if (done) break;
      const bytes = this.input.receivedBytes += value.length;
      if (bytes > maxBytes) throw tooLarge(maxBytes);
      if (bytes > Math.max(statedBytes, UNCLAIMED_BYTES)) this.onCutMessage(maxBytes);
      block.grow(Math.max(value.length, statedBytes - block.length));
      block.putBytes(value);
    }
    this.#bodyPings = undefined;
    return block.view();
  }

  /** Resolves when the broker has taken it, and nobody asks its sender to wait any longer. */
  async publish(message: MessageView): Promise<void> {
    const list = MessageList.of(message);
    do await this.#released(); while (this.broker.publish(list, this) === 0);
    this.onCutFrameDone();
    await this.wait(this.input.released());
  }

  /** Adds to the response's body. It may hold `origin`, or cut this one off. */
  send(data: string | Uint8Array, messages = 0, bodyBytes = 0, origin: Origin = INTERNAL): void {
    if (this.isClosing) return;
    this.#put(data);
    this.countSent(messages, bodyBytes, origin);
  }

  /** The response for all that has been sent. The connection closes once that is read. */
  respond(type: string): Response {
    const length = this.outbox.sentBytes + this.outbox.pendingBytes;
    if (this.#error) throw this.#error;
    this.outbox.taken().then(() => this.close());
    const headers = { "content-type": type, "content-length": String(length) };
    return new Response(this.#body.stream, { headers });
  }

  /** The response for what has been and will be sent, until one side closes. */
  streamEvents(): Response {
    this.throwIfEnded();
    this.#sendsEvents = true;
    // Some servers and proxies send the head only with the first bytes of the body.
    this.send(heartbeat(this.lastOffset));
    const headers = { "content-type": "text/event-stream", "x-accel-buffering": "no" };
    return new Response(this.#body.stream, { headers });
  }

  /** Closes it over something that was thrown, and gives what to tell the client. */
  closeOver(error: unknown): RelayError {
    if (error instanceof RelayError) this.close((this.#error ??= error).message);
    else this.fail(error);
    return this.#error!;
  }

  onAccepted(): void {}

  onBatchRefused(_carrier: MessageView, error: RelayError): void {
    this.closeOver(error);
  }

  /** HTTP has no pings, so a client has as long to send its body, or to read on, as to answer them. */
  checkAlive(): void {
    const { maxPingsOut } = this.broker.limits, { unreadBytes } = this.#body;
    const readBytes = this.outbox.sentBytes - unreadBytes;
    if (unreadBytes === 0 || readBytes > this.#readBytes) this.#unreadPings = 0;
    this.#readBytes = readBytes;
    if (this.#bodyPings !== undefined && !this.input.isHeld && this.#bodyPings++ >= maxPingsOut) {
      this.dropAsStale("Dropped a client that did not finish its request");
    } else if (this.#unreadPings++ > maxPingsOut) {
      this.dropAsStale("Dropped a client that stopped reading its response");
    } else if (this.#sendsEvents && !this.outbox.isWriting) this.send(heartbeat(this.lastOffset));
  }

  /** A request does one thing, so any refusal ends it. */
  protected sendError(text: WireText): void {
    this.close(fromWire(text));
  }

  protected async hangUp(reason: string | undefined): Promise<boolean> {
    const error = this.#error ??= explainClosing(reason), { outbox } = this;
    this.#abandon?.(error);
    if (this.#sendsEvents && reason) this.#put(errorEvent(error));
    const isTaken = outbox.pendingBytes === 0 || await settlesWithin(outbox.taken(), FLUSH_MS);
    if (isTaken && (this.#sendsEvents || !reason)) await this.#body.closeWrite();
    this.#body.close();
    return isTaken;
  }

  #put(data: string | Uint8Array): void {
    const size = typeof data === "string" ? Buffer.byteLength(data) : data.length;
    if (size > 0) this.outbox.reserve(size).putData(data, size);
  }

  async #released(): Promise<void> {
    if (this.input.isHeld) await this.wait(this.input.released());
    this.throwIfEnded();
  }
}

function tooLarge(maxBytes: number): RelayError {
  const remedy = "send less, or raise limits.maxPayload";
  return new RelayError("payload_too_large", `The body is over ${maxBytes} bytes: ${remedy}`);
}
