import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { startHub } from "../../services/uplink/forward/hub.ts";
import { assertEquals } from "../../support/assert.ts";
import { natsTest } from "../../support/nats_server.ts";
import { serve, tempDir } from "../../support/processes.ts";
import { msg } from "../../support/raw_client.ts";
import { times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import { assertRefused, callsTo, LOGS, start } from "./harness.ts";

const stored = (offset, duplicate = false, log = "tele") => [200, { log, offset, duplicate }];

Deno.test("A publish reaches subscribers byte for byte, with 202 if no log stores it", async () => {
  await using relay = await start();
  const nats = await relay.nats("SUB > 1\r\n");
  assertEquals(await relay.post("pub/a.b", Uint8Array.of(0, 255, 13, 10)), [202, ""]);
  assertEquals(await relay.post("pub/v1//2.K%C3%BC%ff%25"), [202, ""]);
  assertEquals(await nats.exchange(), [
    msg("a.b", 1, "\0\xff\r\n"),
    msg("v1//2.K\xc3\xbc\xff%", 1, ""),
  ]);
  const { inMsgs, inBytes, connections } = relay.stats();
  assertEquals([inMsgs, inBytes, connections], [2, 4, 1]);
});

Deno.test("A log's answer gives the offset, and Idempotency-Key makes a retry safe", async () => {
  await using relay = await start(LOGS);
  const key = { "idempotency-key": "k1" };
  assertEquals(await relay.post("pub/sensor.a", "1"), stored(1));
  assertEquals(await relay.post("pub/sensor.a", "2", key), stored(2));
  assertEquals(await relay.post("pub/sensor.a", "3", key), stored(2, true));
  assertEquals(await relay.post("pub/other", "4"), [202, ""]);
  const answers = await Promise.all(times(40, (i) => relay.post("pub/sensor.b", `${i}`)));
  assertEquals(new Set(answers.map(([, { offset }]) => offset)).size, 40);
});

Deno.test("Bad input gets JSON with a code, and publishes nothing", async () => {
  await using relay = await start({ ...LOGS, limits: { maxPayload: 20_000 } });
  for (const subject of ["", "a.*", "a..b", "a%20b", "a%0d%0aPUB", "a%", "$SKERRY.BATCH"]) {
    await assertRefused(relay.post(`pub/${subject}`), 400, "invalid_subject");
    await assertRefused(relay.post(`request/${subject}`), 400, "invalid_subject");
  }
  await assertRefused(relay.post(`pub/${"a".repeat(5000)}`), 400, "invalid_subject");
  const longKey = { "idempotency-key": "k".repeat(300) };
  await assertRefused(relay.post("pub/a", "", longKey), 400, "invalid_header");
  await assertRefused(relay.post("request/a?timeout=soon"), 400, "invalid_options");
  await assertRefused(relay.get("pub/a"), 405, "protocol_error");
  await assertRefused(relay.get("nothing/a"), 404, "protocol_error");
  await assertRefused(relay.post("pub/a", "x".repeat(20_001)), 413, "payload_too_large");
  const unstated = ReadableStream.from(times(3, () => new Uint8Array(9000)));
  await assertRefused(relay.post("pub/a", unstated), 413, "payload_too_large");
  assertEquals(relay.stats().inMsgs, 0);
  assertEquals(await relay.post("pub/a", "x".repeat(20_000)), [202, ""]);
});

Deno.test("A log that is full refuses a publish", async () => {
  const tele = { subjects: ["sensor.>"], maxBytes: "1MiB", whenFull: "refuse" };
  await using relay = await start({ logs: { tele } });
  const post = () => relay.post("pub/sensor.a", "x".repeat(400_000));
  assertEquals([await post(), await post()], [stored(1), stored(2)]);
  await post();
  await assertRefused(post(), 507, "log_full");
});

Deno.test("A request gets the reply's body, 503 with no responder and 504 when late", async () => {
  await using relay = await start();
  await using client = await relay.connect();
  client.subscribe("echo", (message) => message.respond(message.data));
  client.subscribe("silent", () => {});
  await client.flush();
  for (const body of ["", "hello", "x".repeat(1 << 20)]) {
    assertEquals(await relay.post("request/echo", body), [200, body]);
  }
  await assertRefused(relay.post("request/nobody"), 503, "no_responders");
  await assertRefused(relay.post("request/silent?timeout=30ms"), 504, "timeout");
  await until(() => relay.stats().connections === 1);
  assertEquals(relay.stats().subscriptions, 2);
});

Deno.test("A JetStream stream takes publishes, refuses them, and can be read", async () => {
  await using relay = await start({ jetstream: true });
  const nc = await connect({ servers: relay.url });
  const config = { name: "S", subjects: ["order.*"], max_msg_size: 100 };
  await (await jetstreamManager(nc)).streams.add(config).finally(() => nc.close());
  const key = { "idempotency-key": "k" };
  assertEquals(await relay.post("pub/order.a", "1", key), stored(1, false, "S"));
  assertEquals(await relay.post("pub/order.a", "1", key), stored(1, true, "S"));
  await assertRefused(relay.post("pub/order.a", "x".repeat(200)), 400, "server_error");
  await using events = await relay.listen("order.*?log=S");
  await relay.post("pub/order.a", "2");
  assertEquals((await events.take(2)).map(({ data }) => data), ["1", "2"]);
  const [, list] = await relay.get("last/order.>");
  assertEquals(list.map(({ log, offset, data }) => [log, offset, data]), [["S", 2, "2"]]);
});

natsTest("A publish is forwarded to the hub's stream, and a request reaches the hub", async () => {
  await using hub = await startHub();
  await hub.addStream();
  hub.nc.subscribe("price", { callback: (_, message) => message.respond("12") });
  await using relay = await start({
    name: "shop",
    uplink: { urls: [`nats-leaf://127.0.0.1:${hub.leafPort}`] },
    logs: { tele: { subjects: ["sensor.>"], forward: true } },
  });
  assertEquals(await relay.post("pub/sensor.a", "21.5"), stored(1));
  await until(async () => await hub.count() === 1);
  assertEquals(await hub.texts(), ["21.5"]);
  await until(async () => (await relay.post("request/price"))[1] === "12");
});

Deno.test("What got a 200 outlives SIGKILL, and Last-Event-ID resumes after it", async () => {
  await using dir = await tempDir();
  const args = ["--rest_port", "0", "--data", dir.path, "--log", "tele=sensor.>"];
  const callsOf = async (run) => callsTo((await run.logged(/url="(http:[^"]+)"/))[1]);
  await using first = await serve(args);
  const before = await callsOf(first);
  await using events = await before.listen("sensor.>?log=tele");
  const answers = await Promise.all(times(30, (i) => before.post("pub/sensor.a", `${i}`)));
  const seen = await events.take(10);
  await first.stop("SIGKILL");

  await using second = await serve(args);
  const after = await callsOf(second);
  await using resumed = await after.listen("sensor.>?log=tele", { "last-event-id": events.lastId });
  assertEquals(await after.post("pub/sensor.a", "30"), stored(31));
  seen.push(...await resumed.take(21));
  assertEquals(seen.map(({ offset }) => offset), times(31, (i) => i + 1));
  assertEquals(answers.map(([, { offset }]) => seen[offset - 1].data), times(30, String));
});
