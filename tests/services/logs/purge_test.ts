import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import { connect as connectStock } from "@nats-io/transport-node";
import { connect } from "../../../mod.ts";
import { startRelayOn } from "../../../src/relay/relay.ts";
import { SimulatedDisk } from "../../log/simulated_disk.ts";
import { assert, assertEquals, assertMatch } from "../../support/assert.ts";
import { serve, skerry, tempDir } from "../../support/processes.ts";
import { until } from "../../support/wait.ts";
import { assertFails, offsetsOf, ONE_LOG, pack, range, readings, startSite } from "./helpers.ts";

/** Offsets `1` to `count`, on e.a and e.b by turns. */
async function fill(client, count, payload = "x") {
  for (let i = 1; i < count; i++) client.publish(i % 2 ? "e.a" : "e.b", payload);
  await client.append(count % 2 ? "e.a" : "e.b", payload);
}

async function purge(site, options?) {
  await using own = await site.relay.connect();
  return await own.log("events").purge(options);
}

Deno.test("A purge frees the disk, is no loss, and lets no offset be used again", async () => {
  await using site = await startSite({ events: { subjects: ["e.>"], maxBytes: "1MiB" } });
  await fill(site.client, 3000, "x".repeat(200));
  assertEquals(await purge(site, { before: 2001 }), { purged: 2000, unconfirmed: 0 });
  assertEquals(offsetsOf(await site.read()), range(2001, 3000));
  assert(site.stats().diskBytes < 400_000);
  assertEquals((await purge(site, { before: 5 })).purged, 0);
  assertEquals((await purge(site)).purged, 1000);
  assertEquals([site.stats().diskBytes, site.stats().dropped], [40, 0]);
  await site.restart();
  assertEquals(await site.read(), []);
  assertEquals((await site.client.append("e.a", "")).offset, 3001);
});

Deno.test("A purge goes by time, and makes room in a log that refuses", async () => {
  const events = { subjects: ["e.>"], maxBytes: 4096, whenFull: "refuse" };
  await using site = await startSite({ events });
  await fill(site.client, 3, "x".repeat(900));
  const { time } = (await site.read()).at(-1);
  await until(() => Date.now() > time + 1);
  await site.client.append("e.a", "x".repeat(900));
  await assertFails(() => site.client.append("e.a", "x".repeat(900)), "log_full");
  assertEquals((await purge(site, { before: new Date(time + 1) })).purged, 3);
  await site.client.append("e.a", "x".repeat(900));
  assertEquals(offsetsOf(await site.read()), [4, 5]);
});

Deno.test("A purge makes room on a full disk", async () => {
  const disk = new SimulatedDisk(), logs = { events: { subjects: ["e.>"], maxBytes: "64KiB" } };
  const options = { port: 0, dataDir: "/data", logs, logging: { write() {} } };
  await using relay = await startRelayOn(disk, options);
  await using client = await relay.connect();
  await fill(client, 100, "x".repeat(200));
  disk.capacity = disk.used;
  await assertFails(() => client.append("e.a", "x".repeat(200)), "storage_failed");
  assertEquals((await client.log("events").purge({ before: 51 })).purged, 50);
  assertEquals((await client.append("e.a", "x".repeat(200))).offset, 101);
});

Deno.test("A backlog on a full disk is purged by offset, but not by subject", async () => {
  using silentHub = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const disk = new SimulatedDisk();
  await using relay = await startRelayOn(disk, {
    port: 0,
    name: "site",
    dataDir: "/data",
    uplink: { urls: [`nats-leaf://127.0.0.1:${silentHub.addr.port}`] },
    logs: { events: { subjects: ["e.>"], maxBytes: "64KiB", forward: true } },
    logging: { write() {} },
  });
  await using client = await relay.connect();
  await fill(client, 100, "x".repeat(200));
  disk.capacity = disk.used;
  const force = (request) => client.log("events").purge({ ...request, force: true });
  await assertFails(() => force({ subject: "e.a" }), "storage_failed", "cannot save purged.note");
  assertEquals(await offsetsIn(relay), range(1, 100));
  assertEquals(await force({ before: 51 }), { purged: 50, unconfirmed: 50 });
  assertEquals((await client.append("e.a", "x".repeat(200))).offset, 101);
});

/** All of its 20 messages lie in one segment, and the disk has no room for another byte. */
async function startFullSite() {
  const disk = new SimulatedDisk(), lines = [];
  const logs = { events: { subjects: ["e.>"], maxBytes: "1MiB" } };
  const options = { port: 0, dataDir: "/data", logs, logging: { write: (l) => lines.push(l) } };
  const relay = await startRelayOn(disk, options), client = await relay.connect();
  await fill(client, 20, "x".repeat(200));
  disk.capacity = disk.used;
  return { disk, lines, options, relay, client, [Symbol.asyncDispose]: () => relay.close() };
}

async function offsetsIn(relay) {
  await using client = await relay.connect();
  return offsetsOf(await Array.fromAsync(client.log("events").replay()));
}

Deno.test("A purge that frees nothing on a full disk says what it has done, and can be repeated", async () => {
  const cases = [
    [{ before: 11 }, range(11, 20)],
    [{}, []],
    [{ subject: "e.a" }, range(1, 10).map((i) => 2 * i)],
  ];
  for (const [request, left] of cases) {
    await using site = await startFullSite();
    const { disk, relay, client } = site, purgeNow = () => client.log("events").purge(request);
    for (let attempt = 0; attempt < 2; attempt++) {
      await assertFails(purgeNow, "storage_failed", "The messages were removed, but a restart");
      assertEquals(await offsetsIn(relay), left);
    }
    assertMatch(JSON.stringify(site.lines), /Could not finish a purge/);
    {
      await using crashed = await startRelayOn(disk.afterPowerCut(), site.options);
      assertEquals(await offsetsIn(crashed), range(1, 20));
    }

    disk.capacity = Infinity;
    assertEquals((await purgeNow()).purged, 0);
    assertEquals((await client.append("e.b", "")).offset, 21);
    await using crashed = await startRelayOn(disk.afterPowerCut(), site.options);
    assertEquals(await offsetsIn(crashed), [...left, 21]);
  }
});

Deno.test("A batch is cut by a subject, and stays whole where only an offset falls in it", async () => {
  await using site = await startSite();
  await fill(site.client, 2);
  await site.client.publishBatch({ bytes: pack(readings(10)) }, { durable: true });
  assertEquals((await purge(site, { before: 7 })).purged, 2);
  assertEquals(offsetsOf(await site.read()), range(3, 12));
  assertEquals((await purge(site, { before: 9, subject: "e.a" })).purged, 3);
  await site.restart();
  assertEquals(offsetsOf(await site.read()), [4, 6, ...range(8, 12)]);
  assertEquals((await purge(site)).purged, 7);
});

Deno.test("A purge of a compacted log brings no older value back", async () => {
  await using site = await startSite({
    events: { subjects: ["e.>"], compact: true, maxBytes: 8192 },
  });
  await fill(site.client, 400);
  await until(() => site.stats().compacted > 0);
  await purge(site, { subject: "e.a" });
  await site.client.append("e.c", "");
  await site.restart();
  const subjects = async () => [...new Set((await site.read()).map(({ subject }) => subject))];
  assertEquals(await subjects(), ["e.b", "e.c"]);
  await purge(site, { before: 401 });
  await site.restart();
  assertEquals(await subjects(), ["e.c"]);
});

Deno.test("A request that is not understood purges nothing", async () => {
  await using site = await startSite(ONE_LOG, { jetstream: true });
  await fill(site.client, 4);
  const wrong = [{ befor: 2 }, { before: 0 }, { before: 6 }, { before: null }, { before: "soon" }];
  for (const options of [...wrong, { subject: "" }, { subject: null }, { force: "no" }, 2, "e.a"]) {
    await assertFails(() => purge(site, options), "invalid_options");
  }
  await using own = await site.relay.connect();
  for (const body of ["", "[]", "null", '{"seq":2}', '{"before":1.5}', `{${" ".repeat(20_000)}}`]) {
    const { error } = (await own.request("$SKERRY.ADMIN.PURGE.events", body)).json();
    assertEquals(error.skerry_code, "invalid_options", body);
  }
  await own.request("$JS.API.STREAM.CREATE.S", '{"name":"S"}');
  await assertFails(() => own.log("S").purge(), "no_such_log", "through JetStream");
  assertEquals(site.stats().messages, 4);
});

Deno.test("Consumers and mirrors go on after a purge, and what they were owed is counted", async () => {
  await using site = await startSite(ONE_LOG, { jetstream: true });
  const nc = await connectStock({ servers: site.relay.url });
  await using _closing = { [Symbol.asyncDispose]: () => nc.close() };
  const jsm = await jetstreamManager(nc);
  await jsm.streams.add({ name: "COPY", mirror: { name: "events" } });
  await jsm.consumers.add("events", { durable_name: "c", ack_policy: "explicit" });
  await fill(site.client, 10);
  const copied = (n) => until(async () => (await jsm.streams.info("COPY")).state.messages === n);
  await copied(10);
  const consumer = await jetstream(nc).consumers.get("events", "c");
  await (await consumer.next()).ackAck();
  assertEquals((await purge(site, { before: 5 })).purged, 4);
  assertEquals((await purge(site, { subject: "e.a" })).purged, 3);
  assertEquals((await consumer.info()).num_pending, 3);
  assertEquals(site.relay.stats().jetstream.missed, 6);
  assertEquals((await consumer.next()).seq, 6);
  await site.client.append("e.a", "");
  await copied(11);
});

Deno.test("What the command has purged stays purged after SIGKILL", async () => {
  await using dir = await tempDir();
  const args = ["--data", dir.path, "--log", "events=e.>", "--log", "other=o.>"];
  {
    await using relay = await serve(args);
    await using client = await connect(relay.url);
    await fill(client, 10);
    for (const subject of ["o.a", "o.b"]) await client.append(subject, "");
    const runs = [["events", "--before", "8"], ["other", "--subject", "o.b"]]
      .map((flags) => skerry(["purge", ...flags, "-s", relay.url, "--data", dir.path]));
    await Promise.all(runs.map(({ status }) => status));
    assertEquals(runs.map((run) => run.stdout + run.stderr), [
      "Purged 7 messages\n",
      "Purged 1 message\n",
    ]);
  }
  await using relay = await serve(args);
  await using client = await connect(relay.url);
  assertEquals(offsetsOf(await Array.fromAsync(client.log("events").replay())), [8, 9, 10]);
  assertEquals(offsetsOf(await Array.fromAsync(client.log("other").replay())), [1]);
});
