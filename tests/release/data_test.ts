// Today's relay on a data folder that the first release has just left.
import { startHub } from "../services/uplink/forward/hub.ts";
import {
  loseAcknowledgements,
  readings,
  startUnpack,
  unpacked,
} from "../services/uplink/forward/site.ts";
import { assert, assertEquals, assertNotMatch } from "../support/assert.ts";
import { FaultProxy } from "../support/fault_proxy.ts";
import { tempDir } from "../support/processes.ts";
import { times } from "../support/test_relay.ts";
import { until } from "../support/wait.ts";
import { releaseTest, today } from "./first_release.ts";

const ENDINGS = { "stopped cleanly": "SIGTERM", killed: "SIGKILL" };
const HOUR_MS = 3_600_000;

function recordsOf(client, log) {
  return Array.fromAsync(client.log(log).replay(), (record) => {
    const { offset, subject, codec, headers, time } = record;
    return { offset, subject, codec, time: +time, unit: headers?.get("Unit"), text: record.text() };
  });
}

for (const [ending, signal] of Object.entries(ENDINGS)) {
  for (const jetstream of [undefined, true]) {
    const also = jetstream ? ", with JetStream switched on" : "";
    releaseTest(`Logs and ids of the first release, ${ending}, carry on${also}`, async (first) => {
      await using dir = await tempDir();
      const small = { segmentBytes: "16KiB", duplicateWindow: "1h" };
      const logs = {
        events: { subjects: ["event.>"], ...small },
        state: { subjects: ["state.>"], compact: true, ...small },
      };
      const config = { dataDir: "data", logs }, body = (i) => `${i} `.padEnd(300, ".");
      const append = (client, i) =>
        client.append(`event.${i % 7}`, body(i), { id: `id-${i}`, headers: { Unit: `u${i}` } });

      await using old = await first.serve(dir.path, config);
      await using writer = await first.module.connect(old.url, { reconnect: false });
      for (let from = 0; from < 200; from += 20) {
        await Promise.all(times(20, (i) => append(writer, from + i)));
        await Promise.all(times(20, (i) => writer.append(`state.${i % 5}`, body(from + i))));
      }
      for (const compression of ["zstd", "gzip"]) {
        await writer.withBatch((batch) => {
          for (let i = 0; i < 10; i++) batch.publish("event.batch", body(i));
        }, { compression, durable: true });
      }
      const written = await recordsOf(writer, "events");
      assertEquals(written.length, 220);
      await old.stop(signal);

      await using relay = await today.serve(dir.path, { ...config, jetstream });
      await using client = await today.module.connect(relay.url, { reconnect: false });
      assertEquals(await recordsOf(client, "events"), written);
      const latest = await Array.fromAsync(await client.log("state").last());
      assertEquals(latest.map((record) => record.text()), times(5, (i) => body(195 + i)));
      assertEquals(
        await Promise.all(times(200, (i) => append(client, i))),
        times(200, (i) => ({ log: "events", offset: i + 1, duplicate: true })),
      );
      assertEquals(await append(client, 200), { log: "events", offset: 221, duplicate: false });
      if (jetstream) {
        const stored = (await client.request("$JS.API.STREAM.MSG.GET.events", '{"seq":205}'))
          .json();
        assertEquals(atob(stored.message.data), body(4));
      }
      assertNotMatch(relay.stderr, / (WARN|ERROR) /);
    });
  }

  for (const [mode, packed] of [["plain", false], ["packed", true]]) {
    const name = `A ${mode} backlog of the first release, ${ending}, reaches the hub once`;
    releaseTest(name, async (first) => {
      await using dir = await tempDir();
      await using hub = await startHub();
      await hub.addStream();
      await using _unpack = packed ? await startUnpack(hub) : undefined;
      await using proxy = new FaultProxy(hub.leafPort);
      const config = {
        name: "shop",
        dataDir: "data",
        uplink: { urls: [`nats-leaf://127.0.0.1:${proxy.port}`] },
        logs: { data: { subjects: ["sensor.>"], forward: { packed } } },
      };
      const send = (client, from, to) =>
        Promise.all(readings(from, to).map((text) => client.append("sensor.a", text)));

      await using old = await first.serve(dir.path, config);
      await using writer = await first.module.connect(old.url, { reconnect: false });
      // The backlog has a part that is confirmed, one that is in doubt, and one that is unsent.
      await send(writer, 0, 50);
      await until(async () => await hub.count() === 50);
      await until(async () => {
        const { firstOffset, nextOffset } = await writer.log("data").info();
        return firstOffset === nextOffset;
      });
      await loseAcknowledgements(hub, proxy, () => send(writer, 50, 100));
      await send(writer, 100, 150);
      await old.stop(signal);

      proxy.restore();
      await using relay = await today.serve(dir.path, config);
      await using client = await today.module.connect(relay.url, { reconnect: false });
      await send(client, 150, 160);
      await until(async () => (await hub.texts()).includes("reading 159"));
      if (packed) await unpacked(hub);
      assertEquals(await hub.texts(), readings(0, 160));
    }, { needsHub: true });
  }

  releaseTest(`Open windows of the first release, ${ending}, carry on`, async (first) => {
    await using dir = await tempDir();
    const rule = { subjects: ["meter.>"], windows: ["1h", "2h"], fields: ["v"], timeField: "ts" };
    const config = { dataDir: "data", rollups: [{ ...rule, grace: 0 }] };
    const start = Date.UTC(2024, 0, 1);
    const send = (client, hours, v) => {
      client.publish("meter.a", JSON.stringify({ ts: start + hours * HOUR_MS, v }));
      return client.flush();
    };

    await using old = await first.serve(dir.path, config);
    await using writer = await first.module.connect(old.url, { reconnect: false });
    // The third closes the first hour, which leaves a window of each size open.
    for (const [hours, v] of [[0.1, 1], [0.2, 2], [1.1, 40]]) await send(writer, hours, v);
    if (signal === "SIGKILL") {
      const saved = () => Deno.readTextFile(`${dir.path}/data/rollups/running.jsonl`);
      await until(async () => (await saved()).includes("meter.a"), "the windows to be saved");
    }
    await old.stop(signal);

    await using relay = await today.serve(dir.path, config);
    await using client = await today.module.connect(relay.url, { reconnect: false });
    const summaries = {};
    client.subscribe("rollup.>", (message) => summaries[message.subject] ??= message.json());
    await send(client, 1.2, 500);
    await send(client, 2.1, 0);
    await until(() => summaries["rollup.2h.meter.a.v"]);
    const facts = ({ count, sum, min, max, partial }) => [count, sum, min, max, partial === true];
    const isPartial = signal === "SIGKILL";
    assertEquals(facts(summaries["rollup.1h.meter.a.v"]), [2, 540, 40, 500, isPartial]);
    assertEquals(facts(summaries["rollup.2h.meter.a.v"]), [4, 543, 1, 500, isPartial]);
    assert(summaries["rollup.2h.meter.a.v"].start === new Date(start).toISOString());
  });
}
