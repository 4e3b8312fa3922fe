// Deno's own WebSocket can neither bound a message nor pause, so this uses `ws`.
import { Buffer } from "node:buffer";
import { createServer, type IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
// @ts-types="@types/ws"
import { WebSocket, WebSocketServer } from "ws";
import { ProtocolError } from "../protocol/errors.ts";
import { DialFailure } from "./dial_failure.ts";
import { Layer, TOO_LARGE } from "./layer.ts";
import type { ServerAddress } from "./server_address.ts";
import type { Socket } from "./socket.ts";
import { formatAddress } from "./tcp.ts";

interface WebSocketSettings {
  /** The pages that may connect. Programs send no origin, and always may. */
  readonly origins: readonly string[];
  /** A WebSocket message may hold many frames. */
  readonly maxMessageBytes: number;
}

/** Room beside a message for its frames' headers, control frames, and the rest of a read. */
const FRAMING_BYTES = 1 << 20;
/** nats-server may put all that is pending for a connection in one message. */
const MAX_SERVER_MESSAGE_BYTES = 128 << 20;
const PING_HEADER_BYTES = 2;

const SHARED = { perMessageDeflate: false, autoPong: false, skipUTF8Validation: true };

export function httpRefusal(status: string, text: string = status.slice(4)): string {
  return `HTTP/1.1 ${status}\r\nConnection: close\r\nContent-Type: text/plain\r\n\r\n${text}\n`;
}

/** Runs the server's side of a WebSocket handshake. */
export async function acceptWebSocket(
  socket: Socket,
  settings: WebSocketSettings,
): Promise<Socket> {
  const maxPayload = settings.maxMessageBytes,
    layer = new Layer(socket, maxPayload + FRAMING_BYTES);
  const opened = new Promise<Socket>((resolve, reject) => {
    const refuse = (status: string, why: string): void => {
      layer.below.write(httpRefusal(status), () => reject(new Error(why)));
    };
    const server = new WebSocketServer({ ...SHARED, maxPayload, noServer: true });
    server.on("wsClientError", (error: Error) => refuse("400 Bad Request", error.message));
    createServer()
      .on("request", () => refuse("426 Upgrade Required", "it asked for a page, not a WebSocket"))
      .on("clientError", () => refuse("400 Bad Request", "it does not speak HTTP"))
      .on("upgrade", (request: IncomingMessage, below: Duplex, head: Buffer) => {
        const origin = request.headers.origin ?? request.headers["sec-websocket-origin"];
        if (origin !== undefined && !isListed(String(origin), settings.origins)) {
          return refuse("403 Forbidden", `the origin ${origin} is not in websocket.origins`);
        }
        server.handleUpgrade(request, below, head, (ws) => resolve(toSocket(ws, layer)));
      })
      .emit("connection", layer.below);
  });
  return await layer.handshake(opened);
}

/** Runs the client's side on a socket that is connected, and encrypted if need be. */
export async function openWebSocket(
  socket: Socket,
  { hostname, port, path, demandsTls }: ServerAddress,
): Promise<Socket & { gatheredBytes(): number }> {
  const layer = new Layer(socket, MAX_SERVER_MESSAGE_BYTES + FRAMING_BYTES);
  // A proxy may match the Host header to the letter, and wss leaves its own port out.
  const host = formatAddress(hostname, port).replace(demandsTls ? /:443$/ : /:80$/, "");
  let pingBytes = 0;
  const opened = new Promise<Socket>((resolve, reject) => {
    const ws = new WebSocket(`ws://${host}${path}`, {
      ...SHARED,
      maxPayload: MAX_SERVER_MESSAGE_BYTES,
      createConnection: () => layer.below as never,
    });
    const above = toSocket(ws, layer);
    // These may be a proxy's, and so say nothing of the server.
    ws.on("ping", (data) => pingBytes += PING_HEADER_BYTES + data.length);
    ws.on("open", () => resolve(above)).on("error", (error) => reject(explainRefusal(error)));
  });
  return { ...await layer.handshake(opened), gatheredBytes: () => layer.gatheredBytes - pingBytes };
}

/** A proxy answers 5xx while the server behind it is down, which passes by itself. */
function explainRefusal(error: Error): Error {
  if (!/response: [1-4]|Parse Error/.test(error.message)) return error;
  return new DialFailure(
    `No WebSocket opened (${error.message}). Check the URL's scheme, port and path, and ` +
      "whether the server wants a client certificate",
  );
}

// Not even the relay's own host is let in unlisted: a hostile name can be made to resolve to it.
function isListed(origin: string, origins: readonly string[]): boolean {
  return origins.includes("*") || origins.includes(origin.toLowerCase());
}

function toSocket(ws: WebSocket, layer: Layer): Socket {
  let ponging = false;
  ws.on("message", (data) => layer.push(data as Buffer));
  ws.on("close", () => layer.endInput());
  ws.on("error", ({ code, message }: Error & { code?: string }) => {
    const isTooLarge = code === "WS_ERR_UNSUPPORTED_MESSAGE_LENGTH";
    layer.endInput(new ProtocolError(isTooLarge ? TOO_LARGE : message));
  });
  // One pong at a time, or a peer that pings and never reads would pile them up.
  ws.on("ping", (data) => {
    if (ponging) return;
    ponging = true;
    ws.pong(data, undefined, () => ponging = false);
  });
  return layer.above({
    // `ws` masks any other view in place, which would spoil what a reconnect sends again.
    write: ({ buffer, byteOffset, length }, done) =>
      ws.send(Buffer.from(buffer, byteOffset, length), { binary: true }, done),
    end: () => ws.close(1000),
    destroy: () => ws.terminate(),
  });
}
