// The programs of one release against those of the other.
import { startHub } from "../services/uplink/forward/hub.ts";
import { readings, unpacked } from "../services/uplink/forward/site.ts";
import { assertEquals, assertRejects } from "../support/assert.ts";
import { started, tempDir } from "../support/processes.ts";
import { times } from "../support/test_relay.ts";
import { until } from "../support/wait.ts";
import { releaseTest, today } from "./first_release.ts";

/** Each gives the release of the relay, and then that of the other program. */
const MIXES = [
  ["The first release's", "today's relay", (first) => [today, first]],
  ["Today's", "the first release's relay", (first) => [first, today]],
];

const CONFIG = {
  dataDir: "data",
  auth: { token: "secret" },
  limits: { connectTimeout: "30s" },
  logs: { events: { subjects: ["event.>"] } },
};

async function useLiveMessages(client) {
  const heard = [];
  client.subscribe("live.>", (m) => heard.push([m.subject, m.text(), m.headers?.get("Unit")]));
  client.subscribe("echo", (message) => message.respond(`${message.text()}!`), { queue: "q" });
  client.publish("live.a", "1", { headers: { Unit: "rpm" } });
  const sent = [["live.a", "1", "rpm"]];
  for (const compression of ["zstd", "gzip"]) {
    const texts = times(20, (i) => `${compression} ${i}`.padEnd(100, "."));
    await client.withBatch((batch) => {
      for (const text of texts) batch.publish("live.b", text);
    }, { compression });
    sent.push(...texts.map((text) => ["live.b", text, undefined]));
  }
  await until(() => heard.length >= sent.length);
  assertEquals(heard, sent);
  assertEquals((await client.request("echo", "hi")).text(), "hi!");
  assertEquals((await assertRejects(() => client.request("nobody", ""))).code, "no_responders");
}

async function useLogs(client) {
  const log = client.log("events"), texts = times(20, (i) => `${i}`.padEnd(100, "."));
  for (const duplicate of [false, true]) {
    const answer = await client.append("event.a", "one", { id: "1" });
    assertEquals(answer, { log: "events", offset: 1, duplicate });
  }
  await client.withBatch((batch) => {
    for (const text of texts) batch.publish("event.b", text);
  }, { compression: "zstd", durable: true });
  assertEquals(await Array.fromAsync(log.replay(), (record) => record.text()), ["one", ...texts]);
  const batches = await Array.fromAsync(log.batches({ from: 2 }));
  assertEquals(batches.map(({ offset, count, codec }) => [offset, count, codec]), [[
    2,
    20,
    "zstd",
  ]]);
  assertEquals((await log.info()).nextOffset, 22);
  for await (const record of log.replay({ from: 21, follow: true })) {
    if (record.offset === 21) await client.append("event.c", "later");
    else {
      assertEquals([record.offset, record.text()], [22, "later"]);
      break;
    }
  }
  assertEquals((await assertRejects(() => client.append("other", ""))).code, "no_such_log");
  assertEquals((await assertRejects(() => client.log("other").info())).code, "no_such_log");
}

for (const [whose, relayName, choose] of MIXES) {
  releaseTest(`${whose} client and commands work with ${relayName}`, async (first) => {
    const [server, user] = choose(first), { connect } = user.module;
    await using dir = await tempDir();
    await using relay = await server.serve(dir.path, CONFIG);
    const refusal = await assertRejects(() => connect(relay.url, { token: "wrong" }));
    assertEquals(refusal.code, "auth_failed");
    await using client = await connect(relay.url, { token: "secret", reconnect: false });
    await useLiveMessages(client);
    await useLogs(client);

    const env = { NATS_URL: relay.url.replace("//", "//secret@") };
    const output = async (...args) => {
      await using run = user.skerry(args, { env });
      assertEquals((await run.status).code, 0, run.stderr);
      return JSON.parse(run.stdout);
    };
    assertEquals((await output("request", "event.d", "typed")).seq, 23);
    const { offset, subject, data } = await output("replay", "events", "--from", "23", "--json");
    assertEquals([offset, subject, data], [23, "event.d", "typed"]);
  });

  releaseTest(`${whose} unpack takes the parcels of ${relayName}`, async (first) => {
    const [server, beside] = choose(first);
    await using dir = await tempDir();
    await using hub = await startHub();
    await hub.addStream();
    await using relay = await server.serve(dir.path, {
      name: "shop",
      dataDir: "data",
      uplink: { urls: [`nats-leaf://127.0.0.1:${hub.leafPort}`] },
      logs: { data: { subjects: ["sensor.>"], forward: { packed: true } } },
    });
    await using client = await server.module.connect(relay.url, { reconnect: false });
    // The second turn is the other release's, which must go on from the progress of the first.
    for (const [turn, release] of [beside, server].entries()) {
      await using unpack = release.skerry(["unpack", "--server", hub.url]);
      await started(unpack, /INFO Unpacking/);
      const [lone, ...batched] = readings(50 * turn, 50 * turn + 50);
      await client.append("sensor.a", lone, { id: lone, headers: { Unit: "rpm" } });
      await client.withBatch((batch) => {
        for (const text of batched) batch.publish("sensor.b", text);
      }, { compression: "zstd", durable: true });
      await until(async () => await hub.count() >= 50 * turn + 50);
      await unpacked(hub);
      await unpack.stop();
    }
    assertEquals(await hub.texts(), readings(0, 100));
    const [{ subject, header }] = await hub.messages();
    assertEquals(
      [subject, header.get("Unit"), header.get("Skerry-Msg-Id")],
      ["sensor.a", "rpm", "reading 0"],
    );
  }, { needsHub: true });
}
