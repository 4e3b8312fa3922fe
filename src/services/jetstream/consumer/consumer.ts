import type { MessageView } from "../../../core/message/message_view.ts";
import { toWire } from "../../../core/message/text.ts";
import { yieldToEventLoop } from "../../../core/time/waiting.ts";
import type { Cursor } from "../../../log/index/cursor.ts";
import { Selection } from "../../../log/index/selection.ts";
import { CONSUMER_BYTES } from "../account.ts";
import { isSame, NANOS_PER_MS, NO_TIME } from "../json.ts";
import type { EventKind, Site } from "../site.ts";
import { limitOf } from "../stream/config.ts";
import type { Reader, Stream } from "../stream/stream.ts";
import { type ConsumerConfig, filtersOf } from "./config.ts";
import { Deliveries } from "./delivery.ts";
import type { Supply } from "./demand.ts";
import { Ledger } from "./ledger.ts";
import { Pace } from "./pace.ts";
import { Pulls } from "./pulls.ts";
import { Push } from "./push.ts";

/** After this much, other connections get their turn. */
const BYTES_PER_TURN = 512 << 10;
const MAX_TIMER_MS = 3_600_000, RETRY_MS = 1000;
/** While memory is short, no consumer has more than this many messages unsettled. */
const SPARING_PENDING = 1000;
const MAX_NOTICES = 100_000, NOTICE_BYTES = 512;

/** What a consumer's cursor says of it. */
export interface ConsumerNote {
  readonly config: ConsumerConfig;
  readonly created: string;
  /** Up to this offset, it takes only each subject's newest message. */
  readonly newestUpTo: number;
}

/** Delivers a stream's messages to whoever wants them, until each is settled. */
export class Consumer implements Reader, Supply {
  readonly name: string;
  readonly stream: Stream;
  readonly cursor: Cursor;
  readonly ledger: Ledger;
  readonly deliveries: Deliveries;
  config: ConsumerConfig;
  demand: Pulls | Push;
  /** Messages that were removed before it had settled them. */
  missed = 0;
  /** In the log's time, or 0. */
  deliveredAt = 0;
  acknowledgedAt = 0;

  readonly #site: Site;
  readonly #onInactive: () => void;
  #selection: Selection;
  /** What it is to deliver before any stored message, in no order. */
  #notices: MessageView[] | undefined;
  #pace: Pace | undefined;
  /** It delivers nothing before this time. */
  #heldUntil = 0;
  #pausedUntil = 0;
  #activeAt: number;
  #state: "new" | "running" | "yielding" | "closed" = "new";
  #isWakeDue = false;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #tickAt = Infinity;
  #chargedBytes = 0;
  #configBytes = 0;

  /** It delivers nothing before `start`. */
  constructor(site: Site, stream: Stream, cursor: Cursor, onInactive: () => void) {
    this.name = cursor.name;
    this.stream = stream;
    this.cursor = cursor;
    this.config = this.note.config;
    this.#site = site;
    this.#onInactive = onInactive;
    this.#activeAt = this.now();
    this.deliveries = new Deliveries(site.prefixOf("ACK", stream.name, this.name));
    this.ledger = new Ledger(cursor, this);
    this.#selection = this.#select();
    this.demand = this.#newDemand();
    this.#apply();
    // The journal is not told of what the log had dropped before its index was open.
    const { pending } = cursor;
    while (pending.size > 0 && pending.offsetAt(pending.start) < stream.index.first) {
      this.noteRemoved(pending.offsetAt(pending.start), 0);
    }
    stream.join(this);
  }

  get note(): ConsumerNote {
    return this.cursor.about as ConsumerNote;
  }

  /** How many messages it has yet to deliver for the first time. */
  get lag(): number {
    return this.#selection.count;
  }

  get available(): number {
    return this.#selection.count + this.ledger.overdue + (this.#notices?.length ?? 0);
  }

  get isClosed(): boolean {
    return this.#state === "closed";
  }

  get isConsuming(): boolean {
    return this.stream.config.retention !== "limits";
  }

  get pausedMs(): number {
    return Math.max(this.#pausedUntil - this.now(), 0);
  }

  start(): void {
    if (this.#state !== "new") return;
    this.#state = "running";
    this.#tick();
  }

  configure(config: ConsumerConfig): void {
    const old = this.config;
    this.cursor.describe({ ...this.note, config: this.config = config });
    if (!isSame(filtersOf(old), filtersOf(config))) {
      this.cursor.skipTo(this.#selection.passed);
      this.#selection = this.#select();
      this.stream.removeUnwanted(0);
    }
    if (
      old.deliver_subject !== config.deliver_subject || old.deliver_group !== config.deliver_group
    ) {
      this.demand.close();
      this.demand = this.#newDemand();
      this.ledger.declineAll();
    }
    this.#apply();
    if (old.pause_until !== config.pause_until) this.advisePause();
    this.noteActivity();
    this.tickAt(0);
  }

  now(): number {
    return this.stream.index.log.time.now();
  }

  progress(): Record<string, number> {
    return { "Nats-Last-Consumer": this.cursor.count, "Nats-Last-Stream": this.#selection.passed };
  }

  advise(kind: EventKind, fields: Record<string, unknown>): void {
    this.#site.advise(kind, { stream: this.stream.name, consumer: this.name, ...fields });
  }

  advisePause(): void {
    this.advise("paused", {
      paused: this.pausedMs > 0,
      pause_until: this.config.pause_until ?? NO_TIME,
    });
  }

  noteActivity(): void {
    this.#activeAt = this.now();
    this.tickAt(this.#activeAt + this.#inactiveMs);
  }

  consumed(offset: number): void {
    this.stream.consumed(offset);
  }

  needs(offset: number, subject: number): boolean {
    return this.#selection.includes(offset, subject) || this.ledger.needs(offset);
  }

  noteRemoved(offset: number, subject: number): boolean {
    const isAhead = offset > this.cursor.delivered;
    if (
      !(isAhead ? this.#selection.noteRemoved(offset, subject) : this.ledger.noteRemoved(offset))
    ) return false;
    if (!isAhead) this.#wakeSoon();
    this.missed++;
    return true;
  }

  noteClearing(): number {
    const owed = this.#selection.clear() + this.ledger.clear();
    this.missed += owed;
    return owed;
  }

  tell(notice: MessageView): void {
    if ((this.#notices ??= []).length < MAX_NOTICES) this.#notices.push(notice);
    else this.missed++, this.stream.missed++;
    this.#wakeSoon();
  }

  /** As in nats-server, a purge moves it up to the stream's oldest message. */
  notePurged(): void {
    this.cursor.skipTo(this.stream.index.first - 1);
    this.#selection.passed = Math.max(this.#selection.passed, this.cursor.delivered);
  }

  wake(): void {
    if (this.#state !== "running" || this.demand.isIdle) return;
    const now = this.now(), mayDeliver = now >= Math.max(this.#heldUntil, this.#pausedUntil);
    const deliver = (): void => this.demand.rest(mayDeliver && this.#deliverSome(now));
    if (!this.#site.attempt(this.stream.name, deliver)) this.#holdUntil(now + RETRY_MS);
    this.#site.outlet.flush();
    this.#charge();
  }

  tickAt(time: number): void {
    if (time >= this.#tickAt || this.#state === "closed" || this.#state === "new") return;
    clearTimeout(this.#timer);
    this.#tickAt = time;
    const waitMs = Math.min(Math.max(Math.ceil(time - this.now()), 0), MAX_TIMER_MS);
    this.#timer = setTimeout(() => this.#tick(), waitMs);
  }

  /** With a status, it tells the clients that wait. */
  close(status?: string): void {
    this.#state = "closed";
    clearTimeout(this.#timer);
    this.demand.close(status);
    this.#site.outlet.flush();
    this.stream.leave(this);
    this.#charge();
  }

  get #inactiveMs(): number {
    return limitOf(this.config.inactive_threshold) / NANOS_PER_MS;
  }

  #select(): Selection {
    const filters = filtersOf(this.config).map(toWire);
    return new Selection(this.stream.index, filters, this.cursor.delivered, this.note.newestUpTo);
  }

  #newDemand(): Pulls | Push {
    if (!this.config.deliver_subject) return new Pulls(this.#site, this);
    return new Push(
      this.#site,
      this,
      this.#site.prefixOf("FC", this.stream.name, this.name),
      () => {
        this.noteActivity();
        this.wake();
      },
    );
  }

  #apply(): void {
    const { config, stream } = this, { maxPayload } = this.#site.broker.limits;
    this.ledger.configure(config);
    this.deliveries.isBare = config.headers_only === true;
    this.#pace = Pace.of(
      config,
      stream.index.last,
      Math.min(limitOf(stream.config.max_msg_size), maxPayload),
    );
    const pausedMs = Date.parse(config.pause_until ?? NO_TIME) - Date.now();
    this.#pausedUntil = pausedMs > 0 ? this.now() + pausedMs : 0;
    this.#configBytes = 2 * JSON.stringify(config).length;
    this.#charge();
  }

  /** True if it has run out of messages. */
  #deliverSome(now: number): boolean {
    const { stream, cursor, ledger, demand, deliveries } = this, { pending } = cursor;
    const selection = this.#selection, pace = this.#pace, { outlet, account } = this.#site;
    const needsAck = this.config.ack_policy !== "none";
    const most = account.isShortOfMemory ? SPARING_PENDING : Infinity;
    for (let sentBytes = 0; demand.isOpen();) {
      if (sentBytes >= BYTES_PER_TURN) return this.#yield();
      if (this.#notices) {
        sentBytes += this.#deliverNotice(this.#notices, now);
        continue;
      }
      const place = ledger.nextOverdue(), isNew = place < 0;
      if (isNew && (ledger.isFull || pending.size >= most)) return false;
      const offset = isNew ? selection.peek() : pending.offsetAt(place);
      if (offset === 0) return true;
      const left = selection.count - (isNew ? 1 : 0), message = stream.index.read(offset);
      if (!message) {
        if (!isNew) this.noteRemoved(offset, 0);
        continue;
      }
      const count = isNew ? 1 : pending.deliveriesAt(place) + 1,
        time = stream.dateOf(message.stamp);
      const bytes = deliveries.prepare(message, count, offset, cursor.count + 1, time, left);
      const allowedAt = pace?.timeFor(offset, message.stamp, bytes) ?? 0;
      if (allowedAt > now) return this.#holdUntil(allowedAt);
      const destination = demand.claim(bytes);
      if (!destination) continue;
      deliveries.put(outlet, destination, message, bytes);
      pace?.note(message.stamp, bytes, now);
      sentBytes += bytes;
      this.deliveredAt = this.#activeAt = now;
      demand.sent(now);
      if (!isNew) ledger.deliverAgain(place, now);
      else {
        selection.take(offset);
        if (needsAck) ledger.deliver(offset, now);
        else this.#pass(offset);
      }
    }
    return false;
  }

  /** It has the sequence of the last delivery, so that a client that starts over misses nothing. */
  #deliverNotice(notices: MessageView[], now: number): number {
    const { cursor, demand, deliveries } = this, notice = notices.at(-1)!;
    const [time, left] = [this.stream.dateOf(now), this.available - 1];
    const bytes = deliveries.prepare(notice, 1, cursor.delivered, cursor.count + 1, time, left);
    const destination = demand.claim(bytes);
    if (!destination) return 0;
    deliveries.put(this.#site.outlet, destination, notices.pop()!, bytes);
    demand.sent(now);
    cursor.pass(cursor.delivered);
    if (notices.length === 0) this.#notices = undefined;
    return bytes;
  }

  #pass(offset: number): void {
    this.cursor.pass(offset);
    this.stream.consumed(offset);
  }

  #holdUntil(time: number): false {
    this.tickAt(this.#heldUntil = time);
    return false;
  }

  #yield(): false {
    this.#state = "yielding";
    yieldToEventLoop().then(() => {
      if (this.#state === "yielding") this.#state = "running";
      this.wake();
    });
    return false;
  }

  #wakeSoon(): void {
    if (this.#isWakeDue) return;
    this.#isWakeDue = true;
    queueMicrotask(() => {
      this.#isWakeDue = false;
      this.wake();
    });
  }

  #tick(): void {
    const now = this.now(), { demand, ledger } = this;
    clearTimeout(this.#timer);
    this.#tickAt = Infinity;
    const inactiveAt = this.#inactiveAt(now);
    if (inactiveAt <= now) return void this.#site.attempt(this.stream.name, this.#onInactive);
    const later = [this.#heldUntil, this.#pausedUntil].filter((time) => time > now);
    this.tickAt(Math.min(ledger.tick(now), demand.tick(now), inactiveAt, ...later));
    if (this.#pausedUntil > 0 && this.#pausedUntil <= now) {
      this.#pausedUntil = 0;
      this.#activeAt = now;
      this.advisePause();
    }
    this.#site.outlet.flush();
    this.#charge();
    this.wake();
  }

  /** A worker may be busy with a message for as long as it has to acknowledge it. */
  #inactiveAt(now: number): number {
    const inactiveMs = this.#inactiveMs, { demand } = this;
    if (inactiveMs === Infinity) return Infinity;
    if (demand.isPresent) {
      return demand instanceof Push ? Infinity : (this.#activeAt = now) + inactiveMs;
    }
    const busyUntil = demand instanceof Pulls ? this.ledger.lastDueAt : 0;
    return Math.max(this.#activeAt, this.#pausedUntil, busyUntil) + inactiveMs;
  }

  #charge(): void {
    const { pending, abandoned } = this.cursor;
    const bytes = this.#state === "closed" ? 0 : CONSUMER_BYTES + this.#configBytes +
      pending.memoryBytes + this.#selection.memoryBytes + 32 * (abandoned?.size ?? 0) +
      NOTICE_BYTES * (this.#notices?.length ?? 0);
    this.#site.account.bookkeepingBytes += bytes - this.#chargedBytes;
    this.#chargedBytes = bytes;
  }
}
