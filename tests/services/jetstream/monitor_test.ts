import { SimulatedDisk } from "../../log/simulated_disk.ts";
import { assert, assertEquals, assertMatch } from "../../support/assert.ts";
import { monitored, samples } from "../monitor/harness.ts";
import { startSite } from "./harness.ts";

Deno.test("Streams and consumers show in /jsz, the metrics and the dashboard's tables", async () => {
  const disk = new SimulatedDisk(), logs = { events: { subjects: ["e.>"] } };
  await using site = await startSite({ disk, dataDir: "/data", logs, monitor: { port: 0 } });
  const get = (path) => fetch(site.relay.monitorUrl + path);
  await site.api('STREAM.CREATE.S"1', { name: 'S"1', subjects: ["s"] });
  await site.api('CONSUMER.CREATE.S"1.c', {
    stream_name: 'S"1',
    config: { durable_name: "c", ack_policy: "all" },
  });
  for (const subject of ["s", "s", "s", "e.a"]) await site.js.publish(subject, "x");
  await site.pull('S"1', "c", 1);

  const jsz = await (await get("/jsz?consumers=1")).json();
  const [stream, log] = jsz.account_details[0].stream_detail, [consumer] = stream.consumer_detail;
  assertEquals([jsz.streams, jsz.consumers, jsz.messages, log.state.messages], [2, 1, 4, 1]);
  assertEquals([stream.name, stream.config, consumer.num_pending, consumer.num_ack_pending], [
    'S"1',
    undefined,
    2,
    1,
  ]);
  const metrics = samples(await (await get("/metrics")).text());
  assertEquals(metrics['skerry_consumer_lag_messages{stream="S\\"1",consumer="c"}'], 2);
  assertEquals(metrics['skerry_stream_messages{stream="events"}'], 1);
  const { tables } = await (await get("/overview")).json();
  assertEquals(tables.find(({ title }) => title === "Consumers").rows, [{
    cells: ['S"1', "c", "2", "1", "0", "0"],
  }]);

  disk.capacity = disk.used;
  await site.js.publish("s", "x").catch(() => {});
  const health = await get("/healthz");
  assertEquals(health.status, 503);
  assertMatch((await health.json()).error, /Stream "S"1" cannot write to the disk/);
  disk.capacity = Infinity;
});

Deno.test("/jsz says when JetStream is off", async () => {
  await using relay = await monitored();
  assert((await relay.json("/jsz")).disabled);
});
