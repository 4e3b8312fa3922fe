// Those who wait for a log's answer when the relay stops, or the link to it breaks.
import { connect } from "../../../mod.ts";
import { assert, assertEquals } from "../../support/assert.ts";
import { FaultProxy } from "../../support/fault_proxy.ts";
import { serve, tempDir } from "../../support/processes.ts";
import { until } from "../../support/wait.ts";
import { assertFails, pack, range, readings, startSite } from "./helpers.ts";

/** Far below every timeout here, and far above what a busy machine needs. */
const PROMPT_MS = 6000;
const timeoutMs = 30_000;

/** Each way to write durably. Each stores one message on `subject`. */
const WRITERS = [
  (client, subject) => client.append(subject, "x", { timeoutMs }),
  (client, subject) => client.withBatch((batch) => batch.publish(subject, "x"), { durable: true }),
  (client, subject) =>
    client.publishBatch({ bytes: pack([[subject, "x"]]) }, { durable: true, timeoutMs }),
];

async function assertPrompt(promise) {
  const start = performance.now(), result = await promise, tookMs = performance.now() - start;
  assert(tookMs < PROMPT_MS, `It took ${tookMs} ms`);
  return result;
}

for (const signal of ["SIGTERM", "SIGKILL"]) {
  Deno.test(`After ${signal} each durable writer soon has an answer or an error`, async () => {
    await using dir = await tempDir();
    const flags = ["--data", dir.path, "--log", "events=e.>"], acknowledged = [];
    await using relay = await serve(flags);
    const clients = await Promise.all(
      WRITERS.map(() => connect(relay.url, { closeTimeoutMs: 50 })),
    );
    const writers = range(0, 11).map(async (writer) => {
      const write = WRITERS[writer % 3], client = clients[writer % 3];
      for (let i = 0; i < 20_000; i++) {
        await write(client, `e.${writer}.${i}`);
        acknowledged.push(`e.${writer}.${i}`);
      }
    }).map((writing) => writing.catch((error) => error.code));
    await until(() => acknowledged.length > 200);
    await relay.stop(signal);
    try {
      assertEquals(new Set(await assertPrompt(Promise.all(writers))), new Set(["connection_lost"]));
    } finally {
      await Promise.allSettled(clients.map((client) => client.close()));
    }

    await using next = await serve(flags);
    await using reader = await connect(next.url);
    const records = await Array.fromAsync(reader.log("events").replay());
    const stored = new Set(records.map(({ subject }) => subject));
    assertEquals(acknowledged.filter((subject) => !stored.has(subject)), []);
  });
}

Deno.test("What a broken link swallowed fails soon, though the client is back", async () => {
  await using site = await startSite();
  await using proxy = new FaultProxy(site.relay.port);
  await using client = await connect(`127.0.0.1:${proxy.port}`);
  proxy.drop("up");
  const lost = [...WRITERS.map((write) => write(client, "e.a")), client.log("events").info()]
    .map((waiting) => assertFails(() => waiting, "connection_lost"));
  await until(() => proxy.dropped.up > 0 && client.pendingBytes === 0);
  proxy.cut();
  proxy.restore();
  await assertPrompt(Promise.all(lost));
  assertEquals((await client.append("e.a", "x")).offset, 1);
});

Deno.test("A durable scope that has lost a part does not wait for its other parts", async () => {
  await using site = await startSite();
  await using proxy = new FaultProxy(site.relay.port);
  await using client = await connect(`127.0.0.1:${proxy.port}`);
  proxy.drop("up");
  const scope = client.withBatch(async (batch) => {
    for (const [subject, text] of readings(10_000)) batch.publish(subject, text);
    await until(() => proxy.dropped.up > 0);
    proxy.outage();
    await until(() => client.status === "reconnecting");
  }, { durable: true });
  await assertPrompt(assertFails(() => scope, "connection_lost", "may or may not be stored"));
  proxy.restore();
});

Deno.test("A durable write made while the relay is away waits for it to come back", async () => {
  await using site = await startSite();
  await using proxy = new FaultProxy(site.relay.port);
  await using client = await connect(`127.0.0.1:${proxy.port}`, { maxReconnectDelayMs: 50 });
  const lost = client.append("e.lost", "x");
  proxy.outage();
  await until(() => client.status === "reconnecting");
  const waiting = WRITERS.map((write) => write(client, "e.kept"));
  await assertFails(() => lost, "connection_lost");
  proxy.restore();
  await Promise.all(waiting);
  assertEquals((await site.read()).filter(({ subject }) => subject === "e.kept").length, 3);
});

Deno.test("A durable write that moves to the next link keeps its whole timeout", async () => {
  await using site = await startSite();
  await using proxy = new FaultProxy(site.relay.port);
  await using reader = await connect(site.relay.url);
  // No log stores this subject, so the test can answer as late as it likes.
  const asked = reader.messages("slow");
  await reader.flush();
  await using client = await connect(`127.0.0.1:${proxy.port}`, { reconnectDelayMs: 1 });
  proxy.limitRate(8000);
  const lost = assertFails(() => client.append("nowhere", new Uint8Array(1e5)), "connection_lost");
  // More than the sockets hold, so that what follows is still in the client at the break.
  for (let i = 0; i < 200; i++) client.publish("filler", new Uint8Array(1e5));
  const moved = client.append("slow", "x", { timeoutMs });
  await until(() => proxy.bytes.up > 500);
  proxy.cut();
  proxy.restore();
  await lost;
  (await asked.next()).value.respond('{"stream":"slow","seq":7}');
  assertEquals((await moved).offset, 7);
});
