import { Schedule } from "../../../src/hub/fleet/schedule.ts";
import { assertEquals } from "../../support/assert.ts";

Deno.test("A look has the sites asked only if their answers are over 30 s old", async () => {
  const schedule = new Schedule(600_000, { info() {}, warn() {} }), stop = new AbortController();
  let asks = 0, now = 0;
  performance.now = () => now;
  const first = schedule.nextRound;
  const running = schedule.run({ ask: () => Promise.resolve(asks++) }, stop.signal);
  try {
    await first;
    const counts = [];
    for (now of [29_000, 31_000, 60_000, 62_000]) {
      await Promise.all([schedule.look(), schedule.look()]);
      counts.push(asks);
    }
    assertEquals(counts, [1, 2, 2, 3]);
  } finally {
    delete performance.now;
    stop.abort();
    await running;
  }
});

Deno.test("Rounds that keep failing are repeated soon only if they cost the sites nothing", async () => {
  async function lastPauseMs(costs) {
    const schedule = new Schedule(600_000, { info() {}, warn() {} }), stop = new AbortController();
    const real = globalThis.setTimeout, pauses = [];
    globalThis.setTimeout = (end, ms) => (pauses.push(ms) === 30 && stop.abort(), real(end, 0));
    const fleet = {
      questions: 0,
      ask: () => (fleet.questions += Number(costs), Promise.reject(new Error("Refused"))),
    };
    await schedule.run(fleet, stop.signal).finally(() => globalThis.setTimeout = real);
    return pauses.at(-1);
  }
  assertEquals([await lastPauseMs(false), await lastPauseMs(true)], [5000, 600_000]);
});
