// Forwarding from sites that have a prefix, and the hub's permissions that confine them to it.
import { Buffer } from "node:buffer";
import { inspectEnvelope } from "../../../../src/core/message/batch/format.ts";
import { Packer } from "../../../../src/core/message/batch/packer.ts";
import { assert, assertEquals, assertStringIncludes } from "../../../support/assert.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { until } from "../../../support/wait.ts";
import { startHub } from "./hub.ts";
import { inBothModes } from "./modes.ts";
import { keepParcels } from "./parcels.ts";
import { loseAcknowledgements, readings, startSite } from "./site.ts";

const ALL_SITES = { subjects: ["site.*.sensor.>", "sensor.all", "clock"] };
const stored = async (hub, stream?) =>
  (await hub.messages(stream)).map((each) => `${each.subject} ${each.string()}`);

inBothModes("Each site's log arrives once under its prefix", async (mode) => {
  await using hub = await startHub();
  await hub.addStream(ALL_SITES);
  await using _unpack = await mode.startHubSide(hub);
  const start = (name) =>
    startSite(hub, {
      name,
      forward: mode.forward,
      uplink: { prefix: `site.${name}`, shared: ["sensor.all"], deny: ["sensor.secret"] },
    });
  await using a = await start("a");
  await using b = await start("b");
  const heard = [], batched = readings(0, 100);
  a.client.subscribe("sensor.>", (message) => heard.push(message.text()));
  await b.client.append("sensor.t", "b");
  await b.drained();
  await mode.settled(hub);
  for (const subject of ["all", "secret"]) await a.client.append(`sensor.${subject}`, subject);
  await a.client.withBatch((batch) => {
    for (const text of batched) batch.publish("sensor.é", text);
  }, { compression: "zstd", durable: true });
  await a.drained();
  await mode.settled(hub);
  await loseAcknowledgements(hub, a.proxy, () => a.client.append("sensor.t", "doubted"));
  a.proxy.restore();
  await a.drained();
  await mode.settled(hub);
  assertEquals(await stored(hub), [
    "site.b.sensor.t b",
    "sensor.all all",
    ...batched.map((text) => `site.a.sensor.é ${text}`),
    "site.a.sensor.t doubted",
  ]);
  await hub.js.publish("site.a.sensor.t", "hub");
  await until(() => heard.includes("hub"));
  assertEquals([heard, a.stats().withheld], [["all", "secret", ...batched, "doubted", "hub"], 1]);
});

natsTest("The advice names the hub's subjects, and a new stream ends the wait", async () => {
  await using hub = await startHub();
  await hub.addStream({ name: "BARE", subjects: ["sensor.>"] });
  await using site = await startSite(hub, { uplink: { prefix: "site.a" } });
  await site.client.append("sensor.t", "1");
  await site.reaches("waiting");
  assertStringIncludes(site.stats().problem, "takes site.a.sensor.t.");
  assertStringIncludes(site.stats().problem, "--subjects 'site.a.sensor.>'");
  await hub.addStream({ subjects: ["site.*.sensor.>"] });
  await site.drained();
  assertEquals([await stored(hub), await hub.count("BARE")], [["site.a.sensor.t 1"], 0]);
});

natsTest("A stored envelope gets the prefix without being opened", async () => {
  await using hub = await startHub();
  await keepParcels(hub);
  const options = { forward: { packed: true }, uplink: { prefix: "site.a" } };
  await using site = await startSite(hub, options);
  const packer = new Packer();
  await site.client.withBatch((batch) => {
    for (const text of readings(0, 200)) batch.publish("sensor.b", text);
  }, { compression: "gzip", durable: true });
  for (const text of readings(0, 200)) packer.add("site.a.sensor.b", text);
  await site.drained();
  const [parcel] = await hub.messages("SKERRY_PACKED"), envelope = packer.pack("gzip");
  // The relay itself packs only with zstd.
  assertEquals(inspectEnvelope(envelope).codec, "gzip");
  assert(Buffer.from(parcel.data).includes(envelope));
});
