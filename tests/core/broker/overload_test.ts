import { assert, assertEquals, assertMatch } from "../../support/assert.ts";
import { serve } from "../../support/processes.ts";
import { err, msg, pub, RawClient } from "../../support/raw_client.ts";
import { expectFlow, numbered, sendFlow, testRelay, times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";

const KIB = 1024, MIB = 1024 * KIB;
const SUB = "SUB flow 1\r\n";

Deno.test("A subscriber that lags briefly slows its publisher and loses nothing", async () => {
  await using relay = await testRelay({ limits: { maxPending: "2MiB", maxStall: "1m" } });
  const laggard = await relay.client(SUB), publisher = await relay.client();
  const sent = sendFlow(publisher, "flow", 3000, 16 * KIB);
  await until(() => relay.stats().stalls > 0 && relay.stats().pendingBytes > MIB / 2);

  const bystander = await relay.client("SUB other 1\r\n");
  assertEquals(await bystander.exchange(pub("other", "hi")), [msg("other", 1, "hi")]);
  assert(relay.stats().inMsgs < 3000, "the publisher was not held");

  await Promise.all([sent, expectFlow(laggard, "flow", 3000, 16 * KIB)]);
  assertEquals([relay.stats().slowConsumers, relay.stats().droppedBytes], [0, 0]);
});

Deno.test("A subscriber that stays behind is cut off, told, logged and counted", async () => {
  await using relay = await testRelay({ limits: { maxPending: "2MiB", maxStall: "50ms" } });
  const frozen = await relay.client(SUB, { name: "till-7" }), publisher = await relay.client();
  await sendFlow(publisher, "flow", 2000, 16 * KIB);

  const frames = await frozen.rest();
  assertEquals(frames.pop(), err("Slow Consumer"));
  assert(frames.every((frame, i) => frame === msg("flow", 1, numbered(i, 16 * KIB))));
  assertEquals([relay.stats().slowConsumers, relay.stats().subscriptions], [1, 0]);
  assert(relay.stats().droppedBytes > MIB);
  assertMatch(relay.log[0], /slow consumer.*name="till-7".*limit="maxPending"/);
});

Deno.test("A publisher held by a subscriber goes on as soon as that one leaves", async () => {
  await using relay = await testRelay({ limits: { maxPending: "2MiB", maxStall: "1h" } });
  const frozen = await relay.client(SUB);
  const sent = sendFlow(await relay.client(), "flow", 2000, 16 * KIB);
  await until(() => relay.stats().stalls > 0);
  frozen.close();
  await sent;
  await until(() => relay.stats().pendingBytes === 0);
});

Deno.test("A client that sends PINGs and reads no PONGs is cut off", async () => {
  const limits = { maxPayload: "1KiB", maxPending: "64KiB", maxStall: "10ms" };
  await using relay = await testRelay({ limits });
  const client = await relay.client(), pings = "PING\r\n".repeat(10_000);
  for (let i = 0; i < 500 && relay.stats().slowConsumers === 0; i++) await client.send(pings);
  await until(() => relay.stats().slowConsumers === 1);
});

Deno.test("Past the total limit the largest backlogs go, and a reader gets everything", async () => {
  const limits = { maxPending: "16MiB", maxTotalPending: "16MiB", maxStall: "1s" };
  await using relay = await testRelay({ limits });
  await Promise.all(times(8, () => relay.client(SUB)));
  const reader = await relay.client(SUB), publisher = await relay.client();
  let peak = 0;
  const watch = setInterval(() => peak = Math.max(peak, relay.stats().pendingBytes), 1);
  await Promise.all([
    sendFlow(publisher, "flow", 40_000, 900),
    expectFlow(reader, "flow", 40_000, 900),
  ]).finally(() => clearInterval(watch));
  assertEquals(relay.stats().slowConsumers, 8);
  assertMatch(relay.log[0], /slow consumer.*limit="maxTotalPending"/);
  assert(peak <= 17 * MIB, `${peak} bytes were pending`);
});

Deno.test("Backlogs that stay under their limits do not throttle other clients", async () => {
  const limits = { maxPending: "16MiB", maxTotalPending: "32MiB", maxStall: "50ms" };
  await using relay = await testRelay({ limits });
  await Promise.all(times(3, (i) => relay.client(`SUB stuck.${i} 1\r\n`)));
  const reader = await relay.client(SUB), publisher = await relay.client();
  for (let i = 0; i < 2000 && relay.stats().pendingBytes < 22 * MIB; i++) {
    await publisher.exchange(pub(`stuck.${i % 3}`, numbered(i, 200 * KIB)));
  }
  const { stalls } = relay.stats();
  await Promise.all([sendFlow(publisher, "flow", 5000, 16), expectFlow(reader, "flow", 5000, 16)]);
  const waits = relay.stats().stalls - stalls;
  assert(waits < 50, `the publisher waited ${waits} times for a reader that kept up`);
});

Deno.test("Backlogs of clients that have hung up do not get a reader cut off", async () => {
  const limits = { maxPending: "8MiB", maxTotalPending: "8MiB", maxStall: "10ms" };
  await using relay = await testRelay({ limits });
  const publisher = await relay.client();
  for (let round = 0; round < 3; round++) {
    const leaver = await relay.client(`SUB gone.${round} 1\r\n`, { name: "leaver" });
    const goal = Math.min(relay.stats().pendingBytes + 4 * MIB, 7.9 * MIB);
    for (let i = 0; i < 300 && relay.stats().pendingBytes < goal; i++) {
      await publisher.exchange(pub(`gone.${round}`, numbered(i, 60 * KIB)));
    }
    await leaver.closeWrite();
    await until(() => relay.stats().connections === 1);
  }
  const reader = await relay.client(SUB);
  await Promise.all([sendFlow(publisher, "flow", 2, MIB), expectFlow(reader, "flow", 2, MIB)]);
});

Deno.test("A large message reaches more subscribers than its copies would fit", async () => {
  const limits = { maxPending: "8MiB", maxTotalPending: "8MiB", maxStall: "1m" };
  await using relay = await testRelay({ limits });
  const readers = await Promise.all(times(40, (i) => relay.client(SUB, { headers: i % 2 === 0 })));
  await Promise.all([
    sendFlow(await relay.client(), "flow", 3, MIB),
    ...readers.map((reader) => expectFlow(reader, "flow", 3, MIB)),
  ]);
  assertEquals(relay.stats().slowConsumers, 0);
  await until(() => relay.stats().pendingBytes === 0, "all buffers to be returned", 5000);
});

Deno.test("A large message with headers reaches many subscribers, each in its form", async () => {
  const limits = { maxPending: "4MiB", maxTotalPending: "4MiB", maxStall: "1m" };
  await using relay = await testRelay({ limits });
  const readers = [];
  for (let i = 0; i < 40; i++) readers.push(await relay.client(SUB, { headers: i % 2 === 0 }));
  const payload = numbered(0, 500_000), rest = `12 500012\r\nNATS/1.0\r\n\r\n${payload}\r\n`;
  await (await relay.client()).send(`HPUB flow ${rest}`);
  const frames = await Promise.all(readers.map((reader) => reader.next()));
  const wanted = [`HMSG flow 1 ${rest}`, msg("flow", 1, payload)];
  assertEquals(frames.map((frame) => wanted.indexOf(frame)), times(40, (i) => i % 2));
});

Deno.test("One busy publisher does not starve the other connections", async () => {
  await using relay = await serve();
  using busy = await RawClient.connect(relay.port);
  using other = await RawClient.connect(relay.port, "SUB mark 1\r\n");
  // Each burst ends in a mark, so the marks before a PONG tell how much went ahead of its PING.
  const burst = new TextEncoder().encode(pub("void", "").repeat(50_000) + pub("mark", ""));
  let bursts = 0, answered = 0;
  const flood = (async () => {
    for (; bursts < 400 && answered < 20; bursts++) {
      await busy.send(burst);
      // Writes that never block would starve this process's own reads.
      await new Promise((resolve) => setImmediate(resolve));
    }
  })();
  await other.next();
  for (; answered < 20; answered++) await other.exchange();
  await flood;
  assert(bursts < 400, "the other client was answered only once the flood had ended");
});

Deno.test({
  name: "With default limits, three frozen subscribers under 600 MB cost a reader nothing",
  // The peak of a process's memory is read from /proc.
  ignore: Deno.build.os !== "linux",
  async fn() {
    await using relay = await serve();
    using clients = new DisposableStack();
    const [reader, publisher] = await Promise.all(
      [SUB, "", SUB, SUB, SUB].map(async (commands) =>
        clients.use(await RawClient.connect(relay.port, commands))
      ),
    );
    await Promise.all([
      sendFlow(publisher, "flow", 75_000, 8000),
      expectFlow(reader, "flow", 75_000, 8000),
    ]);
    await relay.logged(/(Cut off a slow consumer[^]*){3}/);
    const status = await Deno.readTextFile(`/proc/${relay.pid}/status`);
    const peakMiB = Number(/VmHWM:\s+(\d+) kB/.exec(status)[1]) / 1024;
    assert(peakMiB < 250, `the relay took ${peakMiB} MiB`);
  },
});
