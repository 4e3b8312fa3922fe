import * as fc from "fast-check";
import { assertEquals, assertNotMatch } from "../../support/assert.ts";
import { msg, pub, RawClient } from "../../support/raw_client.ts";
import { testRelay } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import { garbage } from "./wire/garbage.ts";

Deno.test("Arbitrary bytes never crash or hang the relay, and leave nothing behind", async () => {
  await using relay = await testRelay();
  const bystander = await relay.client("SUB bystander 1\r\n");
  const noise = fc.uint8Array({ maxLength: 2000, size: "max" });
  const greeting = fc.constantFrom("", 'CONNECT {"headers":true,"no_responders":true}\r\n');
  await fc.assert(
    fc.asyncProperty(greeting, fc.oneof(garbage, garbage, garbage, noise), async (hello, input) => {
      using client = await RawClient.open(relay.port);
      await client.send(hello);
      await client.send(input);
      await client.closeWrite();
      assertNotMatch((await client.rest()).join(""), /Internal Error/);
      assertEquals(await bystander.exchange(pub("bystander", "ok")), [msg("bystander", 1, "ok")]);
    }),
    { seed: 2, numRuns: 600 },
  );
  await until(() => relay.stats().connections === 1 && relay.stats().pendingBytes === 0);
  assertEquals(relay.stats().subscriptions, 1);
});
