const HTTP_PORTS = new Map([["ws", 80], ["wss", 443]]);

/** One way to reach a server. */
export interface ServerAddress {
  readonly scheme: string;
  readonly hostname: string;
  readonly port: number;
  /** With the query. Only WebSocket uses it. */
  readonly path: string;
  readonly isWebSocket: boolean;
  readonly demandsTls: boolean;
  /** The name that its certificate must carry. */
  readonly serverName: string;
  /** It has all three keys, so that spreading it replaces another token, user and password. */
  readonly login: { token?: string; user?: string; password?: string } | undefined;
}

/** Reads `[scheme://][token@ or user:password@]host[:port][/path]`. The caller judges the scheme. */
export function parseServerUrl(text: string, defaultPort: number): ServerAddress | undefined {
  const url = URL.parse(text.includes("://") ? text : `nats://${text}`);
  if (!url?.hostname) return undefined;
  const scheme = url.protocol.slice(0, -1), hostname = url.hostname.replace(/^\[|\]$/g, "");
  let user: string, password: string;
  try {
    [user, password] = [url.username, url.password].map(decodeURIComponent);
  } catch {
    return undefined;
  }
  const login = password
    ? { token: undefined, user, password }
    : { token: user, user: undefined, password: undefined };
  return {
    scheme,
    hostname,
    port: Number(url.port || (HTTP_PORTS.get(scheme) ?? defaultPort)),
    path: url.pathname + url.search,
    isWebSocket: HTTP_PORTS.has(scheme),
    demandsTls: scheme === "tls" || scheme === "wss",
    serverName: hostname,
    login: user || password ? login : undefined,
  };
}
