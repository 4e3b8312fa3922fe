import { Registry } from "../registry/registry.ts";
import { Server } from "../server/server.ts";
import { formatAddress, TcpListener } from "../transport/tcp.ts";
import { createLogger } from "./logger.ts";
import { toLimits } from "./options/limits.ts";
import { checkOptions, type RelayOptions } from "./options/options.ts";
import { type RelayStats, serverStats } from "./stats.ts";

/** A running relay. */
export interface Relay extends AsyncDisposable {
  /** The port that clients connect to. */
  readonly port: number;
  /** The URL that clients on this machine connect to. */
  readonly url: string;
  /** Resolves once the relay has shut down. */
  readonly closed: Promise<void>;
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
  const logger = createLogger(settings.logging);
  const listener = new TcpListener(hostname, settings.port, logger), { port } = listener;
  const limits = toLimits(settings.limits, auth !== undefined);
  const server = new Server({ name, hostname, port, limits, auth }, new Registry(), logger);
  listener.accept((conn) => server.accept(conn, { ...conn.remoteAddr, transport: "tcp" }));
  const url = `nats://${formatAddress(hostname, port)}`;
  logger.info("Listening", { url });

  const closeRequested = Promise.withResolvers<void>();
  const closed = closeRequested.promise.then(async () => {
    await listener.close();
    await server.close();
  });
  const close = (): Promise<void> => {
    closeRequested.resolve();
    return closed;
  };
  await 0;
  return {
    port,
    url,
    closed,
    close,
    stats: () => serverStats(server),
    [Symbol.asyncDispose]: close,
  };
}
