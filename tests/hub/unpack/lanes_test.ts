// Whatever holds up one log's parcels must hold up no other's.
import { startHub } from "../../services/uplink/forward/hub.ts";
import { sendParcel, setAside } from "../../services/uplink/forward/parcels.ts";
import { readings, startSite, startUnpack, unpacked } from "../../services/uplink/forward/site.ts";
import { assertEquals } from "../../support/assert.ts";
import { natsTest } from "../../support/nats_server.ts";
import { until } from "../../support/wait.ts";

const PACKED = { forward: { packed: true } };
const holds = (hub, stream, count) =>
  until(async () => await hub.count(stream) === count, `${count} messages in ${stream}`);

natsTest("A site that waits for a stream stops no other site", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using unpack = await startUnpack(hub);
  await using stuck = await startSite(hub, {
    ...PACKED,
    name: "stuck",
    log: { subjects: ["till.>"] },
  });
  await using other = await startSite(hub, PACKED);
  for (const text of readings(0, 20)) await stuck.client.append("till.a", text);
  await stuck.drained();
  await unpack.logged(/No stream at the hub takes till\.a.* lane="?stuck\./);
  await other.publish(readings(0, 500));
  await holds(hub, "S", 500);

  await hub.addStream({ name: "T", subjects: ["till.>"] });
  await unpacked(hub);
  assertEquals([await hub.texts("S"), await hub.texts("T")], [readings(0, 500), readings(0, 20)]);
  assertEquals(unpack.stderr.match(/is waiting|has resumed/g), ["is waiting", "has resumed"]);
});

for (
  const [retention, size] of [["workqueue", 1], ["limits", 1], ["interest", 1], ["workqueue", 3]]
) {
  natsTest(
    `A log's backlog waits in order, across its runs and a crash of unpack (${retention}, ${size})`,
    async () => {
      await using hub = await startHub({ size });
      await hub.addStream();
      await hub.addStream({ name: "SKERRY_PACKED", subjects: ["$SKERRY.PACKED.>"], retention });
      // The later runs sort first by name, and two of them overlap.
      const run = (i) => `shop.aaaaaaaa0000000${i < 400 ? 9 : i < 1100 ? 5 : i % 2}`;
      const count = size === 1 ? 1200 : 120, texts = readings(0, count);
      {
        await using _unpack = await startUnpack(hub);
        for (const [i, text] of texts.entries()) {
          await sendParcel(hub, run(i * 1200 / count), i + 1, [
            i === 0 ? "till.a" : "till.b",
            text,
          ]);
        }
        await sendParcel(hub, "shop.bbbbbbbb00000000", 1, ["sensor.a", "another log"]);
        await holds(hub, "S", 1);
      }
      await hub.addStream({ name: "T", subjects: ["till.b"] });
      await hub.outlastDuplicateWindow();
      await using unpack = await startUnpack(hub);
      await unpack.logged(/No stream at the hub takes till\.a/);
      await sendParcel(hub, "shop.bbbbbbbb00000000", 2, ["sensor.a", "goes on"]);
      await until(async () => (await hub.texts()).includes("goes on"));
      assertEquals(await hub.count("T"), 0);

      await hub.jsm.streams.update("T", { subjects: ["till.>"] });
      await holds(hub, "T", count);
      await until(async () =>
        (await hub.jsm.consumers.info("SKERRY_PACKED", "unpack")).num_ack_pending === 0
      );
      assertEquals([await hub.texts("T"), await hub.texts()], [texts, ["another log", "goes on"]]);
      if (retention !== "limits") await unpacked(hub);
    },
  );
}

natsTest("Many lanes that wait, each for its own cause, stop no other", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await hub.addStream({ name: "FULL", subjects: ["full"], max_msgs: 1, discard: "new" });
  await hub.js.publish("full", "");
  await using unpack = await startUnpack(hub);
  await hub.js.publish("$SKERRY.PACKED.newer.e", "SKP\x09 of a later release");
  await unpack.logged(/newer release/);
  for (let i = 0; i < 60; i++) await sendParcel(hub, `s${i}.e`, 1, [i % 2 ? "full" : "none", "x"]);
  await hub.js.publish("$SKERRY.PACKED.*.e", "misnamed");
  await sendParcel(hub, "good.e", 1, ["sensor.a", "through"]);
  await holds(hub, "S", 1);
  await holds(hub, "SKERRY_PACKED", 61);
  await unpack.logged(/maximum messages exceeded/);
  assertEquals((await setAside(hub)).map((each) => each.string()), ["misnamed"]);
  assertEquals((await unpack.stop()).code, 0);
});

natsTest(
  "Unpacking takes over the first release's consumer, and parcels that others were handed",
  async () => {
    await using hub = await startHub();
    await hub.addStream();
    await hub.addStream({
      name: "SKERRY_PACKED",
      subjects: ["$SKERRY.PACKED.>"],
      retention: "workqueue",
    });
    const config = {
      durable_name: "unpack",
      ack_policy: "explicit",
      ack_wait: 3e9,
      max_ack_pending: 1,
    };
    await hub.nc.request(
      "$JS.API.CONSUMER.DURABLE.CREATE.SKERRY_PACKED.unpack",
      JSON.stringify({ stream_name: "SKERRY_PACKED", config }),
    );
    const texts = readings(0, 200),
      send = (i) => sendParcel(hub, "shop.e", i + 1, ["sensor.a", texts[i]]);
    function steal() {
      const reply = `_INBOX.${crypto.randomUUID()}`, { promise, resolve } = Promise.withResolvers();
      hub.nc.subscribe(reply, { max: 1, callback: resolve });
      hub.nc.publish("$JS.API.CONSUMER.MSG.NEXT.SKERRY_PACKED.unpack", "1", { reply });
      return promise;
    }
    await send(0);
    await steal();
    await using _unpack = await startUnpack(hub);
    await holds(hub, "S", 1);
    const stolen = Array.from({ length: 20 }, steal);
    for (let i = 1; i < texts.length; i++) await send(i);
    await Promise.all(stolen);
    await unpacked(hub);
    assertEquals(await hub.texts(), texts);
  },
);

natsTest("Two of unpack at once lose nothing, and keep the order", async () => {
  await using hub = await startHub();
  await hub.addStream({ duplicate_window: 120e9 });
  await using _first = await startUnpack(hub);
  await using _second = await startUnpack(hub);
  const texts = readings(0, 200);
  for (const [i, text] of texts.entries()) {
    await sendParcel(hub, "shop.e", i + 1, ["sensor.a", text]);
  }
  await unpacked(hub);
  assertEquals(await hub.texts(), texts);
});
