import { assertMatch } from "../support/assert.ts";
import { runGuide } from "../support/guide.ts";

Deno.test("The guide to monitoring reads the status, the health and the metrics", async () => {
  const output = await runGuide("guides/monitor.md", [4222, 8222]);
  assertMatch(output, /telemetry[^]*"status":"ok"[^]*skerry_healthy 1\n/);
});
