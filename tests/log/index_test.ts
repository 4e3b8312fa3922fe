import { composeMessage } from "../../src/core/message/message_view.ts";
import { matches } from "../../src/core/message/subject.ts";
import { utf8Decoder } from "../../src/core/message/text.ts";
import { ReadCache } from "../../src/log/index/read_cache.ts";
import { NO_LIMITS } from "../../src/log/index/retention.ts";
import { offsetAtTime, Search } from "../../src/log/index/search.ts";
import { Selection } from "../../src/log/index/selection.ts";
import { REPLACES_SUBJECT } from "../../src/log/types.ts";
import { assert, assertEquals } from "../support/assert.ts";
import { FOLDER, open, range, readAll, seeded, textOf } from "./harness.ts";
import { SimulatedDisk } from "./simulated_disk.ts";

const FILTERS = [">", "a.*", "*.3", "b.1", "c.>"];

/** The cache is so small that tables are loaded and let go all the time. */
async function openIndexed(disk, limits = {}, options = {}) {
  const opened = await open(disk, { segmentBytes: 2048 }, options);
  const indexed = await opened.log.openIndex({
    cache: new ReadCache(4096),
    isDurable: true,
    sizeOf: (message) => message.size,
    lifetimeOf: () => Infinity,
  });
  indexed.retention.setLimits({ ...NO_LIMITS, ...limits });
  opened.log.watch({ committed: () => indexed.retention.apply(), failed() {} });
  return { ...opened, indexed, index: indexed.index, journal: indexed.journal };
}

function contentsOf(index) {
  const contents = [];
  for (let offset = index.next(0); offset > 0; offset = index.next(offset + 1)) {
    const message = index.read(offset);
    contents.push([offset, message.subject(), utf8Decoder.decode(message.payload())]);
  }
  return contents;
}

function compare(index, model, random) {
  const all = [...model].map(([offset, subject]) => [offset, subject, textOf(offset)]);
  assertEquals(contentsOf(index), all);
  assertEquals(
    [index.messages, index.bytes, index.subjects.size, index.first],
    [all.length, 15 * all.length, new Set(model.values()).size, all[0]?.[0] ?? index.last + 1],
  );
  for (const filter of FILTERS) {
    const search = new Search(index, [filter]), from = 1 + Math.floor(random() * index.last);
    const found = all.filter(([, subject]) => matches(filter, subject));
    const later = found.filter(([offset]) => offset >= from);
    const newest = new Map(
      found.filter(([at]) => at <= from).map(([at, subject]) => [subject, at]),
    );
    assertEquals(
      [search.next(from), search.count(from), search.newest(), [...search.newestOfEach(from)]],
      [
        later[0]?.[0] ?? 0,
        later.length,
        found.at(-1)?.[0] ?? 0,
        [...newest.values()].sort((a, b) => a - b),
      ],
      `${filter} from ${from}`,
    );
  }
}

for (const maxPerSubject of [Infinity, 1, 3]) {
  Deno.test(`The index equals a model through compactions and power cuts, with ${maxPerSubject} for each subject`, async () => {
    for (let seed = 0; seed < 6; seed++) {
      const random = seeded(seed), below = (n) => Math.floor(random() * n), model = new Map();
      const subject = () => `${"abc"[below(3)]}.${below(seed % 2 ? 6 : 200)}`;
      const note = (offset, name, kept = maxPerSubject) => {
        model.set(offset, name);
        const same = [...model].filter(([, other]) => other === name);
        for (const [old] of same.slice(0, Math.max(0, same.length - kept))) model.delete(old);
      };
      let disk = new SimulatedDisk(), it = await openIndexed(disk, { maxPerSubject });
      let selection;
      for (let step = 0; step < 120; step++) {
        const { log, index } = it, kind = below(20), next = log.nextOffset;
        if (!selection) {
          selection = new Selection(index, ["a.*"], 0);
          it.indexed.listener = {
            removed: (offset, id) => selection.noteRemoved(offset, id),
            clearing: () => selection.clear(),
          };
        }
        if (kind < 7) {
          for (const at of range(next, next + below(40))) {
            const name = subject();
            note(it.put(name, textOf(at)), name);
          }
        } else if (kind < 9) {
          const batch = range(next, next + below(30)).map((at) => [subject(), textOf(at)]);
          it.putBatch(batch);
          batch.forEach(([name], i) => note(next + i, name));
        } else if (kind < 10) {
          const name = subject();
          note(log.append(composeMessage(name, textOf(next)), REPLACES_SUBJECT), name, 1);
        } else if (kind < 13) {
          for (let i = below(60); i > 0; i--) {
            const offset = 1 + below(index.last);
            assertEquals(index.remove(offset), model.delete(offset));
          }
        } else if (kind < 14) {
          const end = below(8) === 0 ? Infinity : index.first + below(50);
          if (end === Infinity) index.clear();
          else index.removeBefore(end);
          for (const offset of model.keys()) if (offset < end) model.delete(offset);
        } else if (kind < 17) await log.tidy();
        else if (kind < 19) {
          for (let i = below(9), at; i > 0 && (at = selection.peek()); i--) selection.take(at);
        } else {
          await it.journal.sync();
          const left = disk.afterPowerCut(random);
          await it.close();
          it = await openIndexed(disk = left, { maxPerSubject });
          selection = undefined;
        }
        await it.log.settled();
        // What limits remove need not be in the journal, but what was removed by hand must be.
        if (kind >= 10 && kind < 14) await it.journal.sync();
        compare(it.index, model, random);
        const ahead = [...model].filter(([at, name]) => at > selection?.passed && name[0] === "a");
        assertEquals(selection?.count ?? 0, ahead.length);
      }
      await it.close();
    }
  });
}

Deno.test("A cursor comes back from the journal as it was at the last sync", async () => {
  const stateOf = (cursor) => cursor.takeChange(true);
  for (let seed = 0; seed < 10; seed++) {
    const random = seeded(seed), disk = new SimulatedDisk();
    await using it = await openIndexed(disk);
    const cursor = it.journal.addCursor("worker", { seed }, 0), { pending } = cursor;
    for (let step = 0; step < 400; step++) {
      const kind = random(), offset = 1 + Math.floor(random() * cursor.delivered);
      const place = pending.find(offset);
      if (kind < 0.4) cursor.deliver(cursor.delivered + 1, step);
      else if (kind < 0.45) await it.journal.sync();
      else if (place < 0) cursor.settleAbandoned(offset);
      else if (kind < 0.7) cursor.settle(place);
      else if (kind < 0.85) cursor.deliverAgain(place, step);
      else if (kind < 0.93) cursor.postpone(place, step);
      else cursor.abandon(place);
    }
    await it.journal.sync();
    await using again = await openIndexed(disk.afterPowerCut());
    const restored = again.journal.cursors.get("worker");
    const sorted = (state) => ({ ...state, abandoned: state.abandoned.sort() });
    assertEquals(sorted(stateOf(restored)), sorted(stateOf(cursor)));
    assertEquals(restored.repeated, cursor.repeated);
    assert(pending.size > 0);
  }
});

Deno.test("A table that is damaged or missing is made anew, at a start and later", async () => {
  const disk = new SimulatedDisk();
  const first = await openIndexed(disk);
  await first.fill(400, (offset) => `a.${offset % 7}`);
  first.index.remove(50);
  const expected = contentsOf(first.index);
  await first.close();
  const tables = disk.paths(".table");
  assert(tables.length > 5);
  disk.flip(tables[0], 3);
  disk.flip(tables[1], 130);
  disk.flip(tables[2], disk.get(tables[2]).length - 1);
  await disk.remove(tables[3]);
  await using it = await openIndexed(disk);
  assertEquals(contentsOf(it.index), expected);
  assertEquals(it.logged("Rebuilding a log's table").length, 1);
});

Deno.test("A damaged record is counted and skipped by the index", async () => {
  const disk = new SimulatedDisk();
  const first = await openIndexed(disk);
  await first.fill(100);
  await first.close();
  disk.flip(`${FOLDER}/000000000000001.log`, 40 + 50 * 4 + 45);
  await using it = await openIndexed(disk);
  assertEquals([it.index.read(5), it.index.next(5), it.log.stats().damaged], [undefined, 6, 1]);
});

Deno.test("An erased message leaves the disk, also from inside a batch and after a power cut", async () => {
  const disk = new SimulatedDisk();
  await using first = await openIndexed(disk);
  first.put("a", "kept");
  first.put("a", "secret one");
  first.putBatch([["a", "x"], ["a", "secret two"], ["a", "y"]]);
  await first.log.settled();
  for (const offset of [2, 4]) first.indexed.erase(offset);
  await first.journal.sync();
  const left = disk.afterPowerCut();
  await using it = await openIndexed(left);
  await it.log.tidy();
  assertEquals((await readAll(it.log)).messages.map(({ text }) => text), ["kept", "x", "y"]);
  assertEquals(left.paths().filter((path) => left.get(path).includes("secret")), []);
});

Deno.test("A copy keeps its offsets and times, and its gaps are no damage", async () => {
  const disk = new SimulatedDisk(), clock = { time: 5000 };
  const first = await openIndexed(disk, {}, { clock });
  for (const at of [7, 8, 90]) {
    first.log.appendCopy(composeMessage("a", textOf(at)), 0, at, 10 * at);
  }
  await first.close();
  await using it = await openIndexed(disk, {}, { clock });
  assertEquals(contentsOf(it.index).map(([offset]) => offset), [7, 8, 90]);
  assertEquals([70, 71, 900, 901].map((time) => offsetAtTime(it.index, time)), [7, 8, 90, 91]);
  assertEquals([(await readAll(it.log)).damaged, it.log.stats().damaged], [[], 0]);
});
