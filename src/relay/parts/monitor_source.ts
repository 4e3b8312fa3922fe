// Shows the relay to the monitor as plain data. Only the page that was asked for is described.
import type {
  ClientInfo,
  ClientOrder,
  ClientQuery,
  Page,
  Source,
  SubscriptionInfo,
} from "../../monitor/source.ts";
import { VERSION } from "../../protocol/handshake.ts";
import { fromWire } from "../../protocol/text.ts";
import type { ClientSubscription } from "../../server/client_subscription.ts";
import type { Connection } from "../../server/connection.ts";
import type { Server } from "../../server/server.ts";
import type { PartContext } from "./part.ts";

/** For all the clients of one page together. */
const MAX_LISTED_SUBJECTS = 4096;

/** The largest comes first. */
const RANKS: Record<ClientOrder, (connection: Connection) => number> = {
  cid: ({ greeting }) => -greeting.id,
  pending: ({ outbox }) => outbox.pendingBytes,
  subs: ({ subscriptions }) => subscriptions.size,
  msgs_to: ({ traffic }) => traffic.outMsgs,
  msgs_from: ({ traffic }) => traffic.inMsgs,
  bytes_to: ({ traffic }) => traffic.outBytes,
  bytes_from: ({ traffic }) => traffic.inBytes,
};

/** Settles ties, so that among clients with nothing pending the busy ones come first. */
const activity = ({ traffic }: Connection): number => traffic.inMsgs + traffic.outMsgs;

export function monitorSource(context: PartContext, port: number): Source {
  const { server, settings, limits, stats } = context;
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
    clients: (query) => clients(server, query),
    subscriptions: (page) => subscriptions(server, page),
    laggingClients() {
      let count = 0;
      for (const { lag } of server.connections) if (lag && !lag.released) count++;
      return count;
    },
    recentCutOffs: () => server.recentCutOffs,
  };
}

function clients(server: Server, query: ClientQuery): ClientInfo[] {
  const { offset, limit, order, cid } = query, rank = RANKS[order];
  let subjectsLeft = MAX_LISTED_SUBJECTS;
  return [...server.connections]
    .filter(({ greeting }) => cid === undefined || greeting.id === cid)
    .sort((a, b) => rank(b) - rank(a) || activity(b) - activity(a))
    .slice(offset, offset + limit)
    .map((connection) => {
      const { greeting: { id, peer }, request, traffic, lag } = connection;
      const subjects = Iterator.from(connection.subscriptions.values()).take(
        Math.min(subjectsLeft, query.maxSubjectsEach),
      )
        .map(({ topic }) => fromWire(topic!.filter)).toArray();
      subjectsLeft -= subjects.length;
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
        subjects,
        ...traffic,
      };
    });
}

function subscriptions(server: Server, { offset, limit }: Page): SubscriptionInfo[] {
  const found: SubscriptionInfo[] = [];
  for (const { subscriptions: table } of server.connections) {
    if (found.length === limit) break;
    if (offset < table.size) {
      const wanted = Iterator.from(table.values()).drop(offset).take(limit - found.length);
      found.push(...wanted.map(describeSubscription));
    }
    offset = Math.max(0, offset - table.size);
  }
  return found;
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
