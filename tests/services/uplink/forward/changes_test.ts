// With `changesOnly`, the hub's stream holds just what a simple model says, whatever goes wrong.
import { connect } from "../../../../mod.ts";
import { assert, assertEquals } from "../../../support/assert.ts";
import { FaultProxy } from "../../../support/fault_proxy.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { serve, tempDir } from "../../../support/processes.ts";
import { until } from "../../../support/wait.ts";
import { startHub } from "./hub.ts";
import { inBothModes } from "./modes.ts";
import { loseAcknowledgements, startSite } from "./site.ts";

const RULE = { field: "t", by: 0.5 };

/** Seven sensors that wander in tenths. Each body has its serial, so a wrong choice shows. */
class Model {
  expected = [];
  count = 0;
  #seed = 1;
  #tenths = new Array(7).fill(200);
  #sent = [];

  #random(below) {
    return (this.#seed = this.#seed * 48271 % 2147483647) % below;
  }

  #next() {
    const i = this.#random(7), tenths = this.#tenths[i] += this.#random(7) - 3;
    const isReadable = this.#random(50) > 0;
    const body = JSON.stringify({ n: this.count++, t: isReadable ? tenths / 10 : "error" });
    if (!isReadable || !(Math.abs(tenths - this.#sent[i]) < 5)) {
      this.expected.push(body);
      this.#sent[i] = isReadable ? tenths : undefined;
    }
    return [`sensor.d${i}`, body];
  }

  /** A third go in a compressed batch. Resolves once all are on disk. */
  async publish(client, count) {
    await client.withBatch((batch) => {
      for (let i = 0; i < count / 3; i++) batch.publish(...this.#next());
    }, { compression: "zstd" });
    for (let i = 1; i < 2 * count / 3; i++) client.publish(...this.#next());
    await client.append(...this.#next());
  }
}

async function append(site, subject, ...bodies) {
  for (const body of bodies) await site.client.append(`sensor.${subject}`, body);
  await site.drained();
}

inBothModes("Only changes arrive, across cuts, lost answers and restarts", async (mode) => {
  await using hub = await startHub();
  await hub.addStream({ subjects: ["site.*.sensor.>", "clock"] });
  await using _unpack = await mode.startHubSide(hub);
  const forward = { ...mode.forward, changesOnly: RULE }, model = new Model();
  await using site = await startSite(hub, { forward, uplink: { prefix: "site.shop" } });
  for (const [i, cut] of [["up", 37], ["down", 11], ["up", 1501], ["down", 60]].entries()) {
    await site.drained();
    site.proxy.cutAfter(...cut);
    await model.publish(site.client, 900);
    await until(() => site.proxy.cuts === i + 1);
  }
  await site.drained();
  const { forwarded, unchanged } = site.stats(), { length } = model.expected;
  assertEquals([forwarded, unchanged], [length, model.count - length]);
  assert(unchanged > forwarded);

  for (const restarts of [false, true, true]) {
    await model.publish(site.client, 300);
    await site.drained();
    await mode.settled(hub);
    await loseAcknowledgements(hub, site.proxy, () => model.publish(site.client, 300));
    if (restarts) await site.stop().then(() => site.start());
    await model.publish(site.client, 300);
    site.proxy.restore();
  }
  await site.drained();
  await mode.settled(hub);
  assertEquals([await hub.texts(), site.stats().unverified], [model.expected, 0]);
});

for (const keep of [false, true]) {
  inBothModes(`SIGKILL neither loses a change nor adds one, with keep ${keep}`, async (mode) => {
    await using hub = await startHub();
    await hub.addStream();
    await using _unpack = await mode.startHubSide(hub);
    await using dir = await tempDir();
    await using proxy = new FaultProxy(hub.leafPort);
    const config = `${dir.path}/skerry.json`, model = new Model();
    const forward = { ...mode.forward, keep, changesOnly: RULE };
    const logs = { data: { subjects: ["sensor.>"], forward } };
    await Deno.writeTextFile(config, JSON.stringify({ logs }));
    const uplink = `nats-leaf://127.0.0.1:${proxy.port}`;
    const args = ["--name", "shop", "--data", dir.path, "--uplink", uplink, "--config", config];
    const holds = (count) => until(async () => await hub.count() >= count);
    let probes = 0;
    const caughtUp = () => holds(model.expected.length + probes);
    const endings = [
      () => {},
      // So many that the checkpoint is saved on the way, and is ahead of the baselines.
      (client) => model.publish(client, 9000).then(caughtUp),
      async (client) => {
        await client.request("$JS.API.INFO", "");
        await loseAcknowledgements(hub, proxy, () => model.publish(client, 600));
        probes = await hub.count() - (await hub.texts()).length;
      },
      async (client) => {
        const before = await hub.count();
        proxy.limitRate(mode.bitsPerSecond / 4);
        await model.publish(client, 6000);
        await holds(before + 200);
      },
      () => {},
    ];
    for (const ending of endings) {
      proxy.restore();
      await using relay = await serve(args);
      await using client = await connect(relay.url, { reconnect: false });
      await model.publish(client, 300);
      await caughtUp();
      await ending(client);
      await client.close();
      await relay.stop("SIGKILL");
      proxy.outage();
      await mode.settled(hub);
      await hub.outlastDuplicateWindow();
      probes = await hub.count() - (await hub.texts()).length;
    }
    assertEquals(await hub.texts(), model.expected);
  });
}

natsTest(
  "What is held for the baselines is no backlog, and is freed once they are saved",
  async () => {
    await using hub = await startHub();
    await hub.addStream();
    await using site = await startSite(hub, { forward: { changesOnly: true } });
    await append(site, "a", "1", "1", "2");
    const { backlogBytes, oldestAgeMs, unchanged } = site.stats();
    const held = () => site.relay.stats().logs.data.messages;
    assertEquals([backlogBytes, oldestAgeMs, unchanged, held()], [0, 0, 1, 3]);
    await until(() => held() === 0);
  },
);

natsTest("What is held gives way in a small log, and is no loss", async () => {
  await using hub = await startHub();
  await hub.addStream();
  const options = { forward: { changesOnly: true }, log: { maxBytes: "16KiB" } };
  await using site = await startSite(hub, options);
  for (let i = 0; i < 60; i++) await append(site, "a", "x".repeat(1000));
  const { refused, dropped, unchanged } = site.stats();
  assertEquals([refused, dropped, unchanged, await hub.count()], [0, 0, 59, 1]);
});

natsTest("Baselines end with a new rule, a new prefix, or a time without the option", async () => {
  await using hub = await startHub();
  await hub.addStream({ subjects: ["sensor.>", "site.>"] });
  const by = (by, more) => ({ forward: { changesOnly: { by } }, ...more });
  await using site = await startSite(hub, by(1));
  const starts = [
    [by(1), 1],
    [by(1), 0],
    [by(2), 1],
    [{}, 2],
    [by(2), 1],
    [by(2, { uplink: { prefix: "site" } }), 1],
  ];
  for (const [options, sent] of starts) {
    await site.stop();
    await site.start(options);
    await append(site, "a", "5", "5");
    assertEquals(site.stats().forwarded, sent, JSON.stringify(options));
  }
});

natsTest("A change that the log has dropped unsent does not hide the next reading", async () => {
  await using hub = await startHub();
  await hub.addStream();
  const log = { maxBytes: "16KiB", whenFull: "drop" };
  await using site = await startSite(hub, { forward: { changesOnly: true }, log });
  await append(site, "a", "1");
  await loseAcknowledgements(hub, site.proxy, () => site.client.append("sensor.a", "2"));
  for (let i = 0; i < 40; i++) await site.client.append("sensor.b", "x".repeat(1000));
  await until(() => site.stats().dropped > 0);
  site.proxy.restore();
  await append(site, "a", "1", "1");
  assertEquals((await hub.texts()).filter(({ length }) => length === 1), ["1", "2", "1"]);
});

natsTest("A reading that was set aside is no baseline", async () => {
  await using hub = await startHub();
  await hub.addStream({ max_msg_size: 1000 });
  await using site = await startSite(hub, { forward: { changesOnly: RULE } });
  await append(site, "a", '{"t":1}');
  await append(site, "a", '{"t":2}'.padEnd(2000));
  await append(site, "a", '{"t":2}', '{"t":2}');
  assertEquals([await hub.texts(), site.stats().setAside], [['{"t":1}', '{"t":2}'], 1]);
});

natsTest("atLeastEvery goes by arrival, so a backlog keeps its heartbeats", async () => {
  await using hub = await startHub();
  await hub.addStream();
  const changesOnly = { field: "t", atLeastEvery: "100ms" };
  await using site = await startSite(hub, { forward: { changesOnly, keep: true } });
  await site.goOffline();
  let count = 0;
  await until(async () => {
    await site.client.append("sensor.a", '{"t":1}');
    return ++count > 10 && site.stats().oldestAgeMs > 500;
  });
  site.proxy.restore();
  await site.drained();
  const times = (await hub.messages()).map(({ header }) => Date.parse(header.get("Skerry-Time")));
  assert(times.length > 1 && times.length < count, `${times.length} of ${count}`);
  assert(times.slice(1).every((time, i) => time - times[i] >= 100), `${times}`);
  assertEquals(site.relay.stats().logs.data.messages, count);
});
