// A self-signed certificate in caFile is trusted, and every other check still holds.
import { createPrivateKey } from "node:crypto";
import { failsWith, reach, World } from "../../services/uplink/link/hub.ts";
import { assert, assertEquals, assertMatch } from "../../support/assert.ts";
import { openssl, P256, requestCertificate, tlsBlock } from "../../support/certificates.ts";
import { natsTest } from "../../support/nats_server.ts";
import { freePort, spawn } from "../../support/processes.ts";
import { until } from "../../support/wait.ts";
import { assertCode, concatenated, join, LOCAL, pki, start } from "./helpers.ts";

const FOR_IP = "-subj /CN=hub -addext subjectAltName=IP:127.0.0.1";
const make = (flags) => requestCertificate(pki.path, flags);
const at = (host, url) => url.replace("127.0.0.1", host);

/** Like `openssl req -x509`, which cannot make one that has expired or is of version 1. */
async function signOwn(days, extensions) {
  const own = await make(`${P256} -subj /CN=127.0.0.1`);
  await openssl(pki.path, `req -new -key ${own.keyFile} -subj /CN=127.0.0.1 -out request`);
  await Deno.writeTextFile(`${pki.path}/extensions`, extensions);
  await openssl(
    pki.path,
    `x509 -req -in request -signkey ${own.keyFile} -days ${days} -out ${own.certFile} ` +
      (extensions && "-extfile extensions"),
  );
  return own;
}

/** Starts a hub that shows `shown`, and gives its URLs for leaves and for clients. */
async function hubShowing(world, shown, host = "127.0.0.1") {
  const block = tlsBlock(shown);
  const hub = await world.hub({ config: block, leaf: block, websocket: block });
  const urls = (port) => [`tls://${host}:${port}`, at(host, hub.websocketUrl)];
  return { hub, forLeaves: urls(hub.leafPort), forClients: urls(hub.port) };
}

natsTest("A hub's self-signed certificate is trusted when caFile names it", async () => {
  for (
    const [flags, host] of [
      ["-subj /CN=localhost", "localhost"],
      [`${P256} -subj /O=Shop/CN=127.0.0.1`, "127.0.0.1"],
      [`-newkey rsa:2048 ${FOR_IP}`, "127.0.0.1"],
      ["-newkey ed25519 -subj /CN=hub -addext subjectAltName=DNS:a,DNS:LocalHost", "localhost"],
      [`${P256} ${FOR_IP} -addext basicConstraints=CA:FALSE`, "127.0.0.1"],
    ]
  ) {
    await using world = new World();
    const own = await make(flags), tls = { caFile: concatenated(pki.caFile, own.certFile) };
    const { forLeaves, forClients } = await hubShowing(world, own, host);
    for (const [i, leafUrl] of forLeaves.entries()) {
      const edge = await world.client(await world.relay({ leafUrl }, { tls }));
      await using centre = await join(forClients[i], { tls });
      let heard = false;
      centre.subscribe("up", () => heard = true);
      await until(() => heard || edge.publish("up"), `a message to cross with ${flags}`);
    }
  }
});

Deno.test("Skerry's client trusts a relay's self-signed certificate", async () => {
  const own = await make("-subj /CN=127.0.0.1"), large = "x".repeat(900_000);
  for (const first of [false, true]) {
    await using relay = await start({ tls: { ...own, first }, websocket: LOCAL });
    for (const url of [relay.url, relay.websocketUrl]) {
      await using client = await join(url, { tls: { caFile: own.certFile, first } });
      client.subscribe("echo", (m) => m.respond(m.data));
      assert((await client.request("echo", large, { timeoutMs: 20_000 })).text() === large);
    }
  }
});

natsTest("A self-signed certificate that fails any other check is refused", async (t) => {
  const trusted = await make(`${P256} ${FOR_IP}`);
  const cases = {
    "another of the same name": [await make(`${P256} ${FOR_IP}`), trusted],
    "from a foreign CA": [pki.renewed, trusted],
    "v1, from a foreign CA": [pki.foreignVersion1, trusted],
    "for another host": [await make(`${P256} -subj /CN=hub.example`)],
    "for a longer name": [await make(`${P256} -subj /CN=127.0.0.10`)],
    "with the host in another field": [await make(`${P256} -subj /O=127.0.0.1/CN=hub`)],
    "with the host in its CN, but not among its names": [
      await make(`${P256} -subj /CN=127.0.0.1 -addext subjectAltName=DNS:hub.example`),
    ],
    "for clients only": [await make(`${P256} ${FOR_IP} -addext extendedKeyUsage=clientAuth`)],
    "with a weak key": [await make(`-newkey rsa:1024 ${FOR_IP}`)],
    "expired": [await signOwn(-1, "basicConstraints=CA:TRUE\nsubjectAltName=IP:127.0.0.1")],
    "v1": [await signOwn(2, "")],
  };
  for (const [name, [shown, named = shown]] of Object.entries(cases)) {
    await t.step(name, async () => {
      await using world = new World();
      const { hub, forLeaves, forClients } = await hubShowing(world, shown);
      const tls = { caFile: named.certFile };
      for (const url of forClients) {
        await assertCode(join(url, { tls }), "connect_failed", "openssl req -x509");
      }
      for (const url of forLeaves) {
        await failsWith(await world.startRelay({ urls: [url], tls }), /TLS failed.*openssl req/);
      }
      assert(!hub.exited);
    });
  }
});

Deno.test("A server that shows the trusted certificate must hold its key", async () => {
  const own = await make(`${P256} ${FOR_IP}`), other = await make(`${P256} ${FOR_IP}`);
  const derOf = ({ keyFile }) =>
    createPrivateKey(Deno.readTextFileSync(keyFile)).export({ type: "sec1", format: "der" });
  // openssl matches a key to a certificate by the public half, with which this form ends.
  const mixed = derOf(other);
  mixed.set(derOf(own).subarray(-64), mixed.length - 64);
  for (const version of ["-tls1_2", "-tls1_3"]) {
    for (const [key, isHeard] of [[mixed, false], [derOf(own), true]]) {
      const port = freePort(), keyFile = `${pki.path}/key.der`;
      await Deno.writeFile(keyFile, key);
      const flags = `-accept 127.0.0.1:${port} -cert ${own.certFile} -key ${keyFile} -keyform DER`;
      await using server = spawn("openssl", ["s_server", version, ...flags.split(" ")], {
        stdin: "piped",
      });
      await until(() => server.stdout.includes("ACCEPT"));
      const tls = { caFile: own.certFile, first: true };
      const failed = assertCode(join(`wss://127.0.0.1:${port}`, { tls }), "connect_failed");
      await Promise.race([failed, ...isHeard ? [until(() => /GET/.test(server.stdout))] : []]);
      await server.stop();
      await server.child.stdin.close();
      const { message } = await failed;
      assertEquals(server.stdout.includes("GET /"), isHeard, message);
      if (!isHeard) assertMatch(message, /TLS failed/);
    }
  }
});

natsTest(
  "An authority that bears the hub's own name still vouches for what it issued",
  async () => {
    await using world = new World();
    const ca = await make(`${P256} -subj /CN=127.0.0.1`);
    const issue = (flags) =>
      make(
        `${P256} ${flags} -CA ${ca.certFile} -CAkey ${ca.keyFile} -addext basicConstraints=CA:FALSE`,
      );
    const tls = { caFile: ca.certFile };
    await world.relay(await world.hub({ leaf: tlsBlock(await issue(FOR_IP)) }), { tls });
    const misnamed = await issue("-subj /CN=hub -addext subjectAltName=DNS:hub.example");
    const hub = await world.hub({ leaf: tlsBlock(misnamed) });
    await failsWith(await world.startRelay({ urls: [hub.leafUrl], tls }), /not valid for name/);
  },
);

natsTest("The command in the error makes a certificate that works", async () => {
  await using world = new World();
  const dir = await world.dir(), unusable = await signOwn(2, "");
  const before = await world.hub({ leaf: tlsBlock(unusable) });
  const tls = { caFile: unusable.certFile };
  const refused = await world.startRelay({ urls: [before.leafUrl], tls });
  await failsWith(refused, /openssl/);
  await openssl(dir, /`openssl (.*)`/.exec(refused.link().lastError)[1]);
  const made = { certFile: `${dir}/server.pem`, keyFile: `${dir}/server.key` };
  const site = await world.site({ leaf: tlsBlock(made) }, { tls: { caFile: made.certFile } });
  await reach(site.edge, site.centre);
});
