import { assertEquals, assertStringIncludes } from "../support/assert.ts";
import { runGuide } from "../support/guide.ts";
import { natsTest } from "../support/nats_server.ts";

natsTest("The guide goes from nothing to a hub, a relay, an outage and its recovery", async () => {
  const output = await runGuide("guides/forward.md", [4222, 4333, 7422]);
  assertStringIncludes(output, '"messages":101,');
  const { message } = JSON.parse(output.trim().split("\n").at(-1));
  assertEquals([message.subject, atob(message.data)], ["sensor.temp", "22.0"]);
  assertStringIncludes(atob(message.hdrs), "Skerry-Time: ");
});
