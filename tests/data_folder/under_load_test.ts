// Backups of a relay that is writing, forwarding, deleting and compacting meanwhile.
import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import { Kvm } from "@nats-io/kv";
import { connect as connectStock } from "@nats-io/transport-node";
import { rmSync, writeFileSync } from "node:fs";
import { connect, startRelay } from "../../mod.ts";
import { startHub } from "../services/uplink/forward/hub.ts";
import { inBothModes } from "../services/uplink/forward/modes.ts";
import { readings, startSite } from "../services/uplink/forward/site.ts";
import { assert, assertEquals } from "../support/assert.ts";
import { natsTest } from "../support/nats_server.ts";
import { serve, skerry, tempDir } from "../support/processes.ts";
import { until } from "../support/wait.ts";
import { backUpNow, restoreNow } from "./helpers.ts";

const MAX_ROUNDS = 2000;

/** Calls `step` again and again while `work` runs. */
async function underLoad(step, work) {
  let isDone = false;
  const load = (async () => {
    for (let round = 0; !isDone && round < MAX_ROUNDS; round++) await step(round);
  })();
  try {
    await work();
  } finally {
    isDone = true;
    await load;
  }
}

/** A relay in a process of its own, so that it does not stand still while files are opened. */
async function serveWith(dir, options) {
  const config = `${dir.path}/relay.json`;
  writeFileSync(config, JSON.stringify({ hostname: "127.0.0.1", ...options }));
  return await serve(["--config", config]);
}

for (const more of [{}, { keep: true, changesOnly: true }]) {
  const what = more.keep ? " with keep and changesOnly" : "";
  inBothModes(
    `After a restore of a busy relay${what}, the hub has each reading once`,
    async (mode) => {
      await using hub = await startHub();
      await hub.addStream();
      await using _unpack = await mode.startHubSide(hub);
      await using dir = await tempDir();
      const log = {
        subjects: ["sensor.>"],
        maxBytes: "256KiB",
        forward: { ...mode.forward, ...more },
      };
      const options = {
        name: "shop",
        dataDir: `${dir.path}/data`,
        logs: { data: log },
        uplink: { urls: [`nats-leaf://127.0.0.1:${hub.leafPort}`] },
      };
      let count = 0;
      async function publish(client) {
        // The hub sets the pace, which keeps the log from filling.
        await until(async () => count - await hub.count() < 500);
        for (let i = 0; i < 10; i++) client.publish(`sensor.d${i}`, `reading ${count++}`);
        await client.withBatch((batch) => {
          for (let i = 0; i < 10; i++) batch.publish(`sensor.d${i}`, `reading ${count++}`);
        }, { compression: "zstd", durable: true });
      }
      const arrived = () => until(async () => await hub.count() >= count);
      {
        await using relay = await serveWith(dir, options);
        await using client = await connect(relay.url);
        await underLoad(() => publish(client), async () => {
          await until(() => count > 600);
          await using run = skerry(["backup", "--data", options.dataDir, `${dir.path}/0`]);
          assertEquals((await run.status).code, 0, run.stderr);
          await backUpNow(options.dataDir, `${dir.path}/1`);
          const then = count;
          await until(() => count > then + 200);
        });
        await arrived();
      }
      // Each copy gives new readings offsets that the hub has had from the original, and the other.
      for (const copy of [1, 0]) {
        await hub.outlastDuplicateWindow();
        rmSync(options.dataDir, { recursive: true });
        await restoreNow(options.dataDir, `${dir.path}/${copy}`);
        await using relay = await startRelay({ ...options, port: 0, logging: { write() {} } });
        await using client = await relay.connect();
        const { lastOffset, damaged } = relay.stats().logs.data;
        assert(lastOffset >= 600 && lastOffset < count && damaged === 0);
        for (let i = 0; i < 5; i++) await publish(client);
        await until(() => relay.stats().forward.data.state === "idle");
        await mode.settled(hub);
      }
      assertEquals(await hub.texts(), readings(0, count));
    },
  );
}

inBothModes("What only the backup has arrives once, though the box has died", async (mode) => {
  await using hub = await startHub();
  await hub.addStream();
  await using _unpack = await mode.startHubSide(hub);
  await using site = await startSite(hub, { forward: mode.forward });
  await using copy = await tempDir();
  await site.publish(readings(0, 100));
  await site.drained();
  site.proxy.blackHole();
  await site.publish(readings(100, 300));
  await backUpNow(site.dir, copy.path);
  await site.stop();
  rmSync(site.dir, { recursive: true });
  await restoreNow(site.dir, copy.path);
  await hub.outlastDuplicateWindow();
  site.proxy.restore();
  await site.start();
  await site.publish(readings(300, 400));
  await site.drained();
  await mode.settled(hub);
  assertEquals(await hub.texts(), readings(0, 400));
});

natsTest(
  "A restored relay finds what its original sent to a stream that was new to it",
  async () => {
    await using hub = await startHub();
    await hub.addStream({ subjects: ["sensor.*", "clock"], max_msgs: 10, discard: "new" });
    await hub.addStream({ name: "ALARMS", subjects: ["sensor.alarm.>"] });
    await using site = await startSite(hub, { forward: { maxInFlight: 1 } });
    await using copy = await tempDir();
    await site.publish(readings(0, 30));
    await site.client.append("sensor.alarm.fire", "fire");
    await site.reaches("waiting");
    await backUpNow(site.dir, copy.path);
    await hub.jsm.streams.update("S", { max_msgs: -1 });
    await site.drained();
    await hub.outlastDuplicateWindow();
    await site.stop();
    rmSync(site.dir, { recursive: true });
    await restoreNow(site.dir, copy.path);
    await site.start();
    await site.drained();
    assertEquals([await hub.texts(), await hub.texts("ALARMS")], [readings(0, 30), ["fire"]]);
  },
);

inBothModes("A restored relay hides no change from what its original sent last", async (mode) => {
  await using hub = await startHub();
  await hub.addStream();
  await using _unpack = await mode.startHubSide(hub);
  await using site = await startSite(hub, { forward: { ...mode.forward, changesOnly: true } });
  await using copy = await tempDir();
  const log = async (...texts) => {
    for (const text of texts) await site.client.append("sensor.door", text);
  };
  await site.goOffline();
  await log("shut", "shut");
  await backUpNow(site.dir, copy.path);
  await log("open");
  site.proxy.restore();
  await site.drained();
  await site.stop();
  rmSync(site.dir, { recursive: true });
  await restoreNow(site.dir, copy.path);
  site.proxy.outage();
  await site.start();
  await log("shut", "shut");
  await site.stop();
  site.proxy.restore();
  await site.start();
  await site.drained();
  await mode.settled(hub);
  assertEquals(await hub.texts(), ["shut", "open", "shut"]);
});

Deno.test("Streams, buckets, mirrors, compacted logs and rollups are whole in each copy", async () => {
  await using dir = await tempDir();
  const options = {
    dataDir: `${dir.path}/data`,
    jetstream: true,
    logs: {
      latest: { subjects: ["l.>"], compact: true, maxBytes: "32KiB" },
      ring: { subjects: ["r"], maxBytes: "16KiB" },
    },
    rollups: [{ subjects: ["r"], windows: ["1h"] }],
  };
  const open = async (url) => {
    const nc = await connectStock({ servers: url }), jsm = await jetstreamManager(nc);
    const kv = await new Kvm(nc).create("B", { max_bytes: 256 << 10 });
    return { js: jetstream(nc), jsm, kv, [Symbol.asyncDispose]: () => nc.close() };
  };
  const pad = (round) => `${round}`.padEnd(600), doneBefore = [];
  {
    await using relay = await serveWith(dir, options);
    await using site = await open(relay.url);
    const { js, jsm, kv } = site;
    await jsm.streams.add({ name: "JOBS", subjects: ["job"], retention: "workqueue" });
    await jsm.consumers.add("JOBS", { durable_name: "worker", ack_policy: "explicit" });
    await jsm.streams.add({ name: "ORIGIN", subjects: ["o"] });
    await jsm.streams.add({ name: "SHADOW", mirror: { name: "ORIGIN" } });
    const worker = await js.consumers.get("JOBS", "worker");
    let done = 0;
    await underLoad(async (round) => {
      const subjects = ["r", "o", "job", "l.a", "l.b", "l.c"];
      const puts = ["a", "b", "c"].map((key) => kv.put(key, pad(round)));
      await Promise.all([...puts, ...subjects.map((each) => js.publish(each, pad(round)))]);
      await (await worker.next()).ackAck();
      done = round;
    }, async () => {
      for (let i = 0; i < 5; i++) {
        await until(() => done > (doneBefore.at(-1) ?? 0) + 10);
        doneBefore.push(done);
        await backUpNow(options.dataDir, `${dir.path}/${i}`);
      }
    });
  }
  for (const [i, done] of doneBefore.entries()) {
    const dataDir = `${dir.path}/restored${i}`, errors = [];
    await restoreNow(dataDir, `${dir.path}/${i}`);
    const logging = { level: "error", write: (line) => errors.push(line) };
    await using relay = await startRelay({ ...options, dataDir, port: 0, logging });
    await using client = await relay.connect();
    await using site = await open(relay.url);
    const rounds = async (log) =>
      (await Array.fromAsync(client.log(log).replay())).map((record) => Number(record.text()));
    const ring = await rounds("ring"), latest = await client.log("latest").last();
    assertEquals(ring, ring.map((_, i) => ring[0] + i));
    assert(ring.at(-1) >= done);
    assertEquals(latest.map((record) => Number(record.text()) >= done), [true, true, true]);
    assert(Number((await site.kv.get("b")).string()) >= done);
    assert((await rounds("JOBS")).every((round) => round > done));
    await site.js.publish("o", "-1");
    await until(async () => (await rounds("SHADOW")).at(-1) === -1);
    assertEquals(await rounds("SHADOW"), await rounds("ORIGIN"));
    assertEquals(errors, []);
  }
});

natsTest(
  "A mirror of the hub that was copied while it filled catches up after a restore",
  async () => {
    await using hub = await startHub();
    await hub.addStream({ name: "CMD", subjects: ["cmd"] });
    await using site = await startSite(hub, { mirrors: [{ stream: "CMD" }] });
    await using copy = await tempDir();
    const copied = async () =>
      (await Array.fromAsync(site.client.log("CMD").replay())).map((record) => record.text());
    let count = 0;
    const publish = () => hub.js.publish("cmd", `reading ${count++}`);
    await underLoad(publish, async () => {
      await until(async () => (await copied()).length > 20);
      await backUpNow(site.dir, copy.path);
    });
    await publish();
    await site.stop();
    rmSync(site.dir, { recursive: true });
    await restoreNow(site.dir, copy.path);
    await site.start();
    await until(async () => (await copied()).length >= count);
    assertEquals(await copied(), readings(0, count));
  },
);
