import type { Envelope } from "../message/batch/envelope.ts";
import type { Run } from "../message/message_list.ts";
import type { MessageView } from "../message/message_view.ts";
import type { WireText } from "../message/text.ts";
import type { Origin } from "./origin.ts";
import type { Topic } from "./topic.ts";

/**
 * A passive subscriber, as logs and rollups are. The uplink does not advertise it, and a message
 * that several of its filters match arrives once. It copies what it keeps, and never awaits.
 */
export interface Tap<Target extends object = object> {
  readonly filters: readonly WireText[];
  /** Whether what it selects is kept off the uplink. */
  readonly isPrivate?: boolean;
  /** Whether it answers an origin's confirmation, and so is offered again what it may have refused. */
  readonly confirms?: boolean;
  /** Whether its targets are lists of logs. */
  readonly isOfLogs?: boolean;
  /**
   * Where a subject goes, if it matches and goes anywhere. The route keeps the answer, so it may depend
   * only on the filters and on leading tokens. Subjects that go the same way get the same object.
   */
  select(subject: WireText): Target | undefined;
  /** True means that it will answer those that have a reply subject. */
  deliver(run: Run, target: Target, origin: Origin): boolean;
  /** Set while it is too far behind for more. Whoever can wait does so before publishing. */
  congestion?(target: Target): Promise<void> | undefined;
  /**
   * `targets` has an entry for each of the envelope's subjects. True means that it has dealt with
   * the envelope and will answer it. Otherwise it gets the messages inside.
   */
  deliverEnvelope?(envelope: Envelope, targets: (Target | undefined)[], origin: Origin): boolean;
  /** For a trace: who is behind `target`. A tap without this is left out. */
  describe?(target: Target): Destination[];
}

/** Where a tap leads, in words for people. */
export interface Destination {
  readonly kind: "Log" | "Stream" | "Rollup" | "Service";
  readonly name: string;
  /** What it does with a message, or why it would turn one away. */
  readonly detail: string;
  readonly refuses?: boolean;
}

/** The other side of the uplink, which gets a message once however many want it there. */
export interface Remote<Target extends object = object> {
  /** As for a tap. It must tell the registry to `invalidate` what changes. */
  select(subject: WireText): Target | undefined;
  /** Whether `select` tells apart some subjects of `filter`, which ends in `*`. */
  splits(filter: WireText): boolean;
  /** `served` names the queue groups that a local member took it for. True means it was sent. */
  offer(message: MessageView, target: Target, served: readonly WireText[], origin: Origin): boolean;
  /** The local subscriptions on a filter and queue have become more or fewer by `change`. */
  onInterest(filter: WireText, queue: WireText, change: number): void;
}

interface Receivers {
  readonly topics: readonly Topic[];
  /** For each queue name, the topics that share it. */
  readonly groups: readonly (readonly Topic[])[];
  readonly taps: readonly { readonly tap: Tap; readonly target: object }[];
  readonly remote: { readonly link: Remote; readonly target: object } | undefined;
}

/** Gives the route of a message in a list. It may be asked twice, so it must change nothing. */
export type RouteAt = (index: number) => Route | undefined;

export const NOBODY: Receivers = { topics: [], groups: [], taps: [], remote: undefined };

/**
 * Who gets a subject, with all that depends on the subject alone already decided. It names topics,
 * so it outlasts changes among their members.
 */
export class Route implements Receivers {
  readonly topics: Receivers["topics"];
  readonly groups: Receivers["groups"];
  readonly taps: Receivers["taps"];
  readonly remote: Receivers["remote"];
  /** Whether the subject is valid and has no wildcard, which a pedantic client wants to be told. */
  readonly isLiteral: boolean;
  /** Whether some receivers were left out, so that it cannot tell that there are no responders. */
  readonly isNarrowed: boolean;
  /** Whether it is that of the subject that envelopes travel on. */
  isForEnvelopes = false;
  #checkedChanges = -1;
  #listsAnOwnerTwice = false;

  constructor(receivers: Receivers, isLiteral: boolean, isNarrowed: boolean = false) {
    this.topics = receivers.topics;
    this.groups = receivers.groups;
    this.taps = receivers.taps;
    this.remote = receivers.remote;
    this.isLiteral = isLiteral;
    this.isNarrowed = isNarrowed;
  }

  get isEmpty(): boolean {
    return this.topics.length + this.groups.length + this.taps.length === 0 && !this.remote;
  }

  /** The subscriptions outside queue groups. */
  get audience(): number {
    const { topics } = this;
    let count = 0;
    for (let i = 0; i < topics.length; i++) count += topics[i].members.length;
    return count;
  }

  /** What to wait for, if one of its taps is too far behind for another message. */
  get congestion(): Promise<void> | undefined {
    const { taps } = this;
    for (let i = 0; i < taps.length; i++) {
      const congestion = taps[i].tap.congestion?.(taps[i].target);
      if (congestion) return congestion;
    }
    return undefined;
  }

  narrow(kept: Partial<Receivers>): Route {
    const { topics, groups, taps, remote } = this;
    return new Route({ topics, groups, taps, remote, ...kept }, this.isLiteral, true);
  }

  /**
   * For a consumer's delivery, which is allowed by the inbox that asked for it, and denied by its
   * real subject too. It is no new message for a log or a rollup.
   */
  forDelivery(message: MessageView): Route {
    const allowed = (all: readonly Topic[]): Topic[] =>
      all.filter(({ rule }) => !rule?.denies(message));
    const topics = allowed(this.topics);
    const groups = this.groups.map(allowed).filter(({ length }) => length > 0);
    return new Route({ ...NOBODY, topics, groups }, true, true);
  }

  /** Whether one connection has two subscriptions here that may get the same message. */
  get listsAnOwnerTwice(): boolean {
    const { topics, groups } = this;
    if (topics.length === 0 && groups.length === 1) return false;
    const all = groups.length === 0 ? topics : topics.concat(...groups);
    let changes = 0;
    for (let i = 0; i < all.length; i++) changes += all[i].changes;
    if (changes === this.#checkedChanges) return this.#listsAnOwnerTwice;
    const owners = all.flatMap(({ members }) => members.map((member) => member.owner ?? member));
    this.#checkedChanges = changes;
    return this.#listsAnOwnerTwice = new Set(owners).size < owners.length;
  }
}
