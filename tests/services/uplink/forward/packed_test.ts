import { Buffer } from "node:buffer";
import { randomBytes } from "node:crypto";
import { Packer } from "../../../../src/core/message/batch/packer.ts";
import { assert, assertEquals, assertStringIncludes } from "../../../support/assert.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { until } from "../../../support/wait.ts";
import { startHub } from "./hub.ts";
import { keepParcels } from "./parcels.ts";
import { readings, startSite, startUnpack, unpacked } from "./site.ts";

const PACKED = { forward: { packed: true } };

natsTest("Packed data waits for `skerry unpack`, which restores it as it was", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using site = await startSite(hub, PACKED);
  const seen = [], before = Date.now();
  site.client.subscribe("sensor.>", (message) => seen.push(message.text()));
  site.client.publish("sensor.é", "first", { headers: { Unit: ["°C", "K"], "Nats-Msg-Id": "a" } });
  await site.client.withBatch((batch) => {
    for (const text of readings(0, 200)) batch.publish("sensor.b", text);
  }, { compression: "gzip" });
  await site.publish(readings(200, 1000));
  const after = Date.now();
  await site.reaches("waiting");
  assertStringIncludes(site.stats().problem, 'Run "skerry unpack"');

  await using unpack = await startUnpack(hub);
  await site.drained();
  await unpacked(hub);
  const all = ["first", ...readings(0, 1000)], messages = await hub.messages();
  assertEquals(messages.map((each) => each.string()), all);
  const [{ subject, header }] = messages;
  assertEquals([subject, header.values("Unit")], ["sensor.é", ["°C", "K"]]);
  assertEquals(header.get("Skerry-Msg-Id"), "a");
  const times = messages.map(({ header }) => Date.parse(header.get("Skerry-Time")));
  assert(times.every((time) => time >= before && time <= after));
  assertEquals(site.stats().forwarded, all.length);

  await hub.js.publish("sensor.a", "from the hub");
  await until(() => seen.includes("from the hub"));
  assertEquals(seen, [...all, "from the hub"], "the site must not hear its own messages again");
  assertEquals((await unpack.stop()).code, 0);
});

natsTest("A stored envelope crosses as it is, and linger gathers a trickle", async () => {
  await using hub = await startHub();
  await keepParcels(hub);
  await using site = await startSite(hub, { forward: { packed: true, linger: "1h" } });
  await site.client.withBatch((batch) => {
    for (const text of readings(0, 200)) batch.publish("sensor.b", text);
  }, { compression: "gzip", durable: true });
  const packer = new Packer();
  for (const text of readings(0, 200)) packer.add("sensor.b", text);
  for (const text of readings(200, 210)) await site.client.append("sensor.a", text);
  assertEquals([site.stats().backlogMessages, await hub.count("SKERRY_PACKED")], [210, 0]);

  await site.stop();
  await site.start({ forward: { packed: true, linger: "300ms" } });
  await site.drained();
  const [parcel, ...others] = await hub.messages("SKERRY_PACKED");
  assertEquals(others, []);
  assert(Buffer.from(parcel.data).includes(packer.pack("gzip")));
});

natsTest("What is in doubt is finished in its old form when the mode changes", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using _unpack = await startUnpack(hub);
  await using site = await startSite(hub);
  for (const [from, next] of [[0, PACKED], [100, {}]]) {
    await site.publish(readings(from, from + 50));
    await site.drained();
    await unpacked(hub);
    const before = await hub.count();
    site.proxy.drop("down");
    await site.publish(readings(from + 50, from + 100));
    await until(async () => await hub.count() > before);
    site.proxy.outage();
    await site.stop();
    await hub.outlastDuplicateWindow();
    site.proxy.restore();
    await site.start(next);
  }
  await site.drained();
  await unpacked(hub);
  assertEquals((await hub.texts()).sort(), readings(0, 200).sort());
});

natsTest("Parcels keep within the stream's size limit, whatever is in the log", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await keepParcels(hub, { retention: "workqueue", max_msg_size: 4096 });
  await using _unpack = await startUnpack(hub);
  await using site = await startSite(hub, PACKED);
  const noise = Array.from({ length: 200 }, () => randomBytes(100).toString("hex"));
  await site.client.withBatch((batch) => {
    for (const text of noise) batch.publish("sensor.b", text);
  }, { compression: "zstd" });
  await site.publish(["x".repeat(5000), "last"]);
  await site.drained();
  await unpacked(hub);
  assertEquals([await hub.texts(), site.stats().setAside], [
    [...noise, "x".repeat(5000), "last"],
    0,
  ]);
});

natsTest("What arrives while a parcel is crossing lingers too", async () => {
  await using hub = await startHub();
  await keepParcels(hub);
  await using site = await startSite(hub, { forward: { packed: true, linger: "1h" } });
  await site.drained();
  site.proxy.limitRate(200_000);
  // Enough to end the wait, and random enough to take a second to cross.
  const before = site.proxy.bytes.up;
  await site.client.append("sensor.a", randomBytes(25_000).toString("hex").padEnd(300_000));
  await until(() => site.proxy.bytes.up > before + 1000);
  await site.client.append("sensor.a", "late");
  await until(() => site.stats().forwarded > 0);
  site.proxy.restore();
  // A round trip behind any parcel that followed at once.
  await until(() => site.stats().backlogMessages <= 1);
  await site.client.request("$JS.API.INFO", "");
  await site.client.request("$JS.API.INFO", "");
  assertEquals([await hub.count("SKERRY_PACKED"), site.stats().backlogMessages], [1, 1]);
});
