import { Objm } from "@nats-io/obj";
import { startRelay } from "../../../mod.ts";
import { compileTransform } from "../../../src/services/jetstream/transform.ts";
import { SimulatedDisk } from "../../log/simulated_disk.ts";
import {
  assert,
  assertEquals,
  assertMatch,
  assertRejects,
  assertThrows,
} from "../../support/assert.ts";
import { tempDir } from "../../support/processes.ts";
import { times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import {
  assertRefused,
  headersOf,
  MILLISECOND,
  SECOND,
  startSite,
  stockClient,
} from "./harness.ts";

const onDisk = (disk = new SimulatedDisk(), more = {}) =>
  startSite({ disk, dataDir: "/data", ...more });

Deno.test("JetStream is off unless asked for, and needs a folder or memory", async () => {
  await using relay = await startRelay({ port: 0 });
  await using client = await stockClient(relay.url);
  assertEquals([client.nc.info.jetstream, relay.stats().jetstream], [undefined, undefined]);
  await assertRejects(() => client.api("INFO"), Error, "no responders");
  await assertRejects(
    () => startRelay({ port: 0, jetstream: true }),
    Error,
    "JetStream needs a folder",
  );
  await using site = await startSite();
  assertEquals([site.nc.info.jetstream, site.nc.info.version], [true, "2.11.17"]);
});

Deno.test("A setting that is not supported is refused by name, and its zero value is not", async () => {
  await using site = await startSite();
  const lacked = {
    num_replicas: [3, /replicas > 1/],
    compression: ["s2", /compression/],
    placement: [{ cluster: "east" }, /placement/],
    allow_atomic: [true, /allow_atomic/],
    mirror: [{ name: "X", external: { api: "A", deliver: "d" } }, /mirror\.external\.deliver/],
    max_mesgs: [5, /max_mesgs/],
  };
  for (const [field, [value, named]] of Object.entries(lacked)) {
    const { error } = await site.api("STREAM.CREATE.S", { name: "S", [field]: value });
    assertMatch(error.description, named);
  }
  await site.jsm.streams.add({
    name: "S",
    allow_atomic: false,
    placement: null,
    compression: "none",
  });
  const config = { durable_name: "c", priority_groups: ["a"] };
  const { error } = await site.api("CONSUMER.CREATE.S.c", { stream_name: "S", config });
  assertMatch(error.description, /priority_groups/);
  assertMatch((await site.api("STREAM.SNAPSHOT.S", {})).error.description, /STREAM\.SNAPSHOT/);
  await assertRefused(
    site.js.publish("S", "", { headers: headersOf({ "Nats-Incr": "+1" }) }),
    10003,
  );
});

Deno.test("Bad requests get errors, and change nothing", async () => {
  await using site = await startSite();
  await site.jsm.streams.add({ name: "S" });
  await site.js.publish("S", "kept");
  const bodies = [
    "{",
    "[1]",
    '"x"',
    '{"seq":-1}',
    '{"seq":"1"}',
    '{"filter":"a..b"}',
    '{"filtre":"S.a"}',
  ];
  for (
    const operation of [
      "STREAM.PURGE.S",
      "STREAM.MSG.DELETE.S",
      "STREAM.UPDATE.S",
      "CONSUMER.CREATE.S",
    ]
  ) {
    for (const body of bodies) {
      const { error } = (await site.nc.request(`$JS.API.${operation}`, body)).json();
      assertEquals(error?.code, 400, `${operation} ${body}`);
    }
  }
  assertEquals(await site.contents("S"), [[1, "S", "kept"]]);
});

Deno.test("Names stay text in answers and on disk, also those that differ only in case", async () => {
  await using dir = await tempDir();
  const names = ['a"b', "Küche", "küche", "__proto__", "x".repeat(255), "con:<"];
  {
    await using site = await startSite({ dataDir: dir.path });
    for (const [i, name] of names.entries()) {
      await site.api(`STREAM.CREATE.${name}`, { name, subjects: [`s.${i}`] });
      assertEquals((await site.js.publish(`s.${i}`, name)).stream, name);
      await site.api(`CONSUMER.CREATE.${name}.${name}`, {
        stream_name: name,
        config: { durable_name: name, ack_policy: "explicit" },
      });
    }
  }
  await using site = await startSite({ dataDir: dir.path });
  for (const name of names) {
    const [message] = await site.pull(name, name);
    await site.nc.request(message.reply, "+ACK");
    assertEquals([message.string(), site.stats(name).consumers[name].unacknowledged], [name, 0]);
  }
});

Deno.test("Publishes that have yet to be synced count for expectations and limits", async () => {
  await using site = await onDisk();
  await site.jsm.streams.add({ name: "S", subjects: ["s.*"], max_msgs: 5, discard: "new" });
  const outcomes = (all) =>
    Promise.all(all.map((each) => each.then(({ seq }) => seq, ({ code }) => code)));
  const create = () => site.js.publish("s.a", "", { expect: { lastSubjectSequence: 0 } });
  assertEquals(await outcomes(times(3, create)), [1, 10071, 10071]);
  assertEquals(await outcomes(times(6, () => site.js.publish("s.b"))), [2, 3, 4, 5, 10077, 10077]);
  assertEquals(site.stats("S").refused, 4);
});

Deno.test("Ids, the last id and a first sequence outlast a power cut, and memory streams do not", async () => {
  const disk = new SimulatedDisk();
  await using first = await onDisk(disk);
  await first.jsm.streams.add({ name: "S", first_seq: 5_000_000_000 });
  await first.jsm.streams.add({ name: "M", storage: "memory" });
  await first.js.publish("S", "", { msgID: "one" });
  await using site = await onDisk(disk.afterPowerCut());
  assertEquals(await site.jsm.streams.names().next(), ["S"]);
  assertEquals((await site.js.publish("S", "", { msgID: "one" })).duplicate, true);
  assertEquals(
    (await site.js.publish("S", "", { expect: { lastMsgID: "one" } })).seq,
    5_000_000_001,
  );
});

Deno.test("Messages expire by age and by their own lifetime, and stay gone when the limit is lifted", async () => {
  const disk = new SimulatedDisk();
  await using first = await onDisk(disk);
  await first.jsm.streams.add({
    name: "A",
    subjects: ["a.*"],
    max_age: 200 * MILLISECOND,
    allow_msg_ttl: true,
  });
  await first.jsm.streams.add({ name: "T", subjects: ["t.*"], subject_delete_marker_ttl: SECOND });
  await first.js.publish("a.1", "stays", { ttl: "never" });
  await first.js.publish("a.2", "goes");
  await first.js.publish("t.1", "goes", { ttl: "1s" });
  await first.js.publish("t.2", "stays");
  await assertRefused(first.js.publish("t.3", "", { ttl: "5ms" }), 10165);
  const marker = await until(() => first.jsm.streams.getMessage("T", { seq: 3 }));
  assertEquals([marker.subject, marker.header.get("Nats-Marker-Reason")], ["t.1", "MaxAge"]);
  await first.jsm.streams.update("A", { max_age: 0 });
  await using site = await onDisk(disk.afterPowerCut());
  assertEquals(await site.contents("A"), [[1, "a.1", "stays"]]);
  await until(async () => (await site.state("T")).messages === 1);
  assertEquals(await site.contents("T"), [[2, "t.2", "stays"]]);
});

Deno.test("The marker for an expired value does not replace a new one that is on its way", async () => {
  const disk = new SimulatedDisk(), synced = Promise.withResolvers();
  await using site = await onDisk(disk);
  await site.jsm.streams.add({ name: "T", subject_delete_marker_ttl: SECOND });
  await site.js.publish("T", "old", { ttl: "1s" });
  disk.before = (operation, path) =>
    operation === "sync" && path.endsWith(".log") ? synced.promise : undefined;
  const published = site.js.publish("T", "new");
  await until(() => site.stats("T").dropped === 1);
  synced.resolve();
  await published;
  assertEquals(await site.contents("T"), [[2, "T", "new"]]);
});

Deno.test("Subjects are transformed as nats-server transforms them", () => {
  const cases = [
    ["a.*.*", "b.$2.{{ Wildcard(1) }}", "a.x.y", "b.y.x"],
    ["a.>", "b.c.>", "a.x.y", "b.c.x.y"],
    ["*", "{{partition(10,1)}}.$1", "foo", "3.foo"],
    ["*", "{{split(1,-)}}", "-abc-def--ghi-", "abc.def.ghi"],
    ["*", "{{splitFromLeft(1,3)}}", "12345", "123.45"],
    ["*", "{{SplitFromRight(1,3)}}", "12345", "12.345"],
    ["*", "{{sliceFromLeft(1,3)}}", "1234567890", "123.456.789.0"],
    ["*", "{{sliceFromRight(1,3)}}", "1234567890", "1.234.567.890"],
    ["*", "{{left(1,1)}}.{{right(1,9)}}", "1234", "1.1234"],
    ["a.*", "b.$1", "c.x", undefined],
  ];
  for (const [source, destination, subject, expected] of cases) {
    assertEquals(compileTransform(source, destination)(subject), expected, destination);
  }
  for (
    const destination of ["b.$2", "b.*", "b.>", "{{nope(1)}}", "{{left(1)}}"]
  ) {
    assertThrows(() => compileTransform("a.*", destination));
  }
});

Deno.test("A stream transforms what it stores, and republishes it once it is synced", async () => {
  await using site = await startSite();
  await site.jsm.streams.add({ name: "AUDIT", subjects: ["out.>"] });
  await site.jsm.streams.add({
    name: "S",
    subjects: ["in.*"],
    subject_transform: { src: "in.*", dest: "kept.$1" },
    republish: { src: "kept.*", dest: "out.$1" },
  });
  const heard = site.nc.subscribe("out.a", { max: 2 });
  await Promise.all(["a", "b", "a"].map((key) => site.js.publish(`in.${key}`, key)));
  const facts = ({ headers }) =>
    ["Subject", "Sequence", "Last-Sequence"].map((name) => headers.get(`Nats-${name}`));
  assertEquals(await Array.fromAsync(heard, facts), [["kept.a", "1", "0"], ["kept.a", "3", "1"]]);
  assertEquals((await site.state("AUDIT")).messages, 3);
});

Deno.test("A mirror keeps sequences and times, a source labels its copies, and both wait for their origin", async () => {
  await using site = await startSite();
  await site.jsm.streams.add({ name: "M", mirror: { name: "S", filter_subject: "s.a" } });
  const sources = [{ name: "S", subject_transforms: [{ src: "s.*", dest: "copy.$1" }] }];
  assertEquals(
    (await site.jsm.streams.add({ name: "C", sources })).sources[0].error.err_code,
    10059,
  );
  await site.jsm.streams.add({ name: "S", subjects: ["s.*"], retention: "interest" });
  for (const key of "abab") await site.js.publish(`s.${key}`, key, { expect: { streamName: "S" } });
  await until(async () => (await site.state("S")).messages === 0);
  assertEquals(await site.contents("M"), [[1, "s.a", "a"], [3, "s.a", "a"]]);
  const copy = await site.jsm.streams.getMessage("C", { seq: 4 });
  assertEquals([copy.subject, [...copy.header]], ["copy.b", [["Nats-Stream-Source", [
    "S 4 s.* copy.$1",
  ]]]]);
  await assertRefused(site.jsm.streams.update("S", { sources: [{ name: "C" }] }), 10052);
});

Deno.test("A full source stream holds its origin's messages back, and loses none", async () => {
  await using site = await startSite();
  await site.jsm.streams.add({ name: "Q", retention: "workqueue" });
  await site.jsm.streams.add({ name: "C", sources: [{ name: "Q" }], max_msgs: 2, discard: "new" });
  for (const text of "abcd") await site.js.publish("Q", text);
  await until(() => site.stats("Q").messages === 2 && site.stats("C").sourceLag === 2);
  await site.jsm.streams.purge("C");
  await until(() => site.stats("Q").messages === 0);
  assertEquals(await site.contents("C"), [[3, "Q", "c"], [4, "Q", "d"]]);
});

Deno.test("Buckets and objects work with the stock clients, and outlast a restart", async () => {
  await using dir = await tempDir();
  const firmware = new Uint8Array(3_000_000).map((_, i) => i * 31 >> 3);
  {
    await using site = await startSite({ dataDir: dir.path });
    const prices = await site.kvm.create("prices", { history: 2 });
    const watch = (await prices.watch())[Symbol.asyncIterator]();
    for (const price of ["1", "2", "3"]) await prices.put("tea", price);
    for (const price of ["1", "2", "3"]) assertEquals((await watch.next()).value.string(), price);
    await watch.return();
    await (await new Objm(site.js).create("files")).putBlob({ name: "v2" }, firmware);
  }
  await using site = await startSite({ dataDir: dir.path });
  const prices = await site.kvm.open("prices");
  assertEquals(await Array.fromAsync(await prices.history(), (entry) => entry.string()), [
    "2",
    "3",
  ]);
  assertEquals(await (await new Objm(site.js).open("files")).getBlob("v2"), firmware);
});

Deno.test("A lookup never gives a value that was replaced, deleted or purged since it was cached", async () => {
  await using site = await startSite();
  await site.jsm.streams.add({
    name: "S",
    subjects: ["s.*"],
    allow_direct: true,
    max_msgs_per_subject: 3,
  });
  const get = async (key) =>
    (await site.jsm.direct.getMessage("S", { last_by_subj: `s.${key}` }))?.string();
  for (const text of ["1", "2"]) {
    await site.js.publish("s.a", text);
    assertEquals([await get("a"), await get("a")], [text, text]);
  }
  await site.jsm.streams.deleteMessage("S", 2);
  assertEquals(await get("a"), "1");
  await site.jsm.streams.purge("S");
  await site.js.publish("s.b", "3");
  assertEquals([await get("a"), await get("b"), await get("*")], [undefined, "3", "3"]);
});

Deno.test("What is replaced, consumed or deleted gives its disk back", async () => {
  const disk = new SimulatedDisk();
  await using site = await onDisk(disk);
  await site.jsm.streams.add({
    name: "S",
    subjects: ["s.*"],
    max_msgs_per_subject: 1,
    max_bytes: 1 << 20,
  });
  await site.js.publish("s.first", "pins the oldest segment");
  for (let i = 0; i < 40; i++) {
    await Promise.all(times(10, (key) => site.js.publish(`s.${key}`, "x".repeat(9000))));
  }
  await until(() => disk.used < 600_000);
  assertEquals((await site.contents("S")).length, 11);
  await site.jsm.streams.delete("S");
  assertEquals(disk.paths(), []);
});

Deno.test("A full disk gives errors, leaves reading alone, and is mended by a purge", async () => {
  const disk = new SimulatedDisk();
  await using site = await onDisk(disk);
  const bucket = await site.kvm.create("b");
  await bucket.put("k", "v");
  await site.jsm.streams.add({ name: "S", max_bytes: 1 << 20 });
  for (let i = 0; i < 60; i++) await site.js.publish("S", "x".repeat(10_000));
  disk.capacity = disk.used;
  assertMatch(
    (await assertRefused(site.js.publish("S", "lost"), 10077)).message,
    /the disk is full/,
  );
  await assertRefused(site.jsm.streams.add({ name: "T" }), 10049);
  await assertRefused(site.jsm.consumers.add("S", { durable_name: "c" }), 10104);
  assertEquals(await Array.fromAsync(await bucket.keys()), ["k"]);
  assertEquals((await site.jsm.streams.purge("S")).purged, 60);
  assertEquals((await site.js.publish("S", "stored")).seq, 61);
  assertEquals([await site.jsm.streams.names().next(), site.stats("S").failed], [["KV_b", "S"], 1]);
});

Deno.test("A purge that frees nothing on a full disk says that the messages are gone", async () => {
  const disk = new SimulatedDisk();
  await using site = await onDisk(disk);
  await site.jsm.streams.add({ name: "S" });
  for (const text of "abc") await site.js.publish("S", text);
  disk.capacity = disk.used;
  const { message } = await assertRefused(site.jsm.streams.purge("S", { seq: 3 }), 10051);
  assertMatch(message, /were removed, but a restart.*the disk is full.*purge again/);
  assertEquals(await site.contents("S"), [[3, "S", "c"]]);
  disk.capacity = Infinity;
  assertEquals((await site.jsm.streams.purge("S", { seq: 3 })).purged, 0);
  await using crashed = await onDisk(disk.afterPowerCut());
  assertEquals(await crashed.contents("S"), [[3, "S", "c"]]);
});

Deno.test("The limits on storage refuse a reservation or a publish, and name the option", async () => {
  await using site = await onDisk(undefined, { jetstream: { maxBytes: 10_000, maxMemory: 1000 } });
  await assertRefused(
    site.jsm.streams.add({ name: "M", storage: "memory", max_bytes: 2000 }),
    10028,
  );
  await site.jsm.streams.add({ name: "R", max_bytes: 6000 });
  await assertRefused(site.jsm.streams.add({ name: "X", max_bytes: 6000 }), 10047);
  await site.jsm.streams.add({ name: "S" });
  await site.js.publish("S", "x".repeat(3000));
  assertMatch(
    (await assertRefused(site.js.publish("S", "x".repeat(3000)), 10023)).message,
    /jetstream\.maxBytes/,
  );
  for (let i = 0; i < 5; i++) await site.js.publish("R", "x".repeat(3000));
  await site.jsm.streams.delete("R");
  await site.js.publish("S", "x".repeat(3000));
  const { storage, reserved_storage } = await site.jsm.getAccountInfo();
  assertEquals([storage, reserved_storage], [6062, 0]);
});

Deno.test("Under a memory budget, new streams and subjects are refused, and known ones go on", async () => {
  await using site = await onDisk(undefined, { limits: { memory: "128MiB" } });
  await site.jsm.streams.add({ name: "S", subjects: ["s.*"] });
  await site.js.publish("s.known");
  let error, count = 0;
  while (!error && count < 1000) {
    ({ error } = await site.api(`STREAM.CREATE.T${++count}`, { name: `T${count}` }));
  }
  assertMatch(error.description, /limits\.memory/);
  assert(count > 50);
  await assertRefused(site.js.publish("s.new"), 10023);
  await assertRefused(site.jsm.consumers.add("S", {}), 10023);
  await site.js.publish("s.known");
  await site.jsm.streams.delete("T1");
  await site.js.publish("s.new");
});

Deno.test("A stream with an age limit keeps its messages through a power cut just as a segment begins", async () => {
  const disk = new SimulatedDisk();
  await using first = await onDisk(disk);
  await first.jsm.streams.add({ name: "S", max_age: 3600 * SECOND, max_bytes: 256 << 10 });
  await first.js.publish("S", "x".repeat(40_000));
  let left;
  disk.before = (operation, path) => {
    if (operation === "write" && path.endsWith("2.log")) left = disk.afterPowerCut();
  };
  await first.js.publish("S", "x".repeat(40_000));
  await using site = await onDisk(left);
  assertEquals((await site.state("S")).messages, 1);
});

Deno.test("The limit on age holds again after a message with a longer lifetime", async () => {
  await using site = await startSite();
  await site.jsm.streams.add({ name: "S", max_age: 100 * MILLISECOND, allow_msg_ttl: true });
  for (const options of [{ ttl: "1h" }, {}]) {
    await site.js.publish("S", "", options);
    await until(() => site.stats("S").messages === 0);
  }
});

Deno.test("A slow start writes nothing to the journal before it has repeated the removals", async () => {
  let disk = new SimulatedDisk();
  await using first = await onDisk(disk);
  await first.jsm.streams.add({ name: "S" });
  await first.jsm.consumers.add("S", { durable_name: "c", ack_policy: "explicit" });
  for (const text of "abc") await first.js.publish("S", text);
  const [message] = await first.pull("S", "c", 1);
  for (const verb of ["+WPI", "+ACK"]) await first.nc.request(message.reply, verb);
  await first.jsm.streams.purge("S", { seq: 3 });
  disk = disk.afterPowerCut();
  disk.before = (operation, path) =>
    operation === "read" && path.endsWith(".log")
      ? new Promise((go) => setTimeout(go, 150))
      : undefined;
  await using _slow = await onDisk(disk);
  await using site = await onDisk(disk.afterPowerCut());
  assertEquals(await site.contents("S"), [[3, "S", "c"]]);
});

Deno.test("A source copies once, and empties its queue, though it is removed, stopped and cut off meanwhile", async () => {
  let disk = new SimulatedDisk(), site = await onDisk(disk);
  await site.jsm.streams.add({ name: "Q", retention: "workqueue" });
  for (let i = 0; i < 20_000; i++) site.nc.publish("Q", String(i));
  await site.state("Q");
  const slow = () =>
    disk.before = (operation) => operation === "sync" ? new Promise(setImmediate) : undefined;
  slow();
  await site.jsm.streams.add({ name: "C", subjects: ["C"], sources: [{ name: "Q" }] });
  for (const sources of [[], [{ name: "Q" }]]) await site.jsm.streams.update("C", { sources });
  for (const isCut of [false, true]) {
    const left = isCut ? disk.afterPowerCut() : disk;
    await site.close();
    site = await onDisk(disk = left);
    const before = site.stats("C").messages;
    await until(() => site.stats("C").messages > before || site.stats("Q").messages === 0);
  }
  await using last = site;
  await until(() => last.stats("Q").messages === 0);
  assertEquals(last.stats("C").messages, 20_000);
});

Deno.test("A copy whose transformed subject is too long is counted and passed over", async () => {
  await using site = await startSite();
  await site.jsm.streams.add({ name: "S", subjects: ["s.*"] });
  const subject_transforms = [{ src: "s.*", dest: times(30, () => "$1").join(".") }];
  await site.jsm.streams.add({ name: "M", mirror: { name: "S", subject_transforms } });
  for (const key of ["x".repeat(3000), "y"]) await site.js.publish(`s.${key}`);
  await until(() => site.stats("M").lastSequence === 2);
  assertEquals([site.stats("M").messages, site.stats("M").refused], [1, 1]);
});

Deno.test("A rollup on a subject with a wildcard replaces all that it matches", async () => {
  await using site = await startSite();
  await site.jsm.streams.add({ name: "S", subjects: ["s.>"], allow_rollup_hdrs: true });
  for (const subject of ["s.a.1", "s.b.1", "s.a.2", "s.a"]) await site.js.publish(subject, "old");
  await site.js.publish("s.a.*", "new", { headers: headersOf({ "Nats-Rollup": "sub" }) });
  assertEquals(await site.contents("S"), [[2, "s.b.1", "old"], [4, "s.a", "old"], [
    5,
    "s.a.*",
    "new",
  ]]);
});
