// Permissions cover the ways round a plain publish and a plain delivery too.
import { assert, assertEquals, assertRejects } from "../../support/assert.ts";
import { tempDir } from "../../support/processes.ts";
import { err, RawClient } from "../../support/raw_client.ts";
import { until } from "../../support/wait.ts";
import { join, start } from "./helpers.ts";

const USERS = [
  { token: "admin" },
  { token: "writer", permissions: { publish: { deny: ["e.secret", "orders.>"] } } },
  { token: "reader", permissions: { subscribe: { deny: ["e.secret"] } } },
  { token: "outsider", permissions: { publish: { deny: ["$SKERRY.LOG.>"] } } },
];
const MIXED = Array.from({ length: 60 }, (_, i) => i % 3 ? "e.open" : "e.secret");
const OPEN = MIXED.filter((subject) => subject === "e.open");

async function startSite() {
  await using stack = new AsyncDisposableStack();
  const dataDir = stack.use(await tempDir()).path, logs = { events: { subjects: ["e.>"] } };
  const relay = stack.use(await start({ auth: { users: USERS }, dataDir, logs }));
  const site = { relay };
  for (const { token } of USERS) site[token] = stack.use(await join(relay.url, { token }));
  return Object.assign(stack.move(), site);
}

async function sendBatch(client, subjects, options = {}) {
  await client.withBatch((batch) => {
    for (const subject of subjects) batch.publish(subject, `a reading on ${subject} `.repeat(10));
  }, { compression: "zstd", ...options });
  await client.flush();
}

async function watch(client, filter) {
  const seen = [];
  client.subscribe(filter, (message) => seen.push(message));
  await client.flush();
  return () => client.flush().then(() => seen);
}

const subjectsOf = (messages) => messages.map(({ subject }) => subject);
const replay = (client) => Array.fromAsync(client.log("events").replay());

Deno.test("An envelope publishes only what its sender could publish one by one", async () => {
  await using site = await startSite();
  const seen = await watch(site.admin, "e.>");
  await sendBatch(site.writer, MIXED);
  assertEquals(site.relay.stats().batches, 1);
  assertEquals(site.writer.errors.map(({ code }) => code), ["permission_denied"]);
  assertEquals(subjectsOf(await seen()), OPEN);
  await site.admin.append("e.last", "");
  assertEquals(subjectsOf(await replay(site.admin)), [...OPEN, "e.last"]);
});

Deno.test("A durable batch with a denied subject fails, and none of it is stored", async () => {
  await using site = await startSite();
  await assertRejects(() => sendBatch(site.writer, MIXED, { durable: true }));
  assertEquals((await site.admin.append("e.last", "")).offset, 1);
});

Deno.test("An envelope reaches a subscriber whole only if it may see all of it", async () => {
  await using site = await startSite();
  const all = await watch(site.admin, "e.>"), some = await watch(site.reader, "e.>");
  await sendBatch(site.outsider, MIXED);
  assertEquals((await all()).map(({ codec }) => codec), MIXED.map(() => "zstd"));
  assertEquals(subjectsOf(await some()), OPEN);
  assert((await some()).every(({ codec }) => codec === undefined));
});

Deno.test("A fetch leaves out what its reader may not subscribe to, in envelopes too", async () => {
  await using site = await startSite();
  await site.admin.append("e.secret", "plain");
  await sendBatch(site.admin, MIXED, { durable: true });
  await site.admin.append("e.open", "plain");
  assertEquals((await replay(site.admin)).length, MIXED.length + 2);
  assertEquals(subjectsOf(await replay(site.reader)), [...OPEN, "e.open"]);

  // Nor do the bytes travel, for a client to leave out.
  using raw = await RawClient.connect(site.relay.port, "SUB in 1\r\n", { auth_token: "reader" });
  await raw.send("PUB $SKERRY.LOG.FETCH.events in 0\r\n\r\n");
  const page = await raw.next();
  assert(page.includes("e.open") && !page.includes("e.secret"));
});

Deno.test("A fetch is a publish, and can be denied", async () => {
  await using site = await startSite();
  using raw = await RawClient.connect(site.relay.port, "SUB in 1\r\n", { auth_token: "outsider" });
  assertEquals(await raw.exchange("PUB $SKERRY.LOG.FETCH.events in 0\r\n\r\n"), [
    err('Permissions Violation for Publish to "$SKERRY.LOG.FETCH.events"'),
  ]);
  assertEquals((await assertRejects(() => replay(site.outsider))).code, "permission_denied");
  assertEquals(site.relay.stats().logs.events.fetches, 0);
});

Deno.test("A reply subject does not make the relay publish where its sender may not", async () => {
  await using site = await startSite();
  const seen = await watch(site.admin, "*.answer"), { writer } = site;
  for (const reply of ["orders.answer", "free.answer"]) {
    for (
      const subject of ["e.open", "$SKERRY.LOG.FETCH.events", "$SKERRY.LOG.INFO.events", "none"]
    ) {
      writer.publish(subject, "", { reply });
    }
  }
  await writer.append("e.open", "");
  await replay(writer);
  await until(async () => (await seen()).length >= 3);
  assertEquals(subjectsOf(await seen()), Array(3).fill("free.answer"));
});
