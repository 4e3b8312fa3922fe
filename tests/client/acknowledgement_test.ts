// The answers here are those of nats-server 2.9 to 2.14, given by a scripted stream.
import { connect, RelayError } from "../../mod.ts";
import { assertEquals, assertRejects } from "../support/assert.ts";
import { natsTest, startNatsServer } from "../support/nats_server.ts";

natsTest("Only an answer with a sequence above 0 counts as stored", async () => {
  await using hub = await startNatsServer();
  await using stream = await connect(hub.url);
  await using client = await connect(hub.url);
  let answer;
  stream.subscribe("a", (message) => message.respond(JSON.stringify({ stream: "S", ...answer })));
  await stream.flush();
  const inProcess = {
    code: 409,
    err_code: 10158,
    description: "duplicate message id is in process",
  };
  for (
    const [unproven, text] of [
      [{ seq: 0, duplicate: true }, "did not store"],
      [{ seq: 0 }, "did not store"],
      [{ seq: -1 }, "did not store"],
      [{ seq: 1.5 }, "did not store"],
      [{ seq: 0, error: inProcess }, "in process"],
    ]
  ) {
    answer = unproven;
    await assertRejects(() => client.append("a", "1"), RelayError, text);
    const durably = () => client.withBatch((batch) => batch.publish("a", "1"), { durable: true });
    await assertRejects(durably, RelayError, text);
  }
  answer = { seq: 7, duplicate: true };
  assertEquals(await client.append("a", "1"), { log: "S", offset: 7, duplicate: true });
});
