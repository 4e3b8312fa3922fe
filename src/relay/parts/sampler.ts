import type { Connections } from "../../core/broker/connections.ts";
import type { Clock } from "../../io/storage/clock.ts";
import { VERSION } from "../../protocols/nats/wire/handshake.ts";
import { Clients } from "../../services/monitor/clients.ts";
import { Monitor } from "../../services/monitor/monitor.ts";
import type { Source } from "../../services/monitor/source.ts";
import type { PartContext } from "./part.ts";

/** One for the dashboard and the hub, so that they agree. Clients connect to `clientPort`. */
export function startSampler(
  { settings, broker: { limits }, nats }: PartContext,
  connections: Connections,
  views: Pick<Source, "stats" | "jetstream" | "sessions">,
  clientPort: number,
  clock?: Clock,
): Monitor {
  const identity: Source["identity"] = () => ({
    id: nats.id,
    name: settings.name,
    version: VERSION,
    hostname: settings.hostname,
    port: clientPort,
    authRequired: connections.users !== undefined,
    tlsRequired: settings.tls !== undefined,
    limits,
  });
  const clients = new Clients(connections);
  const monitor = new Monitor({ identity, ...views, clients, logs: () => settings.logs }, clock);
  monitor.start();
  return monitor;
}
