import { Buffer } from "node:buffer";
import { connect } from "../../../mod.ts";
import { assertEquals } from "../../support/assert.ts";
import { makeCertificates } from "../../support/certificates.ts";
import { spawn } from "../../support/processes.ts";
import { kept, mqttRelay } from "./device.ts";
import { mosquittoTest } from "./mosquitto.ts";

const login = (username) => ({ username, password: Buffer.from("secret") });
const user = (name, permissions?) => ({ user: name, password: "secret", permissions });

Deno.test("An MQTT client logs in by password or token, or is anonymous if it gives neither", async () => {
  const anonymous = { permissions: { publish: { allow: ["tele.>"] }, subscribe: { deny: [">"] } } };
  await using site = await mqttRelay({
    auth: { users: [user("ops"), { token: "key" }], anonymous },
  });
  const wrong = { username: "ops", password: Buffer.from("guess") };
  assertEquals((await (await site.open(5)).connect(wrong)).reasonCode, 0x87);
  assertEquals((await (await site.open(4)).connect(wrong)).returnCode, 5);
  await site.device(4, { username: "any", password: Buffer.from("key") });
  const ops = await site.device(5, login("ops"));
  await ops.subscribe("#");

  const plug = await site.device(5, { will: { topic: "cmd/will", payload: "x" } });
  assertEquals([await plug.subscribe("tele/a"), await (await site.device(4)).subscribe("a")], [
    0x87,
    0x80,
  ]);
  await plug.send(
    ["tele/a", "cmd/a", "tele/b"].map((topic) => plug.message(topic, "x", { qos: 1 })),
  );
  assertEquals((await plug.drain()).map(({ reasonCode }) => reasonCode), [0, 0x87, 0]);
  assertEquals(await plug.publish("cmd/a", "x", { qos: 2, retain: true }), 0x87);
  await plug.leave({ reasonCode: 4 });
  assertEquals([await ops.heard(), site.stats().retained], [["tele/a x", "tele/b x"], 0]);
});

Deno.test("Retained and queued messages are shown only to a user who may see them", async () => {
  const users = [user("ops"), user("guest", { subscribe: { deny: ["a.secret", "b"] } })];
  await using site = await mqttRelay({ auth: { users } });
  const sender = await site.device(5, login("ops"));
  const first = await site.device(5, { ...kept("id"), ...login("ops") });
  for (const filter of ["a/+", "b"]) await first.subscribe(filter, { qos: 1 });
  await first.leave();
  for (const topic of ["a/secret", "a/open", "b"]) {
    await sender.publish(topic, "x", { qos: 1, retain: true });
  }
  const guest = await site.device(5, { ...kept("id"), ...login("guest") });
  assertEquals([await guest.heard(), site.stats().abandoned], [["a/open x"], 2]);
  await guest.subscribe("#");
  assertEquals(await guest.heard(), ["a/open x"]);
});

Deno.test("A reload changes what an MQTT client may do, or closes it", async () => {
  await using site = await mqttRelay({ auth: { users: [user("a"), user("b"), user("c")] } });
  const [a, b, c] = await Promise.all(["a", "b", "c"].map((name) => site.device(5, login(name))));
  for (const filter of ["x/#", "y"]) await a.subscribe(filter);
  const users = [user("a", { subscribe: { allow: ["y"] } }), user("c")];
  await site.relay.reload({ port: 0, mqtt: { port: 0 }, auth: { users } });
  for (const topic of ["x", "x/1", "y"]) await c.publish(topic, "1");
  assertEquals([await a.heard(), await b.farewell()], [["y 1"], 0x87]);
});

Deno.test("A reload ends all of a filter with #, and a will that is no longer allowed", async () => {
  await using site = await mqttRelay({ auth: { users: [user("a"), user("ops")] } });
  const will = { topic: "will", payload: "gone" };
  const a = await site.device(5, { ...login("a"), will }), ops = await site.device(5, login("ops"));
  await a.subscribe("x/#");
  await ops.subscribe("will");
  const permissions = { subscribe: { allow: ["x"] }, publish: { deny: ["will"] } };
  const users = [user("a", permissions), user("ops")];
  await site.relay.reload({ port: 0, mqtt: { port: 0 }, auth: { users } });
  await ops.publish("x", "1");
  const heard = await a.heard();
  await site.relay.close();
  assertEquals([heard, (await ops.next()).cmd], [[], "disconnect"]);
});

Deno.test("A device that may only respond answers a request once, and retains nothing", async () => {
  await using site = await mqttRelay({
    auth: { users: [user("ops"), user("lamp", { allowResponses: true })] },
  });
  await using client = await connect(site.relay.url, { user: "ops", password: "secret" });
  const lamp = await site.device(5, login("lamp"));
  await lamp.subscribe("lamp");
  const answer = client.request("lamp", "?"),
    { responseTopic } = (await lamp.expect("publish")).properties;
  assertEquals(await lamp.publish(responseTopic, "on", { qos: 1, retain: true }), 0);
  assertEquals(await lamp.publish(responseTopic, "on", { qos: 1 }), 0x87);
  assertEquals([(await answer).text(), site.stats().retained], ["on", 0]);
});

mosquittoTest("Over TLS, a device is known by its certificate", async () => {
  await using files = await makeCertificates();
  const tls = { ...files.server, caFile: files.caFile };
  const users = [{ certificate: "client", permissions: { publish: { allow: ["mine"] } } }];
  await using site = await mqttRelay({ mqtt: { tls }, auth: { users } });
  assertEquals(site.relay.mqttUrl, `mqtts://127.0.0.1:${site.port}`);
  const publish = async ({ certFile, keyFile }, topic) => {
    const args =
      `-h 127.0.0.1 -p ${site.port} -V 5 -q 1 -r -m x -t ${topic} --cafile ${files.caFile}`;
    const run = spawn("mosquitto_pub", [...args.split(" "), "--cert", certFile, "--key", keyFile]);
    return [(await run.status).success, /Not authorized/.test(run.stderr), site.stats().retained];
  };
  assertEquals(await publish(files.foreign, "mine"), [false, false, 0]);
  assertEquals(await publish(files.client, "other"), [true, true, 0]);
  assertEquals(await publish(files.client, "mine"), [true, false, 1]);
});

Deno.test("Writes to a bucket by its domain each get their own reason", async () => {
  await using site = await mqttRelay({ jetstream: { inMemory: true, domain: "shop" } });
  await using client = await site.relay.connect();
  const config = { name: "KV_b", subjects: ["$KV.b.>"], max_msg_size: 10 };
  await client.request("$JS.API.STREAM.CREATE.KV_b", JSON.stringify(config));
  const device = await site.device(), bodies = ["1", "far too large for it", "3"];
  await device.send(bodies.map((body) => device.message("$JS/shop/API/$KV/b/k", body, { qos: 1 })));
  for (const isRefused of [false, true, false]) {
    assertEquals((await device.expect("puback")).reasonCode >= 0x80, isRefused);
  }
});
