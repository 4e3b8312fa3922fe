import { Buffer } from "node:buffer";
import { RelayError } from "../../../src/core/message/errors.ts";
import { RollupService } from "../../../src/services/rollup/service.ts";
import { decodeState, encodeState } from "../../../src/services/rollup/state_format.ts";
import { assertEquals, assertMatch, assertRejects, assertThrows } from "../../support/assert.ts";
import { tempDir } from "../../support/processes.ts";
import { until } from "../../support/wait.ts";
import {
  engineWith,
  finish,
  HOUR,
  iso,
  MINUTE,
  SECOND,
  surroundings,
  T0,
  toRules,
} from "./harness.ts";

const GOLDEN = new URL("../../golden/rollups_v1.jsonl", import.meta.url);
/** The finest window is short only so that the timer runs often. */
const RULE = { subjects: ["s.>"], windows: ["100ms", "1h"] };

async function start(directory, at = T0, options = [RULE]) {
  const site = surroundings(at);
  const service = await RollupService.start({ ...site, rules: toRules(options), directory });
  const hours = () => site.summaries.filter(({ subject }) => subject.startsWith("rollup.1h."));
  return {
    ...site,
    service,
    hours,
    async nextHour() {
      const before = hours().length;
      site.pass(HOUR);
      const { count, sum, partial } = await until(() => hours()[before]);
      return { count, sum, partial };
    },
    [Symbol.asyncDispose]: () => service.close(),
  };
}

/** Runs, takes one reading, and stops cleanly. */
async function runOnce(directory, value, at?, options?) {
  await using site = await start(directory, at, options);
  site.publish("s.a", value);
  return site;
}

Deno.test("Open windows survive clean restarts exactly", async () => {
  await using dir = await tempDir();
  assertEquals((await runOnce(dir.path, "0.1")).summaries, []);
  await runOnce(dir.path, "0.2", T0 + MINUTE);
  await using site = await start(dir.path, T0 + 2 * MINUTE);
  assertEquals(await site.nextHour(), { count: 2, sum: 0.1 + 0.2, partial: undefined });
  assertEquals(site.logged, []);
});

Deno.test("A clock set back while the relay was stopped repeats no window", async () => {
  await using dir = await tempDir();
  await runOnce(dir.path, "1");
  await using site = await start(dir.path, T0 - 5 * HOUR);
  site.publish("s.a", "2");
  site.pass(HOUR / 2);
  assertEquals(await site.nextHour(), { count: 2, sum: 3, partial: undefined });
  await until(() => site.logged.some(({ message }) => message.includes("clock went back")));
});

Deno.test("After a crash the last save is used, and windows up to the restart are partial", async () => {
  await using dir = await tempDir();
  await using copy = await tempDir();
  {
    await using site = await start(dir.path);
    site.publish("s.a", "1");
    site.pass(MINUTE);
    const read = () => Deno.readTextFile(`${dir.path}/running.jsonl`);
    await until(async () => (await read()).includes("s.a"));
    site.publish("s.a", "2");
    await Deno.writeTextFile(`${copy.path}/running.jsonl`, await read());
  }
  // A clean restart in between does not wash the mark out.
  await runOnce(copy.path, "4", T0 + 2 * MINUTE);
  await using site = await start(copy.path, T0 + 3 * MINUTE);
  assertEquals(await site.nextHour(), { count: 2, sum: 5, partial: true });
  site.publish("s.a", "8");
  assertEquals(await site.nextHour(), { count: 1, sum: 8, partial: undefined });
});

Deno.test("With their own time, lost readings may have been ahead of the clock", () => {
  const site = engineWith([{ ...RULE, windows: ["30s"], fields: ["v"], timeField: "ts" }]);
  site.engine.markLoss();
  for (let i = -1; i < 3; i++) site.publish("s.a", { ts: T0 + i * 30 * SECOND, v: 1 });
  site.wait(HOUR);
  assertEquals(site.summaries.map(({ partial }) => partial), [true, true, true, undefined]);
});

const DAMAGE = {
  "is empty": (path) => Deno.truncate(path),
  "is cut short": (path) => Deno.truncate(path, 120),
  "is a folder": (path) => Deno.remove(path).then(() => Deno.mkdir(path)),
};

for (const [what, damage] of Object.entries(DAMAGE)) {
  Deno.test(`A state that ${what} is set aside, and the rollups start`, async () => {
    await using dir = await tempDir();
    await runOnce(dir.path, "1");
    await damage(`${dir.path}/clean.jsonl`);
    await using site = await start(dir.path, T0 + MINUTE);
    assertMatch(site.logged[0].message, /unusable/);
    await Deno.stat(site.logged[0].file);
    site.publish("s.a", "2");
    assertEquals(await site.nextHour(), { count: 1, sum: 2, partial: true });
    assertEquals(site.service.stats().saveFailures, 0);
  });
}

Deno.test("Windows that changed options have no place for are published as partial", async () => {
  await using dir = await tempDir();
  await runOnce(dir.path, "1");
  await using site = await start(dir.path, T0 + MINUTE, [{ ...RULE, windows: ["200ms", "1h"] }]);
  assertEquals(site.summaries.map(({ subject, partial }) => [subject, partial]), [
    ["rollup.100ms.s.a", undefined],
    ["rollup.1h.s.a", true],
  ]);
  site.publish("s.a", "2");
  assertEquals(await site.nextHour(), { count: 1, sum: 2, partial: true });
});

Deno.test("Adding and reordering rules keeps the open windows", async () => {
  await using dir = await tempDir();
  await runOnce(dir.path, "1");
  const options = [{ subjects: ["t"], windows: ["1m"] }, { ...RULE, subjects: ["s.*", "u"] }];
  await using site = await start(dir.path, T0, options);
  assertEquals(await site.nextHour(), { count: 1, sum: 1, partial: undefined });
});

Deno.test("Windows that cannot be saved at a stop are published as partial", async () => {
  assertEquals((await runOnce(undefined, "1")).hours().map(({ partial }) => partial), [true]);
  await using dir = await tempDir();
  await Deno.mkdir(`${dir.path}/unfinished.jsonl/in-the-way`, { recursive: true });
  const site = await runOnce(dir.path, "1");
  assertEquals(site.hours().map(({ partial }) => partial), [true]);
  assertEquals(site.service.stats().saveFailures, 2);
});

Deno.test("Two relays cannot share their saved state", async () => {
  await using dir = await tempDir();
  await using _first = await start(dir.path);
  await assertRejects(() => start(dir.path), RelayError, "another relay");
});

const GOLDEN_RULES = [
  { subjects: ["meter.>"], windows: ["1m", "1h"], fields: ["kw", "l1.v"], timeField: "ts" },
  { subjects: ["s.>"], windows: ["10m"] },
];

Deno.test("The saved state is written as its golden file is", async () => {
  const site = engineWith(GOLDEN_RULES, T0 + 2 * MINUTE);
  site.publish("meter.1", { ts: T0, kw: 1.5, l1: { v: 230 } });
  site.publish("meter.1", { ts: T0 + 115 * SECOND, kw: 0.1 });
  site.publish("meter.1", { ts: T0 + 120 * SECOND, kw: -2, l1: { v: 231 } });
  site.publish("s.é", "21.5");
  site.wait(SECOND);
  const written = Buffer.concat([...encodeState(site.engine.save())]).toString();
  assertEquals(written, await Deno.readTextFile(GOLDEN));
});

Deno.test("The golden file is read, and no changed or missing byte of it goes unnoticed", async () => {
  const file = await Deno.readFile(GOLDEN), site = engineWith(GOLDEN_RULES, T0 + 3 * MINUTE);
  finish(site.engine.restore(decodeState(file)));
  site.wait(2 * HOUR);
  assertEquals(site.summaries.slice(-3).map((s) => [s.subject, s.start, s.count, s.min, s.last]), [
    ["rollup.1h.meter.1.kw", iso(T0), 3, -2, -2],
    ["rollup.1h.meter.1.l1.v", iso(T0), 2, 230, 231],
    ["rollup.10m.s.é", iso(T0), 1, 21.5, 21.5],
  ]);
  for (let at = 0; at < file.length; at++) {
    assertThrows(() => decodeState(file.with(at, file[at] ^ 1)), RelayError);
    assertThrows(() => decodeState(file.subarray(0, at)), RelayError);
  }
});
