import { cpSync } from "node:fs";
import { encodeJson } from "../../../src/log/folder.ts";
import { SimulatedDisk } from "../../log/simulated_disk.ts";
import { assert, assertEquals, assertRejects } from "../../support/assert.ts";
import { ROOT, tempDir } from "../../support/processes.ts";
import { seededRandom } from "../../support/random.ts";
import { times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import { kept, mqttRelay } from "./device.ts";

const on = (disk, options = {}) => mqttRelay({ dataDir: "/data", disk, ...options });
const LOGS = { tele: { subjects: ["tele.>"] } };

async function subscribeAndLeave(site, id, filter, qos = 1) {
  const device = await site.device(5, kept(id));
  await device.subscribe(filter, { qos });
  await device.leave();
}

Deno.test("PUBACK waits for the sync of a log, a retained message or a session, and keeps its order", async () => {
  const disk = new SimulatedDisk();
  await using site = await on(disk, { logs: LOGS });
  await subscribeAndLeave(site, "pump", "cmd");
  const sender = await site.device(4);
  for (const [topic, retain] of [["tele/a", false], ["state", true], ["cmd", false]]) {
    const { promise, resolve } = Promise.withResolvers();
    disk.before = (operation) => operation === "sync" && promise;
    const packets = [
      sender.message(topic, "x", { qos: 1, retain }),
      sender.message("free", "x", { qos: 1 }),
    ];
    await sender.send(packets);
    assertEquals(await sender.drain(), [], topic);
    resolve();
    for (const { messageId } of packets) {
      assertEquals((await sender.expect("puback")).messageId, messageId);
    }
  }
  await using next = await on(disk.afterPowerCut(), { logs: LOGS });
  const pump = await next.device(5, kept("pump"));
  assertEquals(await pump.heard(), ["cmd x"]);
  await pump.subscribe("#");
  assertEquals([await pump.heard(), next.relay.stats().logs.tele.messages], [["state x"], 1]);
});

Deno.test("A log's refusal is a reason in version 5, and closes an older client unacknowledged", async () => {
  const logs = { tele: { subjects: ["tele.>"], maxBytes: "4KiB", whenFull: "refuse" } };
  await using site = await on(new SimulatedDisk(), { logs });
  const sender = await site.device(), old = await site.device(4), big = "x".repeat(3000);
  await sender.subscribe("answers");
  const fields = { qos: 1, properties: { responseTopic: "answers" } };
  await sender.send([big, big, "small"].map((body) => sender.message("tele/a", body, fields)));
  for (const reason of [0, 0x97, 0]) {
    assertEquals((await sender.expect("puback")).reasonCode, reason);
  }
  assertEquals([await sender.publish("tele/a", big, { qos: 2 }), await sender.heard()], [0x97, []]);
  await old.send(old.message("tele/a", big, { qos: 1 }));
  assertEquals(await old.next(), undefined);
  assertEquals(site.relay.stats().logs.tele.messages, 2);
});

Deno.test("What an older client sends after a refused message does not overtake it", async () => {
  for (const qos of [1, 2]) {
    const disk = new SimulatedDisk(), journal = Promise.withResolvers();
    await using site = await on(disk, { logs: LOGS });
    await subscribeAndLeave(site, "pump", "tele/a");
    const old = await site.device(4, kept("meter")), bystander = await site.device();
    await old.subscribe("unused");
    const packets = ["1", "2"].map((body) => old.message("tele/a", body, { qos }));
    const failed = () => site.relay.stats().logs.tele.failed;
    // The client stays connected for as long as its refused message waits for the session's sync.
    disk.before = (operation, path) => {
      if (path.includes("mqtt")) return journal.promise;
      if (operation === "write" && failed() === 0) throw new Error("The disk is unwell");
    };
    await old.send(packets[0]);
    await until(() => failed() === 1);
    await old.send(packets[1]);
    await bystander.publish("tele/other", "x", { qos: 1 });
    journal.resolve();
    assertEquals(await old.next(), undefined);

    const again = await site.device(4, kept("meter"));
    await again.send(packets.map((packet) => ({ ...packet, dup: true })));
    for (const _ of packets) await again.expect(qos === 1 ? "puback" : "pubrec");
    await using client = await site.relay.connect();
    const records = await Array.fromAsync(client.log("tele").replay());
    assertEquals(records.map((record) => record.text()), ["x", "1", "2"], `QoS ${qos}`);
  }
});

Deno.test("A full disk refuses, and once there is room all that was acknowledged is stored", async () => {
  const disk = new SimulatedDisk();
  await using site = await on(disk);
  await subscribeAndLeave(site, "pump", "cmd");
  const sender = await site.device(), retain = { qos: 1, retain: true };
  await sender.publish("gone", "x", retain);
  await sender.publish("cmd", "before", { qos: 1 });
  disk.capacity = disk.used;
  assertEquals(await sender.publish("gone", "", retain), 0x80);
  assertEquals(await sender.publish("cmd", "refused", { qos: 1 }), 0x80);
  assertEquals(await sender.publish("free", "x", { qos: 1 }), 0);
  assert(site.stats().diskError.includes("the disk is full"));
  disk.capacity = Infinity;
  await until(() => !site.stats().diskError);
  assertEquals(await sender.publish("cmd", "after", { qos: 1 }), 0);

  await using next = await on(disk.afterPowerCut());
  const heard = await (await next.device(5, kept("pump"))).heard();
  assertEquals([heard, next.stats().retained], [["cmd before", "cmd refused", "cmd after"], 0]);
});

Deno.test("A power cut at any step of rewriting the journal loses nothing that was acknowledged", async () => {
  const disk = new SimulatedDisk(), pictures = [], { below } = seededRandom(17);
  const mqtt = { maxQueuedBytes: "512KiB" }, filler = ".".repeat(8000);
  let acknowledged = -1, rewrites = 0;
  await using site = await on(disk, { mqtt });
  for (const id of ["a", "b"]) await subscribeAndLeave(site, id, "cmd");
  const sender = await site.device();
  disk.before = (operation, path) => {
    if (operation === "rename" && path.includes("start")) rewrites++;
    if (operation === "remove" || path.includes("start") || below(40) === 0) {
      pictures.push([acknowledged, disk.afterPowerCut(() => below(100) / 100)]);
    }
  };
  for (let i = 0; i < 400; i++) {
    await sender.publish(`value/${i % 50}`, `${i} ${filler}`, { qos: 1, retain: true });
    await sender.publish("cmd", `${i}`, { qos: 1 });
    acknowledged = i;
  }
  disk.before = () => {};
  assert(
    rewrites >= 2 && disk.used < 400 * filler.length,
    `${rewrites} rewrites, ${disk.used} bytes`,
  );

  for (const [last, picture] of pictures) {
    await using next = await on(picture, { mqtt });
    for (const id of ["a", "b"]) {
      const heard = await (await next.device(5, kept(id))).heard();
      assertEquals(heard, times(Math.max(heard.length, last + 1), (i) => `cmd ${i}`));
    }
    const reader = await next.device();
    await reader.subscribe("value/+");
    const values = (await reader.drain()).map(({ payload }) => parseInt(payload));
    assert(values.length >= Math.min(last + 1, 50) && values.every((value) => value > last - 50));
  }
});

Deno.test("The wills of stored sessions are published after a crash, and all wills at a shutdown", async () => {
  const disk = new SimulatedDisk(), will = (topic) => ({ topic, payload: "gone", retain: true });
  const statuses = async (disk) => {
    await using site = await on(disk, { logs: LOGS });
    const reader = await site.device();
    await reader.subscribe("tele/+");
    return [(await reader.heard()).sort(), site.relay.stats().logs.tele.lastOffset];
  };
  await using site = await on(disk, { logs: LOGS });
  await (await site.device(4, { ...kept("plug"), will: will("tele/stored") })).subscribe("x");
  await site.device(4, { will: will("tele/clean") });
  assertEquals((await statuses(disk.afterKill()))[0], ["tele/stored gone"]);
  await site.relay.close();
  assertEquals(await statuses(disk), [["tele/clean gone", "tele/stored gone"], 2]);
});

Deno.test("Version 1 of the journal opens whole, and a newer one is refused by name", async () => {
  await using dir = await tempDir();
  cpSync(`${ROOT}tests/golden/mqtt_v1`, `${dir.path}/mqtt`, { recursive: true });
  {
    await using site = await mqttRelay({ dataDir: dir.path });
    const pump = await site.device(5, kept("pump")), packets = await pump.drain();
    while (packets.length < 3) packets.push(await pump.next());
    assertEquals(
      packets.map(({ cmd, messageId, payload, dup }) => [cmd, messageId, `${payload ?? ""}`, dup])
        .sort(),
      [
        ["publish", 1, "unacknowledged", true],
        ["publish", 4, "waiting", false],
        ["pubrel", 3, "", false],
      ],
    );
    await pump.send({
      cmd: "publish",
      topic: "cmd/x",
      payload: "repeated",
      qos: 2,
      messageId: 9,
      dup: true,
    });
    await pump.expect("pubrec");
    await pump.subscribe("state/#");
    const [{ topic, payload, properties }, will] = await pump.drain();
    assertEquals([topic, `${payload}`, properties.contentType], [
      "state/Küche Licht",
      "on",
      "text/plain",
    ]);
    assertEquals([will.topic, site.stats().sessions, site.stats().retained], ["state/plug", 2, 2]);
  }
  await Deno.writeFile(`${dir.path}/mqtt/start.note`, encodeJson({ version: 2, from: 1 }));
  await assertRejects(
    () => mqttRelay({ dataDir: dir.path }),
    Error,
    "start.note has format version 2",
  );
});

Deno.test("A message whose sender could not be told of a refusal is stored, and not answered", async () => {
  await using site = await on(new SimulatedDisk(), { logs: LOGS });
  const sender = await site.device();
  await sender.subscribe("answers");
  const userProperties = { "Nats-Expected-Stream": "other" };
  await sender.publish("tele/a", "x", { properties: { responseTopic: "answers", userProperties } });
  await sender.publish("tele/a", "y", { qos: 1 });
  assertEquals([site.relay.stats().logs.tele.messages, await sender.heard()], [2, []]);
});
