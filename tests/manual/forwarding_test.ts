import { assertEquals, assertMatch } from "../support/assert.ts";
import { runGuide } from "../support/guide.ts";
import { natsTest } from "../support/nats_server.ts";

natsTest("The reference's example forwards a reading in packed mode", async () => {
  const output = await runGuide("reference/forwarding.md", [4222, 4333, 7422]);
  const { message } = JSON.parse(output.slice(output.lastIndexOf('{"type":')));
  assertEquals([message.subject, atob(message.data)], ["sensor.temp", "21.5"]);
  assertMatch(atob(message.hdrs), /Nats-Msg-Id: shop-17:\w+:1\r\n/);
});

Deno.test("The example of the internals prints the note of epochs", async () => {
  const { version, epochs } = JSON.parse(await runGuide("internals/forwarding.md", [4222, 7422]));
  assertEquals([version, epochs.length], [1, 1]);
  assertEquals([epochs[0].name, epochs[0].firstOffset], ["shop-17", 1]);
});
