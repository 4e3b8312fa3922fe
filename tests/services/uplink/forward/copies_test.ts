// A data directory that is restored from a backup, or cloned.
import { cpSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { assert, assertEquals } from "../../../support/assert.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { tempDir } from "../../../support/processes.ts";
import { until } from "../../../support/wait.ts";
import { startHub } from "./hub.ts";
import { inBothModes, PACKED } from "./modes.ts";
import { readings, startSite, startUnpack } from "./site.ts";

/** Stops the site, and copies its directory to `path`. */
async function backUp(site, path) {
  await site.stop();
  cpSync(site.dir, path, { recursive: true });
}

/** Starts the site on a copy of `path`. */
async function restore(site, path, options) {
  await site.stop();
  rmSync(site.dir, { recursive: true });
  cpSync(path, site.dir, { recursive: true });
  await site.start(options);
}

async function deliver(hub, site, mode, texts) {
  await site.publish(texts);
  await site.drained();
  await mode.settled(hub);
}

inBothModes("What is published after a restore arrives", async (mode) => {
  await using hub = await startHub();
  await hub.addStream({ duplicate_window: 120e9 });
  await using _unpack = await mode.startHubSide(hub);
  await using site = await startSite(hub, { forward: mode.forward });
  await using backup = await tempDir();
  await deliver(hub, site, mode, readings(0, 100));
  // The relay goes on running, as it does under a nightly backup.
  await until(() => site.stats().backlogBytes === 0);
  cpSync(site.dir, backup.path, { recursive: true });
  await deliver(hub, site, mode, readings(100, 1000));
  for (const from of [1000, 1400]) {
    await restore(site, backup.path);
    await deliver(hub, site, mode, readings(from, from + 400));
  }
  assertEquals(await hub.texts(), readings(0, 1800));
});

for (const before of [0, 50]) {
  const when = before ? "in an outage" : "before any link";
  inBothModes(`A backlog that was copied ${when} arrives once after a restore`, async (mode) => {
    await using hub = await startHub();
    await hub.addStream({ subjects: ["sensor.d0", "sensor.d1", "clock"] });
    await hub.addStream({
      name: "T",
      subjects: ["sensor.d2", "sensor.d3", "sensor.d4", "sensor.last"],
    });
    await using _unpack = await mode.startHubSide(hub);
    await using site = await startSite(hub, { forward: mode.forward });
    await using backup = await tempDir();
    if (before) await deliver(hub, site, mode, readings(0, before));
    await site.goOffline();
    await site.publish(readings(before, 200));
    await site.stop();
    await site.start();
    await site.publish(readings(200, 500));
    await backUp(site, backup.path);
    site.proxy.restore();
    await site.start();
    await deliver(hub, site, mode, readings(500, 900));
    await hub.outlastDuplicateWindow();
    await restore(site, backup.path);
    await deliver(hub, site, mode, readings(900, 1300));
    const texts = [...await hub.texts(), ...await hub.texts("T")];
    assertEquals(texts.sort(), readings(0, 1300).sort());
    assertEquals(site.stats().unverified, 0);
  });
}

inBothModes("A clone sends the part of the backlog that its original has not", async (mode) => {
  await using hub = await startHub();
  await hub.addStream({ max_msgs: 120, discard: "new" });
  await using _unpack = await mode.startHubSide(hub);
  const forward = { ...mode.forward, maxInFlight: 1 };
  await using site = await startSite(hub, { forward });
  await using clone = await startSite(hub, { forward, name: "kiosk" });
  await using card = await tempDir();
  await site.goOffline();
  await site.publish(readings(0, 300));
  await backUp(site, card.path);
  site.proxy.restore();
  await site.start();
  await until(async () => await hub.count() === 120);
  await site.goOffline();
  await hub.jsm.streams.update("S", { max_msgs: -1 });
  await hub.outlastDuplicateWindow();

  await restore(clone, card.path);
  await deliver(hub, clone, mode, readings(300, 400));
  await hub.outlastDuplicateWindow();
  site.proxy.restore();
  const heard = [];
  await until(() => clone.relay.stats().uplink.state === "up");
  clone.client.subscribe("sensor.>", (message) => heard.push(message.text()));
  await clone.client.request("$JS.API.INFO", "");
  await deliver(hub, site, mode, readings(400, 500));
  assertEquals(await hub.texts(), readings(0, 500));
  await until(() => heard.includes("reading 499"), "the clone to hear its original");
});

natsTest("A restart with a backlog reads little back, and reports no doubt", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using site = await startSite(hub);
  await site.publish(readings(0, 2000));
  await site.drained();
  // A link that comes and goes with nothing to send must not cost the place in the stream.
  await site.goOffline();
  site.proxy.restore();
  await site.drained();
  await site.goOffline();
  await site.publish(readings(2000, 2100));
  await site.stop();
  let reads = 0;
  hub.nc.subscribe("$JS.API.STREAM.MSG.GET.S", { callback: () => void reads++ });
  await hub.nc.flush();
  site.proxy.restore();
  await site.start();
  await site.drained();
  await hub.nc.flush();
  assert(reads < 20, `It read ${reads} times`);
  assertEquals([await hub.texts(), site.stats().unverified], [readings(0, 2100), 0]);
});

natsTest("A backlog from before epochs goes under the log's own", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using site = await startSite(hub);
  await site.goOffline();
  await site.publish(["old"]);
  await site.stop();
  const note = readdirSync(site.dir, { recursive: true }).find((each) =>
    /epochs\.note$/.test(each)
  );
  rmSync(`${site.dir}/${note}`);
  const state = readFileSync(`${site.dir}/${note}`.replace("epochs.note", "state"), "latin1");
  const [, epoch] = /"epoch":"(\w{16})"/.exec(state);
  site.proxy.restore();
  await site.start();
  await site.publish(["new"]);
  await site.drained();
  const ids = (await hub.messages()).map(({ header }) => header.get("Nats-Msg-Id"));
  assertEquals(ids.map((id) => id.startsWith(`shop:${epoch}:`)), [true, false]);
});

natsTest("A renamed relay's parcels do not pass those of its old name", async () => {
  await using hub = await startHub();
  await hub.addStream({ max_msgs: 5, discard: "new" });
  await using _unpack = await PACKED.startHubSide(hub);
  await using site = await startSite(hub, { forward: PACKED.forward });
  await site.publish(readings(0, 10));
  await site.drained();
  await until(async () => await hub.count() === 5);
  await site.stop();
  // The old name's lane now rests between its tries for longer than a start takes.
  await new Promise((resolve) => setTimeout(resolve, 3000));
  await hub.jsm.streams.update("S", { max_msgs: -1 });
  await site.start({ forward: PACKED.forward, name: "kiosk" });
  await deliver(hub, site, PACKED, readings(10, 20));
  assertEquals(await hub.texts(), readings(0, 20));
});

natsTest("A renamed relay whose login is confined to its name sends its old parcels", async () => {
  const users = `[{ user: app, password: p },
    { user: edge, password: p, permissions: { publish: { deny: ["$SKERRY.PACKED.shop.*"] } } }]`;
  await using hub = await startHub({
    config: `accounts { APP { jetstream: enabled, users: ${users} } }`,
    login: { user: "app", pass: "p" },
  });
  await hub.addStream();
  await using _unpack = await startUnpack({ url: hub.url.replace("//", "//app:p@") });
  const options = { forward: PACKED.forward, uplink: { user: "edge", password: "p" } };
  await using site = await startSite(hub, options);
  await site.publish(readings(0, 10));
  await site.stop();
  await site.start({ ...options, name: "kiosk" });
  await deliver(hub, site, PACKED, readings(10, 20));
  assertEquals(await hub.texts(), readings(0, 20));
});
