import { createServer, type TLSSocket } from "node:tls";
import { tlsLayer } from "./layer.ts";
import type { TlsMaterial } from "./pem.ts";
import type { Socket } from "./socket.ts";

/** How long a refused client has to read why, and to hang up. */
const LINGER_MS = 1000;

/** By a client certificate's fingerprint, the authorities that were trusted when it last passed. */
const passedUnder = new Map<string, readonly string[]>();

/**
 * Runs the server's side of a TLS handshake. It goes through `createServer`, since a bare TLSSocket
 * accepts a client certificate from any CA. node:tls sends an alert only for a missing certificate,
 * so a client with a bad one is sent what `refusal` makes of the reason.
 */
export async function acceptTls(
  socket: Socket,
  { identity, authorities }: TlsMaterial,
  refusal: (why: string) => string,
): Promise<Socket> {
  const layer = tlsLayer(socket), ca = authorities?.map(String);
  // No timeout, as the caller has a deadline. It would keep a failed handshake for two minutes.
  const server = createServer({ ...identity, ca, requestCert: !!ca, handshakeTimeout: -1 });
  // With true, a bad certificate is dropped with no word. With false, a missing one gets no alert.
  Object.assign(server, { rejectUnauthorized: undefined });
  const secured = new Promise<Socket>((resolve, reject) => {
    server.on("tlsClientError", reject).on("secureConnection", (tls: TLSSocket) => {
      const above = layer.aboveTls(tls), fault = ca && faultOfClient(tls, ca);
      if (!fault) return resolve(above);
      const why = `Client Certificate Refused: ${fault}`;
      // An answer would carry new tickets, and the client would never show its certificate again.
      if (tls.isSessionReused()) above.close();
      else tls.end(refusal(why));
      reject(new Error(why));
    });
    server.emit("connection", layer.below);
  });
  return await layer.handshake(secured, LINGER_MS);
}

function faultOfClient(tls: TLSSocket, ca: readonly string[]): string | undefined {
  const certificate = tls.getPeerX509Certificate(), now = new Date();
  if (!certificate) return "none was shown";
  // node:tls skips the dates of a certificate that is itself in `ca`, and of a resumed session.
  if (now < certificate.validFromDate) return "it is not valid yet";
  if (now > certificate.validToDate) return "it has expired";
  if (!tls.authorized) return "it must be an X.509 v3 one for clients, from a trusted authority";
  // Any listener in the process honours any other's session tickets, and checks nothing again.
  if (!tls.isSessionReused()) passedUnder.set(certificate.fingerprint256, ca);
  else if (!passedUnder.get(certificate.fingerprint256)?.every((pem) => ca.includes(pem))) {
    return "its resumed session began under other authorities";
  }
}
