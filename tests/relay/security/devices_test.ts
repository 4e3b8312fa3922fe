// Logins for devices: none at all, a client certificate, and the right to answer requests.
import { WebSocket } from "ws";
import { startRelay } from "../../../mod.ts";
import { Connections } from "../../../src/core/broker/connections.ts";
import { MAX_REQUEST_BYTES } from "../../../src/core/broker/responses.ts";
import { NatsConnection } from "../../../src/protocols/nats/connection.ts";
import { NatsServer } from "../../../src/protocols/nats/server.ts";
import { ClientListener } from "../../../src/relay/listeners.ts";
import { checkOptions } from "../../../src/relay/options/options.ts";
import { prepareTransports } from "../../../src/relay/transports.ts";
import { assertEquals, assertRejects } from "../../support/assert.ts";
import { newBroker } from "../../support/broker.ts";
import { P256, requestCertificate } from "../../support/certificates.ts";
import { natsTest, startNatsServer } from "../../support/nats_server.ts";
import { err, msg, pub, RawClient } from "../../support/raw_client.ts";
import { times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import { assertCode, join, LOCAL, pki, start } from "./helpers.ts";

const { caFile } = pki, admin = { token: "admin" };
const only = (subject) => ({ publish: { allow: [subject] } });
const refused = (subject) => err(`Permissions Violation for Publish to "${subject}"`);
const request = (reply) => `PUB ask ${reply} 0\r\n\r\n`;
const responder = (allowResponses = true, more = {}) => ({
  auth: { users: [admin, { token: "device", permissions: { allowResponses, ...more } }] },
});
const logIn = (relay, auth_token, commands?) =>
  RawClient.connect(relay.port, commands, { auth_token });

/** Which of `subjects` a client may publish on. */
async function allowedOf(client, subjects) {
  client.errors.length = 0;
  for (const subject of subjects) client.publish(subject, "");
  await client.flush();
  return subjects.filter((each) => !client.errors.some((e) => e.message.includes(`"${each}"`)));
}

function issue(name, altNames?) {
  const flags = `${P256} -subj /CN=${name} -CA ${caFile} -CAkey ${pki.ca.keyFile}`;
  const more = altNames ? `-addext subjectAltName=${altNames}` : "";
  return requestCertificate(pki.path, `${flags} -addext basicConstraints=CA:FALSE ${more}`);
}

Deno.test("A client with no login is anonymous, and one with a wrong login is refused", async () => {
  const users = [admin, { user: "ann", password: "secret" }];
  await using relay = await start({ auth: { users, anonymous: { permissions: only("tele") } } });
  await using device = await join(relay.url);
  assertEquals(await allowedOf(device, ["tele", "cmd"]), ["tele"]);
  const wrong = [{ auth_token: "x" }, { user: "ann" }, { user: "ann", pass: "x" }, { pass: "x" }];
  for (const login of [...wrong, { user: "bob" }, { nkey: "U" }, { jwt: "x" }]) {
    await assertRejects(() => RawClient.connect(relay.port, "", login), Error, "Authorization");
  }

  await relay.change({ auth: { anonymous: { permissions: only("cmd") } } });
  assertEquals(await allowedOf(device, ["tele", "cmd"]), ["cmd"]);
  await relay.change({ auth: admin });
  await until(() => relay.stats().connections === 0);
});

Deno.test("A certificate names its user by CN or SAN, over TLS and wss, until a reload", async () => {
  const names = ["till-3", "till.example", "a@shop.example", "spiffe://shop/a", "10.0.0.7", "::7"];
  const users = names.map((certificate, i) => ({ certificate, permissions: only(`s${i}`) }));
  const subjects = names.map((_, i) => `s${i}`);
  const kinds = ["DNS", "email", "URI", "IP", "IP"];
  const shown = await Promise.all([
    issue("till-3"),
    ...kinds.map((kind, i) => issue("till-3", `DNS:other,${kind}:${names[i + 1]}`)),
  ]);
  const tls = { ...pki.server, caFile };
  await using relay = await start({ tls, websocket: LOCAL, auth: { users: [...users, admin] } });
  for (const url of [relay.url, relay.websocketUrl]) {
    for (const [i, files] of shown.entries()) {
      await using device = await join(url, { tls: { caFile, ...files } });
      assertEquals(await allowedOf(device, subjects), [`s${i}`]);
    }
    await assertCode(join(url, { tls: { caFile, ...pki.client } }), "auth_failed");
    await assertCode(join(url, { tls: { caFile, ...shown[0] }, token: "x" }), "auth_failed");
  }

  await using device = await join(relay.websocketUrl, { tls: { caFile, ...shown[0] } });
  await relay.change({ auth: { users: [{ certificate: "till-3", permissions: only("s1") }] } });
  assertEquals(await allowedOf(device, subjects), ["s1"]);
  await relay.change({ auth: { users: users.slice(1) } });
  await until(() => relay.stats().connections === 0);
});

Deno.test("A user with a certificate needs a listener that asks for one", async () => {
  const auth = { users: [{ certificate: "till-3" }] };
  await assertCode(startRelay({ ...LOCAL, auth, tls: pki.server }), "invalid_options", "caFile");
});

/** What a device that may only respond is told, and what reaches the asker. */
async function conversation(logIn) {
  using device = await logIn("device", "SUB ask 1\r\n");
  using asker = await logIn("admin", "SUB _INBOX.> 1\r\nSUB back.* 1\r\nSUB back.a 2\r\n");
  using other = await logIn("device");
  await asker.exchange(request("_INBOX.a") + request("back.a"));
  await device.exchange();
  const answers = ["_INBOX.a", "back.a"].map((subject) => pub(subject, "x")).join("");
  return [
    await other.exchange(answers),
    await device.exchange(pub("tele", "") + answers),
    await device.exchange(answers),
    await asker.exchange(),
  ];
}

natsTest("allowResponses lets one connection answer once, as in nats-server", async () => {
  const permissions = `permissions: { allow_responses: true, publish: { deny: "back.>" } }`;
  const users = `[{ user: admin, password: p }, { user: device, password: p, ${permissions} }]`;
  await using server = await startNatsServer({ config: `authorization { users: ${users} }` });
  await using relay = await start(responder(true, { publish: { deny: ["back.>"] } }));
  const heard = await conversation((name, commands) => logIn(relay, name, commands));
  assertEquals(heard[3], [msg("_INBOX.a", 1, "x"), msg("back.a", 2, "x")]);
  const asUser = (user, commands) => RawClient.connect(server.port, commands, { user, pass: "p" });
  assertEquals(heard, await conversation(asUser));
});

Deno.test("allowResponses keeps to max and expires, and follows a reload", async () => {
  await using relay = await start(responder({ max: 2 }));
  using device = await logIn(relay, "device", "SUB ask 1\r\n");
  using asker = await logIn(relay, "admin", request("a") + request("b") + request("c"));
  await device.exchange();
  assertEquals(await device.exchange(pub("a", "").repeat(3)), [refused("a")]);
  await relay.change(responder({ max: 1e6, expires: 30 }));
  assertEquals(await device.exchange(pub("b", "")), []);
  await asker.exchange(request("d"));
  await until(async () => (await device.exchange(pub("d", ""))).includes(refused("d")));
  await relay.change(responder(false, only("tele")));
  await relay.change(responder());
  assertEquals(await device.exchange(pub("c", "")), [refused("c")]);
});

Deno.test("A connection remembers only so many requests, and forgets the oldest", async () => {
  await using relay = await start(responder());
  const replies = times(MAX_REQUEST_BYTES / 2048, (i) => `${i}`.padEnd(2048, "r"));
  using device = await logIn(relay, "device", "SUB ask 1\r\n");
  using _ = await logIn(relay, "admin", replies.map(request).join(""));
  await device.exchange();
  const answers = pub(replies[0], "") + pub(replies[500], "") + pub(replies.at(-1), "");
  assertEquals(await device.exchange(answers), [refused(replies[0])]);
});

Deno.test("Requests may come in a batch, and answers go in one, up to max", async () => {
  await using relay = await start(responder({ max: 2 }, only("tele")));
  await using device = await join(relay.url, { token: "device" });
  device.subscribe("ask", () => {});
  await device.flush();
  using asker = await logIn(relay, "admin", "SUB back.* 1\r\n");
  await using batcher = await join(relay.url, admin);
  const payload = "x".repeat(200);
  await batcher.withBatch((batch) => {
    for (const reply of ["back.a", "back.b"]) batch.publish("ask", payload, { reply });
  }, { compression: "zstd" });
  await batcher.flush();
  const send = async (subjects) => {
    await device.withBatch((batch) => {
      for (const subject of subjects) batch.publish(subject, payload);
    }, { compression: "zstd" });
    await device.flush();
    return await asker.exchange();
  };
  const answer = msg("back.a", 1, payload);
  const subjects = ["back.a", "tele", "back.a", "back.b", "back.b", "back.b", "back.c"];
  assertEquals(await send(subjects), [answer, answer]);
  assertEquals(await send(["back.a", "tele"]), []);
  assertEquals(relay.stats().batches, 3);
});

Deno.test("The WebSocket listener hands a subprotocol to the server that has it", async () => {
  const broker = newBroker(), connections = new Connections(broker, undefined), taken = [];
  const nats = new NatsServer({ name: "a", ...LOCAL }, broker, connections);
  const { websocket } = await prepareTransports(checkOptions({ websocket: LOCAL }));
  const listener = new ClientListener(LOCAL, websocket, broker.logger);
  listener.serve(nats);
  async function greeting(offered) {
    const ws = new WebSocket(listener.url, offered);
    const data = await new Promise((resolve) => ws.on("message", resolve));
    await new Promise((resolve) => ws.on("close", resolve).close());
    return [ws.protocol, String(data).slice(0, 4)];
  }
  try {
    assertEquals(await greeting(["mqtt"]), ["mqtt", "INFO"]);
    nats.subprotocols.set("mqtt", (socket, peer) => {
      const connection = new NatsConnection(broker, connections, socket, peer);
      taken.push(peer.transport);
      connections.add(connection);
      connection.outbox.send("mine");
      return connection;
    });
    assertEquals(await greeting(["x", "mqttv3.1", "mqtt"]), ["mqtt", "mine"]);
    assertEquals(await greeting(["x", "mqttv3.1"]), ["mqttv3.1", "INFO"]);
    assertEquals(await greeting(["x", "y"]), ["x", "INFO"]);
    assertEquals(await greeting([]), ["", "INFO"]);
    assertEquals(taken, ["ws"]);
  } finally {
    await Promise.all([listener.close(), nats.close(), connections.close()]);
  }
});
