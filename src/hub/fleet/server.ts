import type { Client, ConnectOptions } from "../../client/types.ts";
import type { Logger } from "../../core/logger.ts";
import { HttpListener } from "../../io/transport/http_listener.ts";
import { formatAddress } from "../../io/transport/tcp.ts";
import { Gate } from "../../services/monitor/gate.ts";
import { handlerFor } from "../../services/monitor/respond.ts";
import { Fleet, type FleetSettings } from "./fleet.ts";
import { routesOf } from "./routes.ts";
import { Schedule } from "./schedule.ts";

interface ServerSettings extends FleetSettings {
  readonly http: { hostname: string; port: number; hosts: string[]; token?: string };
  /** How often the sites are asked while nobody looks. */
  readonly intervalMs: number;
  readonly logger: Logger;
  readonly signal: AbortSignal;
}

/** Serves until `signal` aborts. It rejects if it cannot start, or if the hub shuts it out. */
export async function serveFleet(
  connect: (options: ConnectOptions) => Promise<Client>,
  settings: ServerSettings,
): Promise<void> {
  const { http, logger } = settings;
  const schedule = new Schedule(settings.intervalMs, logger);
  await using running = new AsyncDisposableStack();
  const listener = new HttpListener(http.hostname, http.port, logger);
  running.defer(() => listener.close());
  const client = await connect({
    onStatus: (status) => status === "closed" || schedule.onConnection(status === "connected"),
    onError: ({ message }) => logger.warn("The connection reports an error", { cause: message }),
  });
  running.defer(() => client.close().catch(() => {}));
  const shutOut = new AbortController();
  client.closed.then((error) => shutOut.abort(error));

  const fleet = new Fleet(client, settings), firstRound = schedule.nextRound;
  const asking = schedule.run(fleet, AbortSignal.any([settings.signal, shutOut.signal]));
  // An empty list would look as if all sites had been forgotten.
  await Promise.race([firstRound, asking]);
  const gate = new Gate(http, listener.isLoopback, "--http_name");
  listener.serve(handlerFor(routesOf(fleet, schedule), gate, logger));
  const url = `http://${formatAddress(http.hostname, listener.port)}`;
  logger.info("Serving the fleet", { url });
  if (gate.isOpenToNetwork) {
    logger.warn("Anyone who can reach this address may see the sites. Set --http_token", { url });
  }
  await asking;
  shutOut.signal.throwIfAborted();
}
