import type { Limits } from "../../core/broker/settings.ts";
import type { MessageView } from "../../core/message/message_view.ts";
import type { Route } from "../../core/registry/route_cache.ts";
import { ClientSubscription } from "./client_subscription.ts";
import type { Connection } from "./connection.ts";
import { deliveryOverhead, putDelivery } from "./wire/delivery.ts";
import { Stencil } from "./wire/stencil.ts";
import { Train } from "./wire/train.ts";

/** With fewer subscribers, encoding for each is as cheap as a stencil. */
const WIDE_SUBSCRIBERS = 4;
/** Beside the copy of a larger message, the rest of the work does not count. */
const MAX_MESSAGE_BYTES = 2048;
const MAX_BURST_BYTES = 64 << 10;
/** A run of this size is worth a write of its own, so no subscriber borrows room for more. */
const FULL_WRITE_BYTES = 4 << 10;

/**
 * Delivers a run of messages that follow each other in one chunk and share a route. Its subscribers
 * are looked into once before it, and their limits once after it. The publisher must call `end`
 * before anything else that it does has an effect.
 */
export class Burst {
  readonly #limits: Limits;
  readonly #stencil = new Stencil();
  readonly #train: Train;
  /** The route of the message before. */
  #route: Route | undefined;
  /** Whether it is settled if that route gets a run, so that it is not looked into again. */
  #isJudged = false;
  /** Empty unless a run is under way. */
  #members: ClientSubscription[] = [];
  #round = 0;
  #takesHeaders = false;
  /** What the run may still add to each outbox, and what it has added. */
  #roomBytes = 0;
  #count = 0;
  #bodyBytes = 0;

  constructor(limits: Limits) {
    this.#limits = limits;
    this.#train = new Train(Math.min(MAX_MESSAGE_BYTES, limits.maxPayload), limits.maxControlLine);
  }

  /** False leaves `message` to the caller, with all that came before it delivered. */
  add(route: Route, message: MessageView, publisher: Connection): boolean {
    if ((route !== this.#route || !this.#isJudged) && !this.#begin(route, publisher)) return false;
    const members = this.#members, { size } = message;
    if (members.length === 0) return false;
    if (size > MAX_MESSAGE_BYTES || (!this.#takesHeaders && message.headerSize > 0)) {
      // The route stays judged, so that the rest of such a run is not looked into again.
      this.#finish(publisher);
      return false;
    }
    let bytes = 0;
    if (members.length >= WIDE_SUBSCRIBERS) bytes = this.#stencil.add(message);
    else {
      for (let i = 0; i < members.length; i++) {
        const { connection, sid } = members[i];
        bytes = deliveryOverhead(message, sid) + size;
        putDelivery(connection.outbox.reserve(bytes), message, sid, true);
      }
    }
    this.#count++;
    this.#bodyBytes += size;
    if ((this.#roomBytes -= bytes) < 0) this.end(publisher);
    return true;
  }

  /** Also delivers the messages that follow `leader` on its subject, once `add` has taken it. */
  addTrain(leader: MessageView, publisher: Connection): void {
    const members = this.#members, train = this.#train;
    if (members.length === 0 || members.length >= WIDE_SUBSCRIBERS) return;
    if (!train.follows(leader) || publisher.server.registry.remote?.wants(leader.subject())) return;
    train.gather(leader, this.#roomBytes, Stencil.MAX_SID_LENGTH);
    if (train.count === 0) return;
    for (const { connection, sid } of members) {
      train.put(connection.outbox.reserve(train.sizeFor(sid.length)), leader, sid);
    }
    publisher.traffic.inMsgs += train.count;
    publisher.traffic.inBytes += train.bodyBytes;
    this.#count += train.count;
    this.#bodyBytes += train.bodyBytes;
    this.#roomBytes -= train.sizeFor(Stencil.MAX_SID_LENGTH);
  }

  end(publisher: Connection): void {
    if (this.#members.length > 0) this.#finish(publisher);
    this.#route = undefined;
  }

  /** A wide fan-out gains from its first message, and a narrow one only if a second follows. */
  #begin(route: Route, publisher: Connection): boolean {
    const { topics } = route, isSecond = route === this.#route;
    let count = 0;
    if (!isSecond) this.end(publisher);
    for (let i = 0; i < topics.length; i++) count += topics[i].members.length;
    this.#route = route;
    this.#isJudged = isSecond || count >= WIDE_SUBSCRIBERS;
    if (!this.#isJudged || route.groups.length + route.taps.length > 0) return false;
    const { pool } = publisher.server.backpressure;
    if (publisher.verbose || pool.isStrained) return false;
    // No limit is looked at until the run ends, so it takes a small part of what each has left.
    // Its last message goes past the room, and a block may be twice the size of what it holds.
    const { maxPending, maxTotalPending } = this.#limits;
    const shareBytes = (maxTotalPending - pool.lentBytes) / 3 / count - MAX_MESSAGE_BYTES;
    this.#roomBytes = Math.min(MAX_BURST_BYTES, maxPending / 8, shareBytes) | 0;
    if (this.#roomBytes > 0) this.#members = this.#enlist(route, publisher);
    return true;
  }

  /** The route's subscribers, or none if any of them needs a say in each message. */
  #enlist({ topics }: Route, publisher: Connection): ClientSubscription[] {
    const members: ClientSubscription[] = [], round = ++this.#round;
    this.#takesHeaders = true;
    for (const topic of topics) {
      for (const member of topic.members) {
        if (!(member instanceof ClientSubscription) || member.max > 0) return [];
        const { connection } = member;
        if (member.sid.length > Stencil.MAX_SID_LENGTH || connection.user.subscribe) return [];
        // A connection that is listed twice would see its subscriptions' messages out of order.
        if (connection.burstRound === round) return [];
        connection.burstRound = round;
        this.#takesHeaders &&= connection.takesHeaders;
        if (connection !== publisher || connection.echo) members.push(member);
      }
    }
    return members;
  }

  #finish(publisher: Connection): void {
    const stencil = this.#stencil;
    for (const member of this.#members) {
      // It may have been cut off to make room for an earlier one.
      if (!member.topic || this.#count === 0) continue;
      const { connection, sid } = member;
      if (!stencil.isEmpty) {
        const { outbox } = connection, bytes = stencil.sizeFor(sid);
        stencil.stamp(
          bytes < FULL_WRITE_BYTES ? outbox.reserve(bytes) : outbox.reserveExactly(bytes),
          sid,
        );
      }
      member.delivered += this.#count;
      connection.countSent(this.#count, this.#bodyBytes, publisher);
    }
    stencil.clear();
    this.#members = [];
    this.#count = this.#bodyBytes = 0;
  }
}
