import { Buffer } from "node:buffer";
import { RelayError } from "../../src/core/message/errors.ts";
import { realDisk } from "../../src/io/storage/disk.ts";
import { openStore } from "../../src/log/store.ts";
import { assert, assertEquals, assertNotEquals, assertRejects } from "../support/assert.ts";
import {
  FOLDER,
  open,
  range,
  readAll,
  RECORD_BYTES,
  temporaryDirectory,
  textOf,
} from "./harness.ts";
import { SimulatedDisk } from "./simulated_disk.ts";

const HEADER_BYTES = 40, settings = { segmentBytes: 10 * RECORD_BYTES };
const without = (offsets, first, last = first) => offsets.filter((at) => at < first || at > last);

/** Offsets 1 to 25 in three segments, as a crash leaves them and as an orderly close does. */
async function written() {
  const closed = new SimulatedDisk();
  await using opened = await open(closed, settings);
  await opened.fill(25);
  return {
    crashed: closed.afterKill(),
    closed,
    segments: closed.paths(".log"),
    epoch: opened.log.epoch,
  };
}

Deno.test("A segment cut at any byte of its last record loses only that record", async () => {
  const { crashed, segments: [, , last] } = await written(), whole = crashed.get(last);
  for (let size = whole.length - RECORD_BYTES; size < whole.length; size++) {
    const disk = crashed.afterKill();
    disk.set(last, whole.subarray(0, size));
    await using opened = await open(disk, settings);
    assertEquals(disk.get(last).length, whole.length - RECORD_BYTES);
    await opened.fill(2);
    const { messages, damaged } = await readAll(opened.log);
    assertEquals([messages.map((m) => m.text), damaged], [range(1, 26).map(textOf), []]);
  }
});

Deno.test("A segment cut anywhere after an orderly close reports the loss, and reuses no offset", async () => {
  const { closed, segments } = await written();
  for (const [path, base, end] of [[segments[1], 11, 20], [segments[2], 21, 25]]) {
    for (let size = 0; size < closed.get(path).length; size++) {
      const disk = closed.afterKill();
      disk.set(path, closed.get(path).subarray(0, size));
      const first = base + Math.floor(Math.max(0, size - HEADER_BYTES) / RECORD_BYTES);
      await using opened = await open(disk, settings);
      await opened.fill(1);
      const { offsets, damaged } = await readAll(opened.log);
      assertEquals([offsets, damaged], [without(range(1, 26), first, end), [{ first, last: end }]]);
    }
  }
});

Deno.test("A bit flipped anywhere in a record costs that record alone, and is reported once", async () => {
  const { crashed, segments } = await written();
  for (const offset of [1, 15, 20, 23, 25]) {
    const path = segments[Math.floor((offset - 1) / 10)];
    const start = HEADER_BYTES + (offset - 1) % 10 * RECORD_BYTES;
    for (let bit = 0; bit < 8 * RECORD_BYTES; bit++) {
      const disk = crashed.afterKill();
      disk.flip(path, start + (bit >> 3), bit & 7);
      await using opened = await open(disk, settings);
      const { log } = opened;
      await opened.fill(1);
      assertEquals(log.lastOffset, 26, `bit ${bit} of ${offset}`);
      await readAll(log, 1, 1);
      const { messages, damaged } = await readAll(log);
      const kept = without(range(1, 26), offset);
      assertEquals(messages, kept.map((at) => ({ offset: at, subject: "s", text: textOf(at) })));
      assertEquals(damaged, [{ first: offset, last: offset }]);
      const reports = opened.logged("damaged").map((
        entry,
      ) => [entry.firstOffset, entry.lastOffset]);
      assertEquals([reports, log.stats().damaged], [[[offset, offset]], 1]);
    }
  }
});

Deno.test("A damaged envelope at the end keeps all its offsets out of use", async () => {
  const disk = new SimulatedDisk();
  await using opened = await open(disk);
  await opened.log.waitFor(opened.putBatch(range(1, 300).map((i) => ["s", textOf(i)])));
  const [path] = disk.paths(".log");
  for (let bit = 0; bit < 8 * 80; bit++) {
    const crashed = disk.afterKill();
    crashed.flip(path, HEADER_BYTES + (bit >> 3), bit & 7);
    await using first = await open(crashed);
    await using second = await open(crashed.afterKill());
    assertEquals([first.log.lastOffset, second.log.lastOffset], [300, 300], `bit ${bit}`);
  }
});

Deno.test("A long run of zeros or a missing segment leaves the rest readable", async () => {
  const disk = new SimulatedDisk();
  await using opened = await open(disk, { segmentBytes: 10_000 * RECORD_BYTES });
  await opened.fill(20_010);
  const crashed = disk.afterKill(), [first, second] = crashed.paths(".log");
  crashed.set(first, crashed.get(first).fill(0, HEADER_BYTES + 5000, HEADER_BYTES + 400_001));
  await crashed.remove(second);
  await using restarted = await open(crashed);
  const { offsets, damaged } = await readAll(restarted.log);
  assertEquals(damaged, [{ first: 101, last: 8001 }, { first: 10_001, last: 20_000 }]);
  assertEquals(offsets, without(without(range(1, 20_010), 101, 8001), 10_001, 20_000));
  assertEquals((await restarted.log.read(5000, 1)).records[0].offset, 8002);
});

Deno.test("A payload that holds another log's records is not taken for records after damage", async () => {
  const { closed, segments } = await written(), disk = new SimulatedDisk();
  await using opened = await open(disk);
  opened.put("s", closed.get(segments[0]));
  await opened.log.waitFor(opened.put("s", "true"));
  disk.flip(disk.paths(".log")[0], HEADER_BYTES);
  assertEquals((await readAll(opened.log)).messages, [{ offset: 2, subject: "s", text: "true" }]);
});

Deno.test("Damage to a segment's header or to the state file costs nothing", async () => {
  const { closed, segments, epoch } = await written();
  const VERSION = [4, 5, 6, 7], STATE_VERSION = [11];
  for (const path of [...segments, `${FOLDER}/state`]) {
    const version = segments.includes(path) ? VERSION : STATE_VERSION;
    for (const position of range(0, HEADER_BYTES - 1).filter((at) => !version.includes(at))) {
      const disk = closed.afterKill();
      disk.flip(path, position);
      await using opened = await open(disk, settings);
      assertEquals([(await readAll(opened.log)).offsets, opened.log.epoch], [range(1, 25), epoch]);
    }
  }
});

Deno.test("An index that is missing, cut, damaged or another segment's is rebuilt", async () => {
  const original = new SimulatedDisk(), large = { segmentBytes: 1500 * RECORD_BYTES };
  await using opened = await open(original, large);
  await opened.fill(3100);
  const [path, other] = original.paths(".index"), sound = original.get(path);
  for (
    const spoil of [
      (disk) => disk.remove(path),
      (disk) => disk.set(path, sound.subarray(0, 30)),
      (disk) => disk.flip(path, sound.length - 8),
      (disk) => disk.set(path, disk.get(other)),
    ]
  ) {
    const disk = original.afterKill();
    await spoil(disk);
    await using restarted = await open(disk, large);
    assertEquals([disk.get(path), restarted.log.stats().messages], [sound, 3100]);
    await spoil(disk); // And while it runs.
    assertEquals((await restarted.log.read(1400, 1)).records[0].offset, 1400);
    assertEquals(disk.get(path), sound);
  }
});

Deno.test("A start reads only the last segment's records, and a seek only a few", async () => {
  const original = new SimulatedDisk(), large = { segmentBytes: 200_000 };
  await using opened = await open(original, large);
  await opened.fill(40_100);
  const disk = original.afterKill();
  await using restarted = await open(disk, large);
  assert(disk.bytesRead < 60_000, `read ${disk.bytesRead} of ${disk.used} bytes`);
  disk.bytesRead = 0;
  assertEquals((await restarted.log.read(23_900, 1)).records[0].offset, 23_900);
  assert(disk.bytesRead < 50_000);
});

Deno.test("A newer format is refused, with the files of every log untouched", async () => {
  const { crashed, segments } = await written();
  for (const [path, position] of [[segments[1], 4], [`${FOLDER}/state`, 11]]) {
    const disk = crashed.afterKill(), changes = [];
    disk.set("/data/logs/earlier/stray.tmp", Buffer.from("x"));
    disk.flip(path, position, 1);
    disk.before = (operation, path) => {
      if (!["read", "size", "list", "lock"].includes(operation) && path !== "/data") {
        changes.push(path);
      }
    };
    const logs = { earlier: { maxBytes: 9999 }, main: { maxBytes: 9999 } };
    const start = () => openStore("/data", logs, { logger: console, disk });
    await assertRejects(start, RelayError, "format version 3, newer than the 1");
    await assertRejects(start, RelayError, "upgrade Skerry"); // It let go of the lock.
    assertEquals(changes, []);
  }
});

Deno.test("A directory is refused while another store has it", async () => {
  await using directory = await temporaryDirectory();
  await using first = await open(realDisk, {}, directory);
  await assertRejects(() => open(realDisk, {}, directory), RelayError, "in use by another relay");
  await first.fill(1);
  await first.close();
  await using second = await open(realDisk, {}, directory);
  assertEquals(second.log.lastOffset, 1);
});

Deno.test("A directory that cannot be used, or a name that is no folder's, is a clear error", async () => {
  await using directory = await temporaryDirectory();
  const path = `${directory.path}/file`;
  await Deno.writeTextFile(path, "");
  await assertRejects(() => open(realDisk, {}, { path }), RelayError, "check that it is writable");
  for (const names of [["../up"], [""], ["a", "A"]]) {
    const logs = Object.fromEntries(names.map((name) => [name, { maxBytes: 9999 }]));
    const options = { logger: console, disk: new SimulatedDisk() };
    await assertRejects(() => openStore("/data", logs, options), RelayError, "Invalid log name");
  }
});

Deno.test("A log that has lost its segments gets a new epoch", async () => {
  const { crashed, segments, epoch } = await written();
  for (const path of segments) await crashed.remove(path);
  await using opened = await open(crashed);
  assertNotEquals(opened.log.epoch, epoch);
});

Deno.test("A note is whole after a power cut, and a damaged one is an error", async () => {
  const disk = new SimulatedDisk(), images = [];
  await using opened = await open(disk);
  const { log } = opened;
  assertEquals(await log.loadNote("mark"), undefined);
  await log.saveNote("mark", { n: 1 });
  disk.before = () => void images.push(disk.afterPowerCut(), disk.afterPowerCut(() => 0.9));
  await log.saveNote("mark", { n: 2 });
  disk.before = () => {};
  for (const image of images) {
    await using restarted = await open(image);
    assert([1, 2].includes((await restarted.log.loadNote("mark")).n));
  }
  await using restarted = await open(disk.afterPowerCut());
  assertEquals(await restarted.log.loadNote("mark"), { n: 2 });
  disk.flip(`${FOLDER}/mark.note`, 26);
  await assertRejects(() => log.loadNote("mark"), RelayError, "mark.note is damaged");
});
