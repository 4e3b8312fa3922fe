import { Gate, refusal } from "../../monitor/gate.ts";
import { Monitor } from "../../monitor/monitor.ts";
import type { Overview } from "../../monitor/overview.ts";
import { respond } from "../../monitor/routes.ts";
import type { Table } from "../../monitor/tables.ts";
import { describe } from "../../protocol/errors.ts";
import { formatAddress } from "../../transport/tcp.ts";
import { localHostname } from "../listeners.ts";
import { MonitorListener } from "./monitor_listener.ts";
import { monitorSource } from "./monitor_source.ts";
import type { PartContext } from "./part.ts";

export type { Overview, Table };

interface MonitorPart {
  /** For a browser on this machine. */
  readonly url: string;
  close(): Promise<void>;
}

/** `clientPort` is the port that the relay's clients connect to. */
export function startMonitor(context: PartContext, clientPort: number): MonitorPart {
  const { logger } = context, options = context.settings.monitor!, { hostname } = options;
  const listener = new MonitorListener(hostname, options.port, logger), { port } = listener;
  const monitor = new Monitor(monitorSource(context, clientPort));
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
