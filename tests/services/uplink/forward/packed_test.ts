import { Buffer } from "node:buffer";
import { randomBytes } from "node:crypto";
import { Packer } from "../../../../src/core/message/batch/packer.ts";
import { encodeParcel } from "../../../../src/services/uplink/forward/parcel.ts";
import { assert, assertEquals, assertStringIncludes } from "../../../support/assert.ts";
import { FaultProxy } from "../../../support/fault_proxy.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { until } from "../../../support/wait.ts";
import { startHub } from "./hub.ts";
import { readings, startSite, startUnpack, unpacked } from "./site.ts";

const PACKED = { forward: { packed: true } };

/** Made by hand, it keeps parcels after they are unpacked, and lets them wait before. */
const keepParcels = (hub, config = {}) =>
  hub.addStream({ name: "SKERRY_PACKED", subjects: ["$SKERRY.PACKED.>"], ...config });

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

natsTest("Parcels that cross twice, or overlap, are unpacked once", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using _unpack = await startUnpack(hub);
  await using site = await startSite(hub, PACKED);
  await site.publish(readings(0, 100));
  await site.drained();
  site.proxy.drop("down");
  await site.publish(readings(100, 200));
  await until(async () => await hub.count() > 100);
  await site.goOffline();
  await hub.outlastDuplicateWindow();
  await site.publish(readings(200, 3000));
  site.proxy.restore();
  site.proxy.cutAfter("up", 4000);
  await site.drained();
  await unpacked(hub);
  assertEquals([await hub.texts(), site.proxy.cuts], [readings(0, 3000), 1]);
});

natsTest("SIGKILL of `skerry unpack` in mid-parcel loses and repeats nothing", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await keepParcels(hub, { retention: "workqueue" });
  await using site = await startSite(hub, PACKED);
  await site.publish(readings(0, 1500));
  await site.drained();
  {
    await using slow = new FaultProxy(hub.nodes[0].port);
    slow.limitRate(3e5);
    await using unpack = await startUnpack({ url: `nats://127.0.0.1:${slow.port}` });
    await until(async () => await hub.count() >= 30);
    await unpack.stop("SIGKILL");
  }
  assert(await hub.count() < 1500);
  await hub.outlastDuplicateWindow();
  await using _unpack = await startUnpack(hub);
  await unpacked(hub);
  assertEquals(await hub.texts(), readings(0, 1500));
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

natsTest("Unpacking sets aside damage and forbidden subjects, and waits for a stream", async () => {
  await using hub = await startHub();
  await hub.addStream({ max_msg_size: 1024 });
  await using unpack = await startUnpack(hub, ["--allow", "sensor.>", "--allow", "*.new"]);
  const packer = new Packer();
  const inside = [["$SKERRY.new", "system"], ["clock", "foreign"], ["sensor.a", "x".repeat(2000)]];
  for (const [subject, text] of [...inside, ["sensor.a", "good"], ["a.new", "late"]]) {
    packer.add(subject, text);
  }
  const parcel = encodeParcel([packer.pack("zstd")], [{ offset: 1, count: 5, time: 0 }]);
  await hub.js.publish("$SKERRY.PACKED.shop.e1", "damaged");
  await hub.js.publish("$SKERRY.PACKED.shop.e1", parcel);
  await unpack.logged(/No stream at the hub takes a\.new/);
  await hub.addStream({ name: "T", subjects: ["a.new"] });
  await unpacked(hub);

  assertEquals([await hub.texts("S"), await hub.texts("T")], [["good"], ["late"]]);
  const aside = (await hub.messages("SKERRY_UNPACK")).filter((m) => m.subject.includes(".ASIDE."));
  assertEquals(
    aside.map((each) => [each.header.get("Skerry-Subject"), each.string()]),
    [["$SKERRY.PACKED.shop.e1", "damaged"], ...inside],
  );
});

natsTest(
  "With --live, plain subscribers get what no stream takes, across a hub restart",
  async () => {
    await using hub = await startHub();
    const seen = [];
    hub.nc.subscribe("sensor.>", { callback: (_, message) => void seen.push(message.string()) });
    await using _unpack = await startUnpack(hub, ["--live"]);
    await using site = await startSite(hub, PACKED);
    await site.publish(readings(0, 50));
    await site.drained();
    await unpacked(hub);
    await hub.nodes[0].kill();
    await hub.nodes[0].start();
    await hub.info("SKERRY_PACKED");
    await site.publish(readings(50, 100));
    await until(() => seen.length >= 100);
    assertEquals(seen, readings(0, 100));
  },
);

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

natsTest("Unpacking goes on when a crashed hub awaits a parcel that it has deleted", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await keepParcels(hub);
  await using site = await startSite(hub, PACKED);
  {
    await using _unpack = await startUnpack(hub);
    await site.publish(readings(0, 10));
    await until(async () => await hub.count() === 10);
  }
  // What SIGKILL can leave: a parcel that is handed out and gone, behind one that is still there.
  const consumer = await hub.js.consumers.get("SKERRY_PACKED", "unpack");
  const { seq } = await hub.js.publish("$SKERRY.PACKED.gone.1", "");
  for (let parcel; (parcel = await consumer.next()).seq !== seq;) await parcel.ackAck();
  const [node] = hub.nodes, stateFile = `${node.streamsDir}/SKERRY_PACKED/obs/unpack/o.dat`;
  await node.stop();
  const handedOut = await Deno.readFile(stateFile);
  await node.start();
  await hub.info();
  await hub.jsm.streams.deleteMessage("SKERRY_PACKED", seq);
  await node.stop();
  await Deno.writeFile(stateFile, handedOut);
  await node.start();

  await site.publish(readings(10, 20));
  await using _unpack = await startUnpack(hub);
  await until(async () => await hub.count() >= 20, "the later parcels", 30_000);
  assertEquals(await hub.texts(), readings(0, 20));
});

natsTest("Unpacking one relay's parcels costs another relay's link nothing", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using _unpack = await startUnpack(hub);
  await using busy = await startSite(hub, PACKED);
  await using quiet = await startSite(hub, { ...PACKED, name: "quiet" });
  let sent = 0;
  async function bytesAfter(parcels) {
    for (const end = sent + parcels; sent < end;) {
      await busy.publish(readings(sent, ++sent));
      await until(async () => await hub.count() === sent);
    }
    return quiet.proxy.bytes.down;
  }
  await until(() => quiet.relay.stats().uplink.state === "up");
  const before = await bytesAfter(3), extra = await bytesAfter(40) - before;
  assert(extra < 1000, `The quiet link carried ${extra} bytes`);
});
