import type { X509Certificate } from "node:crypto";
import { createServer, type TLSSocket } from "node:tls";
import { certificateNames } from "./certificate_names.ts";
import { DuplexAdapter } from "./duplex_adapter.ts";
import type { TlsMaterial } from "./pem.ts";
import type { Socket } from "./socket.ts";

type Authorities = readonly X509Certificate[];

/** How long a refused client has to read why, and to hang up. */
const LINGER_MS = 1000;

/** By a client certificate's fingerprint, the authorities that were trusted when it last passed. */
const passedUnder = new Map<string, Authorities>();
/** Beyond this many the oldest is forgotten, and its client must do a full handshake. */
const MAX_PASSED = 4096;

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
  const adapter = new DuplexAdapter(socket), ca = authorities?.map(String);
  // No timeout, as the caller has a deadline. It would keep a failed handshake for two minutes.
  const server = createServer({ ...identity, ca, requestCert: !!ca, handshakeTimeout: -1 });
  // With true, a bad certificate is dropped with no word. With false, a missing one gets no alert.
  Object.assign(server, { rejectUnauthorized: undefined });
  const secured = new Promise<Socket>((resolve, reject) => {
    server.on("tlsClientError", reject).on("secureConnection", (tls: TLSSocket) => {
      const above = adapter.aboveTls(tls), fault = authorities && faultOfClient(tls, authorities);
      if (!authorities) return resolve(above);
      if (!fault) {
        const { raw } = tls.getPeerX509Certificate()!;
        return resolve({ ...above, certificateNames: certificateNames(raw) });
      }
      const why = `Client Certificate Refused: ${fault}`;
      // An answer would carry new tickets, and the client would never show its certificate again.
      if (tls.isSessionReused()) above.close();
      else tls.end(refusal(why));
      reject(new Error(why));
    });
    server.emit("connection", adapter.below);
  });
  return await adapter.handshake(secured, LINGER_MS);
}

function faultOfClient(tls: TLSSocket, ca: Authorities): string | undefined {
  const certificate = tls.getPeerX509Certificate(), now = new Date();
  if (!certificate) return "none was shown";
  // node:tls skips the dates of a certificate that is itself in `ca`, and of a resumed session.
  if (now < certificate.validFromDate) return "it is not valid yet";
  if (now > certificate.validToDate) return "it has expired";
  if (!tls.authorized) return "it must be an X.509 v3 one for clients, from a trusted authority";
  // Any listener in the process honours any other's session tickets, and checks nothing again.
  const { fingerprint256 } = certificate;
  const isTrusted = ({ raw }: X509Certificate): boolean => ca.some((one) => one.raw.equals(raw));
  if (!tls.isSessionReused()) notePassed(fingerprint256, ca);
  else if (!passedUnder.get(fingerprint256)?.every(isTrusted)) {
    return "its resumed session began under other authorities";
  }
}

function notePassed(fingerprint: string, ca: Authorities): void {
  passedUnder.delete(fingerprint);
  passedUnder.set(fingerprint, ca);
  if (passedUnder.size > MAX_PASSED) passedUnder.delete(passedUnder.keys().next().value!);
}
