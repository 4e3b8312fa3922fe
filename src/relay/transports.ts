// What each listener does with a socket before its protocol is spoken on it.
import type { Peer } from "../core/broker/connection.ts";
import type { Socket } from "../io/transport/socket.ts";
import type { Upgrade } from "../protocols/handshakes.ts";
import type { FURTHER_LISTENERS, TlsOptions } from "./options/listeners.ts";
import type { Settings } from "./options/schema.ts";

/** After a reconnect, a stock client may send this much of its backlog as one WebSocket message. */
const CLIENT_BUFFER_BYTES = 8 << 20;

export interface Transport {
  readonly name: Peer["transport"];
  /** How the listener's URL begins. */
  readonly scheme: string;
  readonly upgrade?: Upgrade;
  readonly checksCertificates?: boolean;
}

interface Transports {
  readonly main: Transport;
  readonly websocket: Transport | undefined;
  readonly mqtt: Transport | undefined;
  readonly rest: Transport | undefined;
}

/** The protocol's own words for a client whose certificate is refused. */
type Refusal = (why: string) => string;

/** Reads the certificates, and loads TLS and WebSocket only if they are used. */
export async function prepareTransports(settings: Settings): Promise<Transports> {
  return {
    main: await prepareMain(settings),
    websocket: settings.websocket && await prepareWebSocket(settings, settings.websocket.origins),
    mqtt: settings.mqtt && await prepareListener(settings, "mqtt", "mqtt"),
    rest: settings.rest?.port === undefined
      ? undefined
      : await prepareListener(settings, "rest", "http", restRefusal),
  };
}

/**
 * For a listener beside the main one, which has its own `tls`, or none, or follows the relay's.
 * Nothing is sent before the handshake. With TLS, `scheme` gains an s.
 */
async function prepareListener(
  settings: Settings,
  key: typeof FURTHER_LISTENERS[number],
  scheme: string,
  refusal: Refusal = () => "",
): Promise<Transport> {
  const own = settings[key]?.tls, tls = own ?? settings.tls;
  if (!tls) return { name: "tcp", scheme };
  const upgrade = await prepareTls(tls, own ? [key] : [], refusal);
  return { name: "tls", scheme: `${scheme}s`, upgrade, checksCertificates: !!tls.caFile };
}

async function prepareMain({ tls }: Settings): Promise<Transport> {
  if (!tls) return { name: "tcp", scheme: "nats" };
  const { run } = await prepareTls(tls, [], (why) => `-ERR '${why}'\r\n`);
  const upgrade = { infoFirst: !tls.first, run };
  return { name: "tls", scheme: "tls", upgrade, checksCertificates: !!tls.caFile };
}

async function prepareWebSocket(settings: Settings, origins: string[]): Promise<Transport> {
  const { acceptWebSocket, httpRefusal } = await import("../io/transport/websocket.ts");
  const refusal: Refusal = (why) => httpRefusal("403 Forbidden", why);
  const below = await prepareListener(settings, "websocket", "ws", refusal);
  const rules = { origins, maxMessageBytes: settings.limits.maxPayload + CLIENT_BUFFER_BYTES };
  const run = async (socket: Socket): Promise<Socket> =>
    await acceptWebSocket(await below.upgrade?.run(socket) ?? socket, rules);
  return { ...below, name: below.upgrade ? "wss" : "ws", upgrade: { run } };
}

function restRefusal(message: string): string {
  const head = "HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Type: application/json";
  return `${head}\r\n\r\n${JSON.stringify({ code: "auth_failed", message })}\n`;
}

async function prepareTls(
  files: TlsOptions,
  section: string[],
  refusal: Refusal,
): Promise<Upgrade> {
  const { loadCertificates } = await import("./certificates.ts");
  const material = await loadCertificates(files, "server", section);
  const { acceptTls } = await import("../io/transport/tls_acceptor.ts");
  return { run: (socket) => acceptTls(socket, material, refusal) };
}
