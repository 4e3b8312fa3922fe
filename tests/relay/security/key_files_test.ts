// Certificate and key files as people keep them: each either works, or is refused at the start.
import { assert, assertEquals, assertMatch, assertNotMatch } from "../../support/assert.ts";
import { openssl, P256, requestCertificate } from "../../support/certificates.ts";
import { skerry } from "../../support/processes.ts";
import { assertCode, concatenated, join, LOCAL, pki, start } from "./helpers.ts";

const { caFile } = pki;
const ISSUED = `-subj /CN=a -CA ${caFile} -CAkey ${pki.ca.keyFile} ` +
  "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
const issue = (key) => requestCertificate(pki.path, `${key} ${ISSUED}`);
const curve = (name) => `-newkey ec -pkeyopt ec_paramgen_curve:${name}`;

/** Uses `files` as the identity of both ends. */
async function assertWorks(files) {
  await using relay = await start({ tls: { ...files, caFile }, websocket: LOCAL });
  for (const url of [relay.url, relay.websocketUrl]) {
    await using client = await join(url, { tls: { ...files, caFile } });
    await client.flush();
  }
}

/** The options for each place that takes a key, by the path of its `tls`. */
const placesFor = (files) => ({
  "tls": { tls: files },
  "websocket.tls": { websocket: { ...LOCAL, tls: files } },
  "uplink.tls": { uplink: { urls: ["tls://127.0.0.1:1"], tls: files } },
});

Deno.test("A key and its certificate may share a file, in any order and form", async () => {
  for (const kind of [P256, "-newkey rsa:2048"]) {
    const { certFile, keyFile } = await issue(kind), file = (name) => `${pki.path}/${name}`;
    await openssl(pki.path, `pkey -in ${keyFile} -traditional -out traditional`);
    await openssl(pki.path, "ecparam -name prime256v1 -out parameters");
    await openssl(
      pki.path,
      `pkcs12 -export -in ${certFile} -inkey ${keyFile} -passout pass: -out p12`,
    );
    await openssl(pki.path, "pkcs12 -in p12 -passin pass: -nodes -out annotated");
    const text = Deno.readTextFileSync(concatenated(certFile, keyFile));
    Deno.writeTextFileSync(file("windows"), `\ufeff${text.replaceAll("\n", "\r\n")}`);
    for (
      const both of [
        concatenated(certFile, keyFile),
        concatenated(keyFile, certFile, caFile),
        concatenated(caFile, certFile, file("parameters"), file("traditional")),
        file("annotated"),
        file("windows"),
      ]
    ) await assertWorks({ certFile: both, keyFile: both });
  }
});

Deno.test("Each kind of key that is said to work does", async () => {
  for (const kind of ["-newkey rsa:3072", curve("P-384"), curve("P-521"), "-newkey ed25519"]) {
    await assertWorks(await issue(kind));
  }
});

Deno.test("A key that TLS cannot use stops the start, wherever it is named", async () => {
  const kinds = ["-newkey rsa:1024", "-newkey rsa:2040", curve("P-224"), curve("secp256k1")];
  for (const kind of [...kinds, "-newkey ed448", "-newkey rsa-pss"]) {
    for (const [path, options] of Object.entries(placesFor(await issue(kind)))) {
      const { message } = await assertCode(start(options), "invalid_options", ` ${path}.keyFile`);
      assertMatch(message, /2048.*openssl genpkey/, `${kind}: ${message}`);
    }
  }
});

Deno.test("A 1024-bit key fails --check, a reload and a client's connect", async () => {
  const weak = await issue("-newkey rsa:1024"), config = `${pki.path}/relay.json`;
  for (const options of Object.values(placesFor(weak))) {
    await Deno.writeTextFile(config, JSON.stringify(options));
    await using check = skerry(["serve", "--check", "-c", config]);
    assertEquals((await check.status).code, 1);
    assertMatch(check.stderr, /tls\.keyFile.*2048/);
    assertNotMatch(check.stderr, /BEGIN/);
  }
  await using relay = await start({ tls: pki.server });
  await assertCode(relay.change({ tls: weak }), "invalid_options", "2048");
  await assertCode(join(relay.url, { tls: { caFile, ...weak } }), "connect_failed", "2048");
  await using client = await join(relay.url);
  assert(client.status === "connected");
});

Deno.test("A caFile whose only authority has a weak key stops the start", async () => {
  const weak = (await requestCertificate(pki.path, "-newkey rsa:1024 -subj /CN=old")).certFile;
  const tls = { ...pki.server, caFile: weak };
  await assertCode(start({ tls }), "invalid_options", "tls.caFile: its RSA key has under 2048");
  const both = concatenated(weak, caFile);
  await using relay = await start({ tls: { ...tls, caFile: both } });
  await using client = await join(relay.url, { tls: { ...pki.client, caFile: both } });
  await client.flush();
});
