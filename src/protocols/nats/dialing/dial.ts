// The way to a NATS server, for clients and leaves alike: TCP, TLS, WebSocket, and its INFO.
import { Block } from "../../../core/message/block.ts";
import { fromWire, printable, readWire, type WireText } from "../../../core/message/text.ts";
import { closeOnFailure, DialFailure, NotNats } from "../../../io/transport/dial_failure.ts";
import type { TlsFiles } from "../../../io/transport/pem.ts";
import type { ServerAddress } from "../../../io/transport/server_address.ts";
import type { Socket } from "../../../io/transport/socket.ts";
import { dialTcp } from "../../../io/transport/tcp.ts";
import type { TlsClient } from "../../../io/transport/tls_connector.ts";
import { parseJsonArgument } from "../wire/handshake.ts";

/** No NATS server sends more. INFO is long when it lists a cluster, or a user's permissions. */
export const SERVER_LIMITS = { maxPayload: 65 << 20, maxControlLine: 1 << 20 };
const LF = 10, READ_BYTES = 1024, MAX_QUOTE_LENGTH = 200;

export interface DialOptions {
  /** If it is set, TLS is a must. */
  readonly tls?: TlsFiles & { readonly first?: boolean };
  /** Sees INFO's argument before it is acted on, and may throw. True asks for TLS after it. */
  onInfo?(argument: WireText): boolean;
}

export interface Dialled {
  readonly socket: Socket;
  /** What has been read of the socket: INFO, and anything that came with it. */
  readonly head: Uint8Array;
}

/** Gives a connection on which nothing has been said. If it fails, it leaves no socket open. */
export async function dialServer(
  address: ServerAddress,
  { tls, onInfo }: DialOptions,
  signal: AbortSignal,
): Promise<Dialled> {
  const { hostname, port, isWebSocket } = address, demandsTls = address.demandsTls || !!tls;
  const loadTls = async (): Promise<TlsClient> =>
    (await import("../../../io/transport/tls_connector.ts")).TlsClient.load(address, tls ?? {});
  const tlsClient = demandsTls ? await loadTls() : undefined;

  async function withTlsFirstOrNone(): Promise<Dialled> {
    const below = await (tlsClient?.open(signal) ?? dialTcp(hostname, port, signal));
    const socket = !isWebSocket ? below : await closeOnFailure(below, signal, async () => {
      const { openWebSocket } = await import("../../../io/transport/websocket.ts");
      return await openWebSocket(below, address);
    });
    return await closeOnFailure(socket, signal, async () => {
      const { head, argument } = await readInfo(socket);
      onInfo?.(argument);
      return { socket, head };
    });
  }

  async function withInfoFirst(): Promise<Dialled> {
    const tcp = await dialTcp(hostname, port, signal);
    return await closeOnFailure(tcp, signal, async () => {
      const { head, argument } = await readInfo(tcp);
      if (!onInfo?.(argument) && !demandsTls) return { socket: tcp, head };
      const info = parseJsonArgument("INFO", argument);
      if (!info.tls_required && !info.tls_available) {
        throw new DialFailure("The server offers no TLS on this port. Give it a certificate");
      }
      if (info.tls_verify && !tls?.certFile) {
        throw new DialFailure(
          "The server wants a client certificate. Set tls.certFile and tls.keyFile",
        );
      }
      // Anyone on the path could have added these, and they would pass for the server's own frames.
      if (head.indexOf(LF) < head.length - 1) {
        throw new DialFailure("The server sent more than its INFO in clear");
      }
      return { socket: await (tlsClient ?? await loadTls()).open(signal, tcp), head };
    });
  }

  const attempt = isWebSocket || tls?.first ? withTlsFirstOrNone : withInfoFirst;
  return await (tlsClient?.retryUnpinned(attempt) ?? attempt());
}

async function readInfo(socket: Socket): Promise<{ head: Uint8Array; argument: WireText }> {
  const line = new Block(READ_BYTES);
  while (line.length < SERVER_LIMITS.maxControlLine) {
    line.grow(READ_BYTES);
    const start = line.length, count = await socket.read(line.bytes.subarray(start));
    if (count === null) {
      throw new Error(
        "The server hung up before its INFO. If that lasts, check the port and tls.first",
      );
    }
    line.length += count;
    const op = readWire(line.bytes, 0, Math.min(line.length, 4)).toUpperCase();
    if (!"INFO".startsWith(op) && !"-ERR".startsWith(op)) break;
    const end = line.view().indexOf(LF, start);
    if (end < 0) continue;
    const argument = readWire(line.bytes, op.length, end);
    if (op === "INFO") return { head: line.view(), argument };
    const said = fromWire(argument).trim().slice(0, MAX_QUOTE_LENGTH);
    throw new DialFailure(`The server said ${printable(said)}`);
  }
  throw new NotNats();
}
