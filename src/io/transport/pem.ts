// Reads the files of a `tls` option, and refuses now what would fail in a handshake.
import { Buffer } from "node:buffer";
import { createPrivateKey, type KeyObject, X509Certificate } from "node:crypto";
import { describe } from "../../core/message/errors.ts";
import { FileError, readOptionFile } from "./option_file.ts";

// A file may hold other blocks and text, and Deno's parsers stumble over those.
const CERTIFICATE = /(?<=-----BEGIN CERTIFICATE-----)[^-]+/g;
const PRIVATE_KEY = /-----BEGIN ([A-Z ]*PRIVATE KEY)-----[^]*?-----END \1-----/;

const MIN_RSA_BITS = 2048;

const UNUSABLE_KEY = "TLS cannot use this key. It takes RSA of 2048 to 8192 bits, ECDSA on " +
  "P-256, P-384 or P-521, and Ed25519. Make one with `openssl genpkey -algorithm RSA " +
  "-out new.key`, and have a certificate issued for it";
const WEAK_CA =
  `its RSA key has under ${MIN_RSA_BITS} bits, so no client's certificate would pass. ` +
  "Make a new authority, and issue their certificates anew";
const VERSION_1 = "it holds an X.509 v1 certificate, which Deno cannot check. Issue a v3 one: " +
  "give `openssl x509 -req` an -extfile, with a line such as subjectKeyIdentifier=hash";

export interface TlsFiles {
  readonly caFile?: string;
  readonly certFile?: string;
  readonly keyFile?: string;
}

export interface TlsMaterial {
  readonly authorities?: readonly X509Certificate[];
  /** One's own chain and key, in PEM form. */
  readonly identity?: { readonly cert: string; readonly key: string };
}

export async function loadTlsFiles(
  { caFile, certFile, keyFile }: TlsFiles,
  side: "client" | "server",
): Promise<TlsMaterial> {
  const identity = certFile && keyFile ? await readIdentity(certFile, keyFile, side) : undefined;
  if (caFile === undefined) return { identity };
  const authorities = await readCertificates("tls.caFile", caFile);
  // node:tls lets in whoever shows a copy of such a certificate, with no proof of its key.
  if (side === "server" && authorities.some(isVersion1)) {
    throw new FileError("tls.caFile", VERSION_1);
  }
  // One such authority among others is only of no use.
  if (side === "server" && authorities.every(isWeak)) throw new FileError("tls.caFile", WEAK_CA);
  const problem = side === "client" && whyUnusable({ caCerts: authorities.map(String) });
  if (problem) throw new FileError("tls.caFile", `Deno cannot use it (${problem}). Issue it anew`);
  return { authorities, identity };
}

/** Inside two DER sequences, a later version starts with the tag [0], and v1 leaves it out. */
export function isVersion1({ raw }: X509Certificate): boolean {
  const enter = (at: number): number => at + 2 + (raw[at + 1] & 0x80 ? raw[at + 1] & 0x7f : 0);
  return raw[enter(enter(0))] !== 0xa0;
}

export function isWeak(certificate: X509Certificate): boolean {
  return (certificate.toLegacyObject().modulus?.length ?? Infinity) * 4 < MIN_RSA_BITS;
}

async function readIdentity(
  certFile: string,
  keyFile: string,
  side: "client" | "server",
): Promise<TlsMaterial["identity"]> {
  const chain = await readCertificates("tls.certFile", certFile), key = await readKey(keyFile);
  const own = chain.find((certificate) => certificate.checkPrivateKey(key.parsed));
  if (!own) throw new FileError("tls.keyFile", "it is not the key of the certificate");
  const identity = { cert: [...new Set([own, ...chain])].join("\n"), key: key.pem };
  const problem = whyUnusable(identity);
  if (problem?.includes("private key")) throw new FileError("tls.keyFile", UNUSABLE_KEY);
  // node:tls can show a v1 certificate, though Deno's client cannot.
  if (!problem || (side === "server" && isVersion1(own))) return identity;
  const remedy = isVersion1(own) ? VERSION_1 : `Deno cannot use it (${problem}). Issue it anew`;
  throw new FileError("tls.certFile", remedy);
}

async function readCertificates(option: string, path: string): Promise<X509Certificate[]> {
  const blocks = (await readOptionFile(option, path)).match(CERTIFICATE);
  if (!blocks) throw new FileError(option, "give a file of certificates in PEM form");
  try {
    return blocks.map((block) => new X509Certificate(Buffer.from(block, "base64")));
  } catch {
    throw new FileError(option, "a certificate in it is damaged. Copy the file again");
  }
}

async function readKey(path: string): Promise<{ parsed: KeyObject; pem: string }> {
  const block = PRIVATE_KEY.exec(await readOptionFile("tls.keyFile", path))?.[0];
  if (!block || block.includes("ENCRYPTED")) {
    throw new FileError("tls.keyFile", "give a private key in PEM form, with no passphrase");
  }
  try {
    const parsed = createPrivateKey(block.replace(/\s*\n\s*/g, "\n"));
    return { parsed, pem: parsed.export({ type: "pkcs8", format: "pem" }).toString() };
  } catch {
    throw new FileError("tls.keyFile", UNUSABLE_KEY);
  }
}

/** Asks the runtime's TLS library itself. This is the one call that does so with no socket. */
function whyUnusable(options: Parameters<typeof Deno.createHttpClient>[0]): string | undefined {
  try {
    Deno.createHttpClient(options).close();
  } catch (error) {
    return describe(error);
  }
}
