import { assertEquals } from "../support/assert.ts";
import { open, range, textOf } from "./harness.ts";
import { SimulatedDisk } from "./simulated_disk.ts";

const settings = { segmentBytes: 500, dedupeMs: 100, dedupeIds: 30 };
const known = (log, count) => range(1, count).map((i) => log.offsetOfId(`id-${i}`)).filter(Boolean);

Deno.test("The window holds the latest ids, after a power cut too and with their records gone", async () => {
  const disk = new SimulatedDisk();
  await using opened = await open(disk, settings);
  const { log } = opened;
  for (const offset of range(1, 100)) {
    await log.waitFor(opened.put("s", textOf(offset), `id-${offset}`));
  }
  await log.release(100);
  await log.tidy();
  assertEquals([known(log, 100), log.stats().diskBytes], [range(71, 100), 40]);
  assertEquals(disk.paths(".ids").length, 5);
  await using restarted = await open(disk.afterPowerCut(), settings);
  assertEquals(known(restarted.log, 100), range(71, 100));
});

Deno.test("An id is forgotten in time, with its file, and may then be used again", async () => {
  const disk = new SimulatedDisk();
  await using opened = await open(disk, settings);
  const { log, clock } = opened;
  for (const offset of range(1, 20)) opened.put("s", textOf(offset), `id-${offset}`);
  await log.waitFor(20);
  clock.time += 99;
  assertEquals(known(log, 20), range(1, 20));
  clock.time += 1;
  assertEquals(known(log, 20), []);
  opened.put("s", "again", "id-1");
  await log.tidy();
  assertEquals(known(log, 20), [21]);
  await log.waitFor(21);
  await log.tidy();
  assertEquals(disk.paths("001.ids"), []);
});

Deno.test("Ids of any length and any bytes are told apart, before and after a restart", async () => {
  const ids = ['\xff\x00"', '\xfe\x00"', ...[127, 128, 129, 5000, 5001].map((n) => "x".repeat(n))];
  const disk = new SimulatedDisk();
  await using opened = await open(disk, settings);
  for (const id of ids) opened.put("s", "text", id);
  assertEquals(ids.map((id) => opened.log.offsetOfId(id)), range(1, 7));
  await opened.log.waitFor(7);
  await using restarted = await open(disk.afterPowerCut(), settings);
  assertEquals(ids.map((id) => restarted.log.offsetOfId(id)), range(1, 7));
});

Deno.test("A damaged file of ids is reported, and costs only its own", async () => {
  const disk = new SimulatedDisk();
  await using opened = await open(disk, settings);
  for (const offset of range(1, 20)) opened.put("s", textOf(offset), `id-${offset}`);
  await opened.close();
  disk.flip(disk.paths(".ids")[0], 40);
  await using restarted = await open(disk, settings);
  assertEquals([known(restarted.log, 20), restarted.logged("ids are damaged").length], [
    range(10, 20),
    1,
  ]);
});
