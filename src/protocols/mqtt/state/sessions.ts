import { Run } from "../../../core/message/message_list.ts";
import { isAckSubject } from "../../../core/message/subject.ts";
import { fromWire, type WireText } from "../../../core/message/text.ts";
import { INTERNAL } from "../../../core/registry/origin.ts";
import type { Outlet } from "../outlet.ts";
import type { SessionSummary } from "../stats.ts";
import type { MqttOrigin } from "../subscription.ts";
import { MqttError, qosOf, REASON, RETAIN } from "../wire/codes.ts";
import { NEVER } from "../wire/requests.ts";
import { EVENT } from "./events.ts";
import type { State } from "./journal.ts";
import { unpackApart } from "./packed.ts";
import { Retained } from "./retained.ts";
import { Session, type Will } from "./session.ts";
import type { Store } from "./store.ts";

/** What a persistent session takes, beside its client id and its will. */
const SESSION_BYTES = 800;

/** Every session by its client id, and the retained messages. It ends sessions and publishes wills. */
export class Sessions implements State {
  readonly store: Store;
  readonly retained: Retained;
  readonly byClientId: Map<WireText, Session> = new Map();
  persistent = 0;

  readonly #dueWills: Will[] = [];
  /** No session that is away has anything due before this. */
  #dueAt = 0;

  constructor(store: Store) {
    this.store = store;
    this.retained = new Retained(store);
  }

  get bytes(): number {
    return this.store.bytes + this.retained.bytes;
  }

  /** Gives a new connection its session, and tells whether that was there before. */
  open(
    outlet: Outlet,
    { clientId, isClean, expiryS }: { clientId: WireText; isClean: boolean; expiryS: number },
    will: Will | undefined,
  ): [Session, boolean] {
    this.byClientId.get(clientId)?.outlet?.link.giveWay();
    let old = this.byClientId.get(clientId);
    if (old) this.#attendTo(old);
    old = this.byClientId.get(clientId);
    if (old && isClean) old = void this.#end(old);
    // At once, so that none comes after what the new connection publishes.
    this.publishWills();
    const session = old ?? this.#create(clientId, expiryS > 0);
    session.attach(outlet);
    session.expiryS = expiryS;
    this.setWill(session, will);
    session.recordTerms();
    return [session, old !== undefined];
  }

  /** Its connection is closing. */
  leave(session: Session): void {
    session.detach();
    if (session.expiryS > 0) session.recordTerms();
    this.#attendTo(session);
  }

  add(session: Session): Session {
    this.byClientId.set(session.clientId, session);
    this.#count(session, 1);
    return session;
  }

  remove(session: Session): void {
    this.setWill(session, undefined);
    this.byClientId.delete(session.clientId);
    this.#count(session, -1);
  }

  setWill(session: Session, will: Will | undefined): void {
    if (session.isPersistent) {
      this.store.bytes += (will?.packed.length ?? 0) - (session.will?.packed.length ?? 0);
    }
    session.will = will;
  }

  /** Ends the sessions, and publishes the wills, whose time has come. */
  tick(): void {
    if (this.store.now() < this.#dueAt) return;
    this.#dueAt = Infinity;
    for (const session of this.byClientId.values()) if (!session.outlet) this.#attendTo(session);
  }

  /** For a relay that is closing, whose connections last until its logs have closed. */
  publishWillsOfAll(): void {
    for (const session of this.byClientId.values()) {
      const isDue = session.will?.delayS === 0 || session.expiryS === 0 || !session.isStored;
      if (isDue) this.#takeWill(session);
    }
    this.publishWills();
  }

  publishWills(): void {
    // A will may cut off a subscriber, whose own is then due.
    while (this.#dueWills.length > 0) this.#dueWills.splice(0).forEach(this.#publishWill, this);
  }

  *restate(): Iterable<void> {
    this.store.generation++;
    yield* this.retained.restate();
    for (const session of this.byClientId.values().filter((each) => each.isPersistent).toArray()) {
      yield* session.restate(() => this.byClientId.get(session.clientId) === session);
    }
  }

  *summaries(): Iterable<SessionSummary> {
    const now = this.store.now();
    for (const session of this.byClientId.values()) {
      const { clientId, outlet, leftAt, queue } = session;
      if (!session.isPersistent) continue;
      yield {
        clientId: fromWire(clientId),
        offlineMs: outlet ? undefined : now - leftAt,
        subscriptions: session.filterCount,
        queued: queue?.ledger.unsettled ?? 0,
        queuedBytes: queue?.ledger.bytes ?? 0,
        dropped: queue?.dropped ?? 0,
      };
    }
  }

  #publishWill({ packed, flags }: Will): void {
    const { broker } = this.store, list = unpackApart(packed);
    const { bytes, replyStart, replyEnd } = list.at(0);
    if (isAckSubject(bytes, replyStart, replyEnd)) return;
    const origin: MqttOrigin = { ...INTERNAL, mqttFlags: flags, wantsNoPubAcks: true };
    broker.send(broker.registry.route(list, 0)!, list, 0, origin);
    if ((flags & RETAIN) !== 0) this.retained.put(new Run(list, 0), qosOf(flags));
  }

  #create(clientId: WireText, isPersistent: boolean): Session {
    const { store } = this;
    if (isPersistent && (this.persistent >= store.limits.maxSessions || store.isFull)) {
      const limit = store.isFull ? "mqtt.maxQueuedBytes" : "mqtt.maxSessions";
      throw new MqttError(REASON.QUOTA_EXCEEDED, `There is no room for a session: raise ${limit}`);
    }
    // At random, since it is part of the ids by which logs know messages with QoS 2.
    const key = isPersistent ? 1 + Math.floor(Math.random() * 2 ** 52) : 0;
    const session = this.add(new Session(store, clientId, key));
    session.record(EVENT.OPEN, [0, 0], clientId);
    return session;
  }

  #count({ isPersistent, clientId }: Session, change: number): void {
    if (!isPersistent) return;
    this.persistent += change;
    this.store.bytes += change * (SESSION_BYTES + clientId.length);
  }

  /** For a session whose client is away. */
  #attendTo(session: Session): void {
    const { leftAt, expiryS, will } = session, now = this.store.now();
    const endsAt = expiryS === NEVER ? Infinity : leftAt + 1000 * expiryS;
    if (endsAt <= now) return this.#end(session);
    const willAt = will ? leftAt + 1000 * will.delayS : Infinity;
    if (willAt <= now) this.#takeWill(session);
    this.#dueAt = Math.min(this.#dueAt, endsAt, willAt <= now ? Infinity : willAt);
  }

  #end(session: Session): void {
    this.#takeWill(session);
    session.end();
    this.remove(session);
  }

  /** A connection may close in the middle of a fan-out, so its will waits until that is over. */
  #takeWill(session: Session): void {
    if (!session.will) return;
    if (this.#dueWills.push(session.will) === 1) queueMicrotask(() => this.publishWills());
    this.setWill(session, undefined);
    // After the will's own events, so that a crash may repeat it but cannot lose it.
    if (session.isStored) queueMicrotask(() => session.recordTerms());
  }
}
