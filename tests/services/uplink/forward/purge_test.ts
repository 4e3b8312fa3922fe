// Purging a log whose messages the hub is owed.
import { connect } from "../../../../mod.ts";
import { MAX_PURGES, Purged } from "../../../../src/services/uplink/forward/purged.ts";
import { assert, assertEquals } from "../../../support/assert.ts";
import { FaultProxy } from "../../../support/fault_proxy.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { serve, skerry, tempDir } from "../../../support/processes.ts";
import { until } from "../../../support/wait.ts";
import { assertFails, pack } from "../../logs/helpers.ts";
import { startHub } from "./hub.ts";
import { inBothModes } from "./modes.ts";
import { loseAcknowledgements, noisyReadings, readings, startSite } from "./site.ts";

const purge = (site, options?) => site.client.log("data").purge(options);
const held = async (site) =>
  (await Array.fromAsync(site.client.log("data").replay())).map((record) => record.text());

inBothModes("What the hub has not confirmed is purged only by force, and counted", async (mode) => {
  await using hub = await startHub();
  await hub.addStream();
  await using _unpack = await mode.startHubSide(hub);
  await using site = await startSite(hub, { forward: { ...mode.forward, keep: true } });
  await site.publish(readings(0, 20));
  await site.drained();
  await site.goOffline();
  await site.publish(readings(20, 50));
  await assertFails(() => purge(site), "invalid_options", "not confirmed 30 ");
  await assertFails(() => purge(site, { subject: "sensor.last" }), "invalid_options", "offset 21");
  assertEquals(await held(site), readings(0, 50));
  assertEquals(await purge(site, { before: 11 }), { purged: 10, unconfirmed: 0 });
  assertEquals(await purge(site, { before: 31, force: true }), { purged: 20, unconfirmed: 10 });
  assertEquals([site.stats().dropped, site.stats().backlogMessages], [10, 20]);

  // One subject is in a batch with others, and in messages that come after the purge.
  const batch = pack([["sensor.a", "a"], ["sensor.last", "purged"], ["sensor.a", "b"]]);
  await site.client.publishBatch({ bytes: batch }, { durable: true });
  const bySubject = { subject: "sensor.last", force: true };
  assertEquals(await purge(site, bySubject), { purged: 2, unconfirmed: 2 });
  assertEquals(await purge(site, bySubject), { purged: 0, unconfirmed: 0 });
  await site.publish(["later"]);
  await site.stop();
  site.proxy.restore();
  await site.start();
  await site.drained();
  await mode.settled(hub);
  const rest = [...readings(30, 49), "a", "b", "later"];
  assertEquals(await hub.texts(), [...readings(0, 20), ...rest]);
  assertEquals(await held(site), rest);
});

inBothModes(
  "A purge amid sending repeats nothing, and loses no more than it says",
  async (mode) => {
    await using hub = await startHub();
    await hub.addStream();
    await using _unpack = await mode.startHubSide(hub);
    await using site = await startSite(hub, { forward: mode.forward });
    const texts = noisyReadings(0, 2000);
    site.proxy.limitRate(mode.bitsPerSecond);
    await site.publish(texts);
    await until(() => site.stats().forwarded > 50);
    const { unconfirmed } = await purge(site, { subject: "sensor.d0", force: true });
    assert(unconfirmed > 0);
    site.proxy.restore();
    await site.drained();
    await mode.settled(hub);
    const arrived = await hub.texts(), has = new Set(arrived);
    assertEquals(arrived, texts.filter((text, i) => i % 5 !== 0 || has.has(text)));
    assert(arrived.length >= 2000 - unconfirmed && !has.has(texts[1995]));
  },
);

natsTest("A subject that holds a log up can be purged, also across SIGKILL", async () => {
  await using hub = await startHub();
  await hub.addStream({ subjects: ["sensor.good"] });
  await using proxy = new FaultProxy(hub.leafPort);
  await using dir = await tempDir();
  const uplink = `nats-leaf://127.0.0.1:${proxy.port}`;
  const args = ["--name", "shop", "--data", dir.path, "--forward", "sensor.>", "--uplink", uplink];
  {
    await using relay = await serve(args);
    await using client = await connect(relay.url);
    for (const [i, kind] of ["good", "bad", "good"].entries()) {
      await client.append(`sensor.${kind}`, `${i}`);
    }
    await relay.logged(/Forwarding is waiting/);
    const flags = [
      "purge",
      "forward",
      "--subject",
      "sensor.bad",
      "-s",
      relay.url,
      "--data",
      dir.path,
    ];
    await using refused = skerry(flags);
    assertEquals((await refused.status).code, 1);
    assert(refused.stderr.includes("Use --force"), refused.stderr);
    proxy.outage();
    await using forced = skerry([...flags, "--force"]);
    await forced.status;
    assertEquals(forced.stdout, "Purged 1 message, of which the hub had not confirmed 1\n");
  }
  proxy.restore();
  await using _relay = await serve(args);
  await until(async () => await hub.count() === 2);
  assertEquals(await hub.texts(), ["0", "2"]);
});

natsTest("Forwarding resumes at once when what held it up is purged", async () => {
  await using hub = await startHub();
  await hub.addStream({ subjects: ["sensor.good"] });
  await using site = await startSite(hub, { jetstream: true });
  for (const kind of ["bad", "good"]) await site.client.append(`sensor.${kind}`, kind);
  await site.reaches("waiting");
  // JetStream only hides them from the site, so the hub is still owed them.
  await site.client.request("$JS.API.STREAM.PURGE.data", "");
  assertEquals(await purge(site, { before: 2, force: true }), { purged: 1, unconfirmed: 1 });
  await site.drained();
  assertEquals(await hub.texts(), ["good"]);
});

for (const subject of [undefined, "sensor.a"]) {
  natsTest(`With changesOnly, no purge of ${subject ?? "all"} hides a change`, async () => {
    await using hub = await startHub();
    await hub.addStream();
    await using site = await startSite(hub, { forward: { changesOnly: true } });
    const deliver = async (text) => {
      await site.client.append("sensor.a", text);
      await site.drained();
    };
    await deliver("1");
    // The hub has the 2, though the relay never learns that.
    await loseAcknowledgements(hub, site.proxy, () => site.client.append("sensor.a", "2"));
    assertEquals((await purge(site, { subject, force: true })).unconfirmed, 1);
    site.proxy.restore();
    await deliver("1");
    await site.goOffline();
    await site.client.append("sensor.a", "3");
    await purge(site, { subject, force: true });
    await site.stop();
    site.proxy.restore();
    await site.start();
    await deliver("3");
    await deliver("3");
    assertEquals(await hub.texts(), ["1", "2", "1", "3"]);
  });
}

Deno.test("Purged subjects of version 1 are read and written as they were, up to a limit", async () => {
  const path = new URL("../../../golden/forward_purged_v1.json", import.meta.url);
  const golden = JSON.parse(Deno.readTextFileSync(path));
  let note = golden;
  const log = {
    lastOffset: 5000,
    loadNote: () => Promise.resolve(note),
    saveNote: (_, value) => Promise.resolve(note = value),
  };
  const purged = await Purged.load(log);
  const hidden = (each) => [120, 121, 3999, 4000].filter((at) => each.has(at, "sensor.test.a"));
  assertEquals([hidden(purged), purged.has(121, "sensor.a")], [[121, 3999], false]);
  for (let i = 1; i < MAX_PURGES; i++) await purged.add(`s.${i}`, 0, 100);
  await assertFails(() => purged.add("more", 0, 100), "buffer_full");
  await purged.add("more", 99, 200);
  assertEquals(note.purges, [...golden.purges, { filter: "more", after: 99, before: 200 }]);
  // New messages get the offsets that a log has lost, so no later start may hide those.
  await Purged.load({ ...log, lastOffset: 200 });
  assertEquals(hidden(await Purged.load(log)), [121]);
});
