import { assertEquals, assertRejects } from "../../support/assert.ts";
import { natsTest } from "../../support/nats_server.ts";
import { freePort, tempDir } from "../../support/processes.ts";
import { until } from "../../support/wait.ts";
import { startHub } from "../uplink/forward/hub.ts";
import { startSite, stockClient, textsOf } from "./harness.ts";

async function joined(hub, options = {}) {
  const uplink = { urls: [`nats-leaf://127.0.0.1:${hub.leafPort}`] };
  const site = await startSite({ name: "shop", uplink, ...options });
  await until(() => site.relay.stats().uplink.state === "up");
  return site;
}

const valueIn = async (bucket, key) => (await bucket.get(key))?.string();

natsTest("Each side has its own JetStream, and the hub's is reached by its domain", async () => {
  await using hub = await startHub({ domain: "hub" });
  await using site = await joined(hub);
  await using atHub = await stockClient(hub.url),
    toHub = await stockClient(site.relay.url, { domain: "hub" });
  // A subscriber to everything draws the hub's traffic down, which must not be taken for the site's.
  const spy = site.nc.subscribe(">");
  const ours = await site.kvm.create("prices"), theirs = await atHub.kvm.create("prices");
  await ours.put("tea", "site");
  await theirs.put("tea", "hub");
  const remote = await toHub.kvm.open("prices");
  await remote.put("jam", "sent up");
  assertEquals([await valueIn(ours, "tea"), await valueIn(remote, "tea")], ["site", "hub"]);
  assertEquals([
    await Array.fromAsync(await ours.keys()),
    await Array.fromAsync(await remote.keys()),
  ], [
    ["tea"],
    ["tea", "jam"],
  ]);
  await atHub.jsm.streams.add({ name: "ONLY_AT_HUB" });
  assertEquals([await site.jsm.streams.names().next(), site.nc.info.version], [
    ["KV_prices"],
    "2.11.17",
  ]);
  await assertRejects(() => atHub.nc.request("$JS.shop.API.INFO", "", { timeout: 200 }));
  spy.unsubscribe();
});

natsTest(
  "With a domain, the hub's clients use the site's streams, consumers and buckets",
  async () => {
    await using hub = await startHub({ domain: "hub" });
    await using site = await joined(hub, { jetstream: { inMemory: true, domain: "shop" } });
    await using office = await stockClient(hub.url, { domain: "shop" });
    await until(() => office.jsm.getAccountInfo().catch(() => false));
    await office.jsm.streams.add({ name: "CMD", subjects: ["cmd.*"], retention: "workqueue" });
    assertEquals((await office.js.publish("cmd.open", "now")).domain, "shop");
    await office.jsm.consumers.add("CMD", { durable_name: "c", ack_policy: "explicit" });
    const command = await (await office.js.consumers.get("CMD", "c")).next();
    assertEquals([command.subject, command.string(), await command.ackAck()], [
      "cmd.open",
      "now",
      true,
    ]);
    assertEquals((await site.state("CMD")).messages, 0);
    const bucket = await office.kvm.create("prices");
    await bucket.put("tea", "2.40");
    assertEquals([
      await valueIn(await site.kvm.open("prices"), "tea"),
      await valueIn(bucket, "tea"),
    ], ["2.40", "2.40"]);
    assertEquals(await Array.fromAsync(await bucket.keys()), ["tea"]);
  },
);

natsTest(
  "A forwarded log serves the hub and a local consumer, and a purge keeps nothing from the hub",
  async () => {
    await using hub = await startHub();
    await using dir = await tempDir();
    await hub.addStream();
    const options = {
      dataDir: dir.path,
      logs: { data: { subjects: ["sensor.>"], forward: { keep: true } } },
    };
    {
      await using offline = await startSite({
        ...options,
        name: "shop",
        uplink: { urls: [`nats-leaf://127.0.0.1:${freePort()}`] },
      });
      await offline.js.publish("sensor.a", "purged");
      await offline.jsm.streams.purge("data");
      await offline.jsm.consumers.add("data", { durable_name: "c" });
    }
    await using site = await joined(hub, options);
    await site.js.publish("sensor.a", "kept");
    await until(() => site.relay.stats().forward.data.confirmedOffset === 2);
    assertEquals([await hub.texts(), textsOf(await site.pull("data", "c"))], [["purged", "kept"], [
      "kept",
    ]]);
  },
);

natsTest(
  "An acknowledgement settles no message of a namesake at the hub or at another site",
  async () => {
    await using hub = await startHub({ domain: "hub" });
    await using a = await joined(hub, { name: "a", jetstream: { inMemory: true, domain: "a" } });
    await using b = await joined(hub, { name: "b", jetstream: { inMemory: true, domain: "b" } });
    await using atHub = await stockClient(hub.url);
    const sides = { a, b, hub: atHub };
    for (const [name, side] of Object.entries(sides)) {
      await side.jsm.streams.add({ name: "Q", subjects: [`jobs.${name}`], retention: "workqueue" });
      await side.jsm.consumers.add("Q", { durable_name: "c", ack_policy: "explicit" });
      await side.js.publish(`jobs.${name}`);
    }
    const take = async ({ js }) => (await js.consumers.get("Q", "c")).next();
    const left = () =>
      Promise.all([a, b, atHub].map(async (side) => (await side.state("Q")).messages));
    await using toA = await stockClient(hub.url, { domain: "a" }),
      toHub = await stockClient(b.relay.url, { domain: "hub" });
    await until(() => toA.jsm.getAccountInfo().catch(() => false));
    const [ofA, ofHub] = await Promise.all([toA, toHub, b].map(take));
    await ofA.ackAck();
    assertEquals(await left(), [0, 1, 1]);
    await ofHub.ackAck();
    assertEquals(await left(), [0, 1, 0]);
  },
);
