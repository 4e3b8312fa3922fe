// Many publishers, and hungry readers, are slowed and not refused.
import { Buffer } from "node:buffer";
import { connect } from "../../../mod.ts";
import { pack, textOf } from "../../core/message/batch/envelopes.ts";
import { assert, assertEquals } from "../../support/assert.ts";
import { serve, tempDir } from "../../support/processes.ts";
import { RawClient } from "../../support/raw_client.ts";
import { times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import { range, startSite } from "./helpers.ts";

const frame = (subject, body) => `PUB ${subject} in ${body.length}\r\n${body}\r\n`;
const LARGE = "x".repeat(900_000);

for (
  const [what, publishers, wire] of [
    ["messages of 900 kB", 120, frame("e.a", LARGE)],
    [
      "batches of 900 kB",
      120,
      frame("$SKERRY.BATCH", textOf(pack([{ subject: "e.a", payload: LARGE }]))),
    ],
    ["messages of 30 kB", 400, frame("e.a", LARGE.slice(0, 30_000))],
  ]
) {
  Deno.test(`${publishers} publishers of ${what} are all acknowledged`, async () => {
    await using site = await startSite();
    using stack = new DisposableStack();
    const dial = async () => stack.use(await RawClient.connect(site.relay.port, "SUB in 1\r\n"));
    const clients = await Promise.all(times(publishers, dial));
    const bytes = Buffer.from(wire + wire, "latin1");
    const answers = await Promise.all(clients.map(async (client) => {
      await client.send(bytes);
      return [await client.next(), await client.next()];
    }));
    const offsets = answers.flat().map((answer) => JSON.parse(answer.split("\r\n")[1]).seq);
    assertEquals(offsets.sort((a, b) => a - b), range(1, 2 * publishers));
    assertEquals([site.stats().refused, site.relay.stats().inMsgs], [0, 2 * publishers]);
  });
}

Deno.test("A reader that follows 50 full logs is not cut off by its own pages", async () => {
  const logs = Object.fromEntries(times(50, (i) => [`l${i}`, { subjects: [`l${i}`] }]));
  await using site = await startSite(logs);
  for (const name in logs) await site.client.append(name, LARGE);
  const fetches = times(50, (i) => `PUB $SKERRY.LOG.FETCH.l${i} in 0\r\n\r\n`);
  using reader = await RawClient.connect(site.relay.port, "SUB in 1\r\n");
  await reader.send(fetches.join(""));
  // The same reads by another, so that this one is surely the slower.
  for (const name in logs) assertEquals((await site.read({}, name)).length, 1);
  for (const _ of fetches) assert((await reader.next()).length > LARGE.length);
  assertEquals(site.relay.stats().slowConsumers, 0);
});

Deno.test("Fetches that wait end with their connection", async () => {
  await using site = await startSite();
  const fetch = `PUB $SKERRY.LOG.FETCH.events in 16\r\n{"waitMs":30000}\r\n`;
  // More than may wait in all.
  for (let i = 0; i < 70; i++) {
    using _gone = await RawClient.connect(site.relay.port, `SUB in 1\r\n${fetch.repeat(256)}`);
  }
  await until(() => site.relay.stats().connections === 1);
  await using client = await connect(site.relay.url);
  await client.append("e.a", "news");
  assertEquals((await site.read()).length, 1);
  assertEquals(site.stats().fetches, 1);
});

Deno.test("A frozen reader that is owed pages does not keep the relay from closing", async () => {
  await using site = await startSite();
  await site.client.append("e.a", LARGE);
  const reader = await RawClient.connect(site.relay.port, "SUB in 1\r\n");
  await reader.send("PUB $SKERRY.LOG.FETCH.events in 0\r\n\r\n".repeat(100));
  await until(() => site.stats().fetches > 1);
  const closed = site.relay.close();
  const pages = await reader.rest();
  reader.close();
  await closed;
  assert(pages.length < 100);
});

Deno.test("700,000 ids are remembered in a heap of 64 MiB, also after a restart", async () => {
  await using dir = await tempDir();
  const logs = { events: { subjects: ["e"], duplicateIds: 1e6, duplicateWindow: "1h" } };
  await Deno.writeTextFile(`${dir.path}/c.json`, JSON.stringify({ dataDir: dir.path, logs }));
  const withId = (i, reply = "") => {
    const headers = `NATS/1.0\r\nNats-Msg-Id: device-reading-${i}\r\n\r\n`;
    return `HPUB e ${reply} ${headers.length} ${headers.length}\r\n${headers}\r\n`;
  };
  const env = { DENO_V8_FLAGS: "--max-old-space-size=64" };
  for (const isFirstRun of [true, false]) {
    await using relay = await serve(["--config", `${dir.path}/c.json`], { env });
    using client = await RawClient.connect(relay.port, "SUB in 1\r\n");
    for (let at = 0; isFirstRun && at < 700_000; at += 10_000) {
      await client.exchange(times(10_000, (i) => withId(at + i)).join(""));
    }
    for (const i of [699_999, 0, 49_999, 50_000, 350_000]) {
      await client.send(withId(i, "in"));
      const answer = JSON.parse((await client.next()).split("\r\n")[1]);
      assertEquals(answer, { stream: "events", seq: i + 1, duplicate: true });
    }
  }
});
