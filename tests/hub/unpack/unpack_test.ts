import { Packer } from "../../../src/core/message/batch/packer.ts";
import { encodeParcel } from "../../../src/services/uplink/forward/parcel.ts";
import { startHub } from "../../services/uplink/forward/hub.ts";
import { keepParcels } from "../../services/uplink/forward/parcels.ts";
import { readings, startSite, startUnpack, unpacked } from "../../services/uplink/forward/site.ts";
import { assert, assertEquals } from "../../support/assert.ts";
import { FaultProxy } from "../../support/fault_proxy.ts";
import { natsTest } from "../../support/nats_server.ts";
import { until } from "../../support/wait.ts";

const PACKED = { forward: { packed: true } };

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
