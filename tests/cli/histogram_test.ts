import { drawHistogram } from "../../src/cli/histogram.ts";
import { assertEquals } from "../support/assert.ts";

Deno.test("A histogram has percentiles, and a row for each range between its extremes", () => {
  const lines = drawHistogram(Float64Array.of(1500, 90, 100, 60, 101)).trimEnd().split("\n");
  assertEquals(
    lines.map((line) => line.trim().replace(/█+/, (bar) => `#${bar.length}`).replace(/ +/g, " ")),
    [
      "p50 100 µs, p90 1.5 ms, p99 1.5 ms, max 1.5 ms",
      "≤ 100 µs #40 3",
      "≤ 200 µs #14 1",
      "≤ 500 µs 0",
      "≤ 1 ms 0",
      "≤ 2 ms #14 1",
    ],
  );
});
