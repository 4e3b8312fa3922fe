import { connect as stockConnect } from "@nats-io/transport-node";
import { PassThrough } from "node:stream";
import { TLSSocket } from "node:tls";
import { assert, assertEquals, assertRejects, assertStringIncludes } from "../../support/assert.ts";
import { natsTest, startNatsServer } from "../../support/nats_server.ts";
import { spawn } from "../../support/processes.ts";
import { pub, RawClient } from "../../support/raw_client.ts";
import { until } from "../../support/wait.ts";
import { assertCode, bare, join, LOCAL, pki, start } from "./helpers.ts";

const { caFile } = pki;
const BAD_CERTIFICATES = [
  "missing",
  "foreign",
  "foreignVersion1",
  "expired",
  "selfSigned",
  "selfSignedAsCa",
  "selfSignedVersion1",
  "signedByClient",
  "server",
];

async function echoWithStock(relay, tls) {
  const client = await stockConnect({ servers: relay.url, tls, reconnect: false });
  try {
    client.subscribe("echo", { callback: (_, m) => void m.respond(m.data) });
    return (await client.request("echo", "hello", { timeout: 20_000 })).string();
  } finally {
    await client.close();
  }
}

Deno.test("A stock client speaks TLS after INFO, or first, with or without a certificate", async () => {
  for (const first of [false, true]) {
    await using open = await start({ tls: { ...pki.server, first } });
    assertEquals(await echoWithStock(open, { caFile, handshakeFirst: first }), "hello");
    await using strict = await start({ tls: { ...pki.server, caFile, first } });
    const tls = { caFile, ...pki.client, handshakeFirst: first };
    assertEquals(await echoWithStock(strict, tls), "hello");
  }
});

Deno.test("A stock client with a missing, foreign, expired or self-signed certificate is refused", async () => {
  await using relay = await start({ tls: { ...pki.server, caFile } });
  for (const [i, kind] of ["missing", "foreign", "expired", "selfSigned"].entries()) {
    await assertRejects(() => echoWithStock(relay, { caFile, ...pki[kind] }));
    await until(() => relay.stats().refusedConnections === i + 1, `${kind} to be refused`);
  }
  assertEquals(relay.stats().inMsgs, 0);
  assertEquals(await echoWithStock(relay, { caFile, ...pki.client }), "hello");
});

// openssl shows whatever it is given, where other clients would hold a bad certificate back.
Deno.test("Only a client certificate that the CA signed gets in, under TLS 1.2 and 1.3", async () => {
  const tls = { ...pki.server, caFile, first: true };
  await using relay = await start({ tls });
  async function isGreeted(kind, version) {
    const { certFile, keyFile } = pki[kind] ?? {};
    const identity = certFile ? ["-cert", certFile, "-cert_chain", certFile, "-key", keyFile] : [];
    const args = ["s_client", "-connect", `127.0.0.1:${relay.port}`, "-quiet", version];
    await using run = spawn("openssl", [...args, ...identity]);
    await until(() => run.exited || run.stdout.includes("INFO"));
    return run.stdout.includes("INFO");
  }
  for (const version of ["-tls1_2", "-tls1_3"]) {
    assert(await isGreeted("client", version));
    for (const kind of BAD_CERTIFICATES) {
      assertEquals(await isGreeted(kind, version), false, `${kind} ${version}`);
    }
  }
  await until(() => relay.stats().refusedConnections === 2 * BAD_CERTIFICATES.length);
});

Deno.test("Nothing said in clear on a TLS port is acted on, and silence is timed out", async () => {
  await using relay = await start({ tls: pki.server, limits: { connectTimeout: "300ms" } });
  using talker = await RawClient.open(relay.port), silent = await RawClient.open(relay.port);
  assertEquals(talker.info.tls_required, true);
  await talker.send(`CONNECT {}\r\n${pub("a", "x")}PING\r\n`);
  assert(!(await talker.rest()).join("").includes("PONG"));
  assertEquals(await silent.rest(), []);
  await until(() => relay.stats().refusedConnections === 2);
  assertEquals(relay.stats().inMsgs, 0);
});

Deno.test("Closing a relay ends the handshakes that are under way", async () => {
  await using relay = await start({ tls: pki.server });
  using waiting = await RawClient.open(relay.port);
  await relay.close();
  assertEquals(await waiting.rest(), []);
});

Deno.test("Unusable certificate files stop the start, and name the option", async () => {
  const cases = [
    [{ certFile: `${pki.path}/absent` }, "tls.certFile"],
    [{ certFile: pki.server.keyFile }, "tls.certFile"],
    [{ keyFile: pki.client.keyFile }, "not the key of the certificate"],
    [{ keyFile: await Deno.readTextFile(pki.server.keyFile) }, "tls.keyFile"],
    [{ caFile: pki.version1Ca.certFile }, "v1"],
  ];
  for (const [change, text] of cases) {
    const tls = { ...pki.server, ...change };
    const error = await assertCode(start({ tls }), "invalid_options", text);
    assert(!error.message.includes("BEGIN"), error.message);
  }
});

Deno.test("Skerry's client speaks TLS after INFO, first, and with a certificate", async () => {
  const cases = [[{}, {}], [{ first: true }, {}], [{ first: true, caFile }, pki.client]];
  for (const [demands, identity] of cases) {
    await using relay = await start({ tls: { ...pki.server, ...demands } });
    const tls = { caFile, first: demands.first, ...identity };
    await using client = await join(relay.url, { tls });
    client.subscribe("echo", (m) => m.respond(m.data));
    assertEquals((await client.request("echo", "hello")).text(), "hello");
  }
});

Deno.test("Skerry's client shows its certificate over wss", async () => {
  await using relay = await start({ websocket: { ...LOCAL, tls: { ...pki.server, caFile } } });
  await using client = await join(relay.websocketUrl, { tls: { caFile, ...pki.client } });
  await client.flush();
  await assertCode(join(relay.websocketUrl), "connect_failed");
});

Deno.test("Skerry's client refuses a server that it cannot trust", async () => {
  for (const kind of ["renewed", "otherHost", "foreignVersion1"]) {
    await using relay = await start({ tls: pki[kind], websocket: LOCAL });
    for (const url of [relay.url, relay.websocketUrl]) {
      await assertCode(join(url), "connect_failed");
    }
    assertEquals(relay.stats().connections, 0);
  }
});

Deno.test("Skerry's client never falls back to clear, and says what is amiss", async () => {
  await using plain = await start();
  await using secure = await start({ tls: pki.server });
  await assertCode(join(`tls://127.0.0.1:${plain.port}`), "connect_failed", "offers no TLS");
  await assertCode(join(plain.url, { tls: {} }), "connect_failed", "offers no TLS");
  await assertCode(join(`nats://127.0.0.1:${secure.port}`), "connect_failed", "Use tls://");
  await assertCode(join(secure.url, { tls: {} }), "connect_failed", "TLS failed");
  const absent = { caFile: `${pki.path}/absent` };
  await assertCode(join(secure.url, { tls: absent }), "connect_failed", "tls.caFile");
  await assertCode(join("ws://127.0.0.1:1", { tls: {} }), "invalid_options", "wss://");
  for (const tls of [true, { ca: "" }, { first: 1 }, { certFile: "a" }]) {
    await assertCode(join(secure.url, { tls }), "invalid_options", "tls");
  }
});

Deno.test("Skerry's client takes no frame in clear, and gives up on a silent handshake", async () => {
  using listener = Deno.listen(LOCAL);
  const url = `tls://127.0.0.1:${listener.addr.port}`;
  const info = 'INFO {"tls_required":true,"headers":true,"max_payload":1024}\r\n';
  const cases = [[`${info}PONG\r\n`, "in clear", 20_000], [info, "within", 200], [
    "",
    "within",
    200,
  ]];
  for (const [greeting, text, connectTimeoutMs] of cases) {
    const refused = assertCode(
      join(url, { connectTimeoutMs, token: "s3" }),
      "connect_failed",
      text,
    );
    using server = bare(await listener.accept());
    await server.send(greeting);
    await refused;
    // Deno keeps a socket that is closed in mid-handshake until its peer hangs up.
    await server.socket.closeWrite();
    assert(!(await server.read()).includes("CONNECT"));
  }
});

natsTest("Skerry's client speaks tls:// and wss:// to nats-server", async () => {
  const tls = `tls { cert_file: "${pki.server.certFile}", key_file: "${pki.server.keyFile}" }`;
  const config = `${tls}\nwebsocket { host: 127.0.0.1, port: -1, ${tls} }`;
  await using server = await startNatsServer({ config });
  const [websocketUrl] = await server.logged(/wss:\/\/[\d.:]+/);
  await using first = await join(`tls://127.0.0.1:${server.port}`);
  await using second = await join(websocketUrl);
  first.subscribe("echo", (m) => m.respond(m.data));
  await first.flush();
  assertStringIncludes((await second.request("echo", "x".repeat(800_000) + "y")).text(), "xy");
});

Deno.test("The runtime still hands out ciphertext by the private call that spares a copy", () => {
  const tls = new TLSSocket(new PassThrough(), { isServer: true });
  const ciphertext = tls._handle.drainEncOut();
  tls.destroy();
  assertEquals([ciphertext.constructor, ciphertext.byteOffset], [Uint8Array, 0]);
});
