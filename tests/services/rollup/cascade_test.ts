import * as fc from "fast-check";
import { decodeState, encodeState } from "../../../src/services/rollup/state_format.ts";
import { assert, assertEquals } from "../../support/assert.ts";
import { engineWith, finish, HOUR, iso, T0 } from "./harness.ts";

const FIELDS = ["a", "b"];
const value = fc.option(fc.double({ min: -1e6, max: 1e6, noNaN: true }), { nil: undefined });

const scenarios = fc.record({
  finest: fc.constantFrom(10, 70, 1000),
  factors: fc.array(fc.integer({ min: 2, max: 5 }), { maxLength: 4 }),
  graceWindows: fc.constantFrom(0, 0.3, 1, 2.5),
  steps: fc.array(
    fc.record({
      device: fc.constantFrom("x", "y", "z"),
      // In tenths of the finest window, so that many readings fall on a boundary.
      gap: fc.oneof({ weight: 9, arbitrary: fc.nat(6) }, { weight: 1, arbitrary: fc.nat(3000) }),
      delay: fc.oneof(fc.constant(0), fc.nat(40)),
      a: value,
      b: value,
      restart: fc.nat(30).map((n) => n === 0),
    }),
    { minLength: 1, maxLength: 150, size: "max" },
  ),
});

function lengthsOf({ finest, factors }) {
  return factors.reduce((lengths, factor) => [...lengths, lengths.at(-1) * factor], [finest]);
}

/** Every tier straight from the readings, which knows nothing of cascading. */
function computeDirectly(readings, lengths) {
  const expected = new Map();
  for (const length of lengths) {
    for (const field of FIELDS) {
      const groups = Map.groupBy(
        readings.filter((reading) => reading[field] !== undefined),
        ({ device, ts }) => `rollup.${length}ms.s.${device}.${field} ${iso(ts - ts % length)}`,
      );
      for (const [key, group] of groups) {
        const values = group.toSorted((p, q) => p.ts - q.ts).map((reading) => reading[field] + 0);
        expected.set(key, { values, end: iso(group[0].ts - group[0].ts % length + length) });
      }
    }
  }
  return expected;
}

function assertSummaries(summaries, expected) {
  const keyOf = ({ subject, start }) => `${subject} ${start}`;
  assertEquals(summaries.map(keyOf).sort(), [...expected.keys()].sort());
  for (const summary of summaries) {
    const { subject: _, start: _start, sum, mean, ...exact } = summary;
    const { values, end } = expected.get(keyOf(summary)), count = values.length;
    const [min, max] = [Math.min(...values), Math.max(...values)];
    assertEquals(exact, { end, count, min, max, last: values.at(-1) });
    const total = (numbers) => numbers.reduce((p, q) => p + q);
    assert(Math.abs(sum - total(values)) <= 1e-12 * total(values.map(Math.abs)));
    assertEquals(mean + 0, sum / count + 0);
  }
  for (const series of Map.groupBy(summaries, ({ subject }) => subject).values()) {
    assertEquals(series.map(keyOf), series.map(keyOf).sort(), "windows come in order");
  }
}

/** Moves the state through its file format into a new engine. */
function restarted(site, options, summaries) {
  summaries.push(...site.summaries);
  const file = Uint8Array.from([...encodeState(site.engine.save())].flatMap((part) => [...part]));
  const next = engineWith(options, site.clock.wall());
  finish(next.engine.restore(decodeState(file)));
  return next;
}

Deno.test("Every tier equals a direct computation, under gaps, disorder and restarts", () => {
  let late = 0, disordered = 0;
  const property = fc.property(scenarios, (scenario) => {
    const { finest, steps } = scenario, lengths = lengthsOf(scenario);
    const grace = scenario.graceWindows * finest, windows = lengths.map((ms) => `${ms}ms`);
    const options = [{ subjects: ["s.*"], windows, fields: FIELDS, timeField: "ts", grace }];
    const accepted = [], summaries = [], latest = { x: 0, y: 0, z: 0 };
    let site = engineWith(options), time = T0 - 1000 * HOUR;
    for (const { device, gap, delay, a, b, restart } of steps) {
      if (restart) site = restarted(site, options, summaries);
      time += gap * finest / 10;
      const ts = time - delay * finest / 10, lateBefore = site.stats().late;
      site.publish(`s.${device}`, { ts, a, b });
      const count = [a, b].filter((one) => one !== undefined).length;
      const isLate = ts - ts % finest + finest + grace <= latest[device];
      assertEquals(site.stats().late - lateBefore, isLate ? count : 0);
      if (count === 0) continue;
      if (isLate) late++;
      else {
        if (ts < latest[device]) disordered++;
        accepted.push({ device, ts, a, b });
        latest[device] = Math.max(latest[device], ts);
      }
    }
    site.wait(HOUR);
    assertSummaries([...summaries, ...site.summaries], computeDirectly(accepted, lengths));
  });
  fc.assert(property, { seed: 6, numRuns: 150 });
  assert(late > 100 && disordered > 100, `${late} were late and ${disordered} out of order`);
});

Deno.test("Every tier equals a direct computation by time of arrival, whenever the timer runs", () => {
  const property = fc.property(scenarios, (scenario) => {
    const lengths = lengthsOf(scenario), windows = lengths.map((ms) => `${ms}ms`);
    const site = engineWith([{ subjects: ["s.*"], windows, fields: FIELDS, idle: 0 }]);
    const readings = scenario.steps.map(({ device, gap, delay, a, b }) => {
      site[delay > 0 ? "wait" : "pass"](gap * scenario.finest / 10);
      site.publish(`s.${device}`, { a, b });
      return { device, ts: site.clock.wall(), a, b };
    });
    site.wait(HOUR);
    assertSummaries(site.summaries, computeDirectly(readings, lengths));
    assertEquals(site.stats().series, 0);
  });
  fc.assert(property, { seed: 7, numRuns: 100 });
});
