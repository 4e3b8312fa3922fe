import type { Envelope } from "../message/batch/envelope.ts";
import type { Run } from "../message/message_list.ts";
import type { SubjectRule } from "../message/subject_rule.ts";
import type { WireText } from "../message/text.ts";
import type { Origin } from "./origin.ts";

const MIN_COMPACTED = 64;

const ids = new WeakMap<object, number>();
let lastId = 0;

/** A number that stands for `thing` in a key. */
export function idOf(thing: object): number {
  return ids.getOrInsertComputed(thing, () => ++lastId);
}

/** A subscriber on one filter, which the uplink advertises. */
export abstract class Subscription {
  /** The connection that it belongs to, if any. */
  readonly owner: Origin | undefined;
  /** Set while it is subscribed. */
  topic: Topic | undefined = undefined;
  /** Its place in the topic's array. */
  slot = -1;

  constructor(owner?: Origin) {
    this.owner = owner;
  }

  /**
   * Takes the messages of a run, or only the first so many, and gives their count. It copies what
   * it keeps, and never awaits.
   */
  abstract deliver(run: Run, origin: Origin): number;

  /**
   * Offered outside queue groups, when it is to get all the envelope's subjects. True means that
   * it has dealt with the envelope. Otherwise it gets the messages inside.
   */
  deliverEnvelope(_envelope: Envelope, _origin: Origin): boolean {
    return false;
  }
}

/** The subscriptions that share a filter, a queue name and a rule, side by side in one array. */
export class Topic {
  readonly id: number = ++lastId;
  readonly filter: WireText;
  /** Empty outside a queue group. */
  readonly queue: WireText;
  /** What their user may be shown. */
  readonly rule: SubjectRule | undefined;
  /** During a fan-out this may hold subscriptions that have ended, whose `topic` is unset. */
  members: Subscription[] = [];
  /** Whose turn it is in a queue group. */
  turn = 0;
  /** How often a member has come or gone. */
  changes = 0;
  #peak = 0;

  constructor(filter: WireText, queue: WireText, rule: SubjectRule | undefined) {
    this.filter = filter;
    this.queue = queue;
    this.rule = rule;
  }

  /** A stand-in with only some of its members, for a narrowed route. */
  with(members: Subscription[]): Topic {
    return Object.assign(new Topic(this.filter, this.queue, this.rule), { members });
  }

  add(subscription: Subscription): void {
    this.changes++;
    subscription.topic = this;
    subscription.slot = this.members.length;
    // Most topics have one member, and a first push would reserve room for seventeen.
    if (this.members.length === 0) this.members = [subscription];
    else this.members.push(subscription);
    this.#peak = Math.max(this.#peak, this.members.length);
  }

  /** Moves the last member into the gap. The registry puts this off while a fan-out runs. */
  remove(subscription: Subscription): void {
    const last = this.members.pop()!;
    this.changes++;
    if (last !== subscription) {
      this.members[subscription.slot] = last;
      last.slot = subscription.slot;
    }
    if (this.#peak > MIN_COMPACTED && 4 * this.members.length < this.#peak) {
      this.members = this.members.slice();
      this.#peak = this.members.length;
    }
  }
}

/**
 * Deals a run out in even slices to the members of a queue group, who take turns, and gives how
 * many messages were taken. A group spans all topics with its name.
 */
export function shareOut(group: readonly Topic[], run: Run, origin: Origin): number {
  const keeper = group[0], { count } = run;
  let total = 0, taken = 0;
  for (let i = 0; i < group.length; i++) total += group[i].members.length;
  for (let left = total, declined = 0; taken < count && declined < total;) {
    let index = keeper.turn % total, topic = 0;
    keeper.turn = (keeper.turn + 1) & 0x3fffffff;
    while (index >= group[topic].members.length) index -= group[topic++].members.length;
    const member = group[topic].members[index], size = Math.ceil((count - taken) / left);
    const slice = member.topic === undefined ? 0 : member.deliver(run.slice(taken, size), origin);
    declined = slice === 0 ? declined + 1 : 0;
    taken += slice;
    left = left > 1 ? left - 1 : total;
  }
  // The first slices are the larger ones, so the next run begins after them.
  if (count > total && total > 0) keeper.turn += count % total;
  return taken;
}
