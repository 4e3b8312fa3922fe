import { HttpListener } from "../../io/transport/http_listener.ts";
import { formatAddress } from "../../io/transport/tcp.ts";
import type { Log } from "../../services/logs/log.ts";
import { Gate } from "../../services/monitor/gate.ts";
import type { Monitor } from "../../services/monitor/monitor.ts";
import type { Overview } from "../../services/monitor/overview.ts";
import type { Query } from "../../services/monitor/query.ts";
import { handlerFor } from "../../services/monitor/respond.ts";
import { routesOf } from "../../services/monitor/routes.ts";
import type { Archives } from "../../services/monitor/subjects/plots.ts";
import { Subjects } from "../../services/monitor/subjects/subjects.ts";
import type { Table } from "../../services/monitor/table.ts";
import { localHostname } from "../listeners.ts";
import type { Traced } from "../trace/types.ts";
import type { PartContext } from "./part.ts";

export type { Overview, Table };

interface MonitorPart {
  /** For a browser on this machine. */
  readonly url: string;
  close(): Promise<void>;
}

export function startMonitor(traced: Traced, monitor: Monitor): MonitorPart {
  const { context } = traced;
  const { settings, logger, broker: { registry, limits } } = context;
  const options = settings.monitor!, { hostname } = options;
  const listener = new HttpListener(hostname, options.port, logger), { port } = listener;
  const gate = new Gate(options, listener.isLoopback);
  const archives = options.payloads ? archivesOf(context) : undefined;
  const subjects = new Subjects({ registry, limits, clock: monitor.clock, archives });
  monitor.onSample = () => subjects.sample();
  const trace = async (query: Query): Promise<object> =>
    (await import("../trace/page.ts")).tracePage(traced, query, gate);
  listener.serve(handlerFor(routesOf(monitor, subjects, trace), gate, logger));

  const url = `http://${formatAddress(hostname, port)}`;
  logger.info("Monitoring", { url });
  if (gate.isOpenToNetwork) {
    const shown = options.payloads ? "clients, subjects and payloads" : "clients and subjects";
    const risk = `Anyone who can reach this address may see ${shown}`;
    logger.warn(`${risk}. Set monitor.token`, { url });
  }
  return {
    url: `http://${formatAddress(localHostname(hostname), port)}`,
    close: () => listener.close().finally(() => subjects.close()),
  };
}

/** A subject's route knows its logs and streams: they are the target of the one tap that knows ids. */
function archivesOf({ settings, broker: { registry } }: PartContext): Archives {
  return {
    logsOf: (subject) =>
      registry.routeOf(subject).taps.filter(({ tap }) => tap.isOfLogs)
        .flatMap(({ target }) => (target as readonly Log[]).map(({ storage }) => storage)),
    rollups: settings.rollups ?? [],
  };
}
