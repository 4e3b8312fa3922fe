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
