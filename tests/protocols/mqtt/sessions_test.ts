import { connect } from "../../../mod.ts";
import { assert, assertEquals } from "../../support/assert.ts";
import { times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import { kept, mqttRelay } from "./device.ts";

const will = (properties = {}) => ({
  topic: "status",
  payload: "gone",
  qos: 1,
  retain: true,
  properties,
});

for (const version of [3, 4, 5]) {
  Deno.test(`A session keeps what MQTT and NATS clients publish for it (level ${version})`, async () => {
    await using site = await mqttRelay();
    await using client = await connect(site.relay.url);
    const sender = await site.device(), first = await site.device(version, kept("pump"));
    await first.subscribe("cmd/#", { qos: 1 });
    await sender.publish("cmd/a", "unacknowledged", { qos: 1 });
    const [seen] = await first.take(1);
    await first.leave();
    await sender.publish("cmd/a", "not kept");
    await sender.publish("cmd", "from MQTT", { qos: 2 });
    await client.withBatch((batch) => batch.publish("cmd.b", "from NATS"));
    await client.flush();

    const second = await site.device(version, kept("pump")), packets = await second.drain();
    assertEquals(second.connack.sessionPresent, version > 3);
    assertEquals(packets.map(({ payload, dup }) => `${payload} ${dup}`), [
      "unacknowledged true",
      "from MQTT false",
      "from NATS false",
    ]);
    assertEquals(packets[0].messageId, seen.messageId);
    await second.acknowledge([packets[0], packets[2]]);
    await second.leave();
    const third = await site.device(version, kept("pump"));
    assertEquals(await third.heard(), ["cmd from MQTT"]);

    const clean = await site.device(version, { clientId: "pump" });
    assertEquals([clean.connack.sessionPresent, await clean.heard()], [false, []]);
    assertEquals(await third.farewell(), version === 5 ? 0x8e : undefined);
    const { sessions, queued, queuedBytes, abandoned } = site.stats();
    assertEquals([sessions, queued, queuedBytes, abandoned], [0, 0, 0, 1]);
    assertEquals(site.relay.stats().subscriptions, 0);
  });
}

Deno.test("A will is published unless its client says goodbye, and before its successor speaks", async () => {
  await using site = await mqttRelay();
  const watcher = await site.device();
  await watcher.subscribe("status");
  await (await site.device(4, { will: will() })).leave();
  assertEquals(await watcher.heard(), []);
  await (await site.device(5, { will: will() })).leave({ reasonCode: 4 });
  await (await site.device(4, { will: will() })).close();
  await watcher.take(2);

  await site.device(4, { clientId: "plug", will: will() });
  const again = await site.open(4), connecting = again.connect({ clientId: "plug" });
  again.send(again.message("status", "back", { retain: true }));
  await connecting;
  assertEquals((await watcher.take(2)).map(({ payload }) => `${payload}`), ["gone", "back"]);
});

Deno.test("Keep-alives, will delays, sessions and messages run out in their time", async () => {
  await using site = await mqttRelay({ mqtt: { maxKeepAlive: "1s" } });
  const watcher = await site.device(4), delayed = will({ willDelayInterval: 1 });
  const expiring = { qos: 1, retain: true, properties: { messageExpiryInterval: 1 } };
  const patient = await site.device(5, kept("patient"));
  await patient.subscribe("news/+", { qos: 1 });
  await patient.leave();
  const sender = await site.device();
  await sender.publish("news/brief", "x", expiring);
  await sender.publish("news/long", "x", {
    ...expiring,
    properties: { messageExpiryInterval: 60 },
  });
  await watcher.subscribe("status");

  await (await site.device(5, { ...kept("returns"), will: { ...delayed, payload: "wrong" } }))
    .close();
  await (await site.device(5, kept("returns"))).leave();
  await (await site.device(5, kept("brief", { sessionExpiryInterval: 1 }))).leave();
  const start = performance.now(),
    silent = await site.device(5, { ...kept("silent"), will: delayed });
  assertEquals(silent.connack.properties.serverKeepAlive, 1);
  assertEquals(await silent.farewell(), 0x8d);
  assertEquals(`${(await watcher.expect("publish")).payload}`, "gone");
  assert(performance.now() - start >= 2450, "the keep-alive's grace and the delay were both given");

  assertEquals((await site.device(5, kept("brief"))).connack.sessionPresent, false);
  const [only, ...others] = await (await site.device(5, kept("patient"))).drain();
  assertEquals([only.topic, others], ["news/long", []]);
  assert(only.properties.messageExpiryInterval <= 58);
  await watcher.subscribe("news/+");
  assertEquals([await watcher.heard(), site.stats().expired], [["news/long x"], 2]);
});

Deno.test("A member of a shared subscription that is away gets messages only if all are", async () => {
  await using site = await mqttRelay();
  const sender = await site.device(), members = [];
  for (const id of ["a", "b"]) {
    members.push(await site.device(5, kept(id)));
    await members.at(-1).subscribe("$share/g/job", { qos: 1 });
  }
  await members[0].leave();
  for (let i = 0; i < 4; i++) await sender.publish("job", "x", { qos: 1 });
  await members[1].acknowledge(await members[1].take(4));
  await members[1].leave();
  for (let i = 0; i < 4; i++) await sender.publish("job", "x", { qos: 1 });
  for (const id of ["a", "b"]) {
    assertEquals((await (await site.device(5, kept(id))).drain()).length, 2);
  }
});

Deno.test("What is over a limit is refused or dropped, counted and logged", async () => {
  const mqtt = { maxSessions: 1, maxQueued: 3, maxRetainedBytes: "4KiB", maxSessionExpiry: "1m" };
  await using site = await mqttRelay({ mqtt, limits: { maxSubscriptions: 1, maxPayload: 4096 } });
  const sender = await site.device(), device = await site.device(5, kept("one"));
  assertEquals(device.connack.properties.sessionExpiryInterval, 60);
  assertEquals([await device.subscribe("a", { qos: 1 }), await device.subscribe("b")], [1, 0x97]);
  await device.leave();
  assertEquals((await (await site.open(5)).connect(kept("two"))).reasonCode, 0x97);
  assertEquals((await (await site.open(4)).connect(kept("two"))).returnCode, 3);

  await sender.send(times(5, (i) => sender.message("a", `${i}`, { qos: 1 })));
  await sender.drain();
  assertEquals(await (await site.device(5, kept("one"))).heard(), ["a 0", "a 1", "a 2"]);
  assertEquals(await sender.publish("r", "small", { qos: 1, retain: true }), 0);
  assertEquals(await sender.publish("r", "x".repeat(4000), { qos: 1, retain: true }), 0x97);
  assertEquals([site.stats().dropped, site.stats().retained], [3, 0]);
  for (const limit of ["maxSessions", "maxQueued", "maxRetainedBytes"]) {
    assert(site.log.some((line) => line.includes(`mqtt.${limit}`)), limit);
  }
  await sender.send(sender.message("a", "x".repeat(4096)));
  assertEquals(await sender.farewell(), 0x95);
});

Deno.test("A session that is never read leaves room for the others", async () => {
  await using site = await mqttRelay({ mqtt: { maxQueuedBytes: "256KiB" } });
  const sender = await site.device();
  for (const id of ["dead", "alive"]) {
    const device = await site.device(5, kept(id));
    await device.subscribe(id, { qos: 1 });
    await device.leave();
  }
  for (let i = 0; i < 300; i++) await sender.publish("dead", "x".repeat(1000), { qos: 1 });
  for (let i = 0; i < 20; i++) await sender.publish("alive", "x".repeat(1000), { qos: 1 });
  assert(site.stats().dropped > 0 && site.stats().queuedBytes <= 256 << 10);
  assertEquals((await (await site.device(5, kept("alive"))).drain()).length, 20);
});

for (const qos of [0, 1]) {
  Deno.test(`A subscriber that stays behind slows its publisher, and is cut off (QoS ${qos})`, async () => {
    const limits = { maxPayload: "64KiB", maxPending: "1MiB", maxStall: 50 };
    await using site = await mqttRelay({ limits });
    const sender = await site.device(),
      frozen = await site.device(5, { properties: { receiveMaximum: 5 } });
    await frozen.subscribe("a", { qos });
    frozen.pause();
    for (let i = 0; i < 2000 && site.relay.stats().slowConsumers === 0; i++) {
      await sender.publish("a", "x".repeat(60_000), { qos: 1 });
    }
    frozen.resume();
    assertEquals([await frozen.farewell(), site.relay.stats().slowConsumers], [0x97, 1]);
    assert(site.relay.stats().stalls > 0);
    assertEquals([site.stats().queuedBytes, site.stats().abandoned > 0], [0, qos > 0]);
  });
}

for (const qos of [0, 1]) {
  Deno.test(`100,000 retained messages reach a subscriber that pauses, while others go on (QoS ${qos})`, async () => {
    await using site = await mqttRelay({ limits: { maxPayload: "64KiB", maxPending: "1MiB" } });
    await using client = await site.relay.connect();
    const sender = await site.device(4), device = await site.device(4), filler = "x".repeat(100);
    for (let at = 0; at < 100_000; at += 10_000) {
      sender.send(
        times(10_000, (i) => sender.message(`d/${at + i}`, filler, { qos, retain: true })),
      );
      await sender.drain();
    }
    await device.subscribe("#", { qos });
    device.pause();
    await until(() => site.relay.stats().outMsgs > 5000);
    await sender.publish("d/99999", "newer", { qos, retain: true });
    await client.flush();
    assert(site.relay.stats().outMsgs < 100_000, "it is still under way");
    device.resume();
    const values = new Map();
    for (let i = 0; i < 100; i++) {
      const packets = await device.take(1000);
      for (const { topic, payload } of packets) values.set(topic, payload);
      if (qos > 0) device.acknowledge(packets);
    }
    assertEquals([values.size, `${values.get("d/99999")}`, await device.heard()], [
      100_000,
      "newer",
      [],
    ]);
    assertEquals([site.relay.stats().slowConsumers, site.relay.stats().stalls], [0, 0]);
  });
}
