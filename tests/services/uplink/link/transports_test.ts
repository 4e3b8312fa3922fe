// The uplink with a token, with a client certificate, and over WebSocket.
import { bare, LOCAL, pki } from "../../../relay/security/helpers.ts";
import { assert, assertEquals, assertMatch, assertNotMatch } from "../../../support/assert.ts";
import { P256, requestCertificate, tlsBlock } from "../../../support/certificates.ts";
import { FaultProxy } from "../../../support/fault_proxy.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { freePort } from "../../../support/processes.ts";
import { until } from "../../../support/wait.ts";
import { answer, ask, failsWith, gather, leafUrl, reach, up, World } from "./hub.ts";

const { caFile } = pki, PLAIN = "no_tls: true";
const VERIFY = `verify: true, ca_file: "${caFile}"`;
const portOf = (url) => Number(new URL(url).port);

async function assertCarries(world, relay, hub, login = {}) {
  const edge = await world.client(relay), centre = await world.client(hub, login);
  const large = "x".repeat(1_000_000);
  for (const [from, to] of [[edge, centre], [centre, edge]]) {
    const subject = crypto.randomUUID();
    answer(to, subject, large);
    await reach(from, to);
    assert(await ask(from, subject) === large);
  }
}

natsTest("A token logs in, from the options or the URL, and is never shown", async () => {
  await using world = new World();
  const token = "s3cr@t/1", config = `authorization { token: "${token}" }`;
  const hub = await world.hub({ config, websocket: PLAIN });
  const inUrl = { urls: [leafUrl(hub.leafPort, `${encodeURIComponent(token)}@`)] };
  const relays = [];
  for (const uplink of [{ token }, inUrl, { token, urls: [hub.websocketUrl] }]) {
    relays.push(await world.relay(hub, uplink));
    await assertCarries(world, relays.at(-1), hub, { token });
  }
  for (const { lines, stats } of relays) assertNotMatch(lines + JSON.stringify(stats()), /s3cr/);
});

// Before 2.12, nats-server lets a leaf in whatever its token is, so a script does the judging.
Deno.test("The token is sent as auth_token, and its refusal is explained", async () => {
  await using world = new World();
  using listener = Deno.listen(LOCAL);
  const logins = [{ token: "a/b" }, { login: "a%2Fb@" }, { login: "a%2Fb@", token: "other" }];
  for (const { login, token } of logins) {
    const relay = await world.startRelay({ urls: [leafUrl(listener.addr.port, login)], token });
    using hub = bare(await listener.accept());
    await hub.send(
      'INFO {"server_id":"A","server_name":"A","headers":true,"leafnode_urls":[]}\r\n',
    );
    const { auth_token, user } = JSON.parse(/^CONNECT (.*)/.exec(await hub.read("\r\n"))[1]);
    assertEquals([auth_token, user], ["a/b", undefined]);
    await hub.send("-ERR 'Authorization Violation'\r\n");
    await failsWith(relay, /refused the credentials.*token/);
    await relay.close();
  }
});

natsTest("The uplink shows a client certificate, over TLS and wss", async (t) => {
  const own = await requestCertificate(pki.path, `${P256} -subj /CN=127.0.0.1`);
  const hubs = { "an issued": [pki.server, caFile], "a self-signed": [own, own.certFile] };
  for (const [name, [shown, trusted]] of Object.entries(hubs)) {
    await t.step(`to a hub with ${name} certificate`, async () => {
      await using world = new World();
      const block = tlsBlock(shown, VERIFY);
      const hub = await world.hub({ leaf: block, websocket: block });
      for (const url of [hub.leafUrl, hub.websocketUrl]) {
        const showing = (identity) =>
          world.startRelay({ urls: [url], tls: { caFile: trusted, ...identity } });
        const relay = await showing(pki.client);
        await up(relay);
        await assertCarries(world, relay, hub);
        for (const identity of [{}, pki.foreign, pki.expired]) {
          await failsWith(await showing(identity), /tls\.certFile/);
        }
      }
    });
  }
});

natsTest("A hub maps the uplink's certificate to a user", async () => {
  await using world = new World();
  const block = tlsBlock(pki.server, `verify_and_map: true, ca_file: "${caFile}"`);
  const leaf = `${block}\nauthorization { users: [{ user: "CN=client" }] }`;
  const { edge, centre } = await world.site({ leaf }, { tls: { caFile, ...pki.client } });
  await reach(edge, centre);
});

natsTest(
  "With a client certificate, the hub's is checked against the host in the URL",
  async () => {
    await using world = new World();
    const issue = (name) =>
      requestCertificate(
        pki.path,
        `${P256} -subj /CN=hub -CA ${caFile} -CAkey ${pki.ca.keyFile} ` +
          `-addext subjectAltName=${name} -addext basicConstraints=CA:FALSE`,
      );
    async function dialling(shown) {
      const { leafPort } = await world.hub({ leaf: tlsBlock(shown, VERIFY) });
      const tls = { caFile, ...pki.client };
      return await world.startRelay({ urls: [`tls://localhost:${leafPort}`], tls });
    }
    await up(await dialling(await issue("DNS:localhost")));
    for (const shown of [await issue("IP:127.0.0.1"), pki.renewed, pki.foreignVersion1]) {
      await failsWith(await dialling(shown), /invalid peer certificate/);
    }
  },
);

natsTest("The uplink runs over ws and wss, and comes back after a cut", async () => {
  for (const [websocket, tls] of [[PLAIN], [tlsBlock(pki.server), { caFile }]]) {
    await using world = new World();
    // The leaf port's own TLS, which INFO still announces, has no bearing on the WebSocket port.
    const hub = await world.hub({ websocket, leaf: tlsBlock(pki.server, VERIFY) });
    const proxy = world.use(new FaultProxy(portOf(hub.websocketUrl)));
    const url = hub.websocketUrl.replace(/\d+$/, proxy.port);
    const relay = await world.relay({ leafUrl: url }, { tls });
    await assertCarries(world, relay, hub);
    proxy.cut();
    await up(relay, 2);
    await assertCarries(world, relay, hub);
  }
});

natsTest("A large message that comes slowly over WebSocket does not cut the link", async () => {
  await using world = new World();
  const hub = await world.hub({ websocket: PLAIN });
  const proxy = world.use(new FaultProxy(portOf(hub.websocketUrl)));
  const relay = await world.relay({ leafUrl: `ws://127.0.0.1:${proxy.port}` }, { timeout: "2s" });
  const edge = await world.client(relay), centre = await world.client(hub);
  const seen = gather(edge, "large");
  await reach(centre, edge);
  proxy.limitRate(8 * 50_000);
  centre.publish("large", "x".repeat(200_000));
  await until(() => seen.length === 1 || relay.link().connects > 1);
  assertEquals([seen.length, relay.link().connects], [1, 1]);
});

Deno.test("A WebSocket URL's path goes in front of /leafnode, for a reverse proxy", async () => {
  await using world = new World();
  const paths = new Set();
  const proxy = world.use(
    Deno.serve({ ...LOCAL, onListen() {} }, (request) => {
      paths.add(request.url.replace(/^http:..[^/]+/, ""));
      return new Response("Nothing here", { status: 404 });
    }),
  );
  for (const path of ["", "/a/", "/b/leafnode", "/c?key=s3cret"]) {
    const relay = await world.startRelay({ urls: [`ws://127.0.0.1:${proxy.addr.port}${path}`] });
    await failsWith(relay, /No WebSocket opened.*404/);
    assertNotMatch(relay.lines.join(), /s3cret/);
  }
  assertEquals([...paths], ["/leafnode", "/a/leafnode", "/b/leafnode", "/c/leafnode?key=s3cret"]);
});

natsTest("A WebSocket URL with the wrong scheme or port says so", async () => {
  await using world = new World();
  const secure = await world.hub({ websocket: tlsBlock(pki.server) });
  const plain = await world.hub({ websocket: PLAIN });
  for (
    const [url, pattern] of [
      [secure.websocketUrl.replace("wss", "ws"), /Check the URL's scheme/],
      [plain.websocketUrl.replace("ws", "wss"), /TLS failed.*Check the port/],
      [`ws://127.0.0.1:${plain.leafPort}`, /Check the URL's scheme/],
      [secure.websocketUrl, /TLS failed.*tls\.caFile/],
    ]
  ) await failsWith(await world.startRelay({ urls: [url] }), pattern);
});

natsTest(
  "With discover, a WebSocket link fails over to another node's WebSocket port",
  async () => {
    await using world = new World();
    const listen = `127.0.0.1:${freePort()}`;
    const node = (cluster) =>
      world.hub({ websocket: PLAIN, config: `cluster { name: HUB, ${cluster} }` });
    const first = await node(`listen: "${listen}"`);
    const second = await node(`listen: "127.0.0.1:-1", routes: ["nats://${listen}"]`);
    await reach(await world.client(first), await world.client(second));
    const relay = await world.relay({ leafUrl: first.websocketUrl }, { discover: true });
    await first.stop();
    await up(relay, 2);
    assertMatch(relay.link().address, new RegExp(`:${portOf(second.websocketUrl)}$`));
  },
);
