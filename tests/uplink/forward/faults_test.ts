// After each fault, the hub's stream holds every record once, in order.
import { connect } from "../../../mod.ts";
import { assert, assertEquals } from "../../support/assert.ts";
import { FaultProxy } from "../../support/fault_proxy.ts";
import { natsTest } from "../../support/nats_server.ts";
import { serve, tempDir } from "../../support/processes.ts";
import { until } from "../../support/wait.ts";
import { startHub } from "./hub.ts";
import { publishAll, readings, startSite } from "./site.ts";

/** Has the hub store messages whose acknowledgements never arrive, and then forget their ids. */
async function loseAcknowledgements(hub, proxy, publish) {
  const before = await hub.count();
  proxy.drop("down");
  await publish();
  await until(async () => await hub.count() > before);
  proxy.outage();
  await hub.outlastDuplicateWindow();
}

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

natsTest("A black hole loses and repeats nothing", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using site = await startSite(hub, { uplink: { timeout: "1s" } });
  await site.publish(readings(0, 100));
  await site.drained();
  site.proxy.blackHole();
  await site.publish(readings(100, 300));
  await site.reaches("offline");
  assert(site.proxy.dropped.up > 0);
  site.proxy.restore();
  await site.drained();
  assertEquals(await hub.texts(), readings(0, 300));
});

natsTest("At 50 kbit/s nothing is sent twice, and live traffic overtakes the backlog", async () => {
  await using hub = await startHub();
  await hub.addStream();
  const order = [];
  hub.nc.subscribe(">", { callback: (_, { subject }) => void order.push(subject) });
  await hub.nc.flush();
  // The large one takes longer to cross than the hub is given to answer.
  await using site = await startSite(hub, { forward: { ackTimeout: "1s" } });
  await site.drained();
  const all = [...readings(0, 50), "x".repeat(10_000), ...readings(50, 70)];
  site.proxy.limitRate(50_000);
  await site.publish(all);
  await until(() => site.stats().forwarded > 0);
  site.client.publish("alarm", "now");
  await site.drained();

  assertEquals(await hub.texts(), all);
  const crossed = order.filter((subject) => /^(sensor|alarm)/.test(subject));
  assertEquals([crossed.length, crossed.at(-1)], [all.length + 1, "sensor.last"]);
  assertEquals(site.relay.stats().uplink.connects, 1);
});

natsTest("SIGKILL of the relay loses and repeats nothing", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using dir = await tempDir();
  await using proxy = new FaultProxy(hub.leafPort);
  const uplink = `nats-leaf://127.0.0.1:${proxy.port}`;
  const args = ["--name", "shop", "--data", dir.path, "--uplink", uplink, "--forward", "sensor.>"];
  const holds = (count) => until(async () => await hub.count() >= count);
  {
    await using relay = await serve(args);
    await using client = await connect(relay.url, { reconnect: false });
    await publishAll(client, readings(0, 100));
    await holds(100);
    await loseAcknowledgements(hub, proxy, () => publishAll(client, readings(100, 2000)));
    await client.close();
  }
  for (const count of [500, 1200]) {
    proxy.restore();
    proxy.limitRate(4e6);
    await using relay = await serve(args);
    await holds(count);
    await relay.stop("SIGKILL");
    proxy.outage();
    await hub.outlastDuplicateWindow();
  }
  proxy.restore();
  await using relay = await serve(args);
  await using client = await connect(relay.url);
  await client.append("sensor.end", "end");
  await until(() => hub.jsm.streams.getMessage("S", { last_by_subj: "sensor.end" }));
  assertEquals(await hub.texts(), [...readings(0, 2000), "end"]);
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

natsTest("SIGKILL of the stream's leader loses and repeats nothing", async () => {
  await using hub = await startHub({ size: 3 });
  await hub.addStream();
  const name = await until(async () => (await hub.info()).cluster.leader);
  const leader = hub.nodes.find((node) => node.name === name);
  // On a follower the link stays up, and silence is the only sign.
  await using site = await startSite(hub.nodes.find((node) => node !== leader));
  site.proxy.limitRate(4e6);
  await site.publish(readings(0, 1500));
  await until(() => site.stats().forwarded >= 400);
  await leader.kill();
  await site.drained();
  assertEquals(await hub.texts(), readings(0, 1500));
  assertEquals([site.relay.stats().uplink.connects, site.stats().unverified], [1, 0]);
});
