import { Buffer } from "node:buffer";
import { randomBytes } from "node:crypto";
import { connect, startRelay } from "../../mod.ts";
import { Packer } from "../../src/core/message/batch/packer.ts";
import { assert, assertEquals } from "../support/assert.ts";
import { natsTest, startNatsServer } from "../support/nats_server.ts";
import { tempDir } from "../support/processes.ts";
import { until } from "../support/wait.ts";
import { connectToScript } from "./scripted_server.ts";
import {
  codes,
  gather,
  numbers,
  QUIET,
  rejectsCode,
  settle,
  testEverywhere,
  texts,
  throwsCode,
} from "./servers.ts";

const reading = (n) => `{"sensor":"pump","unit":"rpm","value":${n}}`.padEnd(100);
const writeReadings = (count) => (batch) => {
  for (const n of numbers(count)) batch.publish(`s.${n % 3}`, reading(n));
};

for (const compression of ["zstd", "gzip"]) {
  testEverywhere(`A large ${compression} batch arrives whole and in order`, async (server) => {
    const sender = await server.connect(), reader = await server.connect();
    const all = await gather(reader, "s.*"), some = await gather(reader, "s.1");
    const sent = numbers(6000).map((
      n,
    ) => [`s.${n % 3}`, reading(n), n % 2 ? n : undefined, n % 5 ? undefined : `r.${n}`]);
    await sender.withBatch((batch) => {
      for (const [subject, text, N, reply] of sent) {
        batch.publish(subject, text, { headers: N && { N }, reply });
      }
    }, { compression });
    await settle(sender, reader);
    assertEquals(all.map((m) => [m.subject, m.text(), m.headers?.get("N"), m.reply]), sent);
    const expected = server.kind === "nats-server" ? undefined : compression;
    assertEquals(new Set(all.map((message) => message.codec)), new Set([expected]));
    assertEquals([some.length, some[0].codec], [2000, undefined]);
  });
}

testEverywhere("A subscription that ends inside a batch gets no more of it", async (server) => {
  const client = await server.connect(), limited = await gather(client, "s.*", { max: 5 });
  let count = 0;
  const own = client.subscribe("s.*", () => ++count === 3 && own.unsubscribe());
  await client.withBatch(writeReadings(100), { compression: "zstd" });
  await client.flush();
  assertEquals([count, limited.length], [3, 5]);
});

testEverywhere(
  "A batch refuses an unknown codec, and what an envelope cannot hold",
  async (server) => {
    const client = await server.connect();
    await rejectsCode(client.withBatch(() => {}, { compression: "lz4" }), "invalid_options");
    await client.withBatch((batch) => {
      throwsCode(() => batch.publish("$SKERRY.BATCH"), "invalid_subject");
      throwsCode(() => batch.publish("a", "", { reply: "b" }), "invalid_options");
    }, { durable: true });
  },
);

Deno.test("Data that does not shrink goes as ordinary messages", async () => {
  await using script = await connectToScript({ skerry_envelope: 1 });
  await script.client.withBatch((b) => b.publish("a", randomBytes(500)), { compression: "zstd" });
  await script.client.withBatch(writeReadings(10), { compression: "zstd" });
  await until(() => script.heard.includes("SKB"));
  assertEquals(script.heard.match(/PUB \S+/g), ["PUB a", "PUB $SKERRY.BATCH"]);
});

Deno.test("Envelopes stay within a small maximum payload, and the relay opens none", async () => {
  await using relay = await startRelay({ port: 0, logging: QUIET, limits: { maxPayload: 2000 } });
  await using client = await connect(relay.url);
  const got = await gather(client, "s.>");
  await client.withBatch(writeReadings(500), { compression: "zstd" });
  await client.flush();
  assertEquals(texts(got), numbers(500).map(reading));
  const { batches, batchExpansions } = relay.stats();
  assert(batches > 20);
  assertEquals(batchExpansions, 0);
});

Deno.test("A damaged envelope is an error that delivers nothing, and the next one arrives", async () => {
  await using script = await connectToScript({ skerry_envelope: 1 });
  const packer = new Packer(), got = [];
  for (const n of numbers(3)) packer.add("a", reading(n));
  const good = packer.pack("zstd");
  const send = (bytes) =>
    script.say(
      `MSG $SKERRY.BATCH 1 ${bytes.length}\r\n${Buffer.from(bytes).toString("latin1")}\r\n`,
    );
  script.client.subscribe("a", (message) => got.push(message));
  for (let at = 0; at < good.length; at++) await send(good.with(at, good[at] ^ 4));
  await send(good.subarray(0, -1));
  await send(good);
  await until(() => got.length > 0);
  assertEquals(texts(got), numbers(3).map(reading));
  assertEquals(codes(script.errors), Array(good.length + 1).fill("bad_batch"));
});

testEverywhere("A durable batch that no log stores fails", async (server) => {
  const client = await server.connect(), options = { durable: true, timeoutMs: 60_000 };
  await rejectsCode(client.withBatch(writeReadings(3), options), "no_such_log");
});

for (const compression of [undefined, "zstd"]) {
  const options = { durable: true, compression }, kind = compression ?? "plain";

  Deno.test(`A durable ${kind} batch is in the relay's log when it resolves`, async () => {
    await using dir = await tempDir();
    const logs = { readings: { subjects: ["s.>"] } };
    await using relay = await startRelay({ port: 0, logging: QUIET, dataDir: dir.path, logs });
    await using client = await connect(relay.url);
    const log = client.log("readings"), big = "x".repeat(client.maxPayload);
    await client.withBatch(async (batch) => {
      batch.publish("s.big", big);
      await batch.flush();
      assertEquals((await log.info()).nextOffset, 2);
      writeReadings(5000)(batch);
    }, options);
    assertEquals((await log.info()).nextOffset, 5002);
    const stored = await Array.fromAsync(log.replay());
    assertEquals(texts(stored), [big, ...numbers(5000).map(reading)]);
    assertEquals(stored[1].codec, compression);
  });

  natsTest(`A durable ${kind} batch awaits JetStream's answer to each message`, async () => {
    await using dir = await tempDir();
    await using server = await startNatsServer({ args: ["-js", "-sd", dir.path] });
    await using client = await connect(server.url);
    const stream = { name: "S", subjects: ["s.>"], max_msgs: 60, discard: "new" };
    await client.request("$JS.API.STREAM.CREATE.S", JSON.stringify(stream), { timeoutMs: 30_000 });
    await client.withBatch(writeReadings(50), options);
    assertEquals((await client.request("$JS.API.STREAM.INFO.S")).json().state.messages, 50);
    const refusal = await rejectsCode(client.withBatch(writeReadings(50), options), "server_error");
    assert(refusal.message.includes("maximum messages"));
  });
}

Deno.test("A durable batch is one envelope, and fails on a refusal or with no answer", async () => {
  await using script = await connectToScript({ skerry_envelope: 1 });
  const refused = script.client.withBatch(writeReadings(9), { durable: true });
  const [, reply] = await until(() => /PUB \$SKERRY\.BATCH (\S+) \d+/.exec(script.heard));
  const answer = '{"error":{"description":"full","skerry_code":"log_full"}}';
  script.say(`MSG ${reply} 1 ${answer.length}\r\n${answer}\r\n`);
  await rejectsCode(refused, "log_full");
  assertEquals(script.heard.match(/PUB /g).length, 1);
  const unanswered = script.client.withBatch(writeReadings(9), { durable: true, timeoutMs: 10 });
  await rejectsCode(unanswered, "timeout");
});
