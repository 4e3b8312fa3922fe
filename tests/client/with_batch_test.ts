import { assert, assertEquals, assertRejects } from "../support/assert.ts";
import { until } from "../support/wait.ts";
import { connectToScript } from "./scripted_server.ts";
import {
  connectThrough,
  gather,
  numbers,
  rejectsCode,
  settle,
  testEverywhere,
  testOverTcp,
  texts,
  throwsCode,
} from "./servers.ts";

for (const compression of [undefined, "zstd"]) {
  const options = { compression }, scope = compression ? "A compressed scope" : "A scope";

  testEverywhere(
    `${scope} holds its writes until flush or its end, and no others`,
    async (server) => {
      const client = await server.connect(), got = await gather(client, "a");
      const seen = () => client.flush().then(() => texts(got));
      const result = await client.withBatch(async (batch) => {
        batch.publish("a", "first");
        client.publish("a", "outside");
        assertEquals(await seen(), ["outside"]);
        await batch.flush();
        batch.publish("a", "second");
        assertEquals(await seen(), ["outside", "first"]);
        return 7;
      }, options);
      assertEquals([result, await seen()], [7, ["outside", "first", "second"]]);
    },
  );

  testEverywhere(`${scope} sends early when its buffer is full, in order`, async (server) => {
    const client = await server.connect(), got = await gather(client, "a");
    const sent = numbers(700).map((n) => n.padEnd(n === "300" ? client.maxPayload : 1000));
    await client.withBatch(async (batch) => {
      for (const text of sent) batch.publish("a", text);
      await client.flush();
      assert(got.length > 400 && got.length < 700, `${got.length} were sent early`);
    }, options);
    await client.flush();
    assertEquals(texts(got), sent);
  });

  testEverywhere(`${scope} that throws sends what it wrote, and rethrows`, async (server) => {
    const client = await server.connect(), got = await gather(client, "a");
    const write = (batch) => {
      batch.publish("a", "written");
      throwsCode(() => batch.publish("a b"), "invalid_subject");
      throw new RangeError("mine");
    };
    await assertRejects(() => client.withBatch(write, options), RangeError, "mine");
    await client.flush();
    assertEquals(texts(got), ["written"]);
  });

  testEverywhere(`${scope} has a writer that fails afterwards`, async (server) => {
    const client = await server.connect(),
      batch = await client.withBatch((batch) => batch, options);
    throwsCode(() => batch.publish("a"), "batch_ended");
    await rejectsCode(batch.flush(), "batch_ended");
  });

  testEverywhere(`${scope} may overlap another or lie within one`, async (server) => {
    const client = await server.connect(), got = await gather(client, "a");
    const gate = Promise.withResolvers();
    const slow = client.withBatch(async (batch) => {
      batch.publish("a", "slow 1");
      await gate.promise;
      batch.publish("a", "slow 2");
    }, options);
    await client.withBatch(async (outer) => {
      outer.publish("a", "outer");
      await client.withBatch((inner) => inner.publish("a", "inner"), options);
    }, options);
    gate.resolve();
    await slow;
    await client.flush();
    assertEquals(texts(got), ["inner", "outer", "slow 1", "slow 2"]);
  });

  testEverywhere(`${scope} that is open when the client closes loses nothing`, async (server) => {
    const sender = await server.connect(), got = await gather(await server.connect(), "a");
    await sender.withBatch(async (batch) => {
      batch.publish("a", "held");
      await sender.close();
      throwsCode(() => batch.publish("a"), "closed");
    }, options);
    await until(() => got.length > 0);
    assertEquals(texts(got), ["held"]);
  });

  testOverTcp(`${scope} resolves only once the transport has taken its bytes`, async (server) => {
    let gate = undefined, writes = 0, resolved = false;
    await using client = await connectThrough(server.port, async (conn, bytes) => {
      if (gate && ++writes) await gate.promise;
      return conn.write(bytes);
    });
    gate = Promise.withResolvers();
    const done = client.withBatch(async (batch) => {
      for (const text of numbers(50)) {
        await new Promise(setImmediate).then(() => batch.publish("a", text));
      }
    }, options).then(() => resolved = true);
    await until(() => writes > 0);
    assertEquals(resolved, false);
    gate.resolve();
    await done;
    assertEquals([writes, client.pendingBytes], [1, 0]);
  });
}

testEverywhere("A scope obeys the limit of the outgoing buffer", async (server) => {
  const sender = await server.connect({ maxPendingBytes: 10_000 }), reader = await server.connect();
  const got = await gather(reader, "a");
  let accepted = 0;
  const write = (batch) => {
    for (; accepted < 100; accepted++) batch.publish("a", new Uint8Array(1000));
  };
  await rejectsCode(sender.withBatch(write), "buffer_full");
  await settle(sender, reader);
  assertEquals([accepted, got.length], [9, 9]);
});

Deno.test("An open scope does not delay the answer to a PING", async () => {
  await using script = await connectToScript();
  await script.client.withBatch(async (batch) => {
    batch.publish("a", "held");
    await script.say("PING\r\n");
    await until(() => script.heard.endsWith("PONG\r\n"));
    assert(!script.heard.includes("held"));
  });
  await until(() => script.heard.endsWith("PONG\r\nPUB a 4\r\nheld\r\n"));
});
