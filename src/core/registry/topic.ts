import type { MessageView } from "../message/message_view.ts";
import type { WireText } from "../message/text.ts";
import type { Origin, Subscription } from "./subscriber.ts";

const MIN_COMPACTED = 64;

let lastId = 0;

/** The subscriptions that share a filter and a queue name, side by side in one array. */
export class Topic {
  readonly id: number = ++lastId;
  readonly filter: WireText;
  /** Empty outside a queue group. */
  readonly queue: WireText;
  /** During a fan-out this may hold subscriptions that have ended, whose `topic` is unset. */
  members: Subscription[];
  /** Whose turn it is in a queue group. */
  turn = 0;
  #peak = 0;

  constructor(filter: WireText, queue: WireText, members: Subscription[] = []) {
    this.filter = filter;
    this.queue = queue;
    this.members = members;
  }

  add(subscription: Subscription): void {
    subscription.slot = this.members.length;
    // Most topics have one member, and a first push would reserve room for seventeen.
    if (this.members.length === 0) this.members = [subscription];
    else this.members.push(subscription);
    this.#peak = Math.max(this.#peak, this.members.length);
  }

  /** Moves the last member into the gap. The registry puts this off while a fan-out runs. */
  remove(subscription: Subscription): void {
    const last = this.members.pop()!;
    if (last !== subscription) {
      this.members[subscription.slot] = last;
      last.slot = subscription.slot;
    }
    if (this.#peak > MIN_COMPACTED && 4 * this.members.length < this.#peak) {
      this.members = this.members.slice();
      this.#peak = this.members.length;
    }
  }

  /** Delivers to every member that was there at the start and has not left since. */
  fanOut(message: MessageView, origin: Origin): boolean {
    const { members } = this;
    let taken = false;
    for (let i = 0, count = members.length; i < count; i++) {
      const member = members[i];
      if (member.topic !== undefined && member.deliver(message, origin)) taken = true;
    }
    return taken;
  }
}

/** Delivers to the next member in turn that takes it. A group spans all topics with its name. */
export function deliverToOne(
  group: readonly Topic[],
  message: MessageView,
  origin: Origin,
): boolean {
  let total = 0;
  for (let i = 0; i < group.length; i++) total += group[i].members.length;
  const keeper = group[0];
  for (let tries = 0; tries < total; tries++) {
    let index = keeper.turn % total, topic = 0;
    keeper.turn = (keeper.turn + 1) & 0x3fffffff;
    while (index >= group[topic].members.length) index -= group[topic++].members.length;
    const member = group[topic].members[index];
    if (member.topic !== undefined && member.deliver(message, origin)) return true;
  }
  return false;
}
