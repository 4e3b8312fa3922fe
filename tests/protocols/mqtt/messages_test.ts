import { Buffer } from "node:buffer";
import { connect } from "../../../mod.ts";
import { assert, assertEquals, assertMatch, assertRejects } from "../../support/assert.ts";
import { times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import { connectPacket, encode, mqttRelay } from "./device.ts";

const TOPICS = ["zigbee2mqtt/Küche Licht", "/a//b/", "v1.2/x", "*/>", "a\r\nPUB x 0", "/"];

Deno.test("Every version hears every other, with each topic as it was sent", async () => {
  await using site = await mqttRelay();
  const listeners = await Promise.all([3, 4, 5, 4].map((version) => site.device(version)));
  for (const each of listeners) await each.subscribe("#");
  for (const version of [3, 4, 5]) {
    const sender = await site.device(version), topics = ["plain", ...TOPICS, "plain"];
    await sender.send(topics.map((topic) => sender.message(topic, "x")));
    await sender.drain();
    for (const each of listeners) assertEquals(await each.heard(), topics.map((t) => `${t} x`));
  }
});

Deno.test("A message is delivered at the lower of its QoS and its subscription's", async () => {
  await using site = await mqttRelay();
  const sender = await site.device();
  for (const granted of [0, 1, 2]) {
    const listener = await site.device(4);
    assertEquals(await listener.subscribe("a", { qos: granted }), granted);
    for (const qos of [0, 1, 2]) await sender.publish("a", "x", { qos });
    assertEquals((await listener.drain()).map(({ qos }) => qos), [
      0,
      Math.min(1, granted),
      granted,
    ]);
  }
});

Deno.test("A filter with # matches its parent, and a leading wildcard no $ topic", async () => {
  await using site = await mqttRelay();
  const [all, some, named, sender] = await Promise.all(times(4, () => site.device()));
  const topics = ["a", "$x/a", "a/b", "$x/b"];
  await all.subscribe("#");
  await some.subscribe("a/#");
  await named.subscribe("$x/+");
  await sender.send(topics.map((topic) => sender.message(topic, "1", { retain: true })));
  await sender.send(topics.map((topic) => sender.message(topic, "2")));
  await sender.drain();
  for (const each of [all, some]) {
    assertEquals(await each.heard(), ["a 1", "a/b 1", "a 2", "a/b 2"]);
  }
  assertEquals(await named.heard(), ["$x/a 1", "$x/b 1", "$x/a 2", "$x/b 2"]);
  for (const filter of ["#", "a/#", "+/#"]) {
    await sender.subscribe(filter);
    assertEquals(await sender.heard(), ["a 1", "a/b 1"]);
  }
});

Deno.test("Retained messages are replaced, cleared, and sent as each option asks", async () => {
  await using site = await mqttRelay();
  const [sender, device] = await Promise.all(times(2, () => site.device()));
  const flags = async () =>
    (await device.drain()).map(({ payload, retain }) => `${payload} ${retain}`);
  for (const value of ["old", "new"]) await sender.publish("a/b", value, { retain: true });
  await device.subscribe("a/b", { rh: 2 });
  assertEquals(await flags(), []);
  await device.subscribe("a/b", { rh: 1 });
  assertEquals(await flags(), []);
  await device.subscribe("a/b", { rh: 0 });
  await sender.publish("a/b", "live", { retain: true });
  assertEquals(await flags(), ["new true", "live false"]);
  await device.subscribe("a/b", { rh: 2, rap: true, nl: true });
  await device.publish("a/b", "own");
  await sender.publish("a/b", "", { retain: true });
  assertEquals(await flags(), [" true"]);
  await device.subscribe("#");
  assertEquals([await flags(), site.stats().retained, site.stats().retainedBytes], [[], 0, 0]);
});

Deno.test("Properties, subscription identifiers and aliases reach a version 5 client", async () => {
  await using site = await mqttRelay();
  const sender = await site.device(), old = await site.device(4);
  const device = await site.device(5, { properties: { topicAliasMaximum: 1 } });
  await device.subscribe("+", {}, { subscriptionIdentifier: 300 });
  await old.subscribe("+");
  const properties = {
    responseTopic: "re ply",
    correlationData: Buffer.of(0, 13, 10),
    contentType: "t",
  };
  await sender.publish("a", "1", { properties: { ...properties, topicAlias: 7 } });
  await sender.publish("", "2", { properties: { topicAlias: 7 } });
  await sender.publish("b", "3");
  assertEquals((await device.drain()).map(({ topic, properties }) => [topic, properties]), [
    ["a", { ...properties, subscriptionIdentifier: 300, topicAlias: 1 }],
    ["", { subscriptionIdentifier: 300, topicAlias: 1 }],
    ["b", { subscriptionIdentifier: 300 }],
  ]);
  assertEquals(await old.heard(), ["a 1", "a 2", "b 3"]);
});

Deno.test("A client gets no more at once, and nothing larger, than it asked", async () => {
  await using site = await mqttRelay();
  const properties = { receiveMaximum: 2, maximumPacketSize: 100 };
  const sender = await site.device(), device = await site.device(5, { properties });
  await device.subscribe("a", { qos: 1 });
  for (const text of ["1", "x".repeat(100), "2", "3", "4"]) {
    await sender.publish("a", text, { qos: 1 });
  }
  const first = await device.drain();
  assertEquals(first.map(({ payload }) => `${payload}`), ["1", "2"]);
  await device.acknowledge([first[1]]);
  assertEquals(await device.heard(), ["a 3"]);
  await device.acknowledge([first[0]]);
  assertEquals([await device.heard(), site.stats().oversized], [["a 4"], 1]);
  assertEquals(
    [site.stats().queued, site.stats().queuedBytes],
    [2, 0],
    "what has gone is not kept",
  );
});

Deno.test("Large messages reach many subscribers whole, at any QoS", async () => {
  await using site = await mqttRelay();
  const sender = await site.device(4), payload = Buffer.alloc(1 << 20, "0123456");
  const devices = await Promise.all(times(4, (i) => site.device(4 + i % 2)));
  for (const [i, device] of devices.entries()) await device.subscribe("a", { qos: i >> 1 });
  for (let i = 0; i < 5; i++) await sender.publish("a", payload, { qos: 1 });
  for (const device of devices) {
    assert((await device.take(5)).every((each) => payload.equals(each.payload)));
  }
});

Deno.test("Packet ids wrap around, and nothing is lost or out of order", async () => {
  await using site = await mqttRelay();
  const sender = await site.device(4), device = await site.device(4);
  await device.subscribe("a", { qos: 1 });
  for (let at = 0; at < 70_000; at += 5000) {
    sender.send(times(5000, (i) => sender.message("a", `${at + i}`, { qos: 1 })));
    const packets = await device.take(5000);
    assert(packets.every((each, i) => `${each.payload}` === `${at + i}` && each.messageId > 0));
    await device.acknowledge(packets);
    await sender.drain();
  }
  await until(() => site.stats().queued === 0);
});

Deno.test("Each shared subscription deals its messages among its members", async () => {
  await using site = await mqttRelay();
  const [sender, a, b, other] = await Promise.all(times(4, () => site.device()));
  await sender.publish("job/0", "old", { retain: true });
  for (const member of [a, b]) await member.subscribe("$share/g/job/#");
  await other.subscribe("$share/g/job/+");
  for (let i = 0; i < 10; i++) await sender.publish(`job/${i}`, "x");
  assertEquals(await Promise.all([a, b, other].map(async (each) => (await each.heard()).length)), [
    5,
    5,
    10,
  ]);
});

Deno.test("MQTT and NATS clients hear each other, and a device answers a request", async () => {
  await using site = await mqttRelay();
  await using client = await connect(site.relay.url);
  const device = await site.device(), heard = [];
  client.subscribe("room.>", (message) => {
    heard.push([message.subject, message.text(), ...message.headers]);
  });
  await client.flush();
  const properties = { contentType: "text/plain", userProperties: { unit: "°C", "a b": "c\r\n" } };
  await device.publish("room/Küche Licht", "on", { properties });
  assertEquals(await until(() => heard[0]), [
    "room.Küche/20Licht",
    "on",
    ["Content-Type", "text/plain"],
    ["unit", "°C"],
    [
      "Mqtt-User-Property",
      "a%20b=c%0D%0A",
    ],
  ]);

  await device.subscribe("lamp/+");
  client.publish("lamp.a+b", "has no topic");
  const answer = client.request("lamp.state", "?", { headers: { Trace: "7" } });
  const request = await device.expect("publish");
  assertEquals([request.topic, { ...request.properties.userProperties }], ["lamp/state", {
    Trace: "7",
  }]);
  await device.publish(request.properties.responseTopic, "on");
  assertEquals([(await answer).text(), site.stats().unmapped], ["on", 1]);

  await device.subscribe("#");
  assertEquals((await assertRejects(() => client.request("$X.y", ""))).code, "no_responders");
});

Deno.test("A faulty packet closes only its own connection, and the log says why", async () => {
  await using site = await mqttRelay();
  const bystander = await site.device(),
    faulty = await site.device(),
    stranger = await site.open(4);
  await bystander.subscribe("#");
  await faulty.send(
    faulty.message("a", "before"),
    Uint8Array.of(0x36, 0),
    faulty.message("a", "after"),
  );
  await stranger.send(Buffer.from("GET / HTTP/1.1\r\n\r\n"));
  assertEquals([await faulty.farewell(), await stranger.next()], [0x81, undefined]);
  assertEquals(await bystander.heard(), ["a before"]);
  assertMatch(site.log.join("\n"), /broke the protocol.*a message has QoS 3/);
  assertMatch(site.log.join("\n"), /the first packet is not CONNECT/);

  const future = await site.open(4), bytes = encode(connectPacket(4), 4);
  bytes[8] = 2;
  await future.send(bytes);
  assertEquals((await future.expect("connack")).returnCode, 1);
});
