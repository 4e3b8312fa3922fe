import * as fc from "fast-check";
import { assert, assertEquals } from "../support/assert.ts";
import { until } from "../support/wait.ts";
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

testEverywhere("A lone publish arrives with no flush", async (server) => {
  const sender = await server.connect(), got = await gather(await server.connect(), "a.*");
  sender.publish("a.b", "21.5 °C");
  await until(() => got.length === 1);
  const [{ subject, reply, headers, codec }] = got;
  assertEquals([subject, got[0].text()], ["a.b", "21.5 °C"]);
  assertEquals([reply, headers, codec], [undefined, undefined, undefined]);
});

testEverywhere("A, B and C published from one array arrive as A, B and C", async (server) => {
  const client = await server.connect(), got = await gather(client, "a"), bytes = new Uint8Array(1);
  for (const letter of "ABC") client.publish("a", bytes.fill(letter.charCodeAt(0)));
  await client.flush();
  assertEquals(texts(got), ["A", "B", "C"]);
});

testEverywhere(
  "Any subject, reply, headers and payload arrive as they were sent",
  async (server) => {
    const client = await server.connect(), got = await gather(client, ">");
    const token = fc.constantFrom("a", "größe", "温度", "x*y", "a>", "$X", "long".repeat(40));
    const subject = fc.array(token, { minLength: 1, maxLength: 4 }).map((parts) => parts.join("."));
    const sent = await fc.sample(
      fc.record({
        subject,
        reply: fc.option(subject, { nil: undefined }),
        values: fc.option(fc.array(token, { minLength: 1, maxLength: 3 }), { nil: undefined }),
        data: fc.oneof(
          fc.uint8Array({ maxLength: 700, size: "max" }),
          fc.string({ unit: "binary" }),
        ),
      }),
      { seed: 3, numRuns: 500 },
    );
    for (const { subject, reply, values, data } of sent) {
      client.publish(subject, data, { reply, headers: values && { "X-Key": values } });
    }
    await client.flush();
    const toBytes = (data) => typeof data === "string" ? new TextEncoder().encode(data) : data;
    assertEquals(
      got.map((m) => [m.subject, m.reply, m.headers?.getAll("X-Key"), m.data]),
      sent.map((m) => [m.subject, m.reply, m.values, toBytes(m.data)]),
    );
  },
);

testEverywhere("A message of the largest size passes, and one byte more throws", async (server) => {
  const client = await server.connect(), got = await gather(client, "big");
  const data = new Uint8Array(client.maxPayload).map((_, i) => i % 251);
  throwsCode(() => client.publish("big", new Uint8Array(data.length + 1)), "payload_too_large");
  throwsCode(() => client.publish("big", data, { headers: { A: "b" } }), "payload_too_large");
  throwsCode(() => client.publish("big", "é".repeat(data.length / 2 + 1)), "payload_too_large");
  client.publish("big", data);
  await client.flush();
  assertEquals(got.map((m) => m.data), [data]);
});

testEverywhere(
  "Text that could become a command throws before anything is written",
  async (server) => {
    const client = await server.connect();
    await rejectsCode(client.request("opens.the.inbox"), "no_responders");
    const got = await gather(client, ">");
    const bad = ["", "a b", "a\tb", "a\r\nPUB x 0\r\n", "a\n", "a\0", "a..b", ".a", "a.", ">.a"];
    for (const subject of [...bad, "x".repeat(4001), "é".repeat(2001), null, 7]) {
      throwsCode(() => client.publish(subject), "invalid_subject");
      throwsCode(() => client.publish("a", "", { reply: subject }), "invalid_subject");
      throwsCode(() => client.subscribe(subject, () => {}), "invalid_subject");
      throwsCode(() => client.messages("a", { queue: subject }), "invalid_subject");
      throwsCode(() => client.sink(subject), "invalid_subject");
      await rejectsCode(client.request(subject), "invalid_subject");
    }
    for (const subject of ["*", "a.>"]) {
      throwsCode(
        () => client.publish(subject),
        "invalid_subject",
      );
    }
    for (const headers of [{ "a b": "c" }, { "a:": "c" }, { a: "b\r\nc: d" }, { a: ["b", "\n"] }]) {
      throwsCode(() => client.publish("a", "", { headers }), "invalid_header");
    }
    for (const data of [7, null, {}, new Uint16Array(2)]) {
      throwsCode(() => client.publish("a", data), "invalid_options");
    }
    assertEquals(client.pendingBytes, 0);
    client.publish("x".repeat(4000), "the longest subject");
    await client.flush();
    assertEquals(texts(got), ["the longest subject"]);
  },
);

testOverTcp("Publishes of one turn, or during a write, leave together", async (server) => {
  const writes = [];
  let gate = undefined;
  await using client = await connectThrough(server.port, async (conn, bytes) => {
    writes.push(new TextDecoder().decode(bytes).match(/PUB/g)?.length);
    await gate?.promise;
    return conn.write(bytes);
  });
  writes.length = 0;
  gate = Promise.withResolvers();
  for (const text of numbers(50)) await client.publish("a", text);
  await new Promise(setImmediate);
  assertEquals(writes, [50]);
  for (const text of numbers(20)) {
    client.publish("a", text);
    await new Promise(setImmediate);
  }
  gate.resolve();
  await until(() => client.pendingBytes === 0);
  assertEquals(writes, [50, 20]);
});

testEverywhere(
  "A full buffer makes publish throw, and ready tells when there is room",
  async (server) => {
    const client = await server.connect({ maxPendingBytes: 64 << 10 });
    const got = await gather(client, "a"), data = new Uint8Array(1000);
    let accepted = 0;
    throwsCode(() => {
      for (; accepted < 1000; accepted++) client.publish("a", data);
    }, "buffer_full");
    assert(client.pendingBytes > 60 << 10 && client.pendingBytes <= 64 << 10);
    for (let i = 0; i < 500; i++) {
      await client.ready;
      assert(client.pendingBytes < 32 << 10);
      client.publish("a", data);
    }
    await client.flush();
    assertEquals(got.length, accepted + 500);
  },
);

testEverywhere("A sink publishes every chunk, however small the buffer is", async (server) => {
  const sender = await server.connect({ maxPendingBytes: 1024 }), reader = await server.connect();
  const got = await gather(reader, "lines");
  await ReadableStream.from(numbers(2000)).pipeTo(sender.sink("lines", { headers: { A: "b" } }));
  assertEquals(sender.pendingBytes, 0);
  await settle(sender, reader);
  assertEquals(texts(got), numbers(2000));
  assertEquals(got[0].headers.get("A"), "b");
});

for (const verb of ["drain", "close"]) {
  testEverywhere(`Publishing and then calling ${verb} at once loses nothing`, async (server) => {
    const sender = await server.connect(), reader = await server.connect();
    const got = await gather(reader, "a");
    for (const text of numbers(20_000)) sender.publish("a", text);
    await sender[verb]();
    await until(() => got.length >= 20_000);
    assertEquals(texts(got), numbers(20_000));
    assertEquals([sender.status, await sender.closed], ["closed", undefined]);
  });
}

testEverywhere("A closed client refuses every call", async (server) => {
  const client = await server.connect();
  await Promise.all([client.close(), client.close(), client.drain()]);
  throwsCode(() => client.publish("a"), "closed");
  throwsCode(() => client.subscribe("a", () => {}), "closed");
  throwsCode(() => client.messages("a"), "closed");
  await rejectsCode(client.flush(), "closed");
  await rejectsCode(client.request("a"), "closed");
  await rejectsCode(client.withBatch(() => {}), "closed");
  await rejectsCode(ReadableStream.from(["x"]).pipeTo(client.sink("a")), "closed");
  await client.ready;
});
