import type { Connections } from "../../core/broker/connections.ts";
import { describe } from "../../core/message/errors.ts";
import { HttpListener } from "../../io/transport/http_listener.ts";
import { formatAddress } from "../../io/transport/tcp.ts";
import { VERSION } from "../../protocols/nats/wire/handshake.ts";
import { Clients } from "../../services/monitor/clients.ts";
import { Gate, refusal } from "../../services/monitor/gate.ts";
import { Monitor } from "../../services/monitor/monitor.ts";
import type { Overview } from "../../services/monitor/overview.ts";
import { respond } from "../../services/monitor/routes.ts";
import type { Source } from "../../services/monitor/source.ts";
import type { Table } from "../../services/monitor/tables.ts";
import { localHostname } from "../listeners.ts";
import type { PartContext } from "./part.ts";

export type { Overview, Table };

interface MonitorPart {
  /** For a browser on this machine. */
  readonly url: string;
  close(): Promise<void>;
}

/** `clientPort` is the port that the relay's clients connect to. */
export function startMonitor(
  { settings, broker: { limits }, logger, nats }: PartContext,
  connections: Connections,
  views: Pick<Source, "stats" | "jetstream">,
  clientPort: number,
): MonitorPart {
  const options = settings.monitor!, { hostname } = options;
  const listener = new HttpListener(hostname, options.port, logger), { port } = listener;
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
  const monitor = new Monitor({ identity, ...views, clients: new Clients(connections) });
  const gate = new Gate(options, listener.isLoopback);
  monitor.start();
  listener.serve((request) =>
    respond(request, monitor, gate).catch((error) => {
      logger.error("The monitor could not answer a request", { cause: describe(error) });
      return refusal(500, "Internal error. The relay's log has the cause");
    })
  );

  const url = `http://${formatAddress(hostname, port)}`;
  logger.info("Monitoring", { url });
  if (gate.isOpenToNetwork) {
    const risk = "Anyone who can reach this address may see clients and subjects";
    logger.warn(`${risk}. Set monitor.token`, { url });
  }
  return {
    url: `http://${formatAddress(localHostname(hostname), port)}`,
    close(): Promise<void> {
      monitor.stop();
      return listener.close();
    },
  };
}
