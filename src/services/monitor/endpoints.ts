// The JSON endpoints. A field has nats-server's name only where it has the same meaning.
import { isLiteralSubject } from "../../core/message/subject.ts";
import { CLIENT_ORDERS, type Clients, type Traffic } from "./clients.ts";
import { timeParts } from "./format.ts";
import { problemsOf } from "./health.ts";
import type { Snapshot } from "./monitor.ts";
import { BadQuery, type Query } from "./query.ts";
import type { JetStreamSource } from "./source.ts";

/** What nats-server calls the account of a server that has only one. */
const ACCOUNT = "$G";
const NOTHING = { items: [], total: 0 };

const date = (time: number): string => new Date(time).toISOString();

function head({ identity, now }: Snapshot): object {
  return { server_id: identity.id, now: date(now) };
}

function traffic({ inMsgs, outMsgs, inBytes, outBytes }: Traffic): object {
  return { in_msgs: inMsgs, out_msgs: outMsgs, in_bytes: inBytes, out_bytes: outBytes };
}

function isOurAccount(query: Query): boolean {
  return (query.text("acc") ?? ACCOUNT) === ACCOUNT;
}

export function healthz(snapshot: Snapshot, query: Query): Response {
  const local = query.flag("local");
  const problems = problemsOf(snapshot).filter(({ remote }) => !(local && remote));
  const texts = (wanted: string): string[] =>
    problems.filter(({ level }) => level === wanted).map(({ text }) => text);
  const error = texts("error").join("; ") || undefined, warnings = texts("warning");
  return Response.json(
    { status: error ? "unavailable" : "ok", error, warnings: warnings[0] && warnings },
    { status: error ? 503 : 200 },
  );
}

export function varz(snapshot: Snapshot): object {
  const { identity, stats } = snapshot, { limits } = identity;
  return {
    ...head(snapshot),
    server_name: identity.name ?? identity.id,
    version: identity.version,
    host: identity.hostname,
    port: identity.port,
    auth_required: identity.authRequired,
    tls_required: identity.tlsRequired,
    max_connections: limits.maxConnections,
    max_subscriptions: limits.maxSubscriptions,
    max_control_line: limits.maxControlLine,
    max_payload: limits.maxPayload,
    max_pending: limits.maxPending,
    ping_interval: limits.pingIntervalMs * 1e6,
    ping_max: limits.maxPingsOut,
    start: date(snapshot.startedAt),
    uptime: timeParts(snapshot.uptimeMs).join(""),
    mem: snapshot.memoryBytes,
    cores: navigator.hardwareConcurrency,
    connections: stats.connections,
    total_connections: stats.totalConnections,
    leafnodes: stats.uplink?.state === "up" ? 1 : 0,
    ...traffic(stats),
    slow_consumers: stats.slowConsumers,
    subscriptions: stats.subscriptions,
    skerry: stats,
  };
}

export function connz(snapshot: Snapshot, query: Query, clients: Clients): object {
  const page = query.page(), subs = query.detail("subs");
  const order = query.choice("sort", CLIENT_ORDERS);
  const state = query.choice("state", ["open", "closed", "all", "any"]);
  if ((order === "stop" || order === "reason") && state !== "closed") {
    throw new BadQuery(`Give state=closed for sort=${order}`);
  }
  const mqttId = query.text("mqtt_client");
  const { items, total } = !isOurAccount(query) ? NOTHING : clients.list({
    ...page,
    order,
    state: state === "any" ? "all" : state,
    cid: query.id("cid"),
    user: query.text("user"),
    where: mqttId ? ({ protocol, name }) => protocol === "mqtt" && name === mqttId : undefined,
    maxListedEach: subs ? Infinity : 0,
  });
  const connections = items.map(({ listed, stop, ...client }) => ({
    cid: client.cid,
    mqtt_client: client.protocol === "mqtt" ? client.name : undefined,
    ip: client.ip,
    port: client.port,
    start: date(client.startedAt),
    stop: stop && date(stop.time),
    reason: stop?.reason,
    uptime: timeParts((stop?.time ?? snapshot.now) - client.startedAt).join(""),
    pending_bytes: client.pendingBytes,
    ...traffic(client),
    subscriptions: client.subscriptions,
    name: client.name,
    lang: client.lang,
    version: client.version,
    authorized_user: client.user,
    subscriptions_list: subs === true && listed[0]
      ? listed.map(({ subject }) => subject)
      : undefined,
    subscriptions_list_detail: subs === "detail" && listed[0] ? listed : undefined,
    protocol: client.protocol,
    transport: client.transport,
    lagging: client.isLagging,
  }));
  return { ...head(snapshot), num_connections: connections.length, total, ...page, connections };
}

export function subsz(snapshot: Snapshot, query: Query, clients: Clients): object {
  const page = query.page(), subject = query.text("test"), isOurs = isOurAccount(query);
  if (subject !== undefined && !isLiteralSubject(subject)) {
    throw new BadQuery("Give a subject with no wildcard for test");
  }
  const { subscriptions = 0, cachedRoutes = 0 } = isOurs ? snapshot.stats : {};
  const listing = !query.flag("subs")
    ? undefined
    : isOurs
    ? clients.subscriptions(page, subject)
    : NOTHING;
  return {
    ...head(snapshot),
    num_subscriptions: subscriptions,
    num_cache: cachedRoutes,
    total: listing?.total ?? subscriptions,
    ...page,
    subscriptions_list: listing?.items,
  };
}

export function jsz(snapshot: Snapshot, query: Query, source: JetStreamSource | undefined): object {
  const wantsConsumers = query.flag("consumers"), wantsConfig = query.flag("config");
  const wantsStreams = query.flag("streams") || wantsConsumers;
  if (!source) return { ...head(snapshot), disabled: true };
  const { limits, domain, ...totals } = source.account(),
    { max_memory, max_storage } = limits as Record<string, number>;
  const streams = Object.entries(snapshot.stats.jetstream!.streams).sort(([a], [b]) =>
    a < b ? -1 : 1
  );
  const sum = (key: "messages" | "bytes"): number =>
    streams.reduce((sum, [, each]) => sum + each[key], 0);
  const shown = ({ config, ...rest }: Record<string, unknown>): object => ({
    ...rest,
    config: wantsConfig ? config : undefined,
  });
  const detailOf = (
    [name, { messages, bytes, firstSequence, lastSequence }]: typeof streams[number],
  ): object => {
    const stream = source.stream(name);
    const state = {
      messages,
      bytes,
      first_seq: firstSequence,
      last_seq: lastSequence,
      consumer_count: 0,
    };
    return {
      name,
      state,
      ...stream && shown(stream.info),
      consumer_detail: wantsConsumers ? stream?.consumers().map(shown) : undefined,
    };
  };
  const wantsAccount = isOurAccount(query) &&
    (wantsStreams || query.flag("accounts") || query.text("acc"));
  const account = { name: ACCOUNT, id: ACCOUNT, ...totals };
  return {
    ...head(snapshot),
    config: { max_memory, max_storage, domain, sync_always: true },
    ...totals,
    accounts: 1,
    messages: sum("messages"),
    bytes: sum("bytes"),
    account_details: wantsAccount
      ? [{ ...account, stream_detail: wantsStreams ? streams.map(detailOf) : undefined }]
      : undefined,
  };
}

export function leafz(snapshot: Snapshot, query: Query): object {
  const { uplink, forward } = snapshot.stats, leafs = [];
  if (uplink?.state === "up" && isOurAccount(query)) {
    const [, ip, port] = /^\[?(.*?)\]?:(\d+)$/.exec(uplink.address ?? "") ?? [];
    leafs.push({
      name: uplink.server,
      ip,
      port: Number(port),
      rtt: uplink.rttMs === undefined ? undefined : `${Number(uplink.rttMs.toFixed(3))}ms`,
      in_msgs: uplink.receivedMessages,
      out_msgs: uplink.sentMessages,
      subscriptions: uplink.hubSubscriptions,
    });
  }
  return { ...head(snapshot), leafnodes: leafs.length, leafs, skerry: { uplink, forward } };
}
