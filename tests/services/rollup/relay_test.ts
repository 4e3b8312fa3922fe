import { connect } from "@nats-io/transport-node";
import { startRelay } from "../../../mod.ts";
import { Packer } from "../../../src/core/message/batch/packer.ts";
import { assert, assertEquals, assertMatch, assertRejects } from "../../support/assert.ts";
import { ROOT, spawn, started, tempDir } from "../../support/processes.ts";
import { pub, RawClient } from "../../support/raw_client.ts";
import { until } from "../../support/wait.ts";
import { HOUR, iso } from "./harness.ts";

const OLD = Date.UTC(2020, 0, 1);
const OWN = { subjects: ["s.>"], windows: ["1h"], fields: ["v"], timeField: "ts", grace: 0 };

const reading = (ms, v) => pub("s.a", JSON.stringify({ ts: OLD + ms, v }));
const bodyOf = (frame) => JSON.parse(frame.split("\r\n")[1]);

async function stockClient(relay) {
  const client = await connect({ servers: relay.url }), summaries = [];
  const callback = (_, message) => summaries.push({ subject: message.subject, ...message.json() });
  client.subscribe("rollup.>", { callback });
  await client.flush();
  return { client, summaries, [Symbol.asyncDispose]: () => client.close() };
}

Deno.test("A stock client's readings come back as summaries, plain or in a batch", async () => {
  const lines = [], rollups = [{ subjects: ["s.>"], windows: ["50ms", "200ms"] }];
  await using relay = await startRelay({
    port: 0,
    rollups,
    logging: { write: (l) => lines.push(l) },
  });
  await using stock = await stockClient(relay);
  const packer = new Packer();
  for (let i = 0; i < 100; i++) {
    for (const body of ["21.5", " 21.5\r\n", '"21.5"', "-2.15E1", "OFF", ""]) {
      stock.client.publish("s.plain", body);
      packer.add("s.packed", body);
    }
  }
  stock.client.publish("$SKERRY.BATCH", packer.pack("zstd"));
  for (const subject of ["50ms.s.plain", "50ms.s.packed", "200ms.s.plain", "200ms.s.packed"]) {
    const total = (key) =>
      stock.summaries.filter((summary) => summary.subject === `rollup.${subject}`)
        .reduce((sum, summary) => sum + summary[key], 0);
    await until(() => total("count") === 400);
    assertEquals(total("sum"), 4300);
  }
  const { readings, unreadable } = relay.stats().rollups;
  assertEquals([readings, unreadable], [800, 400]);
  assertMatch(lines[0], /subject="s\.plain" cause="the body is not a number"/);
});

Deno.test("A rollup is no responder and no subscription", async () => {
  await using relay = await startRelay({
    port: 0,
    rollups: [{ subjects: ["s.>"], windows: ["1h"] }],
  });
  assertEquals(relay.stats().subscriptions, 0);
  await using stock = await stockClient(relay);
  await assertRejects(
    () => stock.client.request("s.a", "1", { timeout: 20_000 }),
    Error,
    "responders",
  );
  assertEquals(relay.stats().rollups.readings, 1);
});

Deno.test("A decoder keeps up with more messages than may wait for it", async () => {
  const rollups = [{ subjects: ["s.>"], windows: ["1h"], decode: (bytes) => bytes.length }];
  await using relay = await startRelay({ port: 0, rollups });
  using _client = await RawClient.connect(relay.port, pub("s.a", "x").repeat(10_000));
  await until(() => relay.stats().rollups.readings === 10_000);
});

Deno.test("With no dataDir, subscribers get the open windows as the relay stops", async () => {
  await using relay = await startRelay({ port: 0, rollups: [OWN] });
  using client = await RawClient.connect(relay.port, `SUB rollup.> 1\r\n${reading(0, 5)}`);
  const closing = relay.close(), { count, partial } = bodyOf(await client.next());
  client.close();
  await closing;
  assertEquals([count, partial], [1, true]);
});

Deno.test("A window is whole after a clean restart, and partial after SIGKILL", async () => {
  await using dir = await tempDir();
  const options = { port: 0, dataDir: dir.path, rollups: [OWN], logging: { level: "off" } };
  async function run(commands) {
    await using relay = await startRelay(options);
    using client = await RawClient.connect(relay.port, "SUB rollup.> 1\r\n");
    return (await client.exchange(commands)).map(bodyOf);
  }
  assertEquals(await run(reading(0, 1)), []);
  const whole = { count: 2, sum: 3, min: 1, max: 2, mean: 1.5, last: 2 };
  assertEquals(await run(reading(1, 2) + reading(HOUR, 4)), [
    { start: iso(OLD), end: iso(OLD + HOUR), ...whole },
  ]);

  const program = `import { startRelay } from "./mod.ts";
    console.error("port", (await startRelay(JSON.parse(Deno.args[0]))).port);`;
  await using doomed = spawn(Deno.execPath(), ["eval", program, JSON.stringify(options)], {
    cwd: ROOT,
  });
  const [, port] = await started(doomed, /port (\d+)\n/);
  using _client = await RawClient.connect(Number(port), reading(HOUR + 1, 8));
  await doomed.stop("SIGKILL");

  const [summary] = await run(reading(HOUR + 2, 16) + reading(2 * HOUR, 0));
  assertEquals([summary.min, summary.last, summary.partial], [4, 16, true]);
});

Deno.test("The benchmark runs at a tiny size", async () => {
  const args = ["run", "-A", "bench/rollup/main.ts", "--scale", "0.005"];
  await using bench = spawn(Deno.execPath(), args, { cwd: ROOT });
  assert((await bench.status).success, bench.stderr);
  assertMatch(bench.stdout, /6 tiers[^]*Longest hold[^]*With rollups/);
});
