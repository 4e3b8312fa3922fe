// What happens where two limits, or a limit and a cut, meet.
import { writeAll } from "../../../src/io/transport/socket.ts";
import { SimulatedDisk } from "../../log/simulated_disk.ts";
import { assert, assertEquals } from "../../support/assert.ts";
import { times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import { connectPacket, encode, kept, mqttRelay } from "./device.ts";

Deno.test("A message that is too large for its client holds up no other, and is not kept", async () => {
  await using site = await mqttRelay();
  const sender = await site.device(), big = "x".repeat(200);
  const small = await site.device(5, kept("id", { receiveMaximum: 1, maximumPacketSize: 100 }));
  await small.subscribe("a", { qos: 1 });
  const { queuedBytes } = site.stats();
  await sender.publish("a", big, { qos: 1 });
  assertEquals([site.stats().oversized, site.stats().queuedBytes], [1, queuedBytes]);
  await sender.send([big, "fits"].map((body) => sender.message("a", body, { qos: 1 })));
  await sender.drain();
  assertEquals(await small.heard(), ["a fits"]);
});

Deno.test("A client that has no room for a CONNACK is refused", async () => {
  await using site = await mqttRelay();
  const device = await site.open(5);
  assertEquals((await device.connect({ properties: { maximumPacketSize: 10 } })).reasonCode, 0x95);
});

Deno.test("A session that is cut off in the middle of a fan-out still gets its message", async () => {
  const limits = { maxPending: "2MiB", maxTotalPending: "2MiB", maxStall: 0 };
  await using site = await mqttRelay({ limits });
  const sender = await site.device(), first = await site.device();
  const frozen = await site.device(5, kept("frozen"));
  await first.subscribe("a");
  await frozen.subscribe("a", { qos: 1 });
  await frozen.subscribe("flood");
  frozen.pause();
  for (let i = 0; i < 4000 && site.relay.stats().pendingBytes < 1_200_000; i++) {
    await sender.publish("flood", "x".repeat(15_000), { qos: 1 });
  }
  assertEquals(site.relay.stats().slowConsumers, 0);
  // The copy for the first subscriber passes the total limit.
  await sender.publish("a", "x".repeat(1_000_000), { qos: 1 });
  assertEquals([site.relay.stats().slowConsumers, site.stats().queued], [1, 1]);
  const back = await site.device(5, kept("frozen"));
  assertEquals((await back.drain()).map(({ topic }) => topic), ["a"]);
});

Deno.test("Messages with QoS 2 that are never released count against the sessions' memory", async () => {
  await using site = await mqttRelay({ mqtt: { maxQueuedBytes: "8KiB" } });
  const device = await site.device(4, kept("id"));
  await device.send(times(1000, () => device.message("a", "x", { qos: 2 })));
  await until(() => device.isClosed);
  assert(site.stats().queuedBytes < 9 << 10);
  assert(site.log.some((line) => line.includes("raise mqtt.maxQueuedBytes")));
  await site.device(4, { clientId: "id" });
  assertEquals(site.stats().queuedBytes, 0);
});

Deno.test("A search of retained messages that finds nothing lets others have their turn", async () => {
  await using site = await mqttRelay();
  const device = await site.device();
  const topics = [...times(3000, (i) => `a/${i}/x`), "last"];
  await device.send(topics.map((topic) => device.message(topic, "1", { retain: true })));
  await device.drain();
  const subscriptions = ["a/+/none", "last"].map((topic) => ({ topic, qos: 0 }));
  await device.send({ cmd: "subscribe", messageId: 1, subscriptions }, { cmd: "pingreq" });
  for (const cmd of ["suback", "pingresp", "publish"]) await device.expect(cmd);
});

Deno.test("A state that is larger than it counts for is not rewritten at every change", async () => {
  const disk = new SimulatedDisk(), mqtt = { maxQueuedBytes: "16KiB" };
  await using site = await mqttRelay({ dataDir: "/data", disk, mqtt });
  const device = await site.device(5, kept("id"));
  let rewrites = 0;
  disk.before = (operation, path) => {
    if (operation === "rename" && path.includes("start")) rewrites++;
  };
  for (let i = 0; i < 30; i++) await device.subscribe(`${i}/${"x".repeat(1000)}`);
  for (let i = 0; i < 100; i++) await device.publish("a", `${i}`, { qos: 1, retain: true });
  assert(rewrites >= 1 && rewrites <= 2, `${rewrites} rewrites`);
});

Deno.test("Only a message with QoS 2 waits until its new session is on the disk", async () => {
  const disk = new SimulatedDisk(), { promise, resolve } = Promise.withResolvers();
  await using site = await mqttRelay({ dataDir: "/data", disk });
  using _ = { [Symbol.dispose]: resolve };
  const listener = await site.device();
  await listener.subscribe("a");
  disk.before = (operation) => operation === "sync" && promise;
  const device = await site.device(5, kept("id"));
  await device.send([1, 2].map((qos) => device.message("a", `${qos}`, { qos })));
  assertEquals([`${(await listener.expect("publish")).payload}`, await listener.heard()], [
    "1",
    [],
  ]);
  resolve();
  assertEquals(`${(await listener.expect("publish")).payload}`, "2");
});

Deno.test("A new maxSessionExpiry ends the stored sessions too", async () => {
  const disk = new SimulatedDisk();
  {
    await using site = await mqttRelay({ dataDir: "/data", disk });
    await (await site.device(4, kept("id"))).leave();
    assertEquals(site.stats().sessions, 1);
  }
  const mqtt = { maxSessionExpiry: "1s" };
  await using site = await mqttRelay({ dataDir: "/data", disk: disk.afterPowerCut(), mqtt });
  await until(() => site.stats().sessions === 0);
});

Deno.test("A client that is told its fault may go on sending for longer than one that is not", async () => {
  await using site = await mqttRelay();
  using told = await Deno.connect({ hostname: "127.0.0.1", port: site.port });
  using untold = await Deno.connect({ hostname: "127.0.0.1", port: site.port });
  const ping = encode({ cmd: "pingreq" }, 4);
  const isReset = (conn) => writeAll(conn, ping).then(() => false, () => true);
  for (const [conn, version, errors] of [[told, 5, 1], [untold, 4, 2]]) {
    await writeAll(conn, Uint8Array.of(...encode(connectPacket(version), version), 0, 0));
    await until(() => site.relay.stats().protocolErrors === errors);
  }
  await until(() => isReset(untold));
  assertEquals([await isReset(told), await isReset(told)], [false, false]);
});
