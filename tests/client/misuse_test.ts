import { connect, startRelay } from "../../mod.ts";
import { assertRejects, assertThrows } from "../support/assert.ts";

Deno.test("Calls in the style of nats.js are refused with the right form", async () => {
  await using relay = await startRelay({ port: 0 });
  await using client = await relay.connect();
  await assertRejects(() => connect({ servers: relay.url }), Error, "first argument");
  await assertRejects(() => client.request("a", "", { timeout: 5 }), Error, "timeoutMs");
  await assertRejects(() => client.withBatch({}, () => {}), Error, '"callback"');
  assertThrows(() => client.subscribe("a"), Error, "messages(subject)");
  assertThrows(() => client.publish("a", { t: 1 }), Error, "JSON.stringify");
});
