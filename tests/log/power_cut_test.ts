// SIGKILL cannot lose what the kernel holds, so the syncs are tested on a disk that can.
import { assert, assertEquals } from "../support/assert.ts";
import { messagesOf, open, range, readAll, seeded } from "./harness.ts";
import { SimulatedDisk } from "./simulated_disk.ts";

const SEEDS = Number(Deno.env.get("SKERRY_POWER_CUT_SEEDS") ?? 2);

/** Runs a load, and takes a picture of the disk before each operation that changes it. */
async function runLoad(seed, settings, { releasing = false, faulty = false }) {
  const random = seeded(seed), disk = new SimulatedDisk(), below = (n) => Math.floor(random() * n);
  const pictures = [], sent = [], ids = new Map();
  let acknowledged = 0, released = 0, serial = 0, log = undefined;
  disk.before = async (operation) => {
    for (let i = below(8); i > 0; i--) await null; // Shuffles the writer, readers and housekeeping.
    if (["read", "size", "list"].includes(operation)) return;
    pictures.push({
      disk: random() < 0.7 ? disk.afterPowerCut(random) : disk.afterKill(),
      sent: sent.slice(0, acknowledged),
      ids: [...ids].filter(([, offset]) => offset <= acknowledged),
      firstOffset: Math.max(log?.firstOffset ?? 1, released + 1),
      epoch: log?.epoch,
    });
    if (faulty && log && random() < 0.04) throw new Error("I/O error");
  };
  const opened = await open(disk, settings);
  log = opened.log;
  log.watch({
    committed: (offset) => acknowledged = offset,
    failed() {
      sent.length = acknowledged;
      for (const [id, offset] of ids) if (offset > acknowledged) ids.delete(id);
    },
  });

  for (let step = 0; step < 90; step++) {
    const messages = range(0, random() < 0.2 ? below(6) : 0)
      .map(() => [`s.${below(12)}`, `${++serial} ${"x".repeat(below(40))}`]);
    const id = random() < 0.3 ? `id-${serial}` : undefined;
    const offset = messages.length > 1
      ? opened.putBatch(messages, id)
      : opened.put(...messages[0], id);
    assertEquals(offset, sent.length + 1);
    if (id) ids.set(id, offset);
    for (const [subject, text] of messages) sent.push({ offset: sent.length + 1, subject, text });
    for (let i = below(150); i > 0; i--) await null;
    if (releasing && random() < 0.1) {
      log.release(released = Math.max(released, acknowledged - below(9)));
    }
    if (random() < 0.05) log.tidy();
    if (random() < 0.2) {
      const { records, damaged } = await log.read(log.firstOffset + below(20), 300)
        .catch((
          error,
        ) => (assertEquals(error.code, "offset_expired"), { records: [], damaged: [] }));
      assertEquals(damaged, []);
      for (const found of records.flatMap(messagesOf)) assertEquals(found, sent[found.offset - 1]);
    }
  }
  await opened.close();
  assert(acknowledged > 40 && pictures.length > 100, "the load must have done something");
  return { pictures, stats: log.stats() };
}

async function check({ disk, sent, ids, firstOffset, epoch }, settings) {
  // With no limit, so that what is missing was lost by the crash.
  await using opened = await open(disk, { ...settings, maxBytes: 1 << 30 });
  const { log } = opened, { messages, offsets, damaged } = await readAll(log);
  assert(log.lastOffset >= sent.length, "an acknowledged offset would be used again");
  assert(log.firstOffset <= firstOffset);
  assertEquals(log.epoch, epoch ?? log.epoch);
  assertEquals(offsets, [...new Set(offsets)].sort((a, b) => a - b));
  assertEquals(damaged.filter(({ first }) => first <= sent.length), []);
  for (const wanted of sent.slice(log.firstOffset - 1)) {
    const found = messages.find(({ offset }) => offset === wanted.offset);
    const replaced = messages.some((m) => m.subject === wanted.subject && m.offset > wanted.offset);
    if (found || !(settings.compact && replaced)) assertEquals(found, wanted);
  }
  for (const [id, offset] of ids) assertEquals(log.offsetOfId(id), offset);

  // What a reader has seen since the start, and what is written next, outlast a second cut.
  const seen = disk.afterPowerCut();
  await opened.fill(1, () => "fresh");
  const all = (await readAll(log)).messages;
  for (const [image, expected] of [[seen, messages], [disk.afterPowerCut(), all]]) {
    await using again = await open(image, { segmentBytes: settings.segmentBytes });
    const kept = (await readAll(again.log, log.firstOffset)).messages;
    if (!settings.compact) assertEquals(kept, expected);
    else assertEquals(latestOf(kept), latestOf(expected));
  }
}

const latestOf = (messages) => new Map(messages.map((message) => [message.subject, message]));

for (
  const [during, settings, options, happened] of [
    ["rotation", {}, {}, (stats) => stats.segments > 5],
    ["retention", { maxBytes: 2000 }, {}, (stats) => stats.dropped > 0],
    ["release", {}, { releasing: true }, (stats) => stats.firstOffset > 1],
    ["compaction", { compact: true }, {}, (stats) => stats.compacted > 0],
    ["disk errors", { compact: true }, { faulty: true }, (stats) => stats.failed > 0],
  ]
) {
  Deno.test(`A power cut at any step of ${during} loses nothing that was acknowledged`, async () => {
    const all = { segmentBytes: 600, ...settings };
    let exercised = false;
    for (let seed = 0; seed < SEEDS; seed++) {
      const { pictures, stats } = await runLoad(seed, all, options);
      exercised ||= happened(stats);
      for (const [step, picture] of pictures.entries()) {
        await check(picture, all).catch((cause) => {
          throw new Error(`Seed ${seed}, step ${step}`, { cause });
        });
      }
    }
    assert(exercised);
  });
}
