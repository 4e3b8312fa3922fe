// Turns URLs into ways of opening a socket. No other file of the client knows a transport.
import type { Socket } from "../transport/socket.ts";
import { dialTcp } from "../transport/tcp.ts";
import { invalidOption } from "./settings.ts";
import type { ConnectOptions } from "./types.ts";

const DEFAULT_PORT = 4222;

/** One server that the client may use. */
export interface Endpoint {
  /** For messages, so it holds no credentials. */
  readonly name: string;
  readonly credentials?: Pick<ConnectOptions, "token" | "user" | "password">;
  dial(signal: AbortSignal): Promise<Socket>;
}

export function toEndpoints(servers: string | readonly string[]): Endpoint[] {
  const urls = typeof servers === "string" ? servers.split(",") : servers;
  if (!Array.isArray(urls) || urls.length === 0) throw badUrl();
  return urls.map((url) => toEndpoint(String(url).trim()));
}

function toEndpoint(text: string): Endpoint {
  const url = URL.parse(text.includes("://") ? text : `nats://${text}`);
  if (!url?.hostname) throw badUrl();
  if (url.protocol !== "nats:") {
    throw invalidOption("servers", `${url.protocol}// is not supported; use nats://`);
  }
  const port = url.port === "" ? DEFAULT_PORT : Number(url.port);
  return {
    name: `nats://${url.hostname}:${port}`,
    credentials: credentialsOf(url),
    dial: (signal) => dialTcp(url.hostname, port, signal),
  };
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
  return invalidOption("servers", "give one or more URLs such as nats://127.0.0.1:4222");
}
