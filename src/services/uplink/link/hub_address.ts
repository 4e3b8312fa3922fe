import { parseServerUrl, type ServerAddress } from "../../../io/transport/server_address.ts";
import { formatAddress } from "../../../io/transport/tcp.ts";

const DEFAULT_PORT = 7422;
const SCHEMES = ["nats-leaf", "nats", "tls", "ws", "wss"];
/** By this path, nats-server tells a leaf from a client on its WebSocket port. */
const LEAF_PATH = "/leafnode";

/** A WebSocket URL may have a path, which is kept as a prefix for a reverse proxy. */
export function parseHubUrl(text: string): ServerAddress | undefined {
  const address = parseServerUrl(text, DEFAULT_PORT);
  if (!address || !SCHEMES.includes(address.scheme) || address.port === 0) return undefined;
  // An unescaped "/", "?" or "#" in a secret would pass its start off as the host, and be logged.
  if (/#./.test(text) || address.path.includes("@")) return undefined;
  if (!address.isWebSocket) return address.path.length > 1 ? undefined : { ...address, path: "" };
  return { ...address, path: address.path.replace(/(\/leafnode)?\/*(?=\?|$)/, LEAF_PATH) };
}

/** An address that the hub at `source` announces. It leads past any proxy, so it has no prefix. */
export function announcedBy(source: ServerAddress, hostAndPort: string): ServerAddress | undefined {
  const found = parseHubUrl(hostAndPort), path = source.isWebSocket ? LEAF_PATH : "";
  return found && { ...source, hostname: found.hostname, port: found.port, path };
}

/** `host:port`, which is all of an address that may be shown. */
export function labelOf({ hostname, port }: ServerAddress): string {
  return formatAddress(hostname, port);
}
