// Shows the broker's clients to the monitor as plain data.
import type { ClientSubscription, Connection } from "../../core/broker/connection.ts";
import type { Connections, CutOff } from "../../core/broker/connections.ts";
import { matches } from "../../core/message/subject.ts";
import { fromWire, toWire } from "../../core/message/text.ts";

/** For all the clients of one page together. */
const MAX_LISTED_SUBSCRIPTIONS = 4096;
/** Of one client. */
const MAX_SEARCHED_SUBSCRIPTIONS = 32;
/** Closed connections that are remembered. */
const MAX_CLOSED = 256;

export type Traffic = Readonly<Record<"inMsgs" | "outMsgs" | "inBytes" | "outBytes", number>>;

export interface Page {
  offset: number;
  limit: number;
}

/** One page, and how many there are on all pages. */
interface Listing<Item> {
  items: Item[];
  total: number;
}

interface ClientQuery extends Page {
  order: keyof typeof ORDERS | "behind";
  state: "open" | "closed" | "all";
  cid?: number;
  user?: string;
  /** Only those for which it is true. It is also shown their subscriptions' filters. */
  where?(client: ClientInfo, filters: Iterable<string>): boolean;
  /** How many subscriptions to list for one client. */
  maxListedEach: number;
}

export interface ClientInfo extends Traffic {
  cid: number;
  protocol: Connection["protocol"];
  transport: string;
  ip: string;
  port: number;
  startedAt: number;
  name: string | undefined;
  lang: string | undefined;
  version: string | undefined;
  user: string | undefined;
  pendingBytes: number;
  isLagging: boolean;
  subscriptions: number;
  listed: SubscriptionInfo[];
  /** When and why it ended, if it has. */
  stop?: { time: number; reason: string };
}

/** As nats-server's endpoints show it. */
interface SubscriptionInfo {
  subject: string;
  qgroup: string | undefined;
  sid: string;
  msgs: number;
  max: number | undefined;
  cid: number;
}

/** When a connection's count of messages and subscriptions was last seen to change. */
interface Activity {
  count: number;
  at: number;
}

/** An open connection, or what is remembered of a closed one. */
interface Row {
  readonly info: ClientInfo;
  readonly activeAt: number;
  readonly connection?: Connection;
}

const messages = ({ inMsgs, outMsgs }: Traffic): number => inMsgs + outMsgs;

/** Among clients that rank the same, the busy ones come first. */
function largest(rank: (info: ClientInfo) => number): (a: Row, b: Row) => number {
  return (a, b) => rank(b.info) - rank(a.info) || messages(b.info) - messages(a.info);
}

const oldest = largest(({ cid }) => -cid);

const lagging = largest(({ isLagging, pendingBytes }) => isLagging ? pendingBytes : 0);
const behind = (a: Row, b: Row): number =>
  a.info.isLagging || b.info.isLagging ? lagging(a, b) : oldest(a, b);

const ORDERS = {
  cid: oldest,
  pending: largest(({ pendingBytes }) => pendingBytes),
  subs: largest(({ subscriptions }) => subscriptions),
  msgs_to: largest(({ outMsgs }) => outMsgs),
  msgs_from: largest(({ inMsgs }) => inMsgs),
  bytes_to: largest(({ outBytes }) => outBytes),
  bytes_from: largest(({ inBytes }) => inBytes),
  start: oldest,
  uptime: largest(({ startedAt, stop }) => stop ? startedAt - stop.time : startedAt - Date.now()),
  last: (a, b) => b.activeAt - a.activeAt || oldest(b, a),
  idle: (a, b) => a.activeAt - b.activeAt || oldest(a, b),
  // The relay does not time its clients' round trips.
  rtt: oldest,
  stop: largest(({ stop }) => stop!.time),
  reason: (a, b) => a.info.stop!.reason.localeCompare(b.info.stop!.reason) || oldest(a, b),
} satisfies Record<string, (a: Row, b: Row) => number>;

/** The first is the default. */
export const CLIENT_ORDERS = Object.keys(ORDERS) as (keyof typeof ORDERS)[];

export class Clients {
  readonly #connections: Connections;
  readonly #closed: Row[] = [];
  readonly #activities = new WeakMap<Connection, Activity>();

  constructor(connections: Connections) {
    this.#connections = connections;
    connections.onClosed = (connection, reason = "Client Closed") => {
      const info = { ...describeClient(connection), stop: { time: Date.now(), reason } };
      this.#closed.push({ info, activeAt: this.#activeAt(connection, performance.now()) });
      if (this.#closed.length > MAX_CLOSED) this.#closed.shift();
    };
  }

  /** How many have stayed behind for longer than publishers wait. */
  get lagging(): number {
    return this.#connections.open.values().filter(({ lag }) => lag?.isOverdue).toArray().length;
  }

  get byProtocol(): Record<Connection["protocol"], number> {
    const counts = { nats: 0, mqtt: 0, http: 0 };
    for (const { protocol } of this.#connections.open) counts[protocol]++;
    return counts;
  }

  get recentCutOffs(): readonly CutOff[] {
    return this.#connections.recentCutOffs;
  }

  /** Notes which have been active since the last call. */
  sample(): void {
    const now = performance.now();
    for (const connection of this.#connections.open) this.#activeAt(connection, now);
  }

  list(query: ClientQuery): Listing<ClientInfo> {
    const { offset, limit, order, state, cid, user } = query, now = performance.now();
    const open = state === "closed" ? [] : [...this.#connections.open].map((connection): Row => (
      { info: describeClient(connection), activeAt: this.#activeAt(connection, now), connection }
    ));
    const wanted = [...open, ...state === "open" ? [] : this.#closed].filter((
      { info, connection },
    ) =>
      (cid ?? info.cid) === info.cid && (user ?? info.user) === info.user &&
      (query.where?.(info, filtersOf(connection)) ?? true)
    );
    let room = MAX_LISTED_SUBSCRIPTIONS;
    const page = wanted.sort(order === "behind" ? behind : ORDERS[order]).slice(
      offset,
      offset + limit,
    );
    const items = page.map(({ info, connection }) => {
      const listed = Iterator.from(connection?.subscriptions.values() ?? [])
        .take(Math.min(room, query.maxListedEach))
        .map((each) => describeSubscription(each, info.cid)).toArray();
      room -= listed.length;
      return { ...info, listed };
    });
    return { items, total: wanted.length };
  }

  /** With `subject`, only those that a message on it would reach. */
  subscriptions({ offset, limit }: Page, subject?: string): Listing<SubscriptionInfo> {
    const items: SubscriptionInfo[] = [], wire = subject && toWire(subject);
    let total = 0;
    for (const { subscriptions: table, peer } of this.#connections.open) {
      if (!wire && (items.length === limit || total + table.size <= offset)) {
        total += table.size;
        continue;
      }
      for (const subscription of table.values()) {
        if (wire && !matches(subscription.topic!.filter, wire)) continue;
        if (total++ >= offset && items.length < limit) {
          items.push(describeSubscription(subscription, peer.id));
        }
      }
    }
    return { items, total };
  }

  /** Found by comparing counts, so that no message pays for a look at the clock. */
  #activeAt(connection: Connection, now: number): number {
    const count = messages(connection.traffic) + connection.subscriptions.size;
    let activity = this.#activities.get(connection);
    if (activity?.count !== count) this.#activities.set(connection, activity = { count, at: now });
    return activity.at;
  }
}

function filtersOf(connection: Connection | undefined): Iterable<string> {
  return Iterator.from(connection?.subscriptions.values() ?? []).take(MAX_SEARCHED_SUBSCRIPTIONS)
    .map(({ topic }) => fromWire(topic!.filter));
}

function describeClient(connection: Connection): ClientInfo {
  const { peer, about, traffic, lag } = connection;
  return {
    cid: peer.id,
    protocol: connection.protocol,
    transport: peer.transport,
    ip: peer.hostname,
    port: peer.port,
    startedAt: connection.started.time,
    name: about?.name,
    lang: about?.lang,
    version: about?.version,
    user: connection.user.name,
    pendingBytes: connection.outbox.pendingBytes,
    isLagging: lag?.isOverdue ?? false,
    subscriptions: connection.subscriptions.size,
    listed: [],
    ...traffic,
  };
}

function describeSubscription(subscription: ClientSubscription, cid: number): SubscriptionInfo {
  const { topic, id, delivered, max } = subscription;
  return {
    subject: fromWire(topic!.filter),
    qgroup: fromWire(topic!.queue) || undefined,
    sid: fromWire(id),
    msgs: delivered,
    max: max || undefined,
    cid,
  };
}
