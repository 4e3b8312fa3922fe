// Shows the relay to the monitor as plain data.
import { matches } from "../../core/message/subject.ts";
import { fromWire, toWire } from "../../core/message/text.ts";
import type { ClientSubscription } from "../../protocols/nats/client_subscription.ts";
import type { Connection } from "../../protocols/nats/connection.ts";
import type { Server } from "../../protocols/nats/server.ts";
import { VERSION } from "../../protocols/nats/wire/handshake.ts";
import type {
  ClientInfo,
  ClientOrder,
  ClientQuery,
  Listing,
  Page,
  Source,
  SubscriptionInfo,
  Traffic,
} from "../../services/monitor/source.ts";
import type { PartContext } from "./part.ts";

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

export function monitorSource(context: PartContext, port: number): Source {
  const { server, settings, limits, stats } = context;
  const closed: Row[] = [], activities = new WeakMap<Connection, Activity>();
  // Found by comparing counts, so that no message pays for a look at the clock.
  function activeAt(connection: Connection, now: number): number {
    const count = messages(connection.traffic) + connection.subscriptions.size;
    let activity = activities.get(connection);
    if (activity?.count !== count) activities.set(connection, activity = { count, at: now });
    return activity.at;
  }
  server.onClosed = (connection, reason = "Client Closed") => {
    const info = { ...describeClient(connection), stop: { time: Date.now(), reason } };
    closed.push({ info, activeAt: activeAt(connection, performance.now()) });
    if (closed.length > MAX_CLOSED) closed.shift();
  };
  return {
    identity: () => ({
      id: server.id,
      name: settings.name,
      version: VERSION,
      hostname: settings.hostname,
      port,
      authRequired: server.users !== undefined,
      tlsRequired: settings.tls !== undefined,
      limits,
    }),
    stats,
    clients(query) {
      const now = performance.now();
      const open = query.state === "closed" ? [] : [...server.connections].map((connection) => (
        { info: describeClient(connection), activeAt: activeAt(connection, now), connection }
      ));
      return clients(query.state === "open" ? open : [...open, ...closed], query);
    },
    subscriptions: (page, subject) => subscriptions(server, page, subject),
    sample() {
      const now = performance.now();
      for (const connection of server.connections) activeAt(connection, now);
    },
    laggingClients() {
      let count = 0;
      for (const { lag } of server.connections) if (lag && !lag.released) count++;
      return count;
    },
    recentCutOffs: () => server.recentCutOffs,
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
        .take(Math.min(room, query.maxListedEach)).map(describeSubscription).toArray();
      room -= listed.length;
      return { ...info, listed };
    },
  );
  return { items, total: wanted.length };
}

function describeClient(connection: Connection): ClientInfo {
  const { greeting: { id, peer }, request, traffic, lag } = connection;
  return {
    cid: id,
    transport: peer.transport,
    ip: peer.hostname,
    port: peer.port,
    startedAt: connection.started.time,
    name: request?.name,
    lang: request?.lang,
    version: request?.version,
    user: connection.user.name,
    pendingBytes: connection.outbox.pendingBytes,
    isLagging: lag !== undefined && !lag.released,
    subscriptions: connection.subscriptions.size,
    listed: [],
    ...traffic,
  };
}

function subscriptions(
  server: Server,
  { offset, limit }: Page,
  subject?: string,
): Listing<SubscriptionInfo> {
  const items: SubscriptionInfo[] = [], wire = subject && toWire(subject);
  let total = 0;
  for (const { subscriptions: table } of server.connections) {
    if (!wire && (items.length === limit || total + table.size <= offset)) {
      total += table.size;
      continue;
    }
    for (const subscription of table.values()) {
      if (wire && !matches(subscription.topic!.filter, wire)) continue;
      if (total++ >= offset && items.length < limit) items.push(describeSubscription(subscription));
    }
  }
  return { items, total };
}

function describeSubscription(subscription: ClientSubscription): SubscriptionInfo {
  const { topic, sid, delivered, max, connection } = subscription;
  return {
    subject: fromWire(topic!.filter),
    queue: fromWire(topic!.queue),
    sid: fromWire(sid),
    delivered,
    max,
    cid: connection.greeting.id,
  };
}
