import type { Client, ConnectOptions } from "../client/types.ts";
import { Broker } from "../core/broker/broker.ts";
import { Connections } from "../core/broker/connections.ts";
import type { Disk } from "../io/storage/disk.ts";
import { limitReadBuffers } from "../io/transport/read_buffer.ts";
import { NatsServer } from "../protocols/nats/server.ts";
import type { RestListener } from "../protocols/rest/listener.ts";
import { ClientListener } from "./listeners.ts";
import { LocalClients } from "./local_clients.ts";
import { createLogger } from "./logger.ts";
import { toLimits } from "./options/limits.ts";
import { FURTHER_LISTENERS } from "./options/listeners.ts";
import { plannedLimits } from "./options/memory_plan.ts";
import { checkOptions } from "./options/options.ts";
import type { RelayOptions } from "./options/schema.ts";
import { Parts } from "./parts/parts.ts";
import type { RestPart } from "./parts/rest.ts";
import { type Listeners, Reloader, warnIfOpen } from "./reload.ts";
import { brokerStats, type RelayStats } from "./stats.ts";
import { TraceGateway } from "./trace/gateway.ts";
import { prepareTransports } from "./transports.ts";

/** A running relay. */
export interface Relay extends AsyncDisposable {
  /** The port that clients connect to. */
  readonly port: number;
  /** The URL that clients on this machine connect to. */
  readonly url: string;
  /** The URL of the WebSocket listener, if there is one. */
  readonly websocketUrl: string | undefined;
  /** The URL of the MQTT listener, if there is one. */
  readonly mqttUrl: string | undefined;
  /** The URL of the HTTP listener, if there is one. */
  readonly restUrl: string | undefined;
  /** The URL of the dashboard, if there is a monitor. */
  readonly monitorUrl: string | undefined;
  /** Resolves once the relay has shut down. */
  readonly closed: Promise<void>;
  /** Connects a client with no socket and no credentials. It is closed with the relay. */
  connect(options?: ConnectOptions): Promise<Client>;
  /**
   * Answers a request as the HTTP listener would, logins included, and needs no `rest` option. It
   * can be given to `Deno.serve` as it is, whose `info` tells the client's address.
   */
  fetch(request: Request, info?: { readonly remoteAddr: Deno.Addr }): Promise<Response>;
  /** A snapshot of its counters. */
  stats(): RelayStats;
  /**
   * Takes users, permissions, certificates, origins, new logs and the logs' limits from `options`,
   * and drops only the clients that are no longer allowed. Other options need a restart, and a
   * warning names them. If it rejects, nothing has changed.
   */
  reload(options: RelayOptions): Promise<void>;
  /** Stops taking input, sends what is pending, and resolves when all is shut down. */
  close(): Promise<void>;
}

/**
 * Starts a relay, and resolves once it listens.
 *
 * @example
 * ```ts
 * import { startRelay } from "@skerry/relay";
 *
 * await using relay = await startRelay({ port: 0 });
 * console.log(`Any NATS client can connect to ${relay.url}`);
 * ```
 */
export function startRelay(options: RelayOptions = {}): Promise<Relay> {
  return startRelayOn(undefined, options);
}

/** Like `startRelay`. Tests give it a simulated `disk`, which can lose writes or fill up. */
export async function startRelayOn(disk: Disk | undefined, options: RelayOptions): Promise<Relay> {
  const settings = checkOptions(options), { name, hostname, auth: users } = settings;
  const logger = createLogger(settings.logging);
  const broker = new Broker(toLimits(settings.limits, users !== undefined), logger);
  const transports = await prepareTransports(settings);

  // Undone in reverse, also when a later step of the start fails.
  await using starting = new AsyncDisposableStack();
  const listeners: Listeners = new Map();
  for (const key of ["main", ...FURTHER_LISTENERS] as const) {
    const transport = transports[key], address = key === "main" ? settings : settings[key];
    if (!transport) continue;
    const listener = new ClientListener(
      { hostname: address!.hostname, port: address!.port! },
      transport,
      logger,
    );
    listeners.set(key, starting.adopt(listener, () => listener.close()));
  }
  const main = listeners.get("main")!;
  const connections = new Connections(broker, users);
  const nats = new NatsServer({ name, hostname, port: main.port }, broker, connections);
  const parts = new Parts(), localClients = new LocalClients(nats);
  const stats = (isBrief?: boolean): RelayStats => ({
    ...brokerStats(broker, connections),
    ...parts.stats(isBrief),
  });
  if (settings.limits.memory) {
    const { MemoryGuard } = await import("../core/broker/memory_guard.ts");
    starting.use(new MemoryGuard(broker, connections));
    logger.info("Divided the memory budget", plannedLimits(settings));
    starting.defer(limitReadBuffers(settings.limits.shares.readBytes));
  }
  const context = { settings, broker, logger, nats, disk };
  let closing: Promise<void> | undefined, restPart: Promise<RestPart> | undefined;
  const reloader = new Reloader(context, { listeners, connections, parts });
  const traced = { context, connections, parts }, traces = new TraceGateway(traced);
  broker.registry.tap(traces);
  const live = {
    pageRules: () => reloader.rest ?? { origins: [] },
    isClosing: () => closing !== undefined,
  };
  const loadRest = (): Promise<RestPart> =>
    restPart ??= import("./parts/rest.ts").then((part) =>
      part.startRest(context, connections, live)
    );
  // Its sockets outlast the connections, whose last responses they carry.
  let http: RestListener | undefined = undefined;
  starting.defer(() => http?.close());
  starting.defer(() => connections.close());
  starting.defer(() => nats.close());
  starting.defer(() => parts.close());
  starting.defer(() => traces.close());
  starting.defer(() => parts.mqtt?.stop());
  starting.defer(() => connections.stopInput());
  starting.defer(() => localClients.close());
  starting.defer(() => reloader.close());

  await parts.start(context, connections);
  const sessions = () => parts.mqtt?.sessions.summaries() ?? [];
  const views = { stats, jetstream: parts.jetstream, sessions };
  const sampler = settings.monitor || settings.uplink?.status
    ? (await import("./parts/sampler.ts")).startSampler(context, connections, views, main.port)
    : undefined;
  starting.defer(() => sampler?.stop());
  const monitor = settings.monitor &&
    (await import("./parts/monitor.ts")).startMonitor(traced, sampler!);
  starting.defer(() => monitor?.close());
  if (settings.uplink?.status) {
    const reporter = (await import("./parts/status.ts")).startStatus(parts.uplink!, sampler!);
    starting.defer(() => reporter.close());
  }
  if (listeners.has("rest")) listeners.get("rest")!.serve(http = await (await loadRest()).listen());
  parts.mqtt?.start();
  listeners.get("mqtt")?.serve(parts.mqtt!);
  listeners.get("websocket")?.serve(nats);
  main.serve(nats);
  warnIfOpen(listeners, settings);

  const running = starting.move(), closed = Promise.withResolvers<void>();
  const close = (): Promise<void> =>
    closing ??= Promise.all(listeners.values().map((listener) => listener.close()))
      .then(() => running.disposeAsync()).finally(closed.resolve);

  return {
    port: main.port,
    url: main.url,
    websocketUrl: listeners.get("websocket")?.url,
    mqttUrl: listeners.get("mqtt")?.url,
    restUrl: listeners.get("rest")?.url,
    monitorUrl: monitor?.url,
    closed: closed.promise,
    connect: (options) => localClients.connect(options),
    fetch: async (request, info) => (await loadRest()).fetch(request, info?.remoteAddr),
    stats: () => stats(),
    reload: (options) => reloader.reload(options),
    close,
    [Symbol.asyncDispose]: close,
  };
}
