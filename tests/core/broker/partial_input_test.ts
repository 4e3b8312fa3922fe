// Messages that have only partly arrived share one budget.
import { assert, assertEquals } from "../../support/assert.ts";
import { serve } from "../../support/processes.ts";
import { err, msg, pub, RawClient } from "../../support/raw_client.ts";
import { testRelay, times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";

const BODY = "x".repeat(1_000_000), WIRE = new TextEncoder().encode(pub("big", BODY));
const MOST = WIRE.subarray(0, -1000), REST = WIRE.subarray(-1000);

Deno.test({
  name: "700 senders that stall in a large message hold little memory, and stop nobody",
  ignore: Deno.build.os !== "linux",
}, async () => {
  await using relay = await serve(["--addr", "127.0.0.1"]);
  const stack = new DisposableStack(), writes = [];
  try {
    const dial = async (commands?) => stack.use(await RawClient.connect(relay.port, commands));
    const healthy = await dial("SUB big 1\r\nSUB small 2\r\n");
    for (let i = 0; i < 700; i++) writes.push((await dial()).send(MOST).catch(() => {}));
    assertEquals(await healthy.exchange(pub("small", "hi")), [msg("small", 2, "hi")]);
    assertEquals(await healthy.exchange(pub("big", BODY)), [msg("big", 1, BODY)]);
    const status = await Deno.readTextFile(`/proc/${relay.pid}/status`);
    const peakMiB = Number(/VmHWM:\s+(\d+) kB/.exec(status)[1]) / 1024;
    assert(peakMiB < 300, `${peakMiB} MiB`);
  } finally {
    stack.dispose();
    await Promise.all(writes);
  }
});

Deno.test("A sender that stalls is dropped only while others wait for its room", async () => {
  await using relay = await testRelay({ limits: { maxTotalPending: "32MiB" } });
  const subscriber = await relay.client("SUB big 1\r\n");
  const stalled = await Promise.all(times(16, () => relay.client()));
  for (const client of stalled) await client.send(MOST);
  await stalled[0].send(REST);
  assertEquals(await subscriber.next(), msg("big", 1, BODY));
  await stalled[0].send(MOST);

  await Promise.all(times(2, async () => (await relay.client()).send(WIRE)));
  for (let i = 0; i < 2; i++) assertEquals(await subscriber.next(), msg("big", 1, BODY));
  const { staleConnections } = relay.stats();
  assert(staleConnections >= 1 && staleConnections <= 2, `${staleConnections} were dropped`);
  await until(() => relay.log.some((line) => line.includes("stalled in a large message")));
  const ends = await Promise.all(stalled.map(async (client) => {
    await client.send(REST).catch(() => {});
    return client.exchange();
  }));
  assertEquals(ends.flat(), times(staleConnections, () => err("Stale Connection")));
});
