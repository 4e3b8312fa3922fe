// Trust in one self-signed certificate, byte for byte. Deno's own client refuses such a one if it
// is marked as a CA or has its name in the CN alone, and `openssl req -x509` does both.
import type { X509Certificate } from "node:crypto";
import { NotPinned } from "./dial_failure.ts";
import { isVersion1, isWeak, type TlsMaterial } from "./pem.ts";
import type { Socket } from "./socket.ts";
import { isIp } from "./tcp.ts";

/** The DER of the extension that limits a key's uses, and of the use "server". */
const EXTENDED_KEY_USAGE = "0603551d25", SERVER_AUTH = "06082b06010505070301";

/** The certificates that could be this server's own, and that Deno's client would refuse. */
export function pinsAmong(
  authorities: readonly X509Certificate[] = [],
  serverName: string,
): X509Certificate[] {
  const now = new Date();
  return authorities.filter((certificate) => {
    const has = (der: string): boolean => certificate.raw.includes(der, 0, "hex");
    // node:tls does not check the dates again when it resumes a session.
    if (now < certificate.validFromDate || now > certificate.validToDate) return false;
    // For a v1 certificate, node:tls does not check that the server holds the key.
    return (certificate.ca || !certificate.subjectAltName) && !isVersion1(certificate) &&
      !isWeak(certificate) &&
      (!has(EXTENDED_KEY_USAGE) || has(SERVER_AUTH)) && namesHost(certificate, serverName);
  });
}

function namesHost(certificate: X509Certificate, host: string): boolean {
  const name = host.toLowerCase().replace(/\.$/, ""), { subject, subjectAltName } = certificate;
  if (subjectAltName && isIp(name)) return certificate.checkIP(name) !== undefined;
  const [text, label] = subjectAltName ? [subjectAltName, "dns:"] : [subject ?? "", "cn="];
  const wanted = isIp(name) ? [name] : [name, name.replace(/^[^.]+\./, "*.")];
  return wanted.some((one) => text.toLowerCase().split(/\n|, /).includes(label + one));
}

/** The handshake fails unless the server shows one of `pins`, and proves its key. */
export async function startPinnedTls(
  tcp: Socket,
  serverName: string,
  pins: readonly X509Certificate[],
  identity: TlsMaterial["identity"],
): Promise<Socket & { handshake(): Promise<unknown> }> {
  const [{ connect }, { DuplexAdapter }] = await Promise.all([
    import("node:tls"),
    import("./duplex_adapter.ts"),
  ]);
  const adapter = new DuplexAdapter(tcp);
  const tls = connect({
    ...identity,
    socket: adapter.below,
    servername: isIp(serverName) ? undefined : serverName,
    ca: pins.map(String),
    // The verdict is read below, and the name was checked when the pins were chosen.
    rejectUnauthorized: false,
    checkServerIdentity: () => undefined,
  });
  const socket = adapter.aboveTls(tls);
  const secured = new Promise<Socket>((resolve, reject) => {
    // Deno's own client has the last word on any failure, and says more clearly what it is.
    tls.on("error", () => reject(new NotPinned())).on("secureConnect", () => {
      const shown = tls.getPeerX509Certificate()?.raw;
      if (tls.authorized && pins.some(({ raw }) => shown?.equals(raw))) resolve(socket);
      else reject(new NotPinned());
    });
  });
  secured.catch(() => {});
  return { ...socket, handshake: () => adapter.handshake(secured) };
}
