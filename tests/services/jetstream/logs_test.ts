// Logs as streams, and streams as logs.
import { connect, startRelay } from "../../../mod.ts";
import { SimulatedDisk } from "../../log/simulated_disk.ts";
import { assert, assertEquals, assertMatch, assertRejects } from "../../support/assert.ts";
import { serve, skerry, tempDir } from "../../support/processes.ts";
import { times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import { pack, pairsOf, withFalseCount } from "../logs/helpers.ts";
import { assertRefused, deliveryOf, startSite, stockClient, textsOf } from "./harness.ts";

const LOGS = { events: { subjects: ["e.>"] } };
const replayed = (client, name) =>
  Array.fromAsync(client.log(name).replay(), (each) => each.text());
const batchOf = (texts) => pack([...texts].map((text) => [`e.${text}`, text.repeat(50)]));

Deno.test("A log of the config is a stream that can be consumed and purged, but not changed", async () => {
  await using dir = await tempDir();
  {
    await using site = await startSite({ dataDir: dir.path, logs: LOGS });
    await using client = await site.relay.connect();
    await client.append("e.a", "a");
    await client.append("$SKERRY.BATCH", pack([["e.b", "b"], ["e.c", "c"], ["e.d", "d"]]));
    assertEquals((await site.jsm.direct.getMessage("events", { last_by_subj: "e.c" })).seq, 3);
    await site.jsm.consumers.add("events", { durable_name: "c", ack_policy: "explicit" });
    await site.nc.request((await site.pull("events", "c", 1))[0].reply, "+ACK");
    await assertRefused(site.jsm.streams.update("events", { max_msgs: 1 }), 10003);
    await assertRefused(site.jsm.streams.delete("events"), 10003);
    await assertRefused(site.jsm.streams.deleteMessage("events", 1), 10057);
    await assertRefused(site.jsm.streams.add({ name: "events" }), 10058);
    await assertRefused(site.jsm.streams.add({ name: "other", subjects: ["e.x"] }), 10065);
    assertEquals((await site.jsm.streams.purge("events", { filter: "e.c" })).purged, 1);
  }
  {
    await using relay = await startRelay({ port: 0, dataDir: dir.path, logs: LOGS });
    await using client = await relay.connect();
    await client.append("e.e", "e");
    assertEquals(await replayed(client, "events"), ["a", "b", "d", "e"]);
  }
  await using site = await startSite({ dataDir: dir.path, logs: LOGS });
  assertEquals((await site.pull("events", "c")).map((each) => deliveryOf(each).seq), [2, 4, 5]);
});

Deno.test("A consumer of a log follows its dropping and compaction, and counts what it missed", async () => {
  const logs = {
    ring: { subjects: ["r.>"], maxBytes: "16KiB" },
    state: { subjects: ["s.>"], compact: true, segmentBytes: "2KiB" },
  };
  await using site = await startSite({ disk: new SimulatedDisk(), dataDir: "/data", logs });
  for (const name of ["ring", "state"]) await site.jsm.consumers.add(name, { durable_name: "c" });
  for (let i = 1; i <= 300; i++) {
    for (const kind of "rs") await site.js.publish(`${kind}.${i % 5}`, String(i).padEnd(100));
  }
  for (const name of ["ring", "state"]) {
    const numbers = textsOf(await site.pull(name, "c", 1000)).map(Number),
      { missed } = site.stats(name);
    assertEquals([numbers.slice(-5), numbers.length + missed], [[296, 297, 298, 299, 300], 300]);
    assert(missed > 100, name);
  }
});

Deno.test("A log of every subject takes no part in JetStream's own traffic", async () => {
  await using site = await startSite({
    disk: new SimulatedDisk(),
    dataDir: "/data",
    logs: { all: { subjects: [">"] } },
  });
  await site.js.publish("a", "1");
  await site.jsm.consumers.add("all", { durable_name: "c", ack_policy: "explicit" });
  const messages = await site.pull("all", "c");
  assertEquals((await site.nc.request(messages[0].reply, "+ACK")).string(), "");
  assertEquals(await site.contents("all"), [[1, "a", "1"]]);
});

Deno.test("A stored stream and a log cannot have the same name", async () => {
  const options = { disk: new SimulatedDisk(), dataDir: "/data" };
  await using site = await startSite(options);
  await site.jsm.streams.add({ name: "events" });
  await site.close();
  await assertRejects(() => startSite({ ...options, logs: LOGS }), Error, "rename the log");
});

Deno.test("A stream stores a batch as it came, and its consumers get the messages one by one", async () => {
  await using site = await startSite();
  await using client = await site.relay.connect();
  await site.jsm.streams.add({
    name: "Q",
    subjects: ["e.*"],
    retention: "workqueue",
    max_msgs: 5,
    discard: "new",
  });
  await site.jsm.consumers.add("Q", { durable_name: "c", ack_policy: "explicit" });
  const batch = batchOf("abc");
  await client.append("$SKERRY.BATCH", batch, { id: "1" });
  assertEquals((await client.append("$SKERRY.BATCH", batch, { id: "1" })).duplicate, true);
  await assertRejects(
    () => client.append("$SKERRY.BATCH", batchOf("xyz")),
    Error,
    "maximum messages",
  );
  await assertRejects(
    () => client.append("$SKERRY.BATCH", withFalseCount(batchOf("x"), 2)),
    Error,
    "Invalid Batch",
  );
  assertEquals((await Array.fromAsync(client.log("Q").batches())).map(({ bytes }) => bytes), [
    batch,
  ]);
  const messages = await site.pull("Q", "c");
  assertEquals(messages.map(({ subject }) => subject), ["e.a", "e.b", "e.c"]);
  await site.nc.request(messages[1].reply, "+ACK");
  assertEquals((await replayed(client, "Q")).map((text) => text[0]), ["a", "c"]);
});

Deno.test("Messages in a batch are transformed, replaced and judged like any others", async () => {
  await using site = await startSite();
  await using client = await site.relay.connect();
  const transform = { src: "e.*", dest: "k.$1" };
  await site.jsm.streams.add({
    name: "S",
    subjects: ["e.*"],
    subject_transform: transform,
    max_msgs_per_subject: 1,
  });
  await client.append("$SKERRY.BATCH", pack([["e.a", "1"], ["e.b", "2"], ["e.a", "3"]]));
  await client.withBatch((batch) => {
    for (const text of "45") {
      batch.publish("e.c", text.repeat(200), { headers: { "Nats-Msg-Id": "c" } });
    }
  }, { compression: "zstd" });
  await client.flush();
  assertEquals(await site.contents("S"), [[2, "k.b", "2"], [3, "k.a", "3"], [
    4,
    "k.c",
    "4".repeat(200),
  ]]);
});

Deno.test("A rollup summarises what a stream stores once, and a stream can store its summaries", async () => {
  await using site = await startSite({ rollups: [{ subjects: ["e.>"], windows: ["1s"] }] });
  await site.jsm.streams.add({ name: "RAW", subjects: ["e.>"] });
  await site.jsm.streams.add({ name: "SUM", subjects: ["rollup.>"] });
  await site.jsm.consumers.add("RAW", { durable_name: "c" });
  await site.js.publish("e.a", "21");
  await site.pull("RAW", "c");
  const summary = await until(() => site.jsm.streams.getMessage("SUM", { seq: 1 }));
  assertEquals([summary.json().count, site.relay.stats().rollups.readings], [1, 1]);
});

Deno.test("last gives each subject's newest message without JetStream, in pages and by permission", async () => {
  await using dir = await tempDir();
  const permissions = { subscribe: { deny: ["e.secret"] } };
  const auth = { users: [{ user: "till", password: "t", permissions }] };
  await using relay = await startRelay({ port: 0, dataDir: dir.path, logs: LOGS, auth });
  await using client = await connect(relay.url, { user: "till", password: "t" });
  const log = client.log("events");
  assertEquals(await log.last(), []);
  await client.append(
    "$SKERRY.BATCH",
    pack([["e.a", "1"], ["e.b", "2"], ["e.a", "3"], ["e.secret", "4"]]),
  );
  assertEquals(pairsOf(await log.last("e.*")), [["e.b", "2"], ["e.a", "3"]]);
  for (const round of "01") {
    await client.withBatch((batch) => times(25_000, (i) => batch.publish(`e.many.${i}`, round)), {
      durable: true,
    });
  }
  const many = await log.last("e.many.*");
  assertEquals([many.length, new Set(many.map((each) => each.text()))], [25_000, new Set("1")]);
  await assertRejects(() => log.last("e..a"), Error, "filter must be a subject");
});

Deno.test("serve takes nats-server's flags, and last looks in every log and stream", async () => {
  await using dir = await tempDir();
  await using relay = await serve(["-js", "--log", "events=e.>"], { cwd: dir.path });
  await using client = await stockClient(relay.url);
  await (await client.kvm.create("prices")).put("tea", "2.40");
  for (const text of ["old", "new\nline"]) await client.js.publish("e.a", text);
  const output = async (...args) => {
    await using run = skerry(["last", ...args, "--server", relay.url]);
    return [(await run.status).code, run.stdout + run.stderr];
  };
  assertMatch(
    (await output(">"))[1],
    /^1 \S+ \$KV\.prices\.tea 2\.40\n2 \S+ e\.a .*new\\nline.*\n$/,
  );
  const { log, subject, offset } = JSON.parse((await output("e.*", "--json"))[1]);
  assertEquals([log, subject, offset], ["events", "e.a", 2]);
  assertMatch((await output("other")).join(), /^1,.*No log or stream stores/);
  await relay.stop("SIGKILL");
  await using again = await serve(["--jetstream", "-sd", `${dir.path}/data`]);
  await using reader = await stockClient(again.url);
  assertEquals((await (await reader.kvm.open("prices")).get("tea")).string(), "2.40");
});

Deno.test("After last, a replay can still start at an offset that compaction has emptied", async () => {
  const logs = { state: { subjects: ["s.>"], compact: true, segmentBytes: "1KiB" } };
  await using site = await startSite({
    disk: new SimulatedDisk(),
    dataDir: "/data",
    logs,
    jetstream: false,
  });
  await using client = await site.relay.connect();
  await client.log("state").last();
  for (let i = 1; i <= 300; i++) await client.append(`s.${i % 5}`, String(i));
  const records = await Array.fromAsync(client.log("state").replay({ from: 10 }));
  assertEquals([records.at(-1).offset, records.length < 100], [300, true]);
});
