// Turns URLs into ways of opening a socket. No other file of the client knows a transport.
import { RelayError } from "../protocol/errors.ts";
import type { Socket } from "../transport/socket.ts";
import { dialTcp } from "../transport/tcp.ts";
import { invalidOption } from "./settings.ts";
import { TlsStalls } from "./tls_stalls.ts";
import type { ClientTlsOptions, ConnectOptions } from "./types.ts";

const DEFAULT_PORTS = new Map([["nats:", 4222], ["tls:", 4222], ["ws:", 80], ["wss:", 443]]);

/** One server that the client may use. */
export interface Endpoint {
  /** For messages, so it holds no credentials. */
  readonly name: string;
  readonly credentials?: Pick<ConnectOptions, "token" | "user" | "password">;
  /** Whether `dial` has settled the matter of TLS, whatever INFO says. */
  readonly settlesTls?: boolean;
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
  const url = URL.parse(text.includes("://") ? text : `nats://${text}`);
  if (!url?.hostname) throw badUrl();
  const { protocol, hostname } = url, defaultPort = DEFAULT_PORTS.get(protocol);
  if (!defaultPort) {
    throw invalidOption("servers", `${protocol}// is not supported; use nats, tls, ws or wss`);
  }
  const port = url.port === "" ? defaultPort : Number(url.port);
  const endpoint = { name: `${protocol}//${hostname}:${port}`, credentials: credentialsOf(url) };
  if (protocol === "nats:" && !tls) {
    return { ...endpoint, dial: (signal) => dialTcp(hostname, port, signal) };
  }
  if (protocol === "ws:" && tls) throw invalidOption("tls", "ws:// is not encrypted; use wss://");
  if (protocol !== "wss:" && tls?.certFile && !tls.first) {
    const why = "Deno can show a client certificate only if TLS comes first";
    throw invalidOption("tls", `${why}. Set tls.first, and have the server start TLS first too`);
  }
  const layer = protocol === "ws:" ? undefined : tls ?? {}, stalls = new TlsStalls();
  async function dial(signal: AbortSignal): Promise<Socket> {
    if (stalls.isPausing) {
      const why = "its TLS handshakes stall. Check it, and that the network carries large packets";
      throw cannotConnect(endpoint, why);
    }
    const { DialFailure, dialSecurely } = await import("./secure_dial.ts");
    try {
      return await dialSecurely(url!, port, layer, stalls, signal);
    } catch (error) {
      throw error instanceof DialFailure ? cannotConnect(endpoint, error.message, error) : error;
    }
  }
  return { ...endpoint, settlesTls: true, dial };
}

export function cannotConnect(
  endpoint: { name: string },
  why: string,
  cause?: unknown,
): RelayError {
  return new RelayError("connect_failed", `Cannot connect to ${endpoint.name}: ${why}`, { cause });
}

function credentialsOf(url: URL): Endpoint["credentials"] {
  try {
    const user = decodeURIComponent(url.username), password = decodeURIComponent(url.password);
    if (password) return { user, password };
    return user ? { token: user } : undefined;
  } catch {
    throw invalidOption("servers", "write a % in a URL's credentials as %25");
  }
}

/** It does not quote the URL, which may hold a password. */
function badUrl(): Error {
  return invalidOption(
    "servers",
    'give one or more URLs as the first argument, as in connect("nats://127.0.0.1:4222", options)',
  );
}
