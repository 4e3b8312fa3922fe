// Deno's own WebSocket can neither bound a message nor pause, so this uses `ws`.
import { Buffer } from "node:buffer";
import { createServer, type IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
// @ts-types="@types/ws"
import { WebSocket, WebSocketServer } from "ws";
import { ProtocolError } from "../../core/message/errors.ts";
import { DialFailure } from "./dial_failure.ts";
import { DuplexAdapter } from "./duplex_adapter.ts";
import type { ServerAddress } from "./server_address.ts";
import type { Socket } from "./socket.ts";
import { formatAddress } from "./tcp.ts";
import { WebSocketSplitter } from "./websocket_frames.ts";

interface WebSocketSettings {
  /** The pages that may connect. Programs send no origin, and always may. */
  readonly origins: readonly string[];
  /** A WebSocket message may hold many frames. */
  readonly maxMessageBytes: number;
}

/** Room beside a message for its frames' headers, and for control frames between them. */
const FRAMING_BYTES = 1 << 20;

/** Chosen in this order, before any other that a client offers. */
const MQTT_SUBPROTOCOLS = ["mqtt", "mqttv3.1"];

const SHARED = { perMessageDeflate: false, autoPong: false, skipUTF8Validation: true };

export function httpRefusal(status: string, text: string = status.slice(4)): string {
  return `HTTP/1.1 ${status}\r\nConnection: close\r\nContent-Type: text/plain\r\n\r\n${text}\n`;
}

/** Runs the server's side of a WebSocket handshake. */
export async function acceptWebSocket(
  socket: Socket,
  settings: WebSocketSettings,
): Promise<Socket> {
  const adapter = splittingAdapter(socket, "client", settings.maxMessageBytes + FRAMING_BYTES);
  const opened = new Promise<Socket>((resolve, reject) => {
    const refuse = (status: string, why: string): void => {
      adapter.below.write(httpRefusal(status), () => reject(new Error(why)));
    };
    const server = new WebSocketServer({
      ...SHARED,
      noServer: true,
      handleProtocols: (offered: Set<string>) =>
        MQTT_SUBPROTOCOLS.find((name) => offered.has(name)) ?? [...offered][0],
    });
    server.on("wsClientError", (error: Error) => refuse("400 Bad Request", error.message));
    createServer()
      .on("request", () => refuse("426 Upgrade Required", "it asked for a page, not a WebSocket"))
      .on("clientError", () => refuse("400 Bad Request", "it does not speak HTTP"))
      .on("upgrade", (request: IncomingMessage, below: Duplex, head: Buffer) => {
        const origin = request.headers.origin ?? request.headers["sec-websocket-origin"];
        if (origin !== undefined && !isListed(String(origin), settings.origins)) {
          return refuse("403 Forbidden", `the origin ${origin} is not in websocket.origins`);
        }
        server.handleUpgrade(request, below, head, (ws) => {
          const { certificateNames } = socket, subprotocol = ws.protocol || undefined;
          resolve({ ...toSocket(ws, adapter), certificateNames, subprotocol });
        });
      })
      .emit("connection", adapter.below);
  });
  return await adapter.handshake(opened);
}

/** Runs the client's side on a socket that is connected, and encrypted if need be. */
export async function openWebSocket(
  socket: Socket,
  { hostname, port, path, demandsTls }: ServerAddress,
): Promise<Socket> {
  // nats-server may put all that is pending for a connection in one message.
  const adapter = splittingAdapter(socket, "server", Infinity);
  // A proxy may match the Host header to the letter, and wss leaves its own port out.
  const host = formatAddress(hostname, port).replace(demandsTls ? /:443$/ : /:80$/, "");
  const opened = new Promise<Socket>((resolve, reject) => {
    const ws = new WebSocket(`ws://${host}${path}`, {
      ...SHARED,
      createConnection: () => adapter.below as never,
    });
    const above = toSocket(ws, adapter);
    ws.on("open", () => resolve(above)).on("error", (error) => reject(explainRefusal(error)));
  });
  return await adapter.handshake(opened);
}

/** Data goes straight to the reader. `ws` has the handshake, the control frames and the output. */
function splittingAdapter(
  socket: Socket,
  peer: "client" | "server",
  maxMessageBytes: number,
): DuplexAdapter {
  const splitter = new WebSocketSplitter(peer, maxMessageBytes, {
    onData: (bytes) => adapter.push(bytes),
    onOther: (bytes) => adapter.below.push(bytes),
  });
  const adapter: DuplexAdapter = new DuplexAdapter(
    socket,
    FRAMING_BYTES,
    (bytes) => splitter.feed(bytes),
  );
  return adapter;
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

function toSocket(ws: WebSocket, adapter: DuplexAdapter): Socket {
  let ponging = false;
  ws.on("close", () => adapter.endInput());
  ws.on("error", ({ message }) => adapter.endInput(new ProtocolError(message)));
  // One pong at a time, or a peer that pings and never reads would pile them up.
  ws.on("ping", (data) => {
    if (ponging) return;
    ponging = true;
    ws.pong(data, undefined, () => ponging = false);
  });
  return adapter.above({
    // `ws` masks any other view in place, which would spoil what a reconnect sends again.
    write: ({ buffer, byteOffset, length }, done) =>
      ws.send(Buffer.from(buffer, byteOffset, length), { binary: true }, done),
    end: () => ws.close(1000),
    destroy: () => ws.terminate(),
  });
}
