// The rollups' own time, when the system clock is wrong by days or decades.
import { assertEquals } from "../../support/assert.ts";
import { engineWith, finish, HOUR, iso, MINUTE, T0 } from "./harness.ts";

const DAY = 24 * HOUR, RULES = [{ subjects: ["s"], windows: ["1m"], grace: 0 }];

/** An engine that starts at `wall` from the state of `earlier`. */
function restarted(earlier, wall) {
  const site = engineWith(RULES, wall), state = earlier.engine.save();
  finish(site.engine.restore(state));
  return site;
}

for (const [wrong, wall] of [["in 1970", 0], ["14 days behind", T0 - 14 * DAY]]) {
  Deno.test(`A run ${wrong} carries on from the last, and puts the next no further ahead`, () => {
    const first = engineWith(RULES);
    first.publish("s", "1");
    const second = restarted(first, wall);
    second.publish("s", "2");
    second.wait(2 * MINUTE);
    assertEquals(second.summaries.map(({ start, count }) => [start, count]), [[iso(T0), 2]]);
    assertEquals(restarted(second, T0 + HOUR).stats().clockAheadMs, 0);
  });
}

for (const when of ["while running", "at a start", "an hour after a start"]) {
  Deno.test(`Rollups that are far ahead publish what they have and go back ${when}`, () => {
    const aheadMs = when === "at a start" ? 50 * 365 * DAY : 14 * DAY;
    let site = engineWith(RULES, T0 + aheadMs);
    site.publish("s", "1");
    if (when === "while running") site.jump(-aheadMs);
    else site = restarted(site, T0);
    const waitedMs = when.includes("hour") ? HOUR : 0;
    site.wait(waitedMs);
    site.wait(MINUTE);
    site.publish("s", "2");
    site.wait(MINUTE);
    assertEquals(site.summaries.map(({ start, last }) => [start, last]), [
      [iso(T0 + aheadMs), 1],
      [iso(T0 + waitedMs + MINUTE), 2],
    ]);
    assertEquals(site.stats().clockAheadMs, 0);
  });
}
