import { connect, RelayError, startRelay } from "../../mod.ts";
import { createLogger } from "../../src/relay/logger.ts";
import { assert, assertEquals, assertMatch, assertRejects } from "../support/assert.ts";
import { msg, pub } from "../support/raw_client.ts";
import { expectFlow, sendFlow, testRelay } from "../support/test_relay.ts";
import { until } from "../support/wait.ts";

Deno.test("A port in use is a listen_failed error, and is free again after close", async () => {
  await using first = await startRelay({ hostname: "127.0.0.1", port: 0 });
  const options = { hostname: "127.0.0.1", port: first.port };
  assertEquals(first.url, `nats://127.0.0.1:${first.port}`);
  const error = await assertRejects(() => startRelay(options), RelayError, "in use");
  assertEquals(error.code, "listen_failed");
  await Promise.all([first.close(), first.close(), first.closed]);
  await using second = await startRelay(options);
  assertEquals(second.port, first.port);
});

Deno.test("Closing sends what is pending, and hangs up on a client that never spoke", async () => {
  await using relay = await testRelay();
  const reader = await relay.client("SUB flow 1\r\n"), silent = await relay.open();
  await sendFlow(await relay.client(), "flow", 80, 100_000);
  const closed = relay.relay.close();
  await expectFlow(reader, "flow", 80, 100_000);
  await closed;
  assertEquals([await reader.rest(), await silent.rest()], [[], []]);
  assertEquals([relay.stats().connections, relay.stats().droppedBytes], [0, 0]);
});

Deno.test("Closing gives up on a frozen subscriber, and counts what it lost", async () => {
  await using relay = await testRelay({ limits: { maxStall: 0 } });
  await relay.client("SUB flow 1\r\n");
  await sendFlow(await relay.client(), "flow", 250, 100_000);
  await relay.relay.close();
  assert(relay.stats().droppedBytes > 0);
  assertEquals(relay.stats().pendingBytes, 0);
  assertMatch(relay.log.join(), /did not take its last bytes/);
});

Deno.test("The counts of traffic outlast the clients that made it", async () => {
  await using relay = await testRelay();
  const client = await relay.client("SUB a 1\r\nSUB * 2\r\n");
  await client.exchange(pub("a", "12345") + pub("b.c", "1"));
  client.close();
  await until(() => relay.stats().connections === 0);
  const { inMsgs, inBytes, outMsgs, outBytes, totalConnections, subscriptions } = relay.stats();
  assertEquals([inMsgs, inBytes, outMsgs, outBytes], [2, 6, 2, 10]);
  assertEquals([totalConnections, subscriptions], [1, 0]);
});

Deno.test("Two relays in one process share no messages", async () => {
  await using one = await testRelay();
  await using two = await testRelay();
  const here = await one.client("SUB a 1\r\n"), there = await two.client("SUB a 1\r\n");
  assertEquals(await here.exchange(pub("a", "x")), [msg("a", 1, "x")]);
  assertEquals(await there.exchange(), []);
});

Deno.test("The logger obeys its level and format, and limits repeats of one message", async () => {
  const lines = [];
  const logger = createLogger({ level: "warn", format: "json", write: (line) => lines.push(line) });
  logger.info("Quiet");
  for (let i = 0; i < 1000; i++) logger.warn("Again");
  logger.error("Other", { name: "a\n\u2028b" });
  await until(() => lines.length > 0);
  const entries = lines.map((line) => JSON.parse(line)), { level, message, name } = entries.pop();
  assertEquals([level, message, name], ["error", "Other", "a\n\u2028b"]);
  assert(entries.length > 0 && entries.length < 100);
  assert(entries.every((entry) => entry.message === "Again"));
});

Deno.test("A line that logging.write fails to take goes to standard error", async () => {
  const { error } = console, lines = [];
  using restore = new DisposableStack();
  restore.defer(() => console.error = error);
  console.error = (...parts) => lines.push(parts.join(" "));
  const throwing = () => {
    throw new Error("sink is full");
  };
  for (const write of [throwing, () => Promise.reject(new Error("sink is full"))]) {
    createLogger({ level: "warn", format: "text", write }).warn("Kept");
  }
  await until(() => lines.length === 2);
  for (const line of lines) assertMatch(line, /WARN Kept.*sink is full/);
});

Deno.test("An empty set of logs needs no dataDir", async () => {
  await using relay = await startRelay({ port: 0, logs: {} });
  assertEquals(relay.stats().logs, undefined);
});

Deno.test("A reload leaves the WebSocket listener's size limit as it was started", async () => {
  const options = { port: 0, websocket: { port: 0 }, logging: { level: "off" } };
  await using relay = await startRelay({ ...options, limits: { maxPayload: "12MiB" } });
  await relay.reload(options);
  await using client = await connect(relay.websocketUrl, {
    reconnect: false,
    maxPendingBytes: 32 << 20,
  });
  client.publish("large", new Uint8Array(12 << 20));
  await client.flush();
  assertEquals(relay.stats().inBytes, 12 << 20);
});
