import * as fc from "fast-check";
import { utf8Encoder } from "../../../src/core/message/text.ts";
import { TimeZone } from "../../../src/core/time/time_zone.ts";
import { readPlainDecimal } from "../../../src/core/message/body/numbers.ts";
import { toTime } from "../../../src/services/rollup/values.ts";
import { assert, assertEquals, assertMatch } from "../../support/assert.ts";
import { engineWith, MINUTE, T0 } from "./harness.ts";

const UTC = new TimeZone("UTC");
const BARE = { subjects: ["s.>"], windows: ["1m"] };

/** What a rule makes of one body. */
async function outcome(rule, body) {
  const site = engineWith([{ ...BARE, ...rule }]);
  site.publish("s.a", body);
  await Promise.resolve();
  site.wait(2 * MINUTE);
  return { ...site, values: site.summaries.map(({ last }) => last) };
}

async function assertRefused(rule, body, cause) {
  const { values, stats, logged } = await outcome(rule, body);
  assertEquals([body, values, stats().unreadable, stats().readings], [body, [], 1, 0]);
  assertEquals(logged.map(({ subject }) => subject), ["s.a"]);
  assertMatch(logged[0].cause, cause);
}

Deno.test("A bare number is read in each way that devices spell it", async () => {
  const spellings = [
    [21.5, ["21.5", " 21.5\r\n", '"21.5"', ' " 21.5" \n', "+21.5", "021.50", "\ufeff21.5"]],
    [-21.5, ["-21.5", "-2.15E1", '"-215e-1"']],
    [1, ["true", "1.", "true\n"]],
    [0, ["false", "0", "-0", "0.0"]],
    [0.5, [".5"]],
    [0.1 + 0.2, ["0.30000000000000004"]],
  ];
  for (const [value, bodies] of spellings) {
    for (const body of bodies) {
      assertEquals([body, (await outcome({}, body)).values], [body, [value]]);
    }
  }
});

Deno.test("A body that is no number is counted and logged, and never read as one", async () => {
  await assertRefused({}, "", /empty/);
  await assertRefused({}, '{"temp":1}', /set fields/);
  const bodies = "null nan NaN n/a OFF 21,5 21.5C 1.2.3 0x10 0b1 1_000 Infinity 1e999 1e308 - . " +
    '-. 1e --1 1-1 "" " "21.5 [1] [] 12:30';
  for (const body of [...bodies.split(" "), " ", "\r\n", "1 2", '" "', new Uint8Array([255, 49])]) {
    await assertRefused({}, body, /not a number/);
  }
});

Deno.test("The reader of plain decimals agrees with Number to the last bit", () => {
  const decimals = fc.stringMatching(/^-?[0-9]{1,7}\.[0-9]{0,8}$/);
  const property = fc.property(decimals, (text) => {
    const bytes = utf8Encoder.encode(`9${text}9`);
    assertEquals(readPlainDecimal(bytes, 1, bytes.length - 1), Number(text));
  });
  fc.assert(property, { seed: 1, numRuns: 5000 });
});

Deno.test("JSON fields are found by dotted path, quoted or boolean", async () => {
  const fields = ["env.temp", "rpm", "on", "off", "phases.1", "größe"];
  const body = { env: { temp: 21.5 }, rpm: "1450", on: true, off: false, phases: [7, 8], größe: 3 };
  const { summaries, values } = await outcome({ fields }, body);
  assertEquals(values, [21.5, 1450, 1, 0, 8, 3]);
  assertEquals(summaries.map(({ subject }) => subject), fields.map((f) => `rollup.1m.s.a.${f}`));
});

Deno.test("A field that is no number is refused, as is broken JSON", async () => {
  const rule = { fields: ["t"] };
  for (const t of [null, "", " ", "n/a", "OFF", "21,5", [], [1], {}]) {
    await assertRefused(rule, { t }, /not a number/);
  }
  for (const body of ["null", "21.5", '"t"']) await assertRefused(rule, body, /missing/);
  for (const body of ['{"t":21', '{"t":21,5}', "{t:1}"]) await assertRefused(rule, body, /JSON/);
  for (const field of ["list.length", "text.length", "constructor.length", "text.0"]) {
    assertEquals((await outcome({ fields: [field] }, { list: [1], text: "12" })).values, []);
  }
});

Deno.test("One bad field does not cost the others", async () => {
  const { values, stats, logged } = await outcome({ fields: ["a", "b"] }, { a: null, b: 2 });
  assertEquals([values, stats().unreadable, logged[0].field], [[2], 1, "a"]);
});

Deno.test("A time is RFC 3339, Unix seconds or Unix milliseconds", async () => {
  const times = [T0, T0 / 1000, `${T0 / 1000}`, new Date(T0), "2026-01-01T00:00:00Z"];
  times.push("2026-01-01 05:30:00.000+05:30", "2025-12-31t23:00:00-01:00");
  for (const time of times) assertEquals([time, toTime(time, UTC)], [time, T0]);
  assertEquals(toTime(T0 / 1000 + 0.25, UTC), T0 + 250);
  for (const time of ["2025-12-31T23:59:60Z", "2025-12-31T23:59:59.999999999Z"]) {
    assert(toTime(time, UTC) < T0 && toTime(time, UTC) > T0 - 1, time);
  }
  const rule = { fields: ["v"], timeField: "ts" };
  const wrong = [null, true, "", -1, "yesterday", "2026-01-01"];
  wrong.push("2025-02-30T00:00:00Z", "2025-13-01T00:00:00Z", "2025-01-01T24:00:01Z");
  for (const ts of wrong) await assertRefused(rule, { ts, v: 1 }, /neither a Unix time/);
  await assertRefused(rule, { v: 1 }, /time is missing/);
});

Deno.test("A decoder gives a number or an object, and its failure costs one message", async () => {
  const decode = (bytes) => new DataView(bytes.buffer, bytes.byteOffset).getInt16(0) / 10;
  assertEquals((await outcome({ decode }, new Uint8Array([0, 215]))).values, [21.5]);
  const csv = (bytes) => new TextDecoder().decode(bytes).split(";");
  const rule = { decode: csv, fields: ["1"], timeField: "0" };
  assertEquals(
    (await outcome(rule, "2020-01-01T00:00:00Z;7")).summaries[0].start.slice(0, 4),
    "2020",
  );

  await assertRefused({ decode: () => JSON.parse("{") }, "1", /decoder failed/);
  await assertRefused({ decode: () => Promise.reject(new Error()) }, "1", /synchronous/);
  await assertRefused({ decode: () => undefined }, "1", /missing/);
  await assertRefused({ decode: () => NaN }, "1", /not a number/);
});

Deno.test("A decoder runs outside the fan-out, on bytes that nobody else sees", async () => {
  let calls = 0;
  const site = engineWith([{ ...BARE, decode: (bytes) => bytes.fill(0).length + calls++ }]);
  site.publish("s.a", "12");
  assertEquals(calls, 0);
  await Promise.resolve();
  assertEquals([calls, site.stats().readings], [1, 1]);
});

Deno.test("A field that no message has had for a quarter of an hour is warned of once", () => {
  const site = engineWith([{ ...BARE, fields: ["temp", "rare", "pressure"] }]);
  for (let minute = 0; minute < 60; minute++) {
    site.publish("s.a", { temp: 1, bme: { pressure: 2 } });
    if (minute === 14) {
      site.publish("s.b", { rare: 1 });
      assertEquals(site.logged, []);
    }
    site.wait(MINUTE);
  }
  assertEquals(site.logged.map(({ field }) => field), ["pressure"]);
  assertEquals(site.stats().unreadable, 0);
});

Deno.test("Refusals are all counted, but logged at a limited rate", () => {
  const site = engineWith([BARE]);
  for (let i = 0; i < 1000; i++) site.publish("s.a", "OFF");
  assertEquals([site.stats().unreadable, site.logged.length], [1000, 20]);
  site.pass(MINUTE);
  site.publish("s.a", "OFF");
  assertEquals(site.logged.at(-1).total, 1001);
});
