// After each fault, the hub's stream holds every record once, in order.
import { hash } from "node:crypto";
import { connect } from "../../../../mod.ts";
import { assert, assertEquals } from "../../../support/assert.ts";
import { FaultProxy } from "../../../support/fault_proxy.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { serve, tempDir } from "../../../support/processes.ts";
import { until } from "../../../support/wait.ts";
import { startHub } from "./hub.ts";
import { inBothModes, PACKED, PLAIN } from "./modes.ts";
import { loseAcknowledgements, noisyReadings, publishAll, readings, startSite } from "./site.ts";

natsTest("Cuts in mid-frame, either way, lose and repeat nothing", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using site = await startSite(hub);
  const cuts = [["up", 37], ["down", 11], ["up", 9001], ["down", 4003], ["up", 20_011]];
  for (const [i, [direction, bytes]] of cuts.entries()) {
    await site.drained();
    site.proxy.cutAfter(direction, bytes);
    await site.publish(readings(300 * i, 300 * (i + 1)));
    await until(() => site.proxy.cuts === i + 1);
  }
  await site.drained();
  assertEquals(await hub.texts(), readings(0, 300 * cuts.length));
});

natsTest("Lost acknowledgements outlast the duplicate window, beside another relay", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using site = await startSite(hub);
  await using other = await startSite(hub, { name: "other" });
  for (const from of [0, 200]) {
    await site.publish(readings(from, from + 100));
    await site.drained();
    await loseAcknowledgements(
      hub,
      site.proxy,
      () => site.publish(readings(from + 100, from + 200)),
    );
    // The same subjects and offsets, which the read-back must not take for its own.
    await other.publish(readings(from, from + 200).map((text) => `other ${text}`));
    await other.drained();
    site.proxy.restore();
  }
  await site.drained();
  const texts = await hub.texts();
  assertEquals(texts.filter((text) => !text.startsWith("other")), readings(0, 400));
  assertEquals([texts.length, site.stats().forwarded, site.stats().unverified], [800, 400, 0]);
});

natsTest("A stream that was purged of the evidence is reported", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using site = await startSite(hub);
  await site.publish(["first"]);
  await site.drained();
  await loseAcknowledgements(hub, site.proxy, () => site.publish(["second"]));
  await hub.jsm.streams.purge("S");
  site.proxy.restore();
  await site.drained();
  assertEquals([await hub.texts(), site.stats().unverified], [["second"], 1]);
  assert(site.lines.some((line) => line.includes("may be repeats")));
});

inBothModes("A black hole loses and repeats nothing", async (mode) => {
  await using hub = await startHub();
  await hub.addStream();
  await using _unpack = await mode.startHubSide(hub);
  await using site = await startSite(hub, { forward: mode.forward, uplink: { timeout: "1s" } });
  await site.publish(readings(0, 100));
  await site.drained();
  site.proxy.blackHole();
  await site.publish(readings(100, 300));
  await site.reaches("offline");
  assert(site.proxy.dropped.up > 0);
  site.proxy.restore();
  await site.drained();
  await mode.settled(hub);
  assertEquals(await hub.texts(), readings(0, 300));
});

inBothModes("At 50 kbit/s nothing is sent twice, and live traffic overtakes", async (mode) => {
  await using hub = await startHub();
  await hub.addStream();
  await using _unpack = await mode.startHubSide(hub);
  // A plain subscriber also sees the repeats that a stream drops.
  const crossed = [];
  const callback = (_, { subject, data }) =>
    void crossed.push(subject === "alarm" ? subject : hash("sha256", data));
  for (const subject of [mode.crossesOn, "alarm"]) hub.nc.subscribe(subject, { callback });
  await hub.nc.flush();
  // The large one takes longer to cross than the hub is given to answer, even compressed.
  await using site = await startSite(hub, { forward: { ...mode.forward, ackTimeout: "1s" } });
  await site.drained();
  const all = [...noisyReadings(0, 50), noisyReadings(0, 400).join(), ...noisyReadings(50, 70)];
  site.proxy.limitRate(50_000);
  const before = site.proxy.bytes.up;
  await site.publish(all);
  await until(() => site.proxy.bytes.up > before + 2000);
  site.client.publish("alarm", "now");
  await site.drained();
  await mode.settled(hub);

  assertEquals(await hub.texts(), all);
  assertEquals(crossed, [...new Set(crossed)]);
  assert(crossed.slice(0, -1).includes("alarm"), `The alarm must overtake: ${crossed}`);
  assertEquals(site.relay.stats().uplink.connects, 1);
});

inBothModes("SIGKILL of the relay loses and repeats nothing", async (mode) => {
  await using hub = await startHub();
  await hub.addStream();
  await using _unpack = await mode.startHubSide(hub);
  await using dir = await tempDir();
  await using proxy = new FaultProxy(hub.leafPort);
  const config = `${dir.path}/skerry.json`, all = noisyReadings(0, 2000);
  const logs = { data: { subjects: ["sensor.>"], forward: mode.forward } };
  await Deno.writeTextFile(config, JSON.stringify({ logs }));
  const uplink = `nats-leaf://127.0.0.1:${proxy.port}`;
  const args = ["--name", "shop", "--data", dir.path, "--uplink", uplink, "--config", config];
  const holds = (count) => until(async () => await hub.count() >= count);
  {
    await using relay = await serve(args);
    await using client = await connect(relay.url, { reconnect: false });
    await publishAll(client, all.slice(0, 100));
    await holds(100);
    // A round trip brings the last acknowledgement home. Without it no more would be sent.
    await client.request("$JS.API.INFO", "");
    await loseAcknowledgements(hub, proxy, () => publishAll(client, all.slice(100)));
    await client.close();
    await relay.stop("SIGKILL");
  }
  for (const count of [500, 1200]) {
    proxy.restore();
    proxy.limitRate(mode.bitsPerSecond);
    await using relay = await serve(args);
    await holds(count);
    await relay.stop("SIGKILL");
    proxy.outage();
    await mode.settled(hub);
    await hub.outlastDuplicateWindow();
  }
  proxy.restore();
  await using relay = await serve(args);
  await using client = await connect(relay.url);
  await client.append("sensor.end", "end");
  await until(() => hub.jsm.streams.getMessage("S", { last_by_subj: "sensor.end" }));
  assertEquals(await hub.texts(), [...all, "end"]);
});

natsTest("SIGKILL of the hub loses and repeats nothing", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using site = await startSite(hub);
  site.proxy.limitRate(4e6);
  await site.publish(readings(0, 2000));
  for (const count of [300, 1000]) {
    await until(() => site.stats().forwarded >= count);
    await hub.nodes[0].kill();
    await hub.nodes[0].start();
  }
  await site.drained();
  assertEquals(await hub.texts(), readings(0, 2000));
  assertEquals(site.stats().unverified, 0);
});

for (const [mode, stream] of [[PLAIN, "S"], [PACKED, "S"], [PACKED, "SKERRY_PACKED"]]) {
  natsTest(`SIGKILL of ${stream}'s leader loses and repeats nothing (${mode.name})`, async () => {
    await using hub = await startHub({ size: 3 });
    await hub.addStream();
    await using toHub = new FaultProxy(hub.nodes[0].port);
    await using _unpack = await mode.startHubSide(hub, `nats://127.0.0.1:${toHub.port}`);
    const name = await until(async () => (await hub.info(stream)).cluster.leader);
    const leader = hub.nodes.find((node) => node.name === name);
    // On a follower the connections stay up, and silence is the only sign.
    const follower = hub.nodes.find((node) => node !== leader);
    toHub.targetPort = follower.port;
    toHub.cut();
    toHub.limitRate(PLAIN.bitsPerSecond);
    await using site = await startSite(follower, { forward: mode.forward });
    site.proxy.limitRate(mode.bitsPerSecond);
    const all = noisyReadings(0, 1500);
    await site.publish(all);
    await until(async () => (stream === "S" ? await hub.count() : site.stats().forwarded) >= 400);
    await leader.kill();
    await site.drained();
    await mode.settled(hub);
    assertEquals(await hub.texts(), all);
    assertEquals([site.relay.stats().uplink.connects, site.stats().unverified], [1, 0]);
  });
}
