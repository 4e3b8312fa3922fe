// Turns URLs into ways of opening a socket. No other file of the client knows a transport.
import { RelayError } from "../core/message/errors.ts";
import { Backoff } from "../io/transport/backoff.ts";
import { TlsStall } from "../io/transport/dial_failure.ts";
import { parseServerUrl, type ServerAddress } from "../io/transport/server_address.ts";
import { type Socket, withMethods } from "../io/transport/socket.ts";
import { formatAddress } from "../io/transport/tcp.ts";
import { type Dialled, dialServer } from "../protocols/nats/dialing/dial.ts";
import { invalidOption } from "./settings.ts";
import type { ClientTlsOptions } from "./types.ts";

const DEFAULT_PORT = 4222;
const SCHEMES = ["nats", "tls", "ws", "wss"];
/** A server is left alone for a while once this many TLS handshakes in a row have stalled. */
const FREE_STALLS = 3, FIRST_PAUSE_MS = 2000, LAST_PAUSE_MS = 30_000;

/** One server that the client may use. */
export interface Endpoint {
  /** For messages, so it holds no credentials. */
  readonly name: string;
  readonly login?: ServerAddress["login"];
  /** Whether `dial` has settled the matter of TLS, whatever INFO says. */
  readonly settlesTls?: boolean;
  /** Gives a socket that starts with the server's INFO. */
  dial(signal: AbortSignal): Promise<Socket>;
}

export function toEndpoints(
  servers: string | readonly string[],
  tls?: ClientTlsOptions,
): Endpoint[] {
  const urls = typeof servers === "string" ? servers.split(",") : servers;
  if (!Array.isArray(urls) || urls.length === 0) throw badUrl();
  return urls.map((url) => toEndpoint(String(url).trim(), tls));
}

function toEndpoint(text: string, tls: ClientTlsOptions | undefined): Endpoint {
  const address = parseServerUrl(text, DEFAULT_PORT);
  if (!address && text.includes("%")) {
    throw invalidOption("servers", "write a % in a URL's credentials as %25");
  }
  if (!address) throw badUrl();
  const { scheme, hostname, port, login } = address;
  if (!SCHEMES.includes(scheme)) {
    throw invalidOption("servers", `${scheme}:// is not supported; use nats, tls, ws or wss`);
  }
  if (scheme === "ws" && tls) throw invalidOption("tls", "ws:// is not encrypted; use wss://");
  const name = `${scheme}://${formatAddress(hostname, port)}`;
  const backoff = new Backoff(FIRST_PAUSE_MS, LAST_PAUSE_MS);
  let stalls = 0, dueAt = 0;

  async function dial(signal: AbortSignal): Promise<Socket> {
    if (performance.now() < dueAt) {
      const why = "its TLS handshakes stall. Check it, and that the network carries large packets";
      throw cannotConnect({ name }, why);
    }
    const dialling = dialServer(address!, { tls }, signal);
    const isStall = await dialling.then(() => false, (error) => error instanceof TlsStall);
    stalls = isStall ? stalls + 1 : 0;
    if (stalls < FREE_STALLS) backoff.reset();
    else dueAt = performance.now() + backoff.nextMs();
    return rewound(await dialling);
  }
  return { name, login, settlesTls: scheme !== "nats" || !!tls, dial };
}

function rewound({ socket, head }: Dialled): Socket {
  return withMethods(socket, {
    read(buffer: Uint8Array): Promise<number | null> {
      if (head.length === 0) return socket.read(buffer);
      const part = head.subarray(0, buffer.length);
      buffer.set(part);
      head = head.subarray(part.length);
      return Promise.resolve(part.length);
    },
  });
}

export function cannotConnect(
  endpoint: { name: string },
  why: string,
  cause?: unknown,
): RelayError {
  return new RelayError("connect_failed", `Cannot connect to ${endpoint.name}: ${why}`, { cause });
}

/** It does not quote the URL, which may hold a password. */
function badUrl(): Error {
  return invalidOption(
    "servers",
    'give one or more URLs as the first argument, as in connect("nats://127.0.0.1:4222", options)',
  );
}
