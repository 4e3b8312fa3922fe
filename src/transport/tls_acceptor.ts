import { createServer, type TLSSocket } from "node:tls";
import { Layer } from "./layer.ts";
import type { Socket } from "./socket.ts";

/** A record is at most 16 KiB, so this is only reached by a peer that sends no data in them. */
const MAX_GATHERED_BYTES = 1 << 20;

/** In PEM form. With `ca`, a client must show a certificate that it has signed. */
export interface Certificates {
  readonly cert: string;
  readonly key: string;
  readonly ca?: string;
}

/**
 * Runs the server's side of a TLS handshake. It goes through `createServer`, since a bare TLSSocket
 * accepts a client certificate from any CA.
 */
export async function acceptTls(socket: Socket, certificates: Certificates): Promise<Socket> {
  const layer = new Layer(socket, MAX_GATHERED_BYTES), requestCert = certificates.ca !== undefined;
  const server = createServer({
    ...certificates,
    requestCert,
    rejectUnauthorized: true,
    // None, as the caller has a deadline. This timer would keep a failed handshake for two minutes.
    handshakeTimeout: -1,
  });
  const secured = new Promise<Socket>((resolve, reject) => {
    server.on("tlsClientError", reject).on("secureConnection", (tls: TLSSocket) => {
      tls.on("data", (chunk: Uint8Array) => layer.push(chunk));
      for (const event of ["end", "error", "close"]) tls.on(event, () => layer.endInput());
      resolve(layer.above(tls));
    });
    server.emit("connection", layer.below);
  });
  return await layer.handshake(secured);
}
