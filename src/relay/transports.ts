// What each listener does with a socket before NATS is spoken on it.
import type { Peer } from "../core/broker/connection.ts";
import type { Socket } from "../io/transport/socket.ts";
import type { Upgrade } from "../protocols/nats/server.ts";
import type { TlsOptions } from "./options/listeners.ts";
import type { Settings } from "./options/schema.ts";

/** After a reconnect, a stock client may send this much of its backlog as one WebSocket message. */
const CLIENT_BUFFER_BYTES = 8 << 20;

export interface Transport {
  readonly name: Peer["transport"];
  readonly upgrade?: Upgrade;
  readonly checksCertificates?: boolean;
}

interface Transports {
  readonly main: Transport;
  readonly websocket: Transport | undefined;
}

/** Reads the certificates, and loads TLS and WebSocket only if they are used. */
export async function prepareTransports(settings: Settings): Promise<Transports> {
  const { tls, websocket, limits } = settings;
  const secure = tls && await prepareTls(tls, []);
  const main: Transport = secure
    ? {
      name: "tls",
      upgrade: { infoFirst: !tls.first, run: (socket) => secure(socket, natsRefusal) },
      checksCertificates: !!tls.caFile,
    }
    : { name: "tcp" };
  if (!websocket) return { main, websocket };

  const { acceptWebSocket, httpRefusal } = await import("../io/transport/websocket.ts");
  const below = websocket.tls === undefined
    ? secure
    : websocket.tls && await prepareTls(websocket.tls, ["websocket"]);
  const rules = {
    origins: websocket.origins,
    maxMessageBytes: limits.maxPayload + CLIENT_BUFFER_BYTES,
  };
  const refusal = (why: string): string => httpRefusal("403 Forbidden", why);
  const run = async (socket: Socket): Promise<Socket> =>
    await acceptWebSocket(below ? await below(socket, refusal) : socket, rules);
  const checksCertificates = !!((websocket.tls ?? tls) || undefined)?.caFile;
  const upgrade = { infoFirst: false, run };
  return { main, websocket: { name: below ? "wss" : "ws", upgrade, checksCertificates } };
}

function natsRefusal(why: string): string {
  return `-ERR '${why}'\r\n`;
}

async function prepareTls(
  files: TlsOptions,
  section: string[],
): Promise<(socket: Socket, refusal: (why: string) => string) => Promise<Socket>> {
  const { loadCertificates } = await import("./certificates.ts");
  const material = await loadCertificates(files, "server", section);
  const { acceptTls } = await import("../io/transport/tls_acceptor.ts");
  return (socket, refusal) => acceptTls(socket, material, refusal);
}
