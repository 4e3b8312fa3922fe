import { assertMatch } from "../support/assert.ts";
import { runGuide } from "../support/guide.ts";
import { natsTest } from "../support/nats_server.ts";

natsTest("The guide to maintenance retries, purges, backs up and restores", async () => {
  const output = await runGuide("guides/maintain.md", [4222, 4333, 7422]);
  assertMatch(output, /Delivered 1 message\n[^]*not confirmed 1\n[^]*Backed up[^]*Restored/);
  assertMatch(output, /"messages":3,/);
});
