import { composeMessage } from "../../../src/core/message/message_view.ts";
import { toWire } from "../../../src/core/message/text.ts";
import { SeriesTable } from "../../../src/services/rollup/series_table.ts";
import { assert, assertEquals, assertFalse } from "../../support/assert.ts";
import { engineWith, HOUR, MINUTE } from "./harness.ts";

const RULE = { subjects: ["s.>"], windows: ["1m"] };
const subjectsOf = (site) => site.summaries.map(({ subject }) => subject);

Deno.test("The first rule that matches wins, and windows are spelled as they were given", () => {
  const site = engineWith([
    { subjects: ["s.*.fast", "s.é"], windows: ["60s", 120_000] },
    { subjects: ["s.>", "s.b"], windows: ["1m"] },
  ]);
  for (const subject of ["s.a.fast", "s.é", "s.b", "other"]) {
    assertFalse(site.publish(subject, "1"));
  }
  site.wait(MINUTE);
  assertEquals(subjectsOf(site), ["rollup.60s.s.a.fast", "rollup.60s.s.é", "rollup.1m.s.b"]);
  site.wait(MINUTE);
  assertEquals(subjectsOf(site).slice(3), ["rollup.120000.s.a.fast", "rollup.120000.s.é"]);
});

Deno.test("Output never feeds a rollup again, nor do replies and the relay's own traffic", () => {
  const site = engineWith([{ subjects: [">"], windows: ["1m"], fields: ["count"] }]);
  for (const subject of ["a", "rollups", "_INBOX.x", "$SKERRY.x"]) {
    site.publish(subject, { count: 1 });
  }
  for (let i = 0; i < 5; i++) site.wait(MINUTE);
  assertEquals(subjectsOf(site), ["rollup.1m.a.count", "rollup.1m.rollups.count"]);
});

Deno.test("A subject that could not carry a summary is refused", () => {
  const site = engineWith([RULE]);
  for (const subject of ["s.*", "s.>", `s.${"x".repeat(511)}`]) site.publish(subject, "1");
  site.publish(`s.${"x".repeat(510)}`, "1");
  assertEquals([site.stats().unreadable, site.stats().series], [3, 1]);
});

Deno.test("Series past the cap are counted, and idle ones make room", () => {
  const site = engineWith([{ ...RULE, fields: ["a", "b"], maxSeries: 5, idle: "10m" }]);
  for (const subject of ["s.1", "s.2", "s.3", "s.1"]) site.publish(subject, { a: 1, b: 2 });
  const seen = () => ["series", "overflow", "freed"].map((name) => site.stats()[name]);
  assertEquals(seen(), [4, 2, 0]);
  assertEquals([site.logged[0].subject, site.logged[0].cause], ["s.3", "raise maxSeries"]);
  site.wait(9 * MINUTE);
  site.publish("s.1", { a: 1, b: 2 });
  site.wait(MINUTE);
  assertEquals(seen(), [2, 2, 2]);
  site.publish("s.3", { a: 7, b: 8 });
  site.wait(MINUTE);
  assertEquals(site.summaries.slice(-2).map(({ sum }) => sum), [7, 8]);
});

Deno.test("A series is never freed while a window is open", () => {
  const site = engineWith([{ ...RULE, windows: ["1m", "1h"], idle: 0 }]);
  site.publish("s.a", "1");
  site.wait(HOUR - 1);
  assertEquals(site.stats().series, 1);
  site.wait(1);
  assertEquals([site.stats().series, site.summaries.length], [0, 2]);
});

Deno.test("The table stays right and bounded while subjects come and go during compaction", () => {
  const table = new SeriesTable(1), find = (n) => table.find(composeMessage(`s.${n}`, ""));
  let compaction = table.compact();
  for (let n = 0; n < 20_000; n++) {
    const row = table.add(toWire(`s.${n}`));
    row.data[row.at] = n;
    if (n >= 600) {
      const oldest = find(n - 600);
      assertEquals(oldest.data[oldest.at], n - 600);
      table.free(oldest);
    }
    assertEquals(find(n - 600), undefined);
    if (n % 50 === 0 && compaction.next().done) compaction = table.compact();
  }
  assertEquals([table.size, table.idLimit], [600, 601]);
  assert(table.indexed < 2000, `${table.indexed} subjects are indexed`);
});
