import { connect } from "../../../mod.ts";
import { assert, assertEquals, assertMatch, assertNotMatch } from "../../support/assert.ts";
import { natsTest } from "../../support/nats_server.ts";
import { tempDir } from "../../support/processes.ts";
import { pub, RawClient } from "../../support/raw_client.ts";
import { times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import { reach, World } from "../uplink/link/hub.ts";
import { clocked } from "./clocked.ts";
import { monitored } from "./harness.ts";

const PAYLOADS = { monitor: { payloads: true } };
const keys = async (relay, query = "") =>
  (await relay.json(`/subjects?${query}`)).rows.map(({ key }) => key);
const detail = (relay, key, source = "") =>
  relay.json(`/subject?${new URLSearchParams({ key, source })}`);
const countOf = async (relay, key) => Object.fromEntries((await detail(relay, key)).facts).Messages;
const valuesOf = ({ lines }) =>
  Object.fromEntries(lines.map(({ title, points }) => [title, points.map(([, value]) => value)]));

Deno.test("Each message counts once, in whatever runs it comes, and a refused one does not", async () => {
  const permissions = { publish: { deny: ["secret"] } }, login = { user: "u", pass: "p" };
  await using relay = await monitored({
    auth: { users: [{ user: "u", password: "p", permissions }] },
  });
  using _listener = await RawClient.connect(relay.port, "SUB a 1\r\nSUB b 2\r\n", login);
  const round = [
    "a",
    "a",
    "a",
    "b",
    "a",
    "c",
    "c",
    "secret",
    "secret",
    "b",
    "_INBOX.x",
    "$X",
    "d.*",
  ];
  for (const verbose of [false, true]) {
    using client = await RawClient.open(relay.port);
    await client.exchange(`CONNECT ${JSON.stringify({ ...login, verbose })}\r\n`);
    await client.exchange(round.map((subject) => pub(subject, "1")).join("").repeat(100));
  }
  assertEquals(await keys(relay), ["a", "b", "c"]);
  assertEquals(await Promise.all(["a", "b", "c"].map((key) => countOf(relay, key))), [
    "800",
    "400",
    "400",
  ]);
});

natsTest("Messages from the hub count once, under the site's name for them", async () => {
  await using world = new World();
  const hub = await world.hub(), centre = await world.client(hub);
  await using relay = await monitored({
    uplink: { urls: [hub.leafUrl], prefix: "site.7", shared: ["sync.>"] },
  });
  const edge = await world.client(relay), orders = edge.subscribe("order.*", { callback() {} });
  await reach(centre, edge);
  for (let i = 0; i < 90; i++) {
    centre.publish(`site.7.order.${i % 3 && 1}`, "1", i % 5 ? {} : { reply: "r" });
  }
  await until(() => orders.getReceived() === 90);
  assertEquals([await countOf(relay, "order.0"), await countOf(relay, "order.1")], ["30", "60"]);
});

Deno.test("Counting is nobody's interest, caches no inbox, and opens a batch only for a page", async () => {
  await using relay = await monitored(PAYLOADS);
  await using client = await connect(relay.url);
  const { code } = await client.request("nobody", "").catch((error) => error);
  assertEquals(code, "no_responders");
  const { cachedRoutes } = relay.stats();
  for (let i = 0; i < 500; i++) client.publish(`_INBOX.one.${i}`, "");
  await client.flush();
  assertEquals(relay.stats().cachedRoutes, cachedRoutes + 1);

  async function sendBatch() {
    await client.withBatch((batch) => {
      for (let i = 0; i < 200; i++) batch.publish(`meter.${i % 2}`, `reading number ${i}`);
    }, { compression: "zstd" });
    await client.flush();
  }
  await sendBatch();
  assertEquals(await countOf(relay, "meter.1"), "100");
  await sendBatch();
  const { last, live } = (await detail(relay, "meter.1")).payloads;
  assertEquals([last.text, live.length], ["reading number 199", 20]);
  assertEquals([relay.stats().batches, relay.stats().batchExpansions], [2, 0]);
});

Deno.test("A subject is silent by its own habit, with no page open, until it is heard again", async () => {
  await using relay = await clocked();
  await relay.publish(["once"]);
  for (let minute = 0; minute < 60; minute++) {
    const due = [minute < 50 && "s.dead", "s.live", minute % 15 === 0 && "s.slow"];
    await relay.publish(due.filter(Boolean));
    relay.pass(60, 30);
  }
  const { note, rows } = await relay.json("/subjects?open=s.");
  assertEquals(note, "4 heard since the start, 1 silent");
  assertEquals(rows.map(({ label, rate, heard, silence }) => [label, rate, heard, silence]), [
    ["s", "1.1/min", "30s ago", "1 silent"],
    ["dead", "–", "10m 30s ago", "silent"],
    ["live", "1/min", "30s ago", undefined],
    ["slow", "4/h", "14m 30s ago", undefined],
    ["once", "–", "59m 30s ago", undefined],
  ]);
  assertEquals(await keys(relay, "silent=true"), ["s.dead"]);
  await relay.publish(["s.dead"]);
  assertEquals(await keys(relay, "silent=true"), []);
});

Deno.test("100,000 subjects are all listed and searched, in small answers", async () => {
  await using relay = await clocked(PAYLOADS);
  for (let from = 0; from < 100_000; from += 5000) {
    await relay.publish(times(5000, (i) => `meter.m${from + i}`), String(from));
  }
  const { note, rows } = await relay.json("/subjects?open=meter.");
  assertEquals([note, rows.length], ["100,000 heard since the start", 52]);
  assertEquals(rows.slice(1, 51).map(({ label }) => label), times(50, (i) => `m${i}`));
  assertEquals([rows[0].detail, rows[51].label], ["100,000", "99,950 more"]);
  assertEquals((await keys(relay, "open=meter.&".repeat(99))).length, 1000);
  assertEquals(await keys(relay, "search=M99999"), ["meter.m99999"]);
  assertEquals(await keys(relay, "search=*.m7"), ["meter.m7"]);
  assertEquals((await detail(relay, "meter.m99999")).payloads.last.text, "95000");
});

Deno.test("A full list says so, and then forgets one-off subjects but not a silent sensor", async () => {
  await using relay = await clocked({ ...PAYLOADS, limits: { memory: "112MiB" } });
  await relay.publish(["first"]);
  for (let i = 0; i < 3; i++) {
    await relay.publish(["sensor"], "21.5");
    relay.pass(1);
  }
  await relay.publish([...times(20_000, (i) => `reply.${i}`), "late"]);
  assertMatch((await relay.json("/subjects")).note, /no room to list those of/);
  relay.pass(400, 10);
  await relay.publish(["late"]);
  assertEquals(await keys(relay), ["sensor", "late"]);
  const { isSilent, payloads } = await detail(relay, "sensor");
  assertEquals([isSilent, payloads.last.text], [true, "21.5"]);
});

Deno.test("Without monitor.payloads no answer holds one, and subjects need the token", async () => {
  await using dir = await tempDir();
  await using relay = await monitored({
    dataDir: dir.path,
    logs: { data: { subjects: ["a"] } },
    monitor: { token: "t" },
  });
  await using client = await relay.connect();
  for (const path of ["/subject?key=a", "/subjects?search=a", "/subject?key=a&source=messages"]) {
    await client.append("a", "4242.4242");
    assertEquals((await relay.get(path)).status, 401);
    const { status, text } = await relay.get(path, { headers: { authorization: "Bearer t" } });
    assertEquals(status, 200);
    assertNotMatch(text, /4242|payloads/);
  }
});

Deno.test("Any payload is shown as bounded text, and only a listed subject can be chosen", async () => {
  await using relay = await clocked(PAYLOADS);
  await using client = await connect(`nats://127.0.0.1:${relay.port}`);
  async function lastAfter(subject, body) {
    client.publish(subject, body);
    await client.flush();
    return (await detail(relay, subject)).payloads;
  }
  assertEquals((await lastAfter("a", Uint8Array.of(255, 0, 1))).last.text, "hex ff 00 01");
  assertEquals((await lastAfter("b", "x\u202e\x1b")).last.text, "x\\u202e\\u001b");
  assertEquals((await lastAfter("c", "€".repeat(9999))).last.text, `${"€".repeat(341)}…`);
  assertEquals((await lastAfter("a", "1")).live.length, 1);
  relay.pass(11);
  assertEquals((await lastAfter("a", "a value that outgrows its slot")).live, []);
  assertEquals((await lastAfter("d", "")).last, { text: "", size: "0 B" });
  assertEquals((await detail(relay, "b")).payloads.last.text, "x\\u202e\\u001b");
  for (const key of ["", "a.*", "_INBOX.a", "$KV.b.k", "€", "x".repeat(600)]) {
    assertMatch((await detail(relay, key)).error, /for key/);
  }
});

Deno.test("A plot has a log's newest numbers, also in batches and after a restart, and then live ones", async () => {
  await using dir = await tempDir();
  const options = { ...PAYLOADS, dataDir: dir.path, logs: { data: { subjects: ["s.>"] } } };
  const body = (i) => JSON.stringify({ t: i, air: { rh: -i }, note: "x".repeat(400) });
  {
    await using relay = await monitored(options);
    await using client = await relay.connect();
    await Promise.all(times(2400, (i) => client.append(`s.${i % 2}`, body(i >> 1))));
    await client.withBatch((batch) => {
      for (let i = 0; i < 200; i++) batch.publish(`s.${i % 2}`, body(1200 + (i >> 1)));
    }, { compression: "zstd" });
    await until(() => relay.stats().logs.data.lastOffset === 2600);
    assertEquals(relay.stats().batches, 1);
  }
  await using relay = await monitored(options);
  await using client = await relay.connect();
  const { last, plots } = (await detail(relay, "s.1")).payloads,
    stored = times(1000, (i) => 300 + i);
  assertEquals([last.text, plots.note], [body(1299), 'From the log "data", and live']);
  assertEquals(valuesOf(plots), { t: stored, "air.rh": stored.map((n) => -n) });
  await client.append("s.1", body(7));
  assertEquals(valuesOf((await detail(relay, "s.1")).payloads.plots).t.slice(-2), [1299, 7]);
});

Deno.test("A plot has the means of rollups, from memory or from a log of summaries", async () => {
  await using dir = await tempDir();
  const options = {
    ...PAYLOADS,
    rollups: [{
      subjects: ["s.>"],
      windows: ["1m", "1h"],
      fields: ["t"],
      timeField: "at",
      grace: 0,
    }],
  };
  const logged = { dataDir: dir.path, logs: { summaries: { subjects: ["rollup.>"] } } };
  const start = Math.floor(Date.now() / 60_000 - 3) * 60_000;
  for (const [more, isFed] of [[{}, true], [logged, true], [logged, false]]) {
    await using relay = await monitored({ ...options, ...more });
    await using client = await relay.connect();
    for (let i = 0; isFed && i < 7; i++) {
      client.publish("s.a", JSON.stringify({ at: start + 30_000 * i, t: i }));
    }
    const plots = await until(async () => {
      const { plots } = (await detail(relay, "s.a")).payloads;
      return plots.source === "1m" && plots.lines[0].points.length >= 3 && plots;
    });
    assertEquals(plots.sources.map(({ key }) => key), ["messages", "1m", "1h"]);
    const expected = [0.5, 2.5, 4.5].map((mean, i) => [start + 60_000 * (i + 1), mean]);
    assertEquals(plots.lines[0].points.slice(0, 3), expected);
    assert((await detail(relay, "s.a", "messages")).payloads.plots.source === "messages");
  }
});
