import { bytes, count, span } from "../../../src/services/monitor/format.ts";
import { problemsOf } from "../../../src/services/monitor/health.ts";
import { History, RANGES } from "../../../src/services/monitor/history.ts";
import { Monitor } from "../../../src/services/monitor/monitor.ts";
import { assert, assertEquals } from "../../support/assert.ts";

const START = Date.UTC(2026, 0, 1), HOUR = 3_600_000;

const statsAt = (ms) => ({ inMsgs: ms, outMsgs: 2 * ms, inBytes: 3 * ms, outBytes: 4 * ms });

/** A monitor on a clock and counters that the test sets. */
function simulated(stats) {
  const time = { wall: START, elapsed: 0 };
  const source = {
    stats: () => structuredClone(stats),
    identity() {},
    clients: { sample() {}, lagging: 0 },
  };
  const monitor = new Monitor(source, { wall: () => time.wall, elapsed: () => time.elapsed });
  function pass(seconds) {
    for (let i = 0; i < seconds; i++) {
      time.wall += 1000;
      time.elapsed += 1000;
      stats.inMsgs += 50;
      monitor.sample();
    }
  }
  return { monitor, time, pass, levels: () => problemsOf(monitor.snapshot()).map((p) => p.level) };
}

Deno.test("A steady rate reads the same in every range, however uneven the samples", () => {
  const history = new History();
  let ms = 0;
  for (let i = 0; ms < 30 * HOUR; i++) {
    ms += [1000, 250, 3500][i % 3];
    history.add(START + ms, ms, statsAt(ms));
  }
  for (const range of RANGES) {
    const { points, from } = history.plot(range, START + ms);
    assert(points.length > 60 && points.length <= 180 && points[0].time >= from, range);
    for (const { inMsgs, outMsgs, inBytes, outBytes } of points) {
      assertEquals([inMsgs, outMsgs, inBytes, outBytes], [1000, 2000, 3000, 4000]);
    }
  }
});

Deno.test("A short burst keeps its messages, and a backlog its peak, in the coarse ranges", () => {
  const history = new History();
  for (let ms = 0; ms <= HOUR; ms += 1000) {
    const forward = { log: { backlogMessages: ms === 9000 ? 77 : 0 } };
    history.add(START + ms, ms, { ...statsAt(ms < 9000 ? 0 : 4800), forward });
  }
  for (const range of ["1h", "6h", "24h"]) {
    const { points } = history.plot(range, START + HOUR);
    assertEquals(Math.round(points.reduce((sum, p) => sum + p.inMsgs * p.seconds, 0)), 4800);
    assertEquals(Math.max(...points.map(({ backlog }) => backlog)), 77);
  }
});

Deno.test("The plots go on, with true rates, when the system clock jumps", () => {
  for (const jump of [-HOUR, HOUR]) {
    const { monitor, time, pass } = simulated(statsAt(0));
    pass(20);
    time.wall += jump;
    pass(20);
    const { points, to } = monitor.history.plot("5m", monitor.plotTime);
    assert(to - points.at(-1).time <= 2000);
    assertEquals([...new Set(points.map(({ inMsgs }) => inMsgs))], [50]);
  }
});

Deno.test("A drop is trouble for a minute, a failing disk until it recovers, and retention never", () => {
  const log = { refused: 0, dropped: 0 }, stats = { ...statsAt(0), authFailures: 0, logs: { log } };
  const { pass, levels } = simulated(stats);
  log.dropped = 5;
  assertEquals(levels(), []);
  stats.authFailures++;
  pass(30);
  log.refused++;
  assertEquals(levels(), ["error", "warning"]);
  pass(40);
  assertEquals(levels(), ["error"]);
  pass(30);
  assertEquals(levels(), []);
  log.diskError = "No space left on device";
  pass(100);
  assertEquals(levels(), ["error"]);
  log.diskError = undefined;
  stats.forward = { log: { state: "waiting", problem: "no stream", backlogMessages: 1 } };
  assertEquals(problemsOf(simulated(stats).monitor.snapshot())[0].remote, true);
});

Deno.test("Numbers, sizes and times read as people write them", () => {
  assertEquals([0, 999, 1000, 1234567].map(count), ["0", "999", "1,000", "1,234,567"]);
  assertEquals([0, 999, 1536, 300 * 2 ** 20].map(bytes), ["0 B", "999 B", "1.5 KiB", "300 MiB"]);
  assertEquals([-5, 61_000, HOUR + 5000, 49 * HOUR].map(span), ["0s", "1m 1s", "1h 0m", "2d 1h"]);
});
