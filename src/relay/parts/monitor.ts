import { HttpListener } from "../../io/transport/http_listener.ts";
import { formatAddress } from "../../io/transport/tcp.ts";
import { Gate } from "../../services/monitor/gate.ts";
import type { Monitor } from "../../services/monitor/monitor.ts";
import type { Overview } from "../../services/monitor/overview.ts";
import { handlerFor } from "../../services/monitor/respond.ts";
import { routesOf } from "../../services/monitor/routes.ts";
import type { Table } from "../../services/monitor/tables.ts";
import { localHostname } from "../listeners.ts";
import type { PartContext } from "./part.ts";

export type { Overview, Table };

interface MonitorPart {
  /** For a browser on this machine. */
  readonly url: string;
  close(): Promise<void>;
}

export function startMonitor({ settings, logger }: PartContext, monitor: Monitor): MonitorPart {
  const options = settings.monitor!, { hostname } = options;
  const listener = new HttpListener(hostname, options.port, logger), { port } = listener;
  const gate = new Gate(options, listener.isLoopback);
  listener.serve(handlerFor(routesOf(monitor), gate, logger));

  const url = `http://${formatAddress(hostname, port)}`;
  logger.info("Monitoring", { url });
  if (gate.isOpenToNetwork) {
    const risk = "Anyone who can reach this address may see clients and subjects";
    logger.warn(`${risk}. Set monitor.token`, { url });
  }
  return {
    url: `http://${formatAddress(localHostname(hostname), port)}`,
    close: () => listener.close(),
  };
}
