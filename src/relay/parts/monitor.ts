import { Gate, refusal } from "../../monitor/gate.ts";
import { Monitor } from "../../monitor/monitor.ts";
import type { Overview } from "../../monitor/overview.ts";
import { respond } from "../../monitor/routes.ts";
import type { Table } from "../../monitor/tables.ts";
import { describe, RelayError } from "../../protocol/errors.ts";
import { formatAddress, whyNotListening } from "../../transport/tcp.ts";
import { localHostname } from "../listeners.ts";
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
  const { logger } = context, options = context.settings.monitor!, stop = new AbortController();
  const monitor = new Monitor(monitorSource(context, clientPort));
  const http = listen(options, stop.signal, async (request) => {
    try {
      return await respond(request, monitor, gate);
    } catch (error) {
      logger.error("The monitor could not answer a request", { cause: describe(error) });
      return refusal(500, "Internal error. The relay's log has the cause");
    }
  });
  const { hostname, port } = http.addr, gate = new Gate(options, hostname);
  monitor.start();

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
      // A graceful shutdown would let one stalled reader keep the relay alive.
      stop.abort();
      return http.finished;
    },
  };
}

function listen(
  { hostname, port }: { hostname: string; port: number },
  signal: AbortSignal,
  handler: (request: Request) => Promise<Response>,
): Deno.HttpServer<Deno.NetAddr> {
  try {
    return Deno.serve({ hostname, port, signal, onListen(): void {} }, handler);
  } catch (cause) {
    const why = whyNotListening(cause);
    const message = `The monitor cannot listen on ${formatAddress(hostname, port)}: ${why}`;
    throw new RelayError("listen_failed", message, { cause });
  }
}
