import { formatAddress } from "../../transport/tcp.ts";

const DEFAULT_PORT = 7422;
const SCHEMES = ["nats-leaf:", "nats:", "tls:"];

/** One way to reach the hub. */
export interface HubAddress {
  readonly hostname: string;
  readonly port: number;
  readonly tls: boolean;
  /** The name that its certificate must carry. */
  readonly serverName: string;
  readonly user: string | undefined;
  readonly password: string | undefined;
}

/** Gives undefined for anything but `[scheme://][user:password@]host[:port]`. */
export function parseHubUrl(text: string): HubAddress | undefined {
  const url = URL.parse(text.includes("://") ? text : `nats-leaf://${text}`);
  if (!url || !SCHEMES.includes(url.protocol) || !url.hostname || url.port === "0") return;
  // An unescaped "/", "?" or "#" in a password would pass the rest off as a path, and be logged.
  if (url.pathname.length > 1 || url.search || url.hash) return;
  const hostname = url.hostname.replace(/^\[|\]$/g, "");
  try {
    return {
      hostname,
      port: Number(url.port || DEFAULT_PORT),
      tls: url.protocol === "tls:",
      serverName: hostname,
      user: decodeURIComponent(url.username) || undefined,
      password: decodeURIComponent(url.password) || undefined,
    };
  } catch {
    return undefined;
  }
}

/** `host:port`, which is all of an address that may be shown. */
export function labelOf({ hostname, port }: HubAddress): string {
  return formatAddress(hostname, port);
}
