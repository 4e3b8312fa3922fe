import { assert, assertEquals, assertMatch } from "../../support/assert.ts";
import { skerry } from "../../support/processes.ts";
import { pub } from "../../support/raw_client.ts";
import { expectFlow, numbered, sendFlow, times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import { assertRefused, dial, eventsOf, head, LOGS, start } from "./harness.ts";

const ODD_HEADERS = "NATS/1.0\r\nA: 1\r\nA: \xff\n\ndata: {}\r\n\r\n";
const SMALL = { maxPayload: "64KiB", maxPending: "256KiB", maxStall: 50 };

async function sendBatch(relay, count, padding = 100) {
  await using client = await relay.connect();
  await client.withBatch((batch) => {
    for (let i = 0; i < count; i++) batch.publish(`sensor.${i % 2}`, numbered(i, padding));
  }, { compression: "zstd", durable: true });
}

Deno.test("Nothing in a message can forge an event", async () => {
  await using relay = await start();
  await using events = await relay.listen("a.*");
  const forged = 'x\n\nid: 9\nevent: error\ndata: {"subject":"b"}\r\r\n\n';
  const odd = `HPUB a.\xff ${ODD_HEADERS.length} ${
    ODD_HEADERS.length + 1
  }\r\n${ODD_HEADERS}\xfe\r\n`;
  await relay.nats(pub("a.1", forged) + pub("b", "") + odd + "PUB a.2 back 0\r\n\r\n");
  const [first, second, third] = await events.take(3);
  assertEquals(first, { time: first.time, subject: "a.1", data: forged });
  assertEquals(
    [second.subjectBase64, second.headersBase64, second.base64],
    ["a.\xff", ODD_HEADERS, "\xfe"].map((bytes) => btoa(bytes)),
  );
  assertEquals([third.subject, third.reply, third.data], ["a.2", "back", ""]);
  assertEquals(events.lastId, undefined);
});

Deno.test("Events and last values are what skerry replay and skerry last print", async () => {
  const logs = { ...LOGS.logs, more: { subjects: ["sensor.m", "state.>"] } };
  await using relay = await start({ logs });
  const odd = `HPUB sensor.\xff ${ODD_HEADERS.length} ${ODD_HEADERS.length}\r\n${ODD_HEADERS}\r\n`;
  await relay.nats(pub("sensor.m", "\xfe") + odd + pub("state.a", "on"));
  await sendBatch(relay, 4);
  await relay.post("pub/state.a", "\ufeffå\u2028", { "idempotency-key": "k" });
  async function printed(...args) {
    await using run = skerry([...args, "--json", "--server", relay.url]);
    await run.status;
    return run.stdout.trim().split("\n").map((line) => JSON.parse(line));
  }
  const [replayed, newest] = await Promise.all([printed("replay", "tele"), printed("last", ">")]);
  await using events = await relay.listen(">?log=tele");
  assertEquals(await events.take(6), replayed);
  assertEquals(newest.length, 5);
  assertEquals(await relay.get("last/>"), [200, newest]);
  const [, some] = await relay.get("last/sensor.*?log=more");
  assertEquals(some.map(({ log, subject }) => [log, subject]), [["more", "sensor.m"]]);
  assertEquals(await relay.get("last/nothing"), [200, []]);
});

Deno.test("A batch arrives as its messages, and a reader can resume inside one", async () => {
  await using relay = await start(LOGS);
  await using live = await relay.listen(">");
  await sendBatch(relay, 10);
  assertEquals((await live.take(10)).map(({ data }) => data), times(10, (i) => numbered(i, 100)));
  await using resumed = await relay.listen("sensor.1?log=tele&from=1", { "last-event-id": "4" });
  assertEquals((await resumed.take(3)).map(({ offset }) => offset), [6, 8, 10]);
  assertEquals(resumed.lastId, "10");
});

Deno.test("A reader from the end is told where that is, and one past it is refused", async () => {
  await using relay = await start(LOGS);
  await sendBatch(relay, 10);
  await using events = await relay.listen(">?log=tele&from=end");
  assertEquals([await events.block(), events.lastId], [{}, "10"]);
  await relay.post("pub/sensor.a", "new");
  assertEquals((await events.next()).data, "new");
  const resume = (id) => relay.get("sub/>?log=tele", { "last-event-id": id });
  await assertRefused(resume("12"), 410, "offset_expired");
  await assertRefused(resume("x"), 400, "invalid_header");
  await assertRefused(relay.get("sub/>?log=other"), 404, "no_such_log");
  await assertRefused(relay.get("sub/>?from=1"), 400, "invalid_options");
  await assertRefused(relay.get("sub/a.>.b"), 400, "invalid_subject");
  await using bare = await start();
  await assertRefused(bare.get("sub/>?log=tele"), 404, "no_such_log");
  assertEquals(await bare.get("last/>"), [200, []]);
});

Deno.test("A reader whose offset has expired is refused, and skips nothing", async () => {
  await using relay = await start({ logs: { tele: { subjects: ["sensor.>"], maxBytes: "1MiB" } } });
  for (let i = 0; i < 20; i++) await relay.post("pub/sensor.a", "x".repeat(100_000));
  await until(() => relay.stats().logs.tele.firstOffset > 2);
  await assertRefused(relay.get("sub/>?log=tele", { "last-event-id": "1" }), 410, "offset_expired");
});

Deno.test("A reader that has frozen is cut off, and others miss nothing", async () => {
  await using relay = await start({ limits: SMALL });
  using frozen = await dial(relay.restUrl);
  await frozen.send(head("GET /v1/sub/flow"));
  await until(() => relay.stats().subscriptions === 1);
  const reader = await relay.nats("SUB flow 1\r\n"), sender = await relay.nats();
  const flow = ["flow", 1500, 10_000];
  await Promise.all([sendFlow(sender, ...flow), expectFlow(reader, ...flow)]);
  const { slowConsumers, stalls, subscriptions } = relay.stats();
  assertEquals([slowConsumers, stalls > 0, subscriptions], [1, true, 1]);
  assertMatch((await frozen.read()).slice(-300), /event: error\ndata: \{"code":"slow_consumer"/);
});

Deno.test("A slow reader of a log holds little memory, and gets everything", async () => {
  await using relay = await start({ ...LOGS, limits: SMALL });
  await sendBatch(relay, 2000, 1000);
  const response = await relay.fetch(new Request("http://localhost/v1/sub/>?log=tele"));
  await using events = await eventsOf(response);
  for (let offset = 1; offset <= 2000; offset++) {
    assertEquals((await events.next()).offset, offset);
    assert(relay.stats().pendingBytes < 512 << 10);
  }
  assertEquals(relay.stats().slowConsumers, 0);
});

Deno.test("A list that is larger than maxPending is refused", async () => {
  await using relay = await start({ ...LOGS, limits: SMALL });
  for (let i = 0; i < 5; i++) await relay.post(`pub/sensor.${i}.x`, "x".repeat(60_000));
  await assertRefused(relay.get("last/>"), 413, "payload_too_large");
  assertEquals((await relay.get("last/sensor.1.*"))[1].length, 1);
});

Deno.test("A stream has heartbeats, shows in the monitor, and ends with either side", async () => {
  const monitor = { port: 0 };
  await using relay = await start({
    ...LOGS,
    monitor,
    limits: { pingInterval: 20, maxPingsOut: 500 },
  });
  for (const path of ["a", "a?log=tele"]) {
    using client = await dial(relay.restUrl);
    await client.send(head(`GET /v1/sub/${path}`, "User-Agent: till"));
    await client.read("\n\n");
    const { connections } = await (await fetch(`${relay.monitorUrl}/connz`)).json();
    assertEquals(connections.map(({ name }) => name), ["till"]);
    await client.conn.closeWrite();
    await until(() => relay.stats().connections === 0);
  }
  await using events = await relay.listen("a");
  assertEquals([await events.block(), await events.block()], [{}, {}]);
  await relay.close();
  assertEquals(await events.next(), undefined);
});
