// Throwaway certificates for 127.0.0.1, made by openssl.
import { tempDir } from "./processes.ts";

const AUTHORITY = "basicConstraints=critical,CA:TRUE\nkeyUsage=keyCertSign";
const SERVER = "subjectAltName=IP:127.0.0.1,DNS:localhost\nextendedKeyUsage=serverAuth";
const CLIENT = "basicConstraints=CA:FALSE\nextendedKeyUsage=clientAuth";

/** With no `issuer` it is self-signed, and with no `extensions` it is X.509 v1. */
const KINDS = {
  ca: { extensions: AUTHORITY },
  // It bears the real one's name, so only the signature tells them apart.
  foreignCa: { name: "ca", extensions: AUTHORITY },
  version1Ca: {},
  server: { issuer: "ca", extensions: SERVER },
  renewed: { issuer: "foreignCa", extensions: SERVER },
  otherHost: { issuer: "ca", extensions: "subjectAltName=DNS:other.example" },
  client: { issuer: "ca", extensions: CLIENT },
  foreign: { issuer: "foreignCa", extensions: CLIENT },
  foreignVersion1: { issuer: "foreignCa" },
  expired: { issuer: "ca", extensions: CLIENT, days: -1 },
  selfSigned: { extensions: CLIENT },
  selfSignedAsCa: { name: "ca", extensions: AUTHORITY },
  selfSignedVersion1: { name: "ca" },
  signedByClient: { issuer: "client", extensions: CLIENT },
};

export async function openssl(cwd, line) {
  const run = await new Deno.Command("openssl", { args: line.trim().split(/ +/), cwd }).output();
  if (!run.success) throw new Error(`openssl ${line}: ${new TextDecoder().decode(run.stderr)}`);
}

export const P256 = "-newkey ec -pkeyopt ec_paramgen_curve:P-256";

/** What `openssl req -x509` makes in `dir` with these flags, and otherwise its defaults. */
export async function requestCertificate(dir, flags) {
  const name = `${dir}/${crypto.randomUUID()}`, certFile = `${name}.pem`, keyFile = `${name}.key`;
  await openssl(dir, `req -x509 -nodes -keyout ${keyFile} -out ${certFile} ${flags}`);
  return { certFile, keyFile };
}

/** The `tls` block of a nats-server that shows this certificate. */
export function tlsBlock({ certFile, keyFile }, more = "") {
  return `tls { cert_file: "${certFile}", key_file: "${keyFile}", timeout: 20\n${more} }`;
}

/** Gives `{ certFile, keyFile }` for each kind above, and `caFile`, in a folder that is disposed. */
export async function makeCertificates() {
  const dir = await tempDir(), files = {};
  for (const [kind, { name = kind, issuer, extensions, days = 2 }] of Object.entries(KINDS)) {
    const key = `-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout ${kind}.key`;
    await openssl(dir.path, `req -new ${key} -subj /CN=${name} -out request`);
    if (extensions) await Deno.writeTextFile(`${dir.path}/extensions`, extensions);
    await openssl(
      dir.path,
      `x509 -req -in request -days ${days} -out ${kind}.pem ` +
        (issuer ? `-CA ${issuer}.pem -CAkey ${issuer}.key` : `-signkey ${kind}.key`) +
        (extensions ? " -extfile extensions" : ""),
    );
    files[kind] = { certFile: `${dir.path}/${kind}.pem`, keyFile: `${dir.path}/${kind}.key` };
  }
  await Deno.writeTextFile(
    files.signedByClient.certFile,
    await Deno.readTextFile(files.client.certFile),
    { append: true },
  );
  return { ...dir, ...files, caFile: files.ca.certFile };
}
