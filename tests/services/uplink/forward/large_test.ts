// Messages at the limit of what the hub takes, or of what the link carries between two pings.
import { randomBytes } from "node:crypto";
import { assertEquals, assertStringIncludes } from "../../../support/assert.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { until } from "../../../support/wait.ts";
import { startHub } from "./hub.ts";
import { inBothModes, PACKED } from "./modes.ts";
import { loseAcknowledgements, startSite } from "./site.ts";

const MAX_PAYLOAD = 1 << 20;
const sizesAt = async (hub) => (await hub.messages()).map(({ data }) => data.length);

for (
  const [limit, size, config] of [["hub", MAX_PAYLOAD, {}], ["stream", 4096, {
    max_msg_size: 4096,
  }]]
) {
  inBothModes(`Messages up to exactly the ${limit}'s limit arrive in order`, async (mode) => {
    await using hub = await startHub();
    await hub.addStream(config);
    await using _unpack = await mode.startHubSide(hub);
    await using site = await startSite(hub, { forward: mode.forward });
    const sizes = [0, 0, 1, 60, 100, 200, 500].flatMap((spare) => [5, size - spare]);
    for (const each of sizes) await site.client.append("sensor.a", new Uint8Array(each));
    // With its own id, whose header takes the rest.
    const rest = size - "NATS/1.0\r\nNats-Msg-Id: mine\r\n\r\n".length;
    site.client.publish("sensor.a", new Uint8Array(rest), { headers: { "Nats-Msg-Id": "mine" } });
    await site.publish(["end"]);
    await site.drained();
    await mode.settled(hub);
    assertEquals(await sizesAt(hub), [...sizes, rest, 3]);
    const messages = await hub.messages();
    assertEquals([7, 9, 11].map((i) => messages[i].header.keys().length), [1, 2, 3]);
    assertEquals(messages.at(-2).header.get("Skerry-Id"), "mine");
    assertEquals([site.stats().setAside, site.stats().forwarded], [0, sizes.length + 2]);
  });
}

inBothModes(
  "A message with no room for an id is neither repeated nor taken for its twin",
  async (mode) => {
    await using hub = await startHub({ config: "max_payload: 8192" });
    await hub.addStream();
    await using _unpack = await mode.startHubSide(hub);
    await using site = await startSite(hub, { forward: mode.forward });
    const twin = "x".repeat(8192);
    await site.publish([twin]);
    await site.drained();
    // The second is cut on its way up.
    site.proxy.cutAfter("up", 4000);
    await site.publish([twin]);
    await site.drained();
    assertEquals([await hub.count(), site.proxy.cuts], [2, 1]);
    // The third is stored, and its answer is lost.
    site.proxy.limitRate(100_000);
    const before = site.proxy.bytes.up;
    await site.publish([twin]);
    await until(() => site.proxy.bytes.up > before + 2000);
    await loseAcknowledgements(hub, site.proxy, () => {});
    await site.stop();
    site.proxy.restore();
    await site.start();
    await site.drained();
    assertEquals(await hub.texts(), [twin, twin, twin]);
  },
);

/** It hangs up on a leaf that has not answered for about a second. */
const IMPATIENT = { config: `ping_interval: "300ms"\nping_max: 2` };

inBothModes("A message that outlasts the hub's pings is set aside, and says why", async (mode) => {
  await using hub = await startHub(IMPATIENT);
  await hub.addStream();
  await using _unpack = await mode.startHubSide(hub);
  await using site = await startSite(hub, { forward: mode.forward });
  await site.goOffline();
  await site.publish(["first", "second", randomBytes(600_000), "third"]);
  site.proxy.restore();
  site.proxy.limitRate(800_000);
  await site.drained();
  await mode.settled(hub);
  assertEquals([await hub.texts(), site.stats().setAside], [["first", "second", "third"], 1]);
  assertStringIncludes(site.lines.find((line) => line.includes("Set aside")), "ping_interval");
});

natsTest("A stored batch that outlasts the hub's pings goes in pieces", async () => {
  await using hub = await startHub(IMPATIENT);
  await hub.addStream();
  await using _unpack = await PACKED.startHubSide(hub);
  await using site = await startSite(hub, { forward: PACKED.forward });
  await site.goOffline();
  const texts = Array.from({ length: 60 }, () => randomBytes(1500).toString("base64"));
  await site.client.withBatch((batch) => {
    for (const text of texts) batch.publish("sensor.b", text);
  }, { compression: "zstd", durable: true });
  site.proxy.restore();
  site.proxy.limitRate(160_000);
  await site.drained();
  await PACKED.settled(hub);
  assertEquals([await hub.texts(), site.stats().setAside], [texts, 0]);
  assertEquals(site.lines.some((line) => line.includes("Stale Connection")), true);
});

natsTest("A large message on a link that merely keeps failing is not set aside", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using site = await startSite(hub);
  await site.drained();
  site.proxy.limitRate(800_000);
  site.proxy.cutAfter("up", 20_000);
  await site.publish([randomBytes(200_000)]);
  for (let cuts = 1; cuts <= 5; cuts++) {
    await until(() => site.proxy.cuts === cuts);
    site.proxy.cutAfter("up", 20_000);
  }
  site.proxy.restore();
  await site.drained();
  assertEquals([await sizesAt(hub), site.stats().setAside], [[200_000], 0]);
});
