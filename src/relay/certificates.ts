import { createPrivateKey, X509Certificate } from "node:crypto";
import { describeWithoutPath } from "../protocol/errors.ts";
import type { Certificates } from "../transport/tls_acceptor.ts";
import type { TlsOptions } from "./options/listeners.ts";
import { OptionError } from "./options/options.ts";

const PEM_CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

/** Reads and checks the files now, so that a mistake shows at the start, not at a handshake. */
export async function loadCertificates(files: TlsOptions, path: string[]): Promise<Certificates> {
  async function load<T>(key: keyof TlsOptions, parse: (pem: string) => T): Promise<T> {
    try {
      return parse(new TextDecoder().decode(await Deno.readFile(String(files[key]))));
    } catch (error) {
      throw new OptionError([...path, key], describeWithoutPath(error));
    }
  }

  const chain = await load("certFile", parseCertificates);
  const key = await load("keyFile", (pem) => {
    if (!/PRIVATE KEY-----/.test(pem) || pem.includes("ENCRYPTED")) {
      throw new Error("give a private key in PEM form, with no passphrase");
    }
    const key = createPrivateKey(pem);
    if (!chain[0].checkPrivateKey(key)) throw new Error("it is not the key of the certificate");
    return key.export({ type: "pkcs8", format: "pem" }).toString();
  });
  const authorities = files.caFile === undefined ? undefined : await load("caFile", (pem) => {
    const certificates = parseCertificates(pem);
    if (!certificates.some(isVersion1)) return certificates;
    throw new Error(
      "it holds an X.509 v1 certificate, which cannot be checked safely. Issue a v3 one",
    );
  });
  return { cert: chain.join("\n"), key, ca: authorities?.join("\n") };
}

function parseCertificates(pem: string): X509Certificate[] {
  const blocks = pem.match(PEM_CERTIFICATE);
  if (!blocks) throw new Error("give a file of certificates in PEM form");
  return blocks.map((block) => new X509Certificate(block));
}

/** Inside two DER sequences, a later version starts with the tag [0], and v1 leaves it out. */
function isVersion1({ raw }: X509Certificate): boolean {
  const enter = (at: number): number => at + 2 + (raw[at + 1] & 0x80 ? raw[at + 1] & 0x7f : 0);
  return raw[enter(enter(0))] !== 0xa0;
}
