import { startRelay } from "../../mod.ts";
import { openClient } from "../../src/cli/open_client.ts";
import { assertEquals, assertRejects } from "../support/assert.ts";
import { until } from "../support/wait.ts";

Deno.test("Unsent messages fail a command without hiding its own error", async () => {
  await using relay = await startRelay({ port: 0 });
  async function command() {
    await using client = await openClient({ server: relay.url }, { closeTimeoutMs: 20 });
    await relay.close();
    await until(() => client.status === "reconnecting");
    Deno.exitCode = 0;
    client.publish("a", "unsent");
    throw new Error("The first cause");
  }
  try {
    await assertRejects(command, Error, "The first cause");
    assertEquals(Deno.exitCode, 1);
  } finally {
    Deno.exitCode = 0;
  }
});
