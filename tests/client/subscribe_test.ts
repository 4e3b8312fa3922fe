import { assert, assertEquals } from "../support/assert.ts";
import { until } from "../support/wait.ts";
import {
  codes,
  gather,
  numbers,
  rejectsCode,
  settle,
  testEverywhere,
  texts,
  throwsCode,
} from "./servers.ts";

testEverywhere("Kept messages stay intact while later ones arrive", async (server) => {
  const client = await server.connect(), got = await gather(client, "a.*");
  const sent = numbers(3000).map((n) => [`a.${n}`, n.repeat(40), `r.${n}`, n]);
  for (const [subject, text, reply, n] of sent) {
    client.publish(subject, text, { reply, headers: { N: n } });
    if (n % 500 === 0) await client.flush();
  }
  await client.flush();
  assertEquals(got.map((m) => [m.subject, m.text(), m.reply, m.headers.get("N")]), sent);
});

testEverywhere("A queue group shares the messages, and each arrives once", async (server) => {
  const a = await server.connect(), b = await server.connect();
  const first = await gather(a, "jobs", { queue: "q" }),
    second = await gather(b, "jobs", { queue: "q" });
  for (const text of numbers(200)) a.publish("jobs", text);
  await settle(a, b);
  assert(first.length > 0 && second.length > 0);
  assertEquals(texts([...first, ...second]).sort(), numbers(200).sort());
});

testEverywhere("max, unsubscribe, using and a signal each end a subscription", async (server) => {
  const client = await server.connect(), stop = new AbortController();
  const counts = { max: 0, own: 0, using: 0, signal: 0, aborted: 0 };
  const limited = client.subscribe("a", () => counts.max++, { max: 3 });
  const own = client.subscribe("a", () => ++counts.own === 2 && own.unsubscribe());
  client.subscribe("a", () => ++counts.signal === 4 && stop.abort(), { signal: stop.signal });
  client.subscribe("a", () => counts.aborted++, { signal: AbortSignal.abort() });
  {
    using _scoped = client.subscribe("a", () => counts.using++);
  }
  for (const text of numbers(10)) client.publish("a", text);
  await Promise.all([client.flush(), limited.closed, own.closed]);
  assertEquals(counts, { max: 3, own: 2, using: 0, signal: 4, aborted: 0 });
  await rejectsCode(client.request("a"), "no_responders");
  throwsCode(() => client.subscribe("a", () => {}, { max: 0 }), "invalid_options");
  throwsCode(() => client.subscribe("a"), "invalid_options");
});

testEverywhere("With echo off a client does not get its own messages", async (server) => {
  const quiet = await server.connect({ echo: false }), other = await server.connect();
  const got = await gather(quiet, "a");
  quiet.publish("a", "own");
  other.publish("a", "other");
  await settle(other, quiet);
  assertEquals(texts(got), ["other"]);
});

testEverywhere("A handler that throws or rejects does not stop the connection", async (server) => {
  const client = await server.connect(), seen = [];
  client.subscribe("a", (message) => {
    seen.push(message.text());
    if (message.text() === "0") throw new Error("thrown");
    if (message.text() === "1") return Promise.reject(new Error("rejected"));
  });
  for (const text of numbers(3)) client.publish("a", text);
  await until(() => seen.length === 3 && server.errors.length === 2);
  assertEquals(server.errors.map((error) => error.cause.message), ["thrown", "rejected"]);
  assertEquals(codes(server.errors), ["handler_failed", "handler_failed"]);
});

testEverywhere(
  "A decoder makes the data, and one that throws fails that message alone",
  async (server) => {
    const client = await server.connect(), errors = [];
    const decode = (bytes) =>
      new DataView(bytes.buffer, bytes.byteOffset, bytes.length).getUint16(0);
    const got = await gather(client, "a", { decode, onError: (error) => errors.push(error) });
    for (const bytes of [[1, 2], [9], [0, 7]]) client.publish("a", Uint8Array.from(bytes));
    await client.flush();
    assertEquals(got.map((message) => message.data), [258, 7]);
    assertEquals(codes(errors), ["decode_failed"]);
  },
);

testEverywhere(
  "A decoder that returns a view of the read buffer gets a clear error",
  async (server) => {
    const client = await server.connect();
    const borrowers = [
      (b) => b,
      (b) => b.subarray(1),
      (b) => new DataView(b.buffer),
      (b) => b.buffer,
      (b) => ({ id: b[0], body: b.subarray(1) }),
      (b) => [b],
    ];
    const got = await Promise.all(borrowers.map((decode) => gather(client, "a", { decode })));
    const copies = await gather(client, "a", { decode: (bytes) => ({ body: bytes.slice(1) }) });
    client.publish("a", Uint8Array.of(1, 2));
    await client.flush();
    assertEquals(got.flat(), []);
    assertEquals(codes(server.errors), borrowers.map(() => "borrowed_bytes"));
    assertEquals(copies[0].data, { body: Uint8Array.of(2) });
  },
);

testEverywhere("json reads a payload, and says when it is not JSON", async (server) => {
  const client = await server.connect(), got = await gather(client, "a");
  client.publish("a", '{"t":1}');
  client.publish("a", "{");
  await client.flush();
  assertEquals(got[0].json(), { t: 1 });
  throwsCode(() => got[1].json(), "decode_failed");
  throwsCode(() => got[0].respond("x"), "no_reply_subject");
});

testEverywhere(
  "An iterator that keeps reading takes a burst far over its limit",
  async (server) => {
    const sender = await server.connect(), reader = await server.connect();
    const messages = reader.messages("a", { max: 30_000, maxPendingMessages: 500 });
    await reader.flush();
    for (const text of numbers(30_000)) sender.publish("a", text);
    assertEquals(texts(await Array.fromAsync(messages)), numbers(30_000));
  },
);

testEverywhere(
  "An iterator that falls behind yields what it has, and then fails",
  async (server) => {
    const client = await server.connect();
    for (const limit of [{ maxPendingMessages: 5 }, { maxPendingBytes: 5 }]) {
      const messages = client.messages("a", limit), seen = [];
      for (const text of numbers(10)) client.publish("a", text);
      await messages.closed;
      await rejectsCode(Array.fromAsync(messages, (m) => seen.push(m.text())), "slow_consumer");
      assertEquals(seen, numbers(5));
    }
  },
);

testEverywhere(
  "An iterator ends on break, on its signal and when the client closes",
  async (server) => {
    const client = await server.connect(), stop = new AbortController();
    const left = client.messages("a"), aborted = client.messages("a", { signal: stop.signal });
    client.publish("a");
    for await (const _ of left) break;
    await aborted.next();
    const waiting = aborted.next();
    stop.abort();
    assertEquals((await waiting).done, true);
    await rejectsCode(client.request("a"), "no_responders");

    const last = Array.fromAsync(client.messages("b"));
    client.publish("b", "kept");
    await client.flush();
    await client.close();
    assertEquals(texts(await last), ["kept"]);
  },
);

testEverywhere("Draining handles what is on its way, and lets handlers answer", async (server) => {
  const service = await server.connect(), asker = await server.connect();
  const answers = await gather(asker, "answers"), own = service.messages("jobs");
  service.subscribe("jobs", (message) => message.respond(message.data));
  for (const text of numbers(500)) service.publish("jobs", text, { reply: "answers" });
  await Promise.all([own.drain(), service.drain()]);
  assertEquals(texts(await Array.fromAsync(own)), numbers(500));
  await until(() => answers.length === 500);
});
