import { assert, assertEquals } from "../../support/assert.ts";
import { engineWith, HOUR, iso, MINUTE, SECOND, T0 } from "./harness.ts";

const ARRIVAL = { subjects: ["s.>"], windows: ["1m", "5m"] };
const OWN = { ...ARRIVAL, fields: ["v"], timeField: "ts", grace: "10s" };
const OLD = T0 - 1000 * HOUR;

const counts = (site) => site.summaries.map(({ count }) => count);
const minutes = (site) => site.summaries.filter(({ subject }) => subject.startsWith("rollup.1m"));

Deno.test("A window holds its start and not its end, and an empty one gives nothing", () => {
  const site = engineWith([ARRIVAL]);
  site.publish("s.a", "3");
  site.wait(MINUTE - 1);
  site.publish("s.a", "1");
  assertEquals(site.summaries, []);
  site.pass(1);
  site.publish("s.a", "8");
  site.wait(HOUR);
  const summary = (window, from, to, count, sum, min, max, mean, last) => ({
    subject: `rollup.${window}.s.a`,
    ...{ start: iso(T0 + from * MINUTE), end: iso(T0 + to * MINUTE) },
    ...{ count, sum, min, max, mean, last },
  });
  assertEquals(site.summaries, [
    summary("1m", 0, 1, 2, 4, 1, 3, 2, 1),
    summary("1m", 1, 2, 1, 8, 8, 8, 8, 8),
    summary("5m", 0, 5, 3, 12, 1, 8, 4, 8),
  ]);
});

Deno.test("Each series follows its own time", () => {
  const site = engineWith([OWN]);
  site.publish("s.live", { ts: T0, v: 1 });
  for (let i = 0; i < 4; i++) {
    site.publish("s.old", { ts: OLD + i * 40 * SECOND, v: i });
    site.wait(500);
  }
  assertEquals(site.summaries.map(({ subject, start, sum }) => [subject, start, sum]), [
    ["rollup.1m.s.old.v", iso(OLD), 1],
  ]);
  assertEquals(site.stats().late, 0);
});

Deno.test("A silent series closes when its own time would have passed the grace period", () => {
  const site = engineWith([OWN]);
  site.publish("s.a", { ts: OLD + 50 * SECOND, v: 1 });
  site.wait(20 * SECOND - 1);
  assertEquals(counts(site), []);
  site.wait(1);
  assertEquals(counts(site), [1]);
  site.publish("s.a", { ts: OLD + 55 * SECOND, v: 1 });
  assertEquals(site.stats().late, 1);
  // Only what was published is closed, so a sender that was merely slow can carry on.
  site.wait(2 * MINUTE);
  site.publish("s.a", { ts: OLD + 65 * SECOND, v: 1 });
  site.wait(5 * MINUTE);
  assertEquals(counts(site), [1, 1, 2]);
});

Deno.test("A brief pause in old readings closes nothing, even with no grace", () => {
  const site = engineWith([{ ...OWN, grace: 0 }]);
  site.publish("s.a", { ts: OLD + MINUTE - 2, v: 1 });
  site.wait(500);
  site.publish("s.a", { ts: OLD + MINUTE - 1, v: 1 });
  site.wait(SECOND);
  assertEquals(counts(site), [2]);
});

Deno.test("Late and future readings are counted and do not disturb the series", () => {
  const site = engineWith([OWN]);
  site.publish("s.a", { ts: T0, v: 1 });
  for (const ts of [T0 - HOUR, 0, T0 + HOUR, T0 * 10]) site.publish("s.a", { ts, v: 100 });
  site.publish("s.b", { ts: T0 + HOUR, v: 100 });
  site.publish("s.a", { ts: T0 + 1, v: 2 });
  const { late, future, series } = site.stats();
  assertEquals([late, future, series], [2, 3, 1]);
  site.wait(HOUR);
  assertEquals(site.summaries.map(({ sum }) => sum), [3, 3]);
});

Deno.test("A live device is followed through the repeated hour, however rarely it reports", () => {
  const midnight = Date.parse("2025-10-26T00:10:00+02:00"), timeZone = "Europe/Oslo";
  for (const [periodMs, startMs] of [[5 * MINUTE, 0], [HOUR, 0], [5 * MINUTE, 3 * HOUR]]) {
    const site = engineWith([{ ...OWN, timeZone, idle: "1d" }], midnight + startMs), sent = [];
    for (let time = midnight + startMs; time < midnight + 6 * HOUR; time += periodMs) {
      const local = Temporal.Instant.fromEpochMilliseconds(time).toZonedDateTimeISO(timeZone);
      site.publish("s.a", { ts: local.toPlainDateTime().toString(), v: 1 });
      sent.push(iso(time));
      site.wait(periodMs);
    }
    assertEquals(minutes(site).map(({ start }) => start), sent);
  }
});

Deno.test("Silence publishes no lone reading from 1970, and delays those of a counter", () => {
  const site = engineWith([{ ...OWN, idle: "10m" }]);
  for (
    const [subject, ts] of [["lone", 5], ["set", 5], ["set", 9], ["counter", 5], ["counter", 9]]
  ) {
    site.publish(`s.${subject}`, { ts, v: 1 });
  }
  site.wait(9 * MINUTE);
  assertEquals(site.summaries, []);
  site.publish("s.set", { ts: T0 + 9 * MINUTE, v: 1 });
  site.wait(HOUR);
  assertEquals(minutes(site).map(({ subject, start, count }) => [subject, start, count]), [
    ["rollup.1m.s.set.v", iso(T0 + 9 * MINUTE), 1],
    ["rollup.1m.s.counter.v", iso(0), 2],
  ]);
  const { readings, late, series } = site.stats();
  assertEquals([readings, late, series], [3, 3, 0]);
});

for (const jump of [-HOUR, -90 * SECOND, 24 * HOUR]) {
  Deno.test(`A clock jump of ${jump} ms neither stalls the rollups nor repeats a window`, () => {
    const site = engineWith([ARRIVAL]);
    for (let second = 0; second < 1200; second++) {
      if (second === 150) site.jump(jump);
      site.publish("s.a", "1");
      site.wait(SECOND);
    }
    const starts = minutes(site).map(({ start }) => start);
    assertEquals(starts, [...new Set(starts)].sort());
    assert(minutes(site).every(({ count }) => count <= 67) && starts.length >= 18);
    assertEquals(site.stats().clockAheadMs > 0, jump === -HOUR, "it catches up by 6 s a minute");
    site.wait(HOUR);
    assertEquals(minutes(site).reduce((sum, { count }) => sum + count, 0), 1200);
  });

  Deno.test(`A clock jump of ${jump} ms leaves a series with its own time alone`, () => {
    const site = engineWith([OWN]);
    for (let second = 0; second < 300; second += 2) {
      if (second === 150) site.jump(jump);
      site.publish("s.a", { ts: T0 + second * SECOND, v: 1 });
      site.wait(2 * SECOND);
    }
    site.wait(10 * SECOND);
    assertEquals(counts(site), [30, 30, 30, 30, 30, 150]);
  });
}
