import type { Connections } from "../../core/broker/connections.ts";
import { RestServer, type RestSettings } from "../../protocols/rest/server.ts";
import type { RestListener } from "../../protocols/rest/listener.ts";
import type { PartContext } from "./part.ts";

export interface RestPart {
  fetch(request: Request, from?: Deno.Addr): Promise<Response>;
  /** What speaks HTTP on the relay's own port. */
  listen(): Promise<RestListener>;
}

export function startRest(
  { settings, broker }: PartContext,
  connections: Connections,
  live: Omit<RestSettings, "hasLogs">,
): RestPart {
  const server = new RestServer(broker, connections, {
    ...live,
    // A reload may add the first.
    get hasLogs(): boolean {
      return Object.keys(settings.logs ?? {}).length > 0 || !!settings.jetstream;
    },
  });
  return {
    fetch(request, from) {
      const { hostname, port } = from && "port" in from && "hostname" in from
        ? from
        : { hostname: "local", port: 0 };
      // `Deno.serve` warns whoever reads its signal, and cancels the response's body instead.
      const signal = from || request.headers.has("host") ? undefined : request.signal;
      // Never the transport "local", whose clients need no login: the request may be anyone's.
      return server.fetch(request, { address: { transport: "tcp", hostname, port }, signal });
    },
    async listen() {
      const { RestListener } = await import("../../protocols/rest/listener.ts");
      return new RestListener(server, broker, connections);
    },
  };
}
