// Opens TLS and WebSocket connections. It is loaded only when a URL asks for one.
import { Buffer } from "node:buffer";
import { describe, describeWithoutPath } from "../protocol/errors.ts";
import { closeQuietly, type Socket } from "../transport/socket.ts";
import { dialTcp } from "../transport/tcp.ts";
import type { TlsStalls } from "./tls_stalls.ts";
import type { ClientTlsOptions } from "./types.ts";

/** INFO is long when it lists a whole cluster. */
const MAX_INFO_BYTES = 1 << 20;
/** nats-server may put all that is pending for a client in one message. */
const MAX_WEBSOCKET_MESSAGE_BYTES = 128 << 20;
const LF = 10;

/** A failure whose message already says what to do. */
export class DialFailure extends Error {}

/** Gives a socket that starts with the server's INFO. If it fails, it leaves none open. */
export async function dialSecurely(
  url: URL,
  port: number,
  tls: ClientTlsOptions | undefined,
  stalls: TlsStalls,
  signal: AbortSignal,
): Promise<Socket> {
  const hostname = url.hostname.replace(/^\[|\]$/g, "");
  const isWebSocket = url.protocol.startsWith("ws");
  const [ca, cert, key] = await Promise.all(
    (["caFile", "certFile", "keyFile"] as const).map((name) => readPem(tls, name)),
  );
  const trust = { hostname, caCerts: ca === undefined ? undefined : [ca] };
  // Only connectTls can show a certificate. node:tls is no way out: it checks the server's badly.
  let socket: Socket = cert && key
    ? await unlessAborted(Deno.connectTls({ ...trust, port, cert, key }), signal)
    : await dialTcp(hostname, port, signal);
  const hangUp = (): void => closeQuietly(socket);
  signal.addEventListener("abort", hangUp);
  try {
    signal.throwIfAborted();
    const info = tls && !tls.first && !isWebSocket ? await readClearInfo(socket) : undefined;
    if (tls) {
      if (!cert) socket = await startTls(socket as Deno.TcpConn, trust);
      signal.throwIfAborted();
      await stalls.watch((socket as Deno.TlsConn).handshake(), signal).catch(explainTlsFailure);
    }
    if (isWebSocket) {
      const { openWebSocket } = await import("../transport/websocket.ts");
      socket = await openWebSocket(socket, url, MAX_WEBSOCKET_MESSAGE_BYTES);
    }
    return info ? startingWith(info, socket) : socket;
  } catch (error) {
    hangUp();
    throw error;
  } finally {
    signal.removeEventListener("abort", hangUp);
  }
}

function startTls(tcp: Deno.TcpConn, trust: Deno.StartTlsOptions): Promise<Deno.TlsConn> {
  // Closing cannot end a stalled handshake. This lets the system end one whose peer is gone.
  tcp.setKeepAlive(true);
  return Deno.startTls(tcp, trust);
}

/** Read at each attempt, so that a renewed certificate needs no restart. */
async function readPem(
  tls: ClientTlsOptions | undefined,
  name: "caFile" | "certFile" | "keyFile",
): Promise<string | undefined> {
  const path = tls?.[name];
  if (path === undefined) return undefined;
  const pem = await Deno.readTextFile(path).catch((error) => {
    throw new DialFailure(`cannot read tls.${name}: ${describeWithoutPath(error)}`);
  });
  if (!pem.includes("-----BEGIN ")) throw new DialFailure(`tls.${name} is not in PEM form`);
  return pem.slice(pem.indexOf("-----BEGIN "));
}

async function readClearInfo(socket: Socket): Promise<Uint8Array> {
  const buffer = Buffer.allocUnsafe(MAX_INFO_BYTES);
  let length = 0, end = 0;
  while (end === 0 && length < buffer.length) {
    const count = await socket.read(buffer.subarray(length));
    if (!count) {
      throw new DialFailure("it hung up before its INFO. Check whether it needs tls.first");
    }
    end = buffer.subarray(0, length + count).indexOf(LF, length) + 1;
    length += count;
  }
  const line = buffer.toString("latin1", 0, end);
  if (!/^INFO .*"tls_(required|available)": ?true/.test(line)) {
    throw new DialFailure("it offers no TLS. Give it a certificate, or use nats://");
  }
  // Anyone on the path could have added these, and they would pass for the server's own frames.
  if (end < length) throw new DialFailure("it sent more than its INFO in clear");
  return Buffer.from(buffer.subarray(0, end));
}

function explainTlsFailure(error: unknown): never {
  throw new DialFailure(
    `TLS failed (${describe(error)}). Check the tls options, and that the server's certificate ` +
      "names the host in the URL",
    { cause: error },
  );
}

function startingWith(head: Uint8Array, socket: Socket): Socket {
  return {
    read(buffer: Uint8Array): Promise<number | null> {
      if (head.length === 0) return socket.read(buffer);
      const part = head.subarray(0, buffer.length);
      buffer.set(part);
      head = head.subarray(part.length);
      return Promise.resolve(part.length);
    },
    write: (bytes) => socket.write(bytes),
    closeWrite: () => socket.closeWrite(),
    close: () => socket.close(),
  };
}

/** `Deno.connectTls` takes no signal, so a connection that comes too late is closed instead. */
function unlessAborted(opening: Promise<Socket>, signal: AbortSignal): Promise<Socket> {
  return new Promise((resolve, reject) => {
    signal.addEventListener("abort", () => reject(signal.reason));
    opening.then((socket) => {
      if (!signal.aborted) return resolve(socket);
      closeQuietly(socket);
      reject(signal.reason);
    }, reject);
  });
}
