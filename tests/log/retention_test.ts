import { RelayError } from "../../src/core/message/errors.ts";
import { LOG_FULL } from "../../src/log/types.ts";
import { assert, assertEquals, assertRejects } from "../support/assert.ts";
import { until } from "../support/wait.ts";
import { open, range, readAll, RECORD_BYTES, textOf } from "./harness.ts";
import { SimulatedDisk } from "./simulated_disk.ts";

const small = { maxBytes: 40 * RECORD_BYTES, segmentBytes: 10 * RECORD_BYTES };
const sum = (entries) => entries.reduce((total, entry) => total + entry.messages, 0);

Deno.test("A full log drops its oldest data, counts and logs it, and names the oldest offset", async () => {
  const disk = new SimulatedDisk();
  await using opened = await open(disk, small);
  const { log } = opened;
  let most = 0;
  disk.before = () => void (most = Math.max(most, log.stats().bytes));
  await opened.fill(1005);
  await log.tidy();
  assert(most <= small.maxBytes + 2 * small.segmentBytes, "one burst must not outrun retention");
  assertEquals((await readAll(log)).offsets, range(971, 1005));
  const { dropped, messages, bytes, segments } = log.stats();
  assertEquals([dropped, messages, bytes, segments], [970, 35, 35 * RECORD_BYTES, 4]);
  assertEquals([sum(opened.logged("dropped")), disk.paths(".log").length], [970, 4]);
  const error = await assertRejects(() => log.read(970, 1), RelayError, "the oldest is 971");
  assertEquals(error.code, "offset_expired");
});

Deno.test("A full log that refuses keeps all it has, and takes more once some is released", async () => {
  await using opened = await open(new SimulatedDisk(), { ...small, whenFull: "refuse" });
  const { log, put } = opened;
  const offsets = range(1, 43).map((offset) => put("s", textOf(offset)));
  assertEquals(offsets, [...range(1, 40), LOG_FULL, LOG_FULL, LOG_FULL]);
  assertEquals([put("s", "x", "id"), log.offsetOfId("id")], [LOG_FULL, 0]);
  await log.waitFor(40);
  await log.release(2);
  await opened.fill(2);
  assertEquals((await readAll(log)).offsets, range(3, 42));
  await opened.close();
  assertEquals([log.stats().dropped, log.stats().refused, sum(opened.logged("refused"))], [
    0,
    4,
    4,
  ]);
});

Deno.test("Release leaves an exact backlog, keeps a half-released envelope, and frees the files", async () => {
  const disk = new SimulatedDisk();
  await using opened = await open(disk, small, { clock: { time: 1 } });
  const { log, clock } = opened;
  const backlog = () => [log.firstOffset, log.stats().messages, log.stats().oldestTime];
  for (clock.time = 1; clock.time <= 25; clock.time++) await opened.fill(1);
  await log.release(13);
  assertEquals([backlog(), log.stats().bytes], [[14, 12, 14], 12 * RECORD_BYTES]);
  assertEquals(disk.paths(".log").length, 2);
  await log.waitFor(opened.putBatch([["a", "1"], ["a", "2"], ["a", "3"]]));
  await log.release(27);
  assertEquals(backlog(), [26, 3, 26]);
  await log.release(999);
  await log.tidy();
  assertEquals([backlog(), log.stats().diskBytes, log.stats().dropped], [
    [29, 0, undefined],
    40,
    0,
  ]);

  await using restarted = await open(disk.afterPowerCut(), small);
  assertEquals(restarted.put("s", "next"), 29);
  await opened.fill(2);
  assertEquals(backlog(), [29, 2, 26]);
  await log.release(29);
  await opened.close();
  await using reopened = await open(disk, small);
  assertEquals(reopened.log.firstOffset, 30);
});

Deno.test("Old records expire one by one, by the timer and across a restart", async () => {
  const disk = new SimulatedDisk(), settings = { ...small, maxAgeMs: 40 };
  await using opened = await open(disk, settings, { clock: { time: 1 } });
  const { log, clock } = opened;
  for (clock.time = 1; clock.time <= 25; clock.time++) await opened.fill(1);
  clock.time = 55;
  await until(() => log.firstOffset === 15);
  assertEquals([log.stats().dropped, sum(opened.logged("dropped"))], [14, 14]);

  await using restarted = await open(disk.afterKill(), settings, { clock: { time: 63 } });
  assertEquals((await readAll(restarted.log)).offsets, [23, 24, 25]);

  clock.time = 100;
  await until(() => log.stats().diskBytes === 40);
  assertEquals([log.firstOffset, log.stats().dropped, opened.put("s", "next")], [26, 25, 26]);
});

Deno.test("Retention frees space on a full disk, and tries a failed deletion again", async () => {
  const disk = new SimulatedDisk();
  await using opened = await open(disk, small);
  await opened.fill(35);
  disk.capacity = disk.used;
  disk.before = (operation) => operation === "remove" && Promise.reject(new Error("Busy"));
  await opened.log.release(20);
  assert(opened.logged("could not free space").length > 0);
  disk.before = () => {};
  await opened.log.tidy();
  await opened.fill(10);
  assertEquals((await readAll(opened.log)).offsets, range(21, 45));
});
