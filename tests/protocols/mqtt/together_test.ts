// MQTT beside the other parts that can share a subject with it.
import { startSite } from "../../services/jetstream/harness.ts";
import { startScene } from "../../services/uplink/mirror/harness.ts";
import { assert, assertEquals } from "../../support/assert.ts";
import { natsTest } from "../../support/nats_server.ts";
import { times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import { Device, kept, mqttRelay, portOf } from "./device.ts";

natsTest(
  "Readings reach the hub's stream, and commands a sleeping device, through an outage",
  async () => {
    await using scene = await startScene();
    const { hub, proxy, office } = scene;
    await hub.addStream({ subjects: ["site.shop.sensor.>"] });
    await hub.addStream({ name: "CMD", subjects: ["site.*.cmd.>"] });
    const options = {
      name: "shop",
      dataDir: scene.dataDir,
      uplink: { urls: [scene.url], prefix: "site.shop" },
      logs: { tele: { subjects: ["sensor.>"], forward: true } },
      mirrors: [{ stream: "CMD", publish: true }],
    };
    {
      await using site = await mqttRelay(options);
      await until(() => site.relay.stats().mirrors.CMD.state === "current");
      const valve = await site.device(4, kept("valve"));
      await valve.subscribe("cmd/#", { qos: 1 });
      await valve.leave();
      proxy.outage();
      const sensor = await site.device(4);
      for (let i = 0; i < 20; i++) {
        await sensor.publish("sensor/Küche Licht", `${i}`, {
          qos: 1 + i % 2,
        });
      }
    }
    for (const command of ["open", "close"]) {
      await office.js.publish(
        "site.shop.cmd.valve",
        command,
      );
    }
    proxy.restore();
    await using site = await mqttRelay(options);
    await until(async () => await hub.count() === 20 && site.stats().queued === 2);
    assertEquals(await hub.texts(), times(20, String));
    assertEquals((await hub.messages())[0].subject, "site.shop.sensor.Küche/20Licht");
    assertEquals(await (await site.device(4, kept("valve"))).heard(), [
      "cmd/valve open",
      "cmd/valve close",
    ]);
  },
);

natsTest("A device's subscriptions draw the hub's messages, and its will goes up", async () => {
  await using scene = await startScene();
  await using site = await mqttRelay({ uplink: { urls: [scene.url] } });
  const { nc } = scene.office, wills = [];
  nc.subscribe("status", { callback: (_, message) => wills.push(message.string()) });
  const device = await site.device(5, { will: { topic: "status", payload: "gone" } });
  await device.subscribe("$share/a b/ask/#");
  const answer = until(() => nc.request("ask", "?", { timeout: 5000 }).catch(() => false));
  await device.publish((await device.expect("publish")).properties.responseTopic, "yes");
  assertEquals((await answer).string(), "yes");
  await device.close();
  await until(() => wills[0] === "gone");
});

Deno.test("A stream and a bucket store MQTT messages, and a stream's refusal is a reason", async () => {
  await using site = await startSite({ mqtt: { port: 0 } });
  await site.jsm.streams.add({ name: "S", subjects: ["job.*"], max_msgs: 1, discard: "new" });
  const bucket = await site.kvm.create("lamps"),
    device = await Device.open(portOf(site.relay.mqttUrl));
  await using _ = { [Symbol.asyncDispose]: () => device.close() };
  await device.connect();
  assertEquals(await device.publish("job/a", "1", { qos: 1 }), 0);
  assert(await device.publish("job/a", "2", { qos: 1 }) >= 0x80);
  assertEquals((await site.state("S")).messages, 1);
  await device.publish("$KV/lamps/hall", "on", { qos: 2 });
  assertEquals((await bucket.get("hall")).string(), "on");
});

Deno.test("What a stream in memory has refused is offered to it again when it is repeated", async () => {
  await using site = await startSite({ mqtt: { port: 0 } });
  await site.jsm.streams.add({ name: "S", subjects: ["job"], max_msgs: 1, discard: "new" });
  await site.js.publish("job", "first");
  const attempt = async (dup) => {
    const device = await Device.open(portOf(site.relay.mqttUrl), 4);
    await using _ = { [Symbol.asyncDispose]: () => device.close() };
    await device.connect(kept("id"));
    await device.send(device.message("job", "second", { qos: 2, dup }));
    return (await device.next())?.cmd;
  };
  assertEquals([await attempt(false), await attempt(true)], [undefined, undefined]);
  await site.jsm.streams.purge("S");
  assertEquals([await attempt(true), await attempt(true)], ["pubrec", "pubrec"]);
  assertEquals(await site.contents("S"), [[2, "job", "second"]]);
});

Deno.test("A rollup summarises MQTT readings, and a device hears the summary", async () => {
  await using site = await mqttRelay({ rollups: [{ subjects: ["tele.>"], windows: ["1s"] }] });
  const sensor = await site.device(4), panel = await site.device(4);
  await panel.subscribe("rollup/#");
  await sensor.publish("tele/hall", "21.5", { qos: 1 });
  const { topic, payload } = await panel.expect("publish");
  assertEquals([topic, JSON.parse(payload).max], ["rollup/1s/tele/hall", 21.5]);
});

natsTest("A write to a mirrored bucket is acknowledged only if the hub has stored it", async () => {
  await using scene = await startScene();
  const theirs = await scene.office.kvm.create("prices");
  await using site = await mqttRelay({
    dataDir: scene.dataDir,
    uplink: { urls: [scene.url] },
    mirrors: [{ bucket: "prices" }],
  });
  await until(() => site.relay.stats().mirrors.KV_prices.state === "current");
  const device = await site.device();
  const post = async () => {
    const request = new Request("http://127.0.0.1/v1/pub/$KV.prices.jam", {
      method: "POST",
      body: "3",
    });
    const response = await site.relay.fetch(request);
    await response.body?.cancel();
    return response.status;
  };
  assertEquals([await device.publish("$KV/prices/tea", "1", { qos: 1 }), await post()], [0, 200]);
  assertEquals((await theirs.get("tea")).string(), "1");
  scene.proxy.outage();
  assertEquals([await device.publish("$KV/prices/tea", "2", { qos: 1 }), await post()], [
    0x80,
    503,
  ]);
  // An older client is not told of a refusal, and sends its message again.
  const write = { cmd: "publish", topic: "$KV/prices/tea", payload: "4", qos: 2, messageId: 1 };
  const old = await site.device(4, kept("old"));
  await old.send(write);
  assertEquals(await old.next(), undefined);
  scene.proxy.restore();
  await until(() => site.relay.stats().mirrors.KV_prices.state === "current");
  const again = await site.device(4, kept("old"));
  await again.send({ ...write, dup: true });
  await again.expect("pubrec");
  assertEquals((await theirs.get("tea")).string(), "4");
});
