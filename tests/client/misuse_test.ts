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

Deno.test("A user who may not hear acknowledgements is told what to allow", async () => {
  const users = [{ token: "s", permissions: { subscribe: { deny: [">"] } } }];
  await using relay = await startRelay({ port: 0, auth: { users }, logging: { level: "off" } });
  await using client = await connect(relay.url, { token: "s" });
  await assertRejects(() => client.append("a", "1"), Error, 'subscribe to "_INBOX.>"');
});
