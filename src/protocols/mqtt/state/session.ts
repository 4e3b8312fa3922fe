import type { Run } from "../../../core/message/message_list.ts";
import type { WireText } from "../../../core/message/text.ts";
import type { Origin } from "../../../core/registry/origin.ts";
import type { Manner, Outlet } from "../outlet.ts";
import { MqttSubscription } from "../subscription.ts";
import { MqttError, REASON } from "../wire/codes.ts";
import { NO_RETAINED, RETAINED_IF_NEW, type Wish } from "../wire/requests.ts";
import { readFilter } from "../wire/topic.ts";
import { EVENT } from "./events.ts";
import { Queue } from "./queue.ts";
import { Replay } from "./replay.ts";
import type { Retained } from "./retained.ts";
import type { Store } from "./store.ts";

/** What a subscription takes while its client is away, beside its filter. */
const PARKED_BYTES = 600;
/** What a QoS 2 message takes until its PUBREL comes. */
const RECEIVED_BYTES = 64;

export interface Will {
  readonly packed: WireText;
  readonly flags: number;
  readonly delayS: number;
}

type Subscriptions = ReadonlyMap<WireText, MqttSubscription>;

/** No filter goes on after its `#`, so this is nobody else's id. */
const parentId = (text: WireText): WireText => `${text}/` as WireText;
const parkedBytes = (id: WireText): number => PARKED_BYTES + 3 * id.length;
const isParentId = (id: WireText): boolean => id.endsWith("#/");

/** What the relay knows of one client id. A persistent one outlasts its connections. */
export class Session {
  readonly store: Store;
  readonly clientId: WireText;
  /** Names it in the journal. It is 0 unless it is persistent. */
  readonly key: number;
  /** Set while its client is connected. */
  outlet: Outlet | undefined = undefined;
  expiryS = 0;
  leftAt = 0;
  will: Will | undefined = undefined;
  queue: Queue | undefined = undefined;
  replay: Replay | undefined = undefined;
  /** Set while it is new, and a crash could still forget it. */
  unsynced: Promise<void> | undefined = undefined;
  receivedCount = 0;

  #received: Map<number, number> | undefined;
  #parked: Map<WireText, MqttSubscription> | undefined;

  constructor(store: Store, clientId: WireText, key: number) {
    this.store = store;
    this.clientId = clientId;
    this.key = key;
  }

  get isPersistent(): boolean {
    return this.key !== 0;
  }

  get isStored(): boolean {
    return this.key !== 0 && this.store.journal !== undefined;
  }

  get isBusy(): boolean {
    return this.queue?.isAtEase === false;
  }

  /** The QoS 2 messages that await their PUBREL: each one's number, or 0 once the logs have it. */
  get received(): ReadonlyMap<number, number> | undefined {
    return this.#received;
  }

  get filterCount(): number {
    return this.#subscriptions?.keys().filter((id) => !isParentId(id)).toArray().length ?? 0;
  }

  /** Its filters, as its client wrote them. */
  wishes(): Wish[] {
    return [...this.#subscriptions?.values() ?? []].filter(({ id }) => !isParentId(id))
      .map(({ id, options, identifier }) => ({
        text: id,
        filter: readFilter(id),
        options,
        identifier,
      }));
  }

  get #subscriptions(): Subscriptions | undefined {
    return this.#parked ?? this.outlet?.link.subscriptions as Subscriptions | undefined;
  }

  record(kind: number, numbers: readonly number[], text?: WireText): void {
    if (this.key !== 0) this.store.journal?.write(kind, [this.key, ...numbers], text);
  }

  recordTerms(): void {
    const { expiryS, leftAt, will } = this;
    this.record(EVENT.TERMS, [expiryS, leftAt, will?.flags ?? 0, will?.delayS ?? 0], will?.packed);
  }

  receive(packetId: number, number: number): void {
    const received = this.#received ??= new Map();
    if (!received.has(packetId)) this.store.bytes += RECEIVED_BYTES;
    received.set(packetId, number);
    this.receivedCount = Math.max(this.receivedCount, number);
    this.record(EVENT.RECEIVE, [packetId, number]);
  }

  /** False if no such message was awaiting its PUBREL. */
  forget(packetId: number): boolean {
    if (!this.#received?.delete(packetId)) return false;
    this.store.bytes -= RECEIVED_BYTES;
    this.record(EVENT.FORGET, [packetId]);
    return true;
  }

  take(run: Run, manner: Manner, origin: Origin): void {
    const { outlet } = this;
    // It may have been cut off by an earlier part of the same run.
    if (!outlet && !this.#parked) return;
    if ((manner.flags & 6) !== 0) return this.openQueue().take(run, manner, origin);
    outlet?.send(run, manner);
    outlet?.link.countSent(0, 0, origin);
  }

  openQueue(): Queue {
    return this.queue ??= new Queue(this, this.store);
  }

  /** Sends what waits, after a new connection, a subscription or acknowledgements. */
  resume(): void {
    this.queue?.pump();
    this.onDrained();
  }

  onDrained(): void {
    this.replay?.run();
    if (this.replay?.isDone) this.replay = undefined;
  }

  onReplayed(wish: Wish): void {
    this.#recordWish(wish);
  }

  /** Gives the QoS that is granted, or the reason for refusing. Call `resume` after the SUBACK. */
  subscribe(wish: Wish, retained: Retained): number {
    const { link } = this.outlet!, { text, options, identifier, filter } = wish;
    const isNew = !link.subscriptions.has(text);
    if (isNew && this.isPersistent && this.store.isFull) return REASON.QUOTA_EXCEEDED;
    const refusal = isNew && this.#join(this.outlet!, wish);
    if (refusal) return refusal;
    for (const each of this.#both(text)) Object.assign(each, { options, identifier });
    const isUnwanted = (options & (isNew ? NO_RETAINED : NO_RETAINED | RETAINED_IF_NEW)) !== 0;
    if (!isUnwanted && !filter.queue && retained.count > 0) this.owe(wish, retained);
    this.#recordWish(wish);
    return options & 3;
  }

  owe(wish: Wish, retained: Retained): void {
    (this.replay ??= new Replay(this, retained)).add(wish);
  }

  /** False if it had no such subscription. */
  unsubscribe(text: WireText): boolean {
    const subscriptions = this.#both(text);
    for (const each of subscriptions) this.outlet!.link.unsubscribe(each);
    this.replay?.cancel(text);
    this.record(EVENT.UNSUBSCRIBE, [], text);
    return subscriptions.length > 0;
  }

  /** Hands its subscriptions to a connection, but for those that its user may not have. */
  attach(outlet: Outlet): void {
    const refused = this.wishes().filter((wish) => {
      const refusal = this.#join(outlet, wish);
      if (refusal !== REASON.QUOTA_EXCEEDED) return refusal;
      throw new MqttError(refusal, "There is no room for the subscriptions of an MQTT session");
    });
    this.#unpark();
    this.outlet = outlet;
    this.leftAt = 0;
    this.replay?.includeLater();
    for (const { text } of refused) this.unsubscribe(text);
  }

  /** Call before its connection closes, which would end the subscriptions. */
  detach(): void {
    const { link } = this.outlet!;
    if (this.expiryS > 0) this.#parked = new Map(this.#subscriptions);
    for (const subscription of this.#parked?.values() ?? []) {
      link.disown(subscription);
      subscription.orphan();
      this.store.bytes += parkedBytes(subscription.id);
    }
    this.outlet = undefined;
    this.leftAt = this.store.now();
    this.queue?.rewind();
  }

  /** Subscribes for a client that has been away since before the relay started. */
  park(wishes: Iterable<Wish>): void {
    const { store } = this, parked = this.#parked = new Map();
    for (const wish of wishes) {
      const { text, filter: { subjects, parent, queue } } = wish;
      for (const [id, filter] of [[text, subjects], [parentId(text), parent]]) {
        if (!filter) continue;
        parked.set(id, new MqttSubscription(this, undefined, id!, wish));
        store.broker.registry.subscribe(parked.get(id), filter, queue);
        store.bytes += parkedBytes(id!);
      }
    }
  }

  /** Gives back all that it holds. */
  end(): void {
    this.#unpark();
    this.queue?.abandon();
    this.store.bytes -= RECEIVED_BYTES * (this.#received?.size ?? 0);
    this.#received = undefined;
    this.record(EVENT.END, []);
  }

  /** Writes all of it to the journal. Only its messages may be too much to write at once. */
  *restate(isAlive: () => boolean): Iterable<void> {
    const { queue } = this;
    for (const { kept } of queue?.ledger.slices() ?? []) yield this.store.save(kept);
    if (!isAlive()) return;
    const ledger = this.queue?.ledger, first = ledger?.slices()[0]?.first ?? ledger?.end ?? 0;
    this.record(EVENT.OPEN, [this.receivedCount, first], this.clientId);
    this.recordTerms();
    for (const wish of this.wishes()) this.#recordWish(wish);
    for (const entry of this.received ?? []) this.record(EVENT.RECEIVE, entry);
    yield this.queue?.restate();
  }

  #recordWish({ text }: Wish): void {
    const subscription = this.#subscriptions?.get(text), isOwed = this.replay?.has(text) ? 1 : 0;
    if (!subscription) return;
    this.record(EVENT.SUBSCRIBE, [subscription.options, subscription.identifier, isOwed], text);
  }

  #both(text: WireText): MqttSubscription[] {
    const ids = text.endsWith("#") ? [text, parentId(text)] : [text];
    return ids.flatMap((id) => this.#subscriptions!.get(id) ?? []);
  }

  /** Gives the reason, if it is refused. */
  #join({ link }: Outlet, wish: Wish): number {
    const { text, filter: { subjects, parent, queue } } = wish;
    const main = new MqttSubscription(this, link, text, wish);
    if (!link.subscribe(main, subjects, queue)) {
      return link.maySee(subjects) ? REASON.QUOTA_EXCEEDED : REASON.NOT_AUTHORIZED;
    }
    if (!parent || !link.maySee(parent)) return REASON.SUCCESS;
    if (link.subscribe(new MqttSubscription(this, link, parentId(text), wish), parent, queue)) {
      return REASON.SUCCESS;
    }
    link.unsubscribe(main);
    return REASON.QUOTA_EXCEEDED;
  }

  #unpark(): void {
    for (const subscription of this.#parked?.values() ?? []) {
      this.store.broker.registry.unsubscribe(subscription);
      this.store.bytes -= parkedBytes(subscription.id);
    }
    this.#parked = undefined;
  }
}
