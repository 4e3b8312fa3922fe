import { Lag } from "../../../core/broker/lag.ts";
import type { Run } from "../../../core/message/message_list.ts";
import { fromWire, type WireText } from "../../../core/message/text.ts";
import { INTERNAL, type Origin } from "../../../core/registry/origin.ts";
import type { Manner, Outlet } from "../outlet.ts";
import { DUP, PACKET, qosOf, REASON } from "../wire/codes.ts";
import { EVENT } from "./events.ts";
import { Ledger, packetIdOf, type Slice } from "./ledger.ts";
import { unpack } from "./packed.ts";
import type { Store } from "./store.ts";

const { PUBACK, PUBREC } = PACKET;
/** Before version 5 a client cannot say how many QoS 2 messages it has room to remember. */
const OLD_EXACTLY_ONCE_WINDOW = 20;

/** What a queue needs of its session. */
interface Owner {
  readonly key: number;
  readonly clientId: WireText;
  /** Whether it outlasts its connection, and whether it outlasts the process too. */
  readonly isPersistent: boolean;
  readonly isStored: boolean;
  /** Set while its client is connected. */
  readonly outlet: Outlet | undefined;
  /** Writes an event of its own, if it is stored. */
  record(kind: number, numbers: readonly number[]): void;
  /** Nothing waits to be sent. */
  onDrained(): void;
}

/** Takes one session's messages with QoS 1 or 2 to its client, as fast as that acknowledges them. */
export class Queue {
  readonly ledger: Ledger;
  dropped = 0;

  readonly #owner: Owner;
  readonly #store: Store;
  #lag: { lag: Lag; end(): void } | undefined;
  #awaited: unknown;
  #recorded = 0;

  constructor(owner: Owner, store: Store) {
    this.#owner = owner;
    this.#store = store;
    this.ledger = new Ledger(store, owner.isPersistent);
  }

  /** Whether it is well below the mark at which publishers wait. */
  get isAtEase(): boolean {
    return !this.#isOver(1 / 16);
  }

  take(run: Run, manner: Manner, origin: Origin): void {
    const { ledger } = this, { outlet, isPersistent, isStored } = this.#owner;
    const mustSync = isStored && qosOf(manner.flags) === 2;
    const isOpen = outlet?.hasRoom && ledger.unsent === 0 && !mustSync;
    const atOnce = isOpen ? Math.min(run.count, this.#room(outlet, manner.flags)) : 0;
    // Only a later connection is sent anything again, so other sessions keep no copy of what has gone.
    const unkept = isPersistent ? 0 : atOnce;
    ledger.end += unkept;
    const taken = unkept + this.#keep(run, unkept, atOnce, manner, origin);
    if (Math.min(atOnce, taken) > 0) {
      this.#send(outlet!, part(run, 0, Math.min(atOnce, taken)), manner);
    }
    // A message that could not be sent has made room, and no acknowledgement will say so.
    this.pump();
    if (taken < run.count) this.#overflow(run.count - taken);
    outlet?.link.countSent(0, 0, origin);
    if (this.#owner.outlet && this.#isOver(1 / 4)) this.#slowDown(origin);
  }

  /** Takes a PUBACK, PUBREC or PUBCOMP. Call `pump` after the last in a row. */
  acknowledge(type: number, id: number, reason: number): void {
    const { ledger } = this, owner = this.#owner, sequence = ledger.sequenceOf(id);
    if (type === PUBREC && reason < REASON.UNSPECIFIED) {
      if (sequence >= 0) {
        (ledger.released ??= new Set()).add(sequence);
        owner.record(EVENT.RELEASE, [sequence]);
      }
      owner.outlet!.link.release(id);
    } else if (
      sequence >= 0 && (type === PUBACK || type === PUBREC || this.#isReleased(sequence))
    ) {
      this.#settle(sequence);
    }
  }

  /** Sends what waits, as far as the client has room. */
  pump(): void {
    const { ledger } = this, { outlet } = this.#owner;
    // A step may cut its client off.
    while (outlet && !outlet.link.isClosing && ledger.unsent > 0 && this.#step(outlet));
    ledger.advance();
    this.#recordProgress();
    if (!outlet || this.isAtEase) this.#lag?.end();
  }

  /** Its client has gone. */
  rewind(): void {
    this.ledger.rewind();
    this.#lag?.end();
  }

  /** Its session has ended. */
  abandon(): void {
    const { ledger } = this;
    this.#store.lose("abandoned", ledger.unsettled, { client: fromWire(this.#owner.clientId) });
    ledger.advance(ledger.end);
  }

  /** Writes all of it to the journal, whose last event must be its session's `OPEN`. */
  restate(): void {
    const { ledger } = this, owner = this.#owner;
    for (const slice of ledger.slices()) this.#record(slice);
    owner.record(EVENT.PROGRESS, [ledger.floor, ledger.unseen]);
    for (const sequence of ledger.early ?? []) owner.record(EVENT.SETTLE, [sequence]);
    for (const sequence of ledger.released ?? []) owner.record(EVENT.RELEASE, [sequence]);
  }

  /** Adds the messages after the first `skipped`, or as many as the limits allow, and counts them. */
  #keep(run: Run, skipped: number, atOnce: number, manner: Manner, origin: Origin): number {
    const { ledger } = this, store = this.#store, { isStored } = this.#owner;
    const waiting = ledger.unsent - skipped;
    const count = Math.min(run.count, atOnce + store.limits.maxQueued - waiting) - skipped;
    if (count <= 0) return 0;
    const wanted = part(run, skipped, count);
    if (!store.hasRoom(ledger.bytes, wanted)) return 0;
    const { flags, identifier, ageMs } = manner;
    const slice = ledger.add(store.keep(wanted, ageMs, isStored), flags, identifier);
    if (!isStored) return count;
    this.#record(slice);
    store.confirm(origin);
    if (qosOf(flags) === 2) {
      slice.unsynced = store.journal!.synced().then(() => void (slice.unsynced = undefined));
    }
    return count;
  }

  #record({ kept, first, flags, identifier }: Slice): void {
    this.#store.save(kept);
    this.#owner.record(EVENT.OWE, [first, kept.id, flags, identifier]);
  }

  #recordProgress(): void {
    const { floor, unseen } = this.ledger;
    if (!this.#owner.isStored || floor + unseen === this.#recorded) return;
    this.#recorded = floor + unseen;
    this.#owner.record(EVENT.PROGRESS, [floor, unseen]);
  }

  #room({ receiveMaximum, isV5 }: Outlet, flags: number): number {
    return this.ledger.room(isV5 || qosOf(flags) === 1 ? receiveMaximum : OLD_EXACTLY_ONCE_WINDOW);
  }

  /** Deals with the next message or more. False means that it has to wait. */
  #step(outlet: Outlet): boolean {
    const { ledger } = this, { next, unseen, early, released, current: slice } = ledger;
    const { kept, first, identifier } = slice, { link } = outlet, rule = link.user.subscribe;
    if (early?.has(next)) return ++ledger.next > 0;
    const room = this.#room(outlet, slice.flags);
    if (room === 0) return false;
    if (slice.unsynced) return this.#await(slice.unsynced, () => slice.unsynced!);
    if (!outlet.hasRoom) return this.#await(outlet, () => link.roomForAnswer());
    if (released?.has(next)) {
      ledger.markSent(1);
      link.release(packetIdOf(next));
      return true;
    }
    const isRepeat = next < unseen, count = isRepeat || rule ? 1 : first + kept.count - next;
    const run = unpack(kept.packed, next - first, Math.min(count, room));
    // Another user may have taken the session up, or this one's permissions may have changed.
    if (rule?.passesMessage(run.messages.at(0)) === false) {
      ledger.markSent(1);
      this.#settle(next);
      this.#store.lose("abandoned", 1, link.logFields);
    } else {
      const flags = slice.flags | (isRepeat ? DUP : 0);
      this.#send(outlet, run, { flags, identifier, ageMs: this.#store.now() - kept.time });
    }
    return true;
  }

  /** Goes on when `start`'s promise settles, unless it is waiting for `what` already. */
  #await(what: unknown, start: () => Promise<unknown>): false {
    if (this.#awaited === what) return false;
    this.#awaited = what;
    start().then((outcome) => {
      if (this.#awaited === what) this.#awaited = undefined;
      // A socket that has failed would be waited for again and again.
      if (outcome === false) return;
      this.pump();
      this.#owner.outlet?.link.countSent(0, 0, INTERNAL);
      this.#owner.onDrained();
    });
    return false;
  }

  #send(outlet: Outlet, run: Run, manner: Manner): void {
    const first = this.ledger.next;
    this.ledger.markSent(run.count);
    outlet.send(run, manner, packetIdOf(first), (place) => this.#settle(first + place));
  }

  #isReleased(sequence: number): boolean {
    return this.ledger.released?.has(sequence) ?? false;
  }

  #settle(sequence: number): void {
    if (!this.ledger.settle(sequence)) this.#owner.record(EVENT.SETTLE, [sequence]);
  }

  #isOver(part: number): boolean {
    const { unsent, bytes } = this.ledger, { limits, broker } = this.#store;
    return unsent > part * limits.maxQueued ||
      bytes > part * Math.min(broker.limits.maxPending, limits.maxQueuedBytes / 2);
  }

  /** A client whose session would end with its connection is a slow consumer like any other. */
  #overflow(messages: number): void {
    const { ledger } = this, store = this.#store, { outlet, clientId, isPersistent } = this.#owner;
    const limit = ledger.unsent >= store.limits.maxQueued
      ? "mqtt.maxQueued"
      : "mqtt.maxQueuedBytes";
    this.dropped += messages;
    store.lose("dropped", messages, { client: fromWire(clientId), limit });
    if (!isPersistent) outlet?.link.cutOff("maxPending");
  }

  #slowDown(origin: Origin): void {
    const { limits, counters } = this.#store.broker, { outlet, isPersistent } = this.#owner;
    if (!isPersistent && this.ledger.bytes > limits.maxPending) {
      return outlet!.link.cutOff("maxPending");
    }
    // Its acknowledgements would wait with its messages.
    if (origin === outlet!.link) return;
    if (!this.#lag) {
      const { promise, resolve } = Promise.withResolvers<void>();
      const end = (): void => resolve(void (this.#lag = undefined));
      this.#lag = { lag: new Lag(promise, limits.maxStallMs), end };
    }
    if (this.#lag.lag.slowDown(origin)) counters.stalls++;
  }
}

function part(run: Run, skipped: number, count: number): Run {
  return count === run.count ? run : run.slice(skipped, count);
}
