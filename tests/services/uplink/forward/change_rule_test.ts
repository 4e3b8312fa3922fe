// What counts as a change, and how baselines are kept.
import { startRelay } from "../../../../mod.ts";
import {
  Baselines,
  MAX_SUBJECTS,
} from "../../../../src/services/uplink/forward/changes/baselines.ts";
import { fromNote, toNote } from "../../../../src/services/uplink/forward/changes/note.ts";
import { ChangeRule } from "../../../../src/services/uplink/forward/changes/rule.ts";
import { assertEquals, assertRejects, assertThrows } from "../../../support/assert.ts";

const entry = (offset, subject, body, time = 0) => ({
  offset,
  subject,
  time,
  payload: new TextEncoder().encode(body),
});

/** A body that starts with "-" here is expected to be left out. */
function assertSends(settings, bodies, times = []) {
  const judge = new Baselines().judge(new ChangeRule(settings));
  const judged = bodies.map((marked, i) => {
    const body = marked.replace(/^- /, "");
    return judge(entry(i + 1, "a", body, times[i])).isLeftOut ? `- ${body}` : body;
  });
  assertEquals(judged, bodies);
}

Deno.test("Without by, any byte is a change", () => {
  const long = "x".repeat(100);
  assertSends({}, ["1", "- 1", "1.0", "", "- ", `${long}a`, `- ${long}a`, `${long}b`]);
});

Deno.test("by counts from the last reading sent, and allows for rounding", () => {
  assertSends({ by: 0.2 }, ["0.1", "- 0.2", "- 0.299999", "0.3", '- "0.2"', "0.1", "- 1e-1\0"]);
  assertSends({ by: 0.1 }, ["100000.1", "100000.2", "100000.3", "- 100000.39"]);
  assertSends({ by: 0 }, ["1", "- 1.0", "- true", "1.0000001"]);
  assertSends({ by: 1e-9 }, ["1e15", "- 1e15"]);
});

Deno.test("Only the field is compared", () => {
  const bodies = (...values) =>
    values.map((each, i) => each.replace(/^(- )?(.*)/, `$1{"n":${i},"env":{"PM2.5":$2}}`));
  assertSends({ field: "env.PM2.5", by: 1 }, bodies("5", "- 5.5", '"6"', "nan", "6", "- 6"));
  assertSends({ field: "env.PM2.5" }, bodies('"on"', '- "on"', "[1]", "- [ 1 ]", "null", "- null"));
  assertSends({ field: "env.PM2.5" }, bodies("9007199254740992", "9007199254740993"));
});

Deno.test("What is unreadable is sent, and so is the reading after it", () => {
  assertSends({ by: 1 }, ["5", "error", "error", "5", "- 5", "", "5"]);
  assertSends({ field: "t" }, ['{"t":1}', "{}", "{}", "{", "{", '{"t":1}', '- {"t":1}']);
});

Deno.test("atLeastEvery counts from the last reading sent, also if the clock is set back", () => {
  const times = [1000, 1099, 1100, 1150, 1249, 1250, 0];
  assertSends({ atLeastEvery: 100 }, ["1", "- 1", "1", "2", "- 2", "2", "2"], times);
});

Deno.test("Subjects beyond the limits are always sent, wherever a chunk ends", () => {
  const rule = new ChangeRule({}), subjects = ["x".repeat(513)];
  for (let i = 0; i <= MAX_SUBJECTS; i++) subjects.push(`s.${i}`);
  const entries = [...subjects, ...subjects].map((subject, i) => entry(i + 1, subject, "1"));
  for (const cut of [0, MAX_SUBJECTS / 2, subjects.length]) {
    const baselines = new Baselines();
    entries.slice(0, cut).map(baselines.judge(rule)).forEach((each) => baselines.apply(each));
    const again = entries.slice(cut).map(baselines.judge(rule)).slice(-subjects.length);
    const sent = again.filter(({ isLeftOut }) => !isLeftOut).map(({ subject }) => subject);
    assertEquals(sent, [subjects[0], subjects.at(-1)]);
  }
});

Deno.test("Baselines of version 1 are read and written as they were, and newer ones refused", () => {
  const file = new URL("../../../golden/forward_changes_v1.json", import.meta.url);
  const note = JSON.parse(Deno.readTextFileSync(file)), { rule } = note.held;
  const baselines = fromNote(note, rule);
  assertEquals(baselines.readings.get("sensor.a"), { value: 21.5, time: 1772366400000 });
  assertEquals(toNote(baselines, rule), note);
  assertEquals([fromNote(note, "{}"), fromNote({ version: 1 }, rule)], [undefined, undefined]);
  assertThrows(() => fromNote({ ...note, version: 2 }, rule), Error, "not of version 1");
});

Deno.test("A wrong changesOnly is refused with what to give", async () => {
  const cases = [["yes", "give true"], [{ by: -1 }, "0 or more"], [{ field: "a." }, "env.temp"]];
  for (const [changesOnly, hint] of cases) {
    const logs = { data: { subjects: ["a"], forward: { changesOnly } } };
    await assertRejects(() => startRelay({ port: 0, logs }), Error, hint);
  }
});
