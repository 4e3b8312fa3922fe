// What may remove the messages of a log that the hub has yet to confirm.
import { assert, assertEquals } from "../../../support/assert.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { until } from "../../../support/wait.ts";
import { startHub } from "./hub.ts";
import { inBothModes } from "./modes.ts";
import { readings, startSite } from "./site.ts";

inBothModes("Compaction leaves alone what the hub is owed", async (mode) => {
  await using hub = await startHub();
  await hub.addStream();
  await using _unpack = await mode.startHubSide(hub);
  const log = { compact: true, segmentBytes: 4096 };
  await using site = await startSite(hub, { forward: mode.forward, log });
  await site.goOffline();
  const texts = readings(0, 8000);
  for (let at = 0; at < texts.length; at += 500) await site.publish(texts.slice(at, at + 500));
  site.proxy.restore();
  await site.drained();
  await mode.settled(hub);
  assertEquals(await hub.texts(), texts);
  assert(site.lines.some((line) => line.includes("is not compacted")));
});

const replayed = (site) => Array.fromAsync(site.client.log("data").replay(), (each) => each.text());
const logOf = (site) => site.relay.stats().logs.data;

inBothModes("A log that keeps serves local readers, and sends nothing twice", async (mode) => {
  await using hub = await startHub();
  await hub.addStream();
  await using _unpack = await mode.startHubSide(hub);
  await using site = await startSite(hub, { forward: { ...mode.forward, keep: true } });
  await site.publish(readings(0, 100));
  await site.drained();
  await site.goOffline();
  await site.publish(readings(100, 130));
  await site.stop();
  await site.start();
  assertEquals([site.stats().backlogMessages, logOf(site).messages], [30, 130]);
  await hub.outlastDuplicateWindow();
  site.proxy.restore();
  await site.drained();
  await mode.settled(hub);
  assertEquals([await hub.texts(), await replayed(site)], [readings(0, 130), readings(0, 130)]);
  assertEquals([site.stats().backlogBytes, site.stats().oldestAgeMs], [0, 0]);
});

natsTest("What is kept makes room, also after a restart, and what is owed does not", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using site = await startSite(hub, { forward: { keep: true }, log: { maxBytes: 16_384 } });
  for (let at = 0; at < 1000; at += 50) {
    await site.publish(readings(at, at + 50));
    await site.drained();
  }
  await until(() => logOf(site).bytes <= 16_384);
  assert(logOf(site).bytes > 12_000, `only ${logOf(site).bytes} bytes were kept`);
  await site.goOffline();
  await site.stop();
  await site.start();
  let end = 1000;
  const append = () => site.client.append("sensor.a", `reading ${end}`).catch(({ code }) => code);
  while (end < 2000 && await append() !== "log_full") end++;
  // Each record takes 54 bytes.
  assertEquals(end - 1000, Math.floor(16_384 / 54));
  assertEquals((await replayed(site)).slice(1000 - end), readings(1000, end));
  site.proxy.restore();
  await site.drained();
  assertEquals([await hub.texts(), site.stats().dropped], [readings(0, end), 0]);
});

natsTest("Only what the hub has not confirmed counts as lost to maxAge", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using site = await startSite(hub, { forward: { keep: true }, log: { maxAge: "2s" } });
  await site.publish(readings(0, 20));
  await site.drained();
  await site.goOffline();
  await site.publish(readings(20, 25));
  await until(() => logOf(site).messages === 0);
  assertEquals(site.stats().dropped, 5);
});
