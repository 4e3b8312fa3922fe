import { AT, checksumOf } from "../../src/core/message/batch/format.ts";
import { wordsOf } from "../../src/core/message/block.ts";
import { realDisk } from "../../src/io/storage/disk.ts";
import { FROM_HUB, LOG_FULL } from "../../src/log/types.ts";
import { assert, assertEquals } from "../support/assert.ts";
import { until } from "../support/wait.ts";
import {
  carrierOf,
  open,
  range,
  readAll,
  RECORD_BYTES,
  seeded,
  temporaryDirectory,
  textOf,
} from "./harness.ts";
import { SimulatedDisk } from "./simulated_disk.ts";

const settings = { compact: true, segmentBytes: 10 * RECORD_BYTES };

Deno.test("Compaction keeps just each subject's last message, at its own offset", async () => {
  for (let seed = 0; seed < 15; seed++) {
    const random = seeded(seed),
      below = (n) => Math.floor(random() * n),
      disk = new SimulatedDisk();
    const latest = new Map(), subjects = 1 + below(60);
    let offset = 0;
    for (let start = 0; start < 3; start++) {
      await using opened = await open(disk, settings);
      for (let i = 0; i < 100; i++) {
        const messages = range(0, random() < 0.2 ? below(20) : 0)
          .map(() => [`s.${below(subjects)}`, "x".repeat(random() < 0.03 ? 900 : below(9))]);
        for (const [subject, text] of messages) {
          latest.set(subject, { offset: ++offset, subject, text });
        }
        if (messages.length > 1) opened.putBatch(messages);
        else opened.put(...messages[0]);
        if (random() < 0.3) await opened.log.waitFor(offset);
      }
      await opened.log.waitFor(offset);
      await opened.log.tidy();
      const { messages, damaged } = await readAll(opened.log, 1, 200);
      const expected = [...latest.values()].sort((a, b) => a.offset - b.offset);
      assertEquals([messages, damaged], [expected, []], `seed ${seed}`);
      assertEquals([opened.log.stats().messages, opened.log.lastOffset], [latest.size, offset]);
    }
  }
});

Deno.test("Offsets that compaction has emptied are not expired, even a whole segment of them", async () => {
  const disk = new SimulatedDisk();
  for (const expected of [11, 22]) {
    await using opened = await open(disk, settings);
    await opened.fill(10);
    await opened.log.waitFor(opened.put("s", "x".repeat(2000)));
    await opened.log.tidy();
    assertEquals((await readAll(opened.log, 1)).offsets, [expected]);
  }
});

Deno.test("An envelope is opened only if it is partly replaced, and a bad one is left whole", async () => {
  await using opened = await open(new SimulatedDisk(), settings);
  const { log } = opened, whole = carrierOf([["a", "1"], ["b", "2"]]);
  const bad = carrierOf([["x", "1"], ["x", "2"]]), bytes = bad.payload();
  wordsOf(bytes).setUint32(AT.size, 999, true);
  wordsOf(bytes).setUint32(AT.checksum, checksumOf(bytes), true);
  opened.putBatch([["a", "old"], ["b", "old"], ["a", "old"]]);
  await log.waitFor(log.appendEnvelope(whole, 2));
  await log.tidy();
  const read = async () => (await log.read(1, 9999)).records;
  assertEquals((await read()).map((r) => [r.offset, r.payload]), [[4, whole.payload()]]);
  assertEquals([log.stats().compacted, log.stats().compactionExpansions], [3, 0]);

  log.appendEnvelope(carrierOf([["c", "1"], ["c", "2"]]), 2, FROM_HUB);
  await log.waitFor(log.appendEnvelope(bad, 2));
  await log.tidy();
  assertEquals((await read()).map((r) => [r.offset, r.isEnvelope, r.fromHub]), [
    [4, true, false],
    [7, false, true],
    [8, true, false],
  ]);
});

Deno.test("A quiet subject outlives any churn in a log that compaction can keep in bounds", async () => {
  const disk = new SimulatedDisk();
  await using opened = await open(disk, { ...settings, maxBytes: 40 * RECORD_BYTES });
  await opened.fill(3000, (offset) => offset === 1 ? "quiet" : `s.${offset % 20}`);
  await opened.log.tidy();
  assertEquals((await readAll(opened.log, 1)).offsets, [1, ...range(2981, 3000)]);
  assertEquals(opened.log.stats().dropped, 0);
  assert(disk.paths(".log").length <= 5);
});

Deno.test("A compacted log with too many subjects for its size still keeps to it", async () => {
  const maxBytes = 40 * RECORD_BYTES;
  await using opened = await open(new SimulatedDisk(), { ...settings, maxBytes });
  await opened.fill(500, (offset) => `s.${offset}`);
  await opened.log.tidy();
  const { bytes, dropped, messages } = opened.log.stats();
  assert(bytes <= maxBytes);
  assertEquals([dropped + messages, (await readAll(opened.log)).offsets], [
    500,
    range(dropped + 1, 500),
  ]);
});

Deno.test("A compacted log that refuses makes room by itself", async () => {
  const full = { compact: true, maxBytes: 10 * RECORD_BYTES, whenFull: "refuse" };
  await using opened = await open(new SimulatedDisk(), full);
  await opened.fill(10);
  await until(() => opened.put("s", textOf(11)) !== LOG_FULL);
});

Deno.test("Damage in a compacted segment is told from its gaps", async () => {
  const disk = new SimulatedDisk();
  await using opened = await open(disk, settings);
  await opened.fill(9, (offset) => "abc"[Math.floor((offset - 1) / 3)]);
  await opened.log.tidy();
  disk.flip(disk.paths(".log")[0], 40 + RECORD_BYTES + 45);
  const { offsets, damaged } = await readAll(opened.log, 1);
  assertEquals([offsets, damaged], [[3, 9], [{ first: 4, last: 8 }]]);
});

Deno.test("A follower of real files sees no false record while they are being replaced", async () => {
  await using directory = await temporaryDirectory();
  await using opened = await open(realDisk, { ...settings, segmentBytes: 2000 }, directory);
  const { log } = opened, seen = [];
  const follow = async () => {
    for (let from = 1; from <= 400 && await log.waitFor(from);) {
      const { messages, damaged } = await readAll(log, 1, 120);
      assertEquals(damaged, []);
      for (const { offset, text } of messages) assertEquals(text, textOf(offset));
      seen.push(from = messages.at(-1).offset + 1);
    }
  };
  const write = async () => {
    for (let i = 0; i < 20; i++) await opened.fill(20, (offset) => `s.${offset % 7}`);
  };
  await Promise.all([follow(), write()]);
  await log.tidy();
  assertEquals([seen.at(-1), log.stats().compacted], [401, 393]);
});
