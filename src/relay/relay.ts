import type { Client, ConnectOptions } from "../client/types.ts";
import { Registry } from "../registry/registry.ts";
import { Server } from "../server/server.ts";
import { formatAddress, TcpListener } from "../transport/tcp.ts";
import { LocalClients } from "./local_clients.ts";
import { createLogger } from "./logger.ts";
import { toLimits } from "./options/limits.ts";
import { checkOptions, type RelayOptions } from "./options/options.ts";
import { Parts } from "./parts/parts.ts";
import { type RelayStats, serverStats } from "./stats.ts";

const LOOPBACK_OF = new Map([["0.0.0.0", "127.0.0.1"], ["::", "::1"]]);

/** A running relay. */
export interface Relay extends AsyncDisposable {
  /** The port that clients connect to. */
  readonly port: number;
  /** The URL that clients on this machine connect to. */
  readonly url: string;
  /** Resolves once the relay has shut down. */
  readonly closed: Promise<void>;
  /** Connects a client with no socket and no credentials. It is closed with the relay. */
  connect(options?: ConnectOptions): Promise<Client>;
  /** A snapshot of its counters. */
  stats(): RelayStats;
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
export async function startRelay(options: RelayOptions = {}): Promise<Relay> {
  const settings = checkOptions(options), { name, hostname, auth } = settings;
  const logger = createLogger(settings.logging), registry = new Registry();
  const limits = toLimits(settings.limits, auth !== undefined);

  // Undone in reverse, also when a later step of the start fails.
  await using starting = new AsyncDisposableStack();
  const listener = new TcpListener(hostname, settings.port, logger), { port } = listener;
  const server = new Server({ name, hostname, port, limits, auth }, registry, logger);
  const parts = new Parts();
  const localClients = new LocalClients(server);
  starting.defer(() => server.close());
  starting.defer(() => parts.close());
  starting.defer(() => server.stopInput());
  starting.defer(() => localClients.close());
  starting.defer(() => listener.close());

  await parts.start({ settings, limits, registry, logger });
  listener.accept((conn) => server.accept(conn, { ...conn.remoteAddr, transport: "tcp" }));
  logger.info("Listening", { url: `nats://${formatAddress(hostname, port)}` });

  const running = starting.move(), closed = Promise.withResolvers<void>();
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> => closing ??= running.disposeAsync().finally(closed.resolve);
  return {
    port,
    url: `nats://${formatAddress(LOOPBACK_OF.get(hostname) ?? hostname, port)}`,
    closed: closed.promise,
    connect: (options) => localClients.connect(options),
    stats: () => ({ ...serverStats(server), ...parts.stats() }),
    close,
    [Symbol.asyncDispose]: close,
  };
}
