import type { LogFields } from "../logger.ts";
import { describe, NotAuthorized, ProtocolError, type RelayError } from "../message/errors.ts";
import { MessageList, type Run } from "../message/message_list.ts";
import type { MessageView } from "../message/message_view.ts";
import { fromWire, type WireText } from "../message/text.ts";
import { INTERNAL, type Origin } from "../registry/origin.ts";
import { NOBODY, type Route } from "../registry/route.ts";
import { Subscription } from "../registry/topic.ts";
import type { Consumer, Output } from "./backpressure.ts";
import type { Broker } from "./broker.ts";
import { MIN_CLAIMED_BYTES, type Sender } from "./input_budget.ts";
import type { Lag } from "./lag.ts";
import { type Publisher, violation } from "./publisher.ts";
import { OpenRequests } from "./responses.ts";
import { Traffic } from "./settings.ts";
import { ANYONE, type Credentials, STRANGER, type User, type Users } from "./users.ts";

/** A filter as wide as `>` or `_INBOX.>` is nobody's own inbox. */
const CATCH_ALL = /^([^.]+\.)?>$/;

/** Kept apart, so that other connections are no larger for it. */
const openRequests = new WeakMap<Connection, OpenRequests>();

/** Where a connection comes from. */
export interface Peer {
  readonly id: number;
  readonly transport: "tcp" | "tls" | "ws" | "wss" | "local";
  readonly hostname: string;
  readonly port: number;
  /** Whether its listener admits only those who show a client certificate. */
  readonly needsCertificate?: boolean;
  /** The names in the certificate that it showed. */
  readonly certificateNames?: readonly string[];
}

/** What a connection needs of its read loop. */
interface Input {
  readonly receivedBytes: number;
  readonly isHeld: boolean;
  readonly isHalted: boolean;
  readonly ended: Promise<unknown>;
  hold(released: Promise<unknown>): void;
  stepThrough(step: () => boolean): Promise<void> | undefined;
  discardInput(): void;
}

/** What a connection needs of the list that it is in. */
export interface Roster {
  usersFor(peer: Peer): Users | undefined;
  /** Counts the memory of a subscription that begins, or with a negative size ends. False refuses it. */
  charge(connection: Connection, bytes: number): boolean;
  onCutOff(connection: Connection): void;
  onClosing(connection: Connection, reason: string | undefined, hungUp: Promise<void>): void;
}

/** One subscription of a client. Its protocol writes the frames. */
export abstract class ClientSubscription extends Subscription {
  abstract readonly id: WireText;
  delivered = 0;
  /** The count at which it ends by itself, or 0. */
  max = 0;
}

/**
 * A client, whatever its protocol: who it is, what it may do and what it subscribes to. A protocol
 * extends this with a parser and with its own words for each outcome.
 */
export abstract class Connection implements Publisher, Consumer, Sender {
  abstract readonly input: Input;
  abstract readonly protocol: "nats" | "mqtt" | "http";
  abstract readonly outbox: Output;
  abstract readonly isToldOfEach: boolean;
  /** What the client says of itself. */
  abstract readonly about: { name?: string; lang?: string; version?: string } | undefined;
  abstract readonly started: { readonly time: number };
  readonly peer: Peer;
  readonly traffic: Traffic = new Traffic();
  readonly subscriptions: Map<WireText, ClientSubscription> = new Map();
  user: User = STRANGER;
  credentials: Credentials | undefined = undefined;
  subscriptionBytes = 0;
  isAdmitted = false;
  isClosing = false;
  lag: Lag | undefined = undefined;
  onAdmitted: (() => void) | undefined = undefined;

  protected readonly broker: Broker;
  readonly #roster: Roster;
  /** Made only for those who ask. */
  #closed: AbortController | undefined;
  #loginTimer: ReturnType<typeof setTimeout> | undefined;
  #hasClaim = false;
  #lastOwn: { whole: Route; own: Route; hasInbox: boolean } | undefined;

  constructor(broker: Broker, roster: Roster, peer: Peer) {
    this.broker = broker;
    this.#roster = roster;
    this.peer = peer;
    broker.backpressure.consumers.add(this);
    this.#loginTimer = setTimeout(() => this.#timeOut(), broker.limits.connectTimeoutMs);
  }

  abstract onAccepted(isLiteral: boolean): void;
  abstract onBatchRefused(carrier: MessageView, error: RelayError): void;
  /** Called once per ping interval. */
  abstract checkAlive(): void;
  /** Tells the client of a fault that does not end the connection. */
  protected abstract sendError(text: WireText): void;
  /** Says why, if there is a reason, and closes the socket. False means that bytes were left. */
  protected abstract hangUp(reason: string | undefined): Promise<boolean>;

  get logFields(): LogFields {
    const { id, hostname } = this.peer;
    return { cid: id, address: hostname, name: this.about?.name, user: this.user.name };
  }

  get needsLogin(): boolean {
    return this.#roster.usersFor(this.peer) !== undefined;
  }

  /** Calls `admit`, at once or with the input held meanwhile. Wrong credentials end the connection. */
  protected logIn(credentials: Credentials, admit: (user: User) => void): void {
    this.credentials = credentials;
    const users = this.#roster.usersFor(this.peer);
    const { hostname, certificateNames } = this.peer;
    const verdict = users ? users.identify(credentials, hostname, certificateNames) : ANYONE;
    const conclude = (user: User | undefined): void => {
      // A reload during the check may have removed the user.
      if (users !== this.#roster.usersFor(this.peer)) return this.logIn(credentials, admit);
      if (!user) throw new NotAuthorized();
      admit(user);
    };
    if (!(verdict instanceof Promise)) return conclude(verdict);
    this.#stopLoginTimer();
    this.hold(
      verdict.then(conclude, (error) => {
        this.broker.counters.refusedConnections++;
        this.broker.logger.warn("Could not check a password", { cause: describe(error) });
        this.close("Authentication Timeout");
      }).catch((error) => this.fail(error)),
    );
  }

  /** Lets it in as `user`, or changes whom it acts as. What that user may not have, ends. */
  become(user: User): void {
    const { registry } = this.broker;
    this.#stopLoginTimer();
    this.isAdmitted = true;
    if (!user.responses || user.name !== this.user.name) this.openRequests?.clear();
    this.user = user;
    for (const subscription of this.subscriptions.values()) {
      const { filter, queue } = subscription.topic!;
      if (this.maySee(filter)) registry.changeRule(subscription, user.subscribe);
      else {
        this.unsubscribe(subscription);
        this.refuse(violation("Subscription", filter, queue));
      }
    }
    this.#lastOwn = undefined;
    this.onAdmitted?.();
  }

  /** `filter` must be valid. False means that it was refused, and the client told. */
  subscribe(subscription: ClientSubscription, filter: WireText, queue: WireText): boolean {
    const { registry, limits } = this.broker;
    if (!this.maySee(filter)) this.refuse(violation("Subscription", filter, queue));
    else if (
      this.subscriptions.size >= limits.maxSubscriptions ||
      !this.#roster.charge(this, costOf(subscription, filter, queue))
    ) {
      this.sendError("Maximum Subscriptions Exceeded" as WireText);
    } else {
      this.subscriptions.set(subscription.id, subscription);
      this.#lastOwn = undefined;
      registry.subscribe(subscription, filter, queue, this.user.subscribe);
    }
    return subscription.topic !== undefined;
  }

  unsubscribe(subscription: ClientSubscription): void {
    if (!subscription.topic) return;
    this.disown(subscription);
    this.broker.registry.unsubscribe(subscription);
  }

  /** The subscription goes on, and is somebody else's to account for and to end. */
  disown(subscription: ClientSubscription): void {
    const { filter, queue } = subscription.topic!;
    this.#roster.charge(this, -costOf(subscription, filter, queue));
    this.subscriptions.delete(subscription.id);
    this.#lastOwn = undefined;
  }

  maySee(subject: WireText): boolean {
    return this.user.subscribe?.passes(subject) ?? true;
  }

  mayPublish(message: MessageView): boolean {
    if (this.user.publish?.passesMessage(message) ?? true) return true;
    if (this.openRequests?.left(message.subject())) return true;
    this.refuse(violation("Publish", message.subject()));
    return false;
  }

  /** Call with each run that a subscription delivers, so that `allowResponses` lets it answer. */
  noteRequests(run: Run): void {
    if (this.user.responses) this.#noteRequests(run);
  }

  #noteRequests(run: Run): void {
    const create = (): OpenRequests =>
      new OpenRequests((bytes) =>
        !(this.isClosing && bytes > 0) && this.#roster.charge(this, bytes)
      );
    openRequests.getOrInsertComputed(this, create).note(run, this.user.responses!);
  }

  get openRequests(): OpenRequests | undefined {
    return this.user.responses && openRequests.get(this);
  }

  refuse(violation: WireText): void {
    const { counters, logger } = this.broker, cause = fromWire(violation);
    counters.permissionViolations++;
    logger.warn("Refused what a user may not do", { ...this.logFields, cause });
    this.sendError(violation);
  }

  /**
   * With no inbox of its own there, it may have meant the answer for another connection. But a
   * reply subject must not make the relay publish where the client itself may not.
   */
  privateRoute(route: Route, answers: MessageList, index: number): Route | undefined {
    const own = this.#ownPart(route);
    const isPrivate = this.#lastOwn!.hasInbox ||
      this.user.publish?.passesMessage(answers.at(index)) === false;
    return isPrivate ? own : undefined;
  }

  /** Delivers the relay's own `message` to this connection alone. */
  protected tell(message: MessageView): void {
    const { broker } = this, { registry } = broker, list = MessageList.of(message);
    broker.send(this.#ownPart(registry.routeOfReply(list, 0)), list, 0, INTERNAL);
  }

  #ownPart(whole: Route): Route {
    if (this.#lastOwn?.whole === whole) return this.#lastOwn.own;
    const mine = this.subscriptions;
    const topics = whole.topics.map((topic) => {
      // Search the shorter list: a topic may have very many members, and so may a connection.
      const candidates = topic.members.length < mine.size ? topic.members : [...mine.values()];
      return topic.with(candidates.filter((each) => each.owner === this && each.topic === topic));
    }).filter(({ members }) => members.length > 0);
    const hasInbox = topics.some(({ filter }) => !CATCH_ALL.test(filter));
    return (this.#lastOwn = { whole, own: whole.narrow({ ...NOBODY, topics }), hasInbox }).own;
  }

  roomForAnswer(): Promise<unknown> {
    const { backpressure } = this.broker;
    return this.outbox.taken(backpressure.restingBytes);
  }

  /** Call after writing messages to its outbox. It may hold `origin`, or cut this one off. */
  countSent(messages: number, bytes: number, origin: Origin): void {
    const { traffic } = this, { backpressure } = this.broker;
    traffic.outMsgs += messages;
    traffic.outBytes += bytes;
    backpressure.check(this, origin);
  }

  hold(released: Promise<void>): void {
    this.input.hold(released);
  }

  get isHalted(): boolean {
    return this.input.isHalted;
  }

  stepThrough(step: () => boolean): Promise<void> | undefined {
    return this.input.stepThrough(step);
  }

  /** For its parser: a message of this many bytes goes past the chunk, and will be gathered. */
  onCutMessage(bytes: number): void {
    if (bytes < MIN_CLAIMED_BYTES || this.#hasClaim) return;
    const { inputBudget } = this.broker;
    this.#hasClaim = true;
    const admitted = inputBudget.claim(this, bytes);
    if (admitted) this.hold(admitted);
  }

  /** For its parser: that message has been handled. */
  onCutFrameDone(): void {
    const { inputBudget } = this.broker;
    if (this.#hasClaim) inputBudget.release(this);
    this.#hasClaim = false;
  }

  get closed(): AbortSignal {
    return this.isClosing ? AbortSignal.abort() : (this.#closed ??= new AbortController()).signal;
  }

  dropAsStale(why: string): void {
    const { counters, logger } = this.broker;
    counters.staleConnections++;
    logger.warn(why, this.logFields);
    this.close("Stale Connection");
  }

  cutOff(limit: "maxPending" | "maxTotalPending"): void {
    const { counters, logger } = this.broker, { pendingBytes } = this.outbox;
    counters.slowConsumers++;
    this.#roster.onCutOff(this);
    logger.warn("Cut off a slow consumer", { ...this.logFields, pendingBytes, limit });
    this.dropBacklogAndClose("Slow Consumer");
  }

  dropBacklogAndClose(reason: string): void {
    const { outbox } = this, { counters } = this.broker, { pendingBytes } = outbox;
    outbox.dropBacklog();
    counters.droppedBytes += pendingBytes - outbox.pendingBytes;
    this.close(reason);
  }

  /** Closes it over something that was thrown while its input was handled. */
  fail(error: unknown): void {
    const { counters, logger } = this.broker, cause = describe(error);
    if (error instanceof NotAuthorized) {
      counters.authFailures++;
      logger.warn("Refused a client with wrong or missing credentials", this.logFields);
    } else if (error instanceof ProtocolError) {
      counters.protocolErrors++;
      logger.warn("Closed a client that broke the protocol", { ...this.logFields, cause });
    } else logger.error("Closed a client after an internal error", { ...this.logFields, cause });
    this.close(error instanceof ProtocolError ? cause : "Internal Error");
  }

  stopInput(): void {
    this.input.discardInput();
    this.onCutFrameDone();
  }

  /** Stops acting on input at once, and hangs up when what is pending, and `reason`, are sent. */
  close(reason?: string): void {
    if (this.isClosing) return;
    this.isClosing = true;
    this.#stopLoginTimer();
    this.stopInput();
    this.#roster.onClosing(this, reason, this.#finish(reason));
    for (const subscription of this.subscriptions.values()) this.unsubscribe(subscription);
    this.openRequests?.clear();
    this.#closed?.abort();
  }

  async #finish(reason: string | undefined): Promise<void> {
    const { outbox } = this, { backpressure, counters, logger } = this.broker;
    if (!await this.hangUp(reason)) {
      const fields = { ...this.logFields, pendingBytes: outbox.pendingBytes };
      logger.warn("Closed a connection that did not take its last bytes", fields);
    }
    counters.droppedBytes += outbox.pendingBytes;
    outbox.discard();
    backpressure.consumers.delete(this);
    await this.input.ended;
  }

  #stopLoginTimer(): void {
    clearTimeout(this.#loginTimer);
    this.#loginTimer = undefined;
  }

  #timeOut(): void {
    this.broker.counters.refusedConnections++;
    this.close(this.needsLogin ? "Authentication Timeout" : "Connect Timeout");
  }
}

/** At most: the subscription, its topic, and a node of the trie for each token. */
function costOf({ id }: ClientSubscription, filter: WireText, queue: WireText): number {
  let bytes = 400 + 2 * (id.length + filter.length + queue.length);
  for (let dot = filter.indexOf("."); dot >= 0; dot = filter.indexOf(".", dot + 1)) bytes += 100;
  return bytes;
}
