import { jetstream, JetStreamApiError } from "@nats-io/jetstream";
import { connect as connectStock } from "@nats-io/transport-node";
import { connect, startRelay } from "../../../mod.ts";
import { assert, assertEquals, assertRejects } from "../../support/assert.ts";
import { until } from "../../support/wait.ts";
import {
  assertFails,
  offsetsOf,
  pack,
  pairsOf,
  range,
  readings,
  startSite,
  withFalseCount,
} from "./helpers.ts";

async function stockClient(site) {
  const nc = await connectStock({ servers: site.relay.url, reconnect: false });
  return { nc, js: jetstream(nc), [Symbol.asyncDispose]: () => nc.close() };
}

Deno.test("A log stores any publish on its subjects, with headers and the time of arrival", async () => {
  await using site = await startSite();
  await using stock = await stockClient(site);
  const before = Date.now();
  stock.nc.publish("e.stock", "one");
  stock.nc.publish("other", "not logged");
  await stock.nc.flush();
  const result = await site.client.append("e.größe", "two", { headers: { Unit: ["a", "b"] } });
  assertEquals(result, { log: "events", offset: 2, duplicate: false });
  const records = await site.read();
  assertEquals(pairsOf(records), [["e.stock", "one"], ["e.größe", "two"]]);
  assertEquals(records.map((record) => record.headers?.getAll("Unit")), [undefined, ["a", "b"]]);
  assert(records.every(({ time }) => time >= before && time <= Date.now()));
});

Deno.test("Appends in flight together get offsets in order, and share syncs", async () => {
  await using site = await startSite();
  const results = await Promise.all(range(1, 2000).map((i) => site.client.append("e.a", `${i}`)));
  assertEquals(offsetsOf(results), range(1, 2000));
  assert(site.stats().syncs < 1000);
});

Deno.test("An append that no log stores is an error, even if a subscriber answers it", async () => {
  await using site = await startSite();
  await assertFails(() => site.client.append("other", "x"), "no_such_log", '"other"');
  using _echo = site.client.subscribe("other", (message) => message.respond("fine"));
  await assertFails(() => site.client.append("other", "x"), "no_such_log", "subscriber");
});

Deno.test("js.publish is acknowledged, and deduplicated by its id across a restart", async () => {
  await using site = await startSite();
  const publish = async (...ids) => {
    await using stock = await stockClient(site);
    const acks = await Promise.all(ids.map((msgID) => stock.js.publish("e.a", "x", { msgID })));
    return acks.map(({ stream, seq, duplicate }) => `${stream} ${seq} ${duplicate}`);
  };
  assertEquals(await publish(undefined, "a", "a"), [
    "events 1 false",
    "events 2 false",
    "events 2 true",
  ]);
  await site.restart();
  assertEquals(await publish("a", "b"), ["events 2 true", "events 3 false"]);
  assertEquals(offsetsOf(await site.read()), [1, 2, 3]);
  assertEquals(site.stats().duplicates, 1);
});

Deno.test("js.publish is refused, and nothing stored, when it asks what a log cannot do", async () => {
  await using site = await startSite();
  await using stock = await stockClient(site);
  for (
    const [options, text] of [
      [{ expect: { lastSequence: 4 } }, "Last-Sequence"],
      [{ expect: { lastMsgID: "a" } }, "Last-Msg-Id"],
      [{ expect: { streamName: "OTHER" } }, "OTHER"],
    ]
  ) await assertRejects(() => stock.js.publish("e.a", "x", options), JetStreamApiError, text);
  const options = { expect: { streamName: "events" }, msgID: "x".repeat(255) };
  assertEquals((await stock.js.publish("e.a", "x", options)).seq, 1);
});

Deno.test("Overlapping logs each store a message, and give one answer between them", async () => {
  await using site = await startSite({
    events: { subjects: ["e.>", "e.a"] },
    all: { subjects: [">"] },
  });
  const answers = [];
  await site.client.append("other", "first");
  using _inbox = site.client.subscribe("answer", (message) => answers.push(message.json()));
  site.client.publish("e.a", "second", { reply: "answer" });
  await site.client.append("e.b", "third");
  assertEquals(answers, [{ stream: "events", seq: 1 }]);
  assertEquals((await site.read()).map((record) => record.text()), ["second", "third"]);
  // Neither the answers nor the fetches so far have fed the log of everything.
  assertEquals(pairsOf(await site.read({}, "all")).map(([subject]) => subject), [
    "other",
    "e.a",
    "e.b",
  ]);
});

Deno.test("The answer reaches a reply subject that another connection listens on", async () => {
  await using site = await startSite({ events: { subjects: [">"] } });
  await using other = await site.relay.connect();
  const answers = other.messages("answer", { max: 1 });
  await other.flush();
  site.client.publish("e.a", "x", { reply: "answer" });
  assertEquals((await Array.fromAsync(answers))[0].json(), { stream: "events", seq: 1 });
  assertEquals(site.stats().appended, 1);
});

Deno.test("A batch goes from producer through the log to consumers with no expansion", async () => {
  await using site = await startSite();
  const messages = readings(500), live = [];
  using _live = site.client.subscribe("e.>", (message) => live.push(message));
  await site.client.withBatch((batch) => {
    for (const [subject, payload] of messages) batch.publish(subject, payload);
  }, { compression: "zstd", durable: true });
  assertEquals(site.stats().lastOffset, 500);
  const gzipped = pack(messages, "gzip");
  assertEquals((await site.client.append("$SKERRY.BATCH", gzipped)).offset, 501);

  const batches = await Array.fromAsync(site.client.log("events").batches());
  assertEquals(
    batches.map(({ offset, count, codec, subjects }) => [offset, count, codec, subjects]),
    [
      [1, 500, "zstd", ["e.a", "e.b"]],
      [501, 500, "gzip", ["e.a", "e.b"]],
    ],
  );
  assertEquals(batches.map((batch) => batch.bytes), [pack(messages), gzipped]);
  assertEquals(pairsOf(await site.read()), [...messages, ...messages]);
  assertEquals(live.length, 1000);
  const { repacked, readExpansions, compactionExpansions } = site.stats();
  assertEquals(
    [site.relay.stats().batchExpansions, repacked, readExpansions, compactionExpansions],
    [0, 0, 0, 0],
  );
});

Deno.test("A batch that spans logs is opened once, and each stores its part once", async () => {
  await using site = await startSite({
    a: { subjects: ["e.a"] },
    b: { subjects: ["e.b"] },
    events: { subjects: ["e.>"] },
  });
  const messages = readings(100), envelope = pack(messages);
  const send = () => site.client.append("$SKERRY.BATCH", envelope, { id: "batch" });
  assertEquals(await send(), { log: "a", offset: 1, duplicate: false });
  assertEquals(site.relay.stats().batchExpansions, 1);
  assertEquals(await send(), { log: "a", offset: 1, duplicate: true });
  for (const name of ["a", "b"]) {
    const records = await site.read({}, name);
    assertEquals(pairsOf(records), messages.filter(([subject]) => subject === `e.${name}`));
    assertEquals([offsetsOf(records), records[0].codec], [range(1, 50), "zstd"]);
  }
  const [whole] = await Array.fromAsync(site.client.log("events").batches());
  assertEquals(whole.bytes, envelope);
});

Deno.test("A durable batch fails if any of its subjects is in no log", async () => {
  await using site = await startSite();
  const send = (subjects) =>
    site.client.withBatch((batch) => {
      for (const [subject, payload] of readings(10, subjects)) batch.publish(subject, payload);
    }, { compression: "zstd", durable: true });
  await assertFails(() => send(["e.a", "stray"]), "no_such_log", '"stray"');
  await assertFails(() => send(["stray"]), "no_such_log");
  assertEquals((await site.read()).map((record) => record.subject), Array(5).fill("e.a"));
});

Deno.test("A batch that proves damaged when opened for one log is stored in none", async () => {
  await using site = await startSite({ events: { subjects: ["e.>"] }, a: { subjects: ["e.a"] } });
  site.client.publish("$SKERRY.BATCH", withFalseCount(pack(readings(10)), 12));
  await until(() => site.errors.length > 0);
  assertEquals([site.stats().appended, site.stats("a").appended], [0, 0]);
  assertEquals(site.relay.stats().badBatches, 1);
});

Deno.test("A full log that refuses says so, while live traffic and reads go on", async () => {
  await using site = await startSite({
    events: { subjects: ["e.>"], maxBytes: "8KiB", whenFull: "refuse" },
  });
  let live = 0;
  using _live = site.client.subscribe("e.>", () => live++);
  const results = await Promise.allSettled(
    range(1, 20).map(() => site.client.append("e.a", new Uint8Array(1000))),
  );
  const refusals = results.filter((result) => result.reason).map((result) => result.reason.code);
  assert(refusals.length >= 12 && refusals.length < 20);
  assertEquals(new Set(refusals), new Set(["log_full"]));
  assertEquals([live, site.stats().refused], [20, refusals.length]);
  assertEquals((await site.read()).length, 20 - refusals.length);
  await assertFails(() => site.client.append("e.a", new Uint8Array(9000)), "payload_too_large");
});

Deno.test("Closing a relay syncs and acknowledges what it has taken", async () => {
  await using site = await startSite();
  await using client = await connect(site.relay.url, { reconnect: false, onError() {} });
  let closed;
  using _first = client.subscribe("e.>", () => void (closed ??= site.relay.close()));
  const results = await Promise.allSettled(range(1, 100).map(() => client.append("e.a", "x")));
  await closed;
  await site.restart();
  const stored = offsetsOf(await site.read());
  assert(stored.length > 0);
  assertEquals(results.flatMap((result) => result.value?.offset ?? []), stored);
});

Deno.test("Wrong log options are refused with the place and the remedy", async () => {
  const subjects = ["e.>"];
  for (
    const [logs, text] of [
      [[], "give logs by name"],
      [{ "../up": { subjects } }, "letters, digits"],
      [{ constructor: { subjects } }, "cannot be named"],
      [{ a: { subjects: [] } }, "logs.a.subjects: give at least one"],
      [{ a: { subjects: ["$SKERRY.>"] } }, "relay's own"],
      [{ a: { subjects, maxbytes: 1 } }, 'Did you mean "maxBytes"'],
      [{ a: { subjects, whenFull: "block" } }, '"drop" or "refuse"'],
      [{ a: { subjects, maxBytes: "1MiB", segmentBytes: "1MiB" } }, "at most half"],
    ]
  ) {
    const start = () => startRelay({ port: 0, dataDir: "never-made", logs });
    await assertFails(start, "invalid_options", text);
  }
});

Deno.test("A subject too long for a record is refused, and the longest that fits is kept", async () => {
  await using site = await startSite(undefined, { limits: { maxControlLine: "128KiB" } });
  const longest = "e.".padEnd(65_535, "x");
  using raw = await Deno.connect({ hostname: "127.0.0.1", port: site.relay.port });
  const answers = [];
  site.client.subscribe("answers", (message) => answers.push(JSON.parse(message.text())));
  await site.client.flush();
  const lines = [`${longest}x`, longest].map((subject) => `PUB ${subject} answers 2\r\nhi\r\n`);
  const wire = new TextEncoder().encode(`CONNECT {"verbose":false}\r\n${lines.join("")}`);
  for (let at = 0; at < wire.length;) at += await raw.write(wire.subarray(at));
  await until(() => answers.length === 2);
  assertEquals([answers[0].error?.skerry_code, answers[1].seq], ["invalid_subject", 1]);
  const [record] = await site.read();
  assertEquals([record.subject === longest, record.text(), site.stats().refused], [true, "hi", 1]);
});

Deno.test("A stored log that the options no longer name is warned of, and kept", async () => {
  const logs = { events: { subjects: ["e.>"] } };
  await using site = await startSite(logs);
  await site.client.append("e.a", "kept");
  const rename = (from, to) => () => (logs[to] = logs[from], delete logs[from]);
  await site.restart(rename("events", "renamed"));
  await until(() => site.lines.some((line) => /WARN.*leave out.*logs="events"/.test(line)));
  await site.restart(rename("renamed", "events"));
  assertEquals(pairsOf(await site.read()), [["e.a", "kept"]]);
});
