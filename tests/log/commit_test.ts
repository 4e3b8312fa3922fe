import { RelayError } from "../../src/core/message/errors.ts";
import { encodeHeaders } from "../../src/core/message/headers.ts";
import { composeMessage } from "../../src/core/message/message_view.ts";
import { realDisk } from "../../src/io/storage/disk.ts";
import { FROM_HUB, TOO_LARGE, UNAVAILABLE } from "../../src/log/types.ts";
import { assert, assertEquals, assertMatch, assertRejects } from "../support/assert.ts";
import {
  carrierOf,
  gate,
  nextFailure,
  open,
  range,
  readAll,
  RECORD_BYTES,
  temporaryDirectory,
  textOf,
} from "./harness.ts";
import { SimulatedDisk } from "./simulated_disk.ts";

Deno.test("A real directory gives back messages and unopened envelopes after a restart", async () => {
  await using directory = await temporaryDirectory();
  const where = { path: `${directory.path}/a/b` }, settings = { segmentBytes: 1024 };
  const headers = encodeHeaders({ Unit: "C" }), large = new Uint8Array(700_000).fill(7);
  const carrier = carrierOf(range(1, 100).map((i) => ["b", textOf(i)]));
  {
    await using first = await open(realDisk, settings, where);
    const message = composeMessage("a.\xff", "21.5", { headers, reply: "inbox" });
    assertEquals(first.log.append(message, FROM_HUB), 1);
    message.bytes.fill(0); // It was only borrowed.
    assertEquals(first.log.appendEnvelope(carrier, 100), 2);
    assertEquals(first.put("large", large), 102);
    assertEquals(first.put("empty", ""), 103);
  }
  await using second = await open(realDisk, settings, where);
  const { records, next } = await second.log.read(1, 1 << 20);
  assertEquals(
    records.map((r) => [r.offset, r.count, r.subject, r.isEnvelope, r.fromHub, r.time]),
    [
      [1, 1, "a.\xff", false, true, 1000],
      [2, 100, "$SKERRY.BATCH", true, false, 1000],
      [102, 1, "large", false, false, 1000],
      [103, 1, "empty", false, false, 1000],
    ],
  );
  assertEquals(records[0].headers, headers);
  assertEquals(records[1].payload, carrier.payload());
  assertEquals(records[2].payload, large);
  assertEquals([next, second.put("s", "more")], [104, 104]);
});

Deno.test("Nothing shows before its sync, and all that arrives during one shares the next", async () => {
  const disk = new SimulatedDisk();
  await using opened = await open(disk);
  const { log, put } = opened, commits = [], sync = gate(disk, "sync");
  log.watch({ committed: (offset) => commits.push(offset), failed() {} });
  put("s", "a");
  put("s", "b");
  await sync.reached;
  for (let i = 0; i < 500; i++) await put("s", "c");
  assertEquals([commits, log.lastOffset, (await log.read(1, 1000)).records], [[], 0, []]);
  sync.open();
  assert(await log.waitFor(502));
  assertEquals([commits, log.stats().syncs], [[2, 502], 2]);
});

Deno.test("A lagging disk asks publishers to pause, and refuses those who do not", async () => {
  const disk = new SimulatedDisk();
  await using opened = await open(disk);
  const { log, put } = opened, sync = gate(disk, "sync"), megabyte = new Uint8Array(1 << 20);
  put("s", "first");
  await sync.reached;
  assertEquals(log.congestion, undefined);
  const offsets = range(1, 65).map(() => put("s", megabyte)), { congestion } = log;
  assertEquals(offsets.slice(-2), [65, UNAVAILABLE]);
  assert(congestion);
  sync.open();
  await congestion;
  await log.waitFor(65);
  assertEquals([log.congestion, log.stats().pendingBytes], [undefined, 0]);
});

Deno.test("A failed sync is never acknowledged, and does not come back after a crash", async () => {
  const disk = new SimulatedDisk();
  await using opened = await open(disk);
  const { log, put } = opened;
  await opened.fill(2);
  let failures = 1;
  disk.before = (operation) => {
    if (operation !== "sync" || failures-- <= 0) return;
    put("s", "behind it");
    throw new Error("I/O error");
  };
  put("s", "lost", "id");
  assertEquals((await nextFailure(log)).code, "storage_failed");
  assertEquals([log.lastOffset, log.offsetOfId("id"), log.stats().failed], [2, 0, 2]);
  await using restarted = await open(disk.afterKill());
  assertEquals(restarted.log.lastOffset, 2);
  await opened.fill(1);
  assertEquals((await readAll(log)).messages.map((m) => m.text), [1, 2, 3].map(textOf));
});

Deno.test("A full disk fails writes, but reads, restarts and recovery go on", async () => {
  // One of these runs out of room at each step of starting a new segment.
  for (let room = 0; room < 260; room += 10) {
    const disk = new SimulatedDisk(), settings = { segmentBytes: 10 * RECORD_BYTES };
    await using opened = await open(disk, settings);
    const { log } = opened;
    await log.waitFor(opened.put("s", textOf(1), "id"));
    await opened.fill(7);
    disk.capacity = disk.used + room;
    for (const offset of range(9, 20)) opened.put("s", textOf(offset));
    assertMatch((await nextFailure(log)).message, /disk is full/);
    assertMatch(log.stats().diskError, /disk is full/);
    const stored = range(1, log.lastOffset);
    assertEquals((await readAll(log)).offsets, stored);

    await using restarted = await open(Object.assign(disk.afterKill(), { capacity: 0 }), settings);
    assertEquals((await readAll(restarted.log)).offsets, stored);

    disk.capacity = Infinity;
    await opened.fill(30 - stored.length);
    assertEquals((await readAll(log)).messages.map((m) => m.text), range(1, 30).map(textOf));
    assertEquals([log.stats().diskError, opened.logged("writing again").length], [undefined, 1]);
  }
});

Deno.test("A read starts at any offset, and holds whole records within its limit", async () => {
  await using opened = await open(new SimulatedDisk(), { segmentBytes: 100_000 });
  const { log } = opened;
  await opened.fill(5000);
  for (let from = 1; from < 4990; from += 37) {
    const { records, next } = await log.read(from, 3.5 * RECORD_BYTES);
    assertEquals([records.map((r) => r.offset), next], [range(from, from + 2), from + 3]);
  }
  assertEquals((await readAll(log, 1, 7000)).offsets, range(1, 5000));
  await log.waitFor(opened.putBatch([["a", "1"], ["b", "2"], ["c", "3"]]));
  const { records, next } = await log.read(5002, 0);
  assertEquals([records.map((r) => r.offset), next], [[5001], 5004]);
  const past = await log.read(9000, 100);
  assertEquals([past.records, past.next, past.damaged], [[], 9000, []]);

  const read = await log.read(1, 10_000), contents = (each) => [each.offset, each.payload.slice()];
  const whole = read.records.map(contents);
  assertEquals([...read.each()].map(contents), whole);
  read.free();
  assertEquals((await log.read(1, 10_000)).records.map(contents), whole);
});

Deno.test("Seeking by time finds the first arrival, also after the clock was set back", async () => {
  await using opened = await open(new SimulatedDisk(), { segmentBytes: 100_000 });
  for (const time of [1000, 3000, 2000, 2000, 4000]) {
    opened.clock.time = time;
    await opened.fill(900);
  }
  const times = [0, 1000, 1001, 2000, 3000, 3001, 4001];
  const offsets = await Promise.all(times.map((time) => opened.log.offsetAt(time)));
  assertEquals(offsets, [1, 1, 901, 901, 901, 3601, 4501]);
});

Deno.test("Closing commits what is pending, ends every wait and refuses the rest", async () => {
  const opened = await open(new SimulatedDisk(), { maxBytes: 2000 });
  const { log, put } = opened, abort = new AbortController();
  assertEquals(put("s", "x".repeat(2000)), TOO_LARGE);
  const waits = [log.waitFor(put("s", "a")), log.waitFor(2), log.waitFor(2, abort.signal)];
  abort.abort();
  assertEquals(await waits[2], false);
  await opened.close();
  assertEquals(await Promise.all(waits), [true, false, false]);
  assertEquals(put("s", "b"), UNAVAILABLE);
  assertEquals((await assertRejects(() => log.read(1, 1), RelayError)).code, "closed");
});
