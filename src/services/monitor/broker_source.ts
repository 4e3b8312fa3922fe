// Shows the broker's clients to the monitor as plain data.
import type { ClientSubscription, Connection } from "../../core/broker/connection.ts";
import type { Connections } from "../../core/broker/connections.ts";
import { matches } from "../../core/message/subject.ts";
import { fromWire, toWire } from "../../core/message/text.ts";
import type {
  ClientInfo,
  ClientOrder,
  ClientQuery,
  Listing,
  Page,
  Source,
  SubscriptionInfo,
  Traffic,
} from "./source.ts";

/** For all the clients of one page together. */
const MAX_LISTED_SUBSCRIPTIONS = 4096;
/** Closed connections that are remembered. */
const MAX_CLOSED = 256;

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

const ORDERS: Record<ClientOrder, (a: Row, b: Row) => number> = {
  cid: oldest,
  start: oldest,
  // The relay does not time its clients' round trips.
  rtt: oldest,
  uptime: largest(({ startedAt, stop }) => stop ? startedAt - stop.time : startedAt - Date.now()),
  pending: largest(({ pendingBytes }) => pendingBytes),
  subs: largest(({ subscriptions }) => subscriptions),
  msgs_to: largest(({ outMsgs }) => outMsgs),
  msgs_from: largest(({ inMsgs }) => inMsgs),
  bytes_to: largest(({ outBytes }) => outBytes),
  bytes_from: largest(({ inBytes }) => inBytes),
  last: (a, b) => b.activeAt - a.activeAt || oldest(b, a),
  idle: (a, b) => a.activeAt - b.activeAt || oldest(a, b),
  stop: largest(({ stop }) => stop!.time),
  reason: (a, b) => a.info.stop!.reason.localeCompare(b.info.stop!.reason) || oldest(a, b),
};

export function clientsOf(connections: Connections): Omit<Source, "identity" | "stats"> {
  const closed: Row[] = [], activities = new WeakMap<Connection, Activity>();
  // Found by comparing counts, so that no message pays for a look at the clock.
  function activeAt(connection: Connection, now: number): number {
    const count = messages(connection.traffic) + connection.subscriptions.size;
    let activity = activities.get(connection);
    if (activity?.count !== count) activities.set(connection, activity = { count, at: now });
    return activity.at;
  }
  connections.onClosed = (connection, reason = "Client Closed") => {
    const info = { ...describeClient(connection), stop: { time: Date.now(), reason } };
    closed.push({ info, activeAt: activeAt(connection, performance.now()) });
    if (closed.length > MAX_CLOSED) closed.shift();
  };
  return {
    clients(query) {
      const now = performance.now();
      const open = query.state === "closed" ? [] : [...connections.open].map((connection) => (
        { info: describeClient(connection), activeAt: activeAt(connection, now), connection }
      ));
      return clients(query.state === "open" ? open : [...open, ...closed], query);
    },
    subscriptions: (page, subject) => subscriptions(connections, page, subject),
    sample() {
      const now = performance.now();
      for (const connection of connections.open) activeAt(connection, now);
    },
    laggingClients() {
      let count = 0;
      for (const { lag } of connections.open) if (lag?.isOverdue) count++;
      return count;
    },
    recentCutOffs: () => connections.recentCutOffs,
  };
}

function clients(rows: Row[], query: ClientQuery): Listing<ClientInfo> {
  const { offset, limit, order, cid, user } = query;
  const wanted = rows.filter(({ info }) =>
    (cid ?? info.cid) === info.cid && (user ?? info.user) === info.user
  );
  let room = MAX_LISTED_SUBSCRIPTIONS;
  const items = wanted.sort(ORDERS[order]).slice(offset, offset + limit).map(
    ({ info, connection }) => {
      const listed = Iterator.from(connection?.subscriptions.values() ?? [])
        .take(Math.min(room, query.maxListedEach)).map((each) =>
          describeSubscription(each, info.cid)
        ).toArray();
      room -= listed.length;
      return { ...info, listed };
    },
  );
  return { items, total: wanted.length };
}

function describeClient(connection: Connection): ClientInfo {
  const { peer, about, traffic, lag } = connection;
  return {
    cid: peer.id,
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

function subscriptions(
  connections: Connections,
  { offset, limit }: Page,
  subject?: string,
): Listing<SubscriptionInfo> {
  const items: SubscriptionInfo[] = [], wire = subject && toWire(subject);
  let total = 0;
  for (const { subscriptions: table, peer } of connections.open) {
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

function describeSubscription(subscription: ClientSubscription, cid: number): SubscriptionInfo {
  const { topic, id, delivered, max } = subscription;
  return {
    subject: fromWire(topic!.filter),
    queue: fromWire(topic!.queue),
    sid: fromWire(id),
    delivered,
    max,
    cid,
  };
}
