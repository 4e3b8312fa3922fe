import { connect, headers } from "@nats-io/transport-node";
import { RelayError, startRelay } from "../../../../mod.ts";
import {
  assert,
  assertEquals,
  assertMatch,
  assertRejects,
  assertStringIncludes,
} from "../../../support/assert.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { freePort, tempDir } from "../../../support/processes.ts";
import { until } from "../../../support/wait.ts";
import { startHub } from "./hub.ts";
import { readings, startSite } from "./site.ts";

natsTest("A stock client's PUB reaches the stream once, with its time of arrival", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using site = await startSite(hub);
  await site.drained();
  const stock = await connect({ servers: site.relay.url }), own = headers();
  own.set("Unit", "°C");
  own.set("Nats-Msg-Id", "mine");
  own.set("Nats-Expected-Last-Msg-Id", "none");
  own.set("Skerry-Time", "forged");
  own.set("Nats-Batch-Id", "b1");
  own.set("Nats-Batch-Sequence", "1");
  own.set("Nats-Trace-Only", "true");
  const before = Date.now();
  stock.publish("sensor.a", "21.5");
  stock.publish("sensor.é", "22", { headers: own });
  await stock.drain();
  await until(() => site.stats().forwarded === 2);

  const [plain, headed, ...others] = await hub.messages();
  assertEquals([plain.string(), headed.subject, others], ["21.5", "sensor.é", []]);
  const arrival = Date.parse(plain.header.get("Skerry-Time"));
  assert(arrival >= before && arrival <= Date.now());
  assertMatch(headed.header.get("Nats-Msg-Id"), /^shop:[0-9a-f]{16}:2$/);
  assertEquals(headed.header.get("Skerry-Msg-Id"), "mine");
  assertEquals(headed.header.get("Unit"), "°C");
  assertEquals(headed.header.values("Skerry-Time").includes("forged"), false);
  const orders = headed.header.keys().filter((name) => name.startsWith("Nats-"));
  assertEquals(orders.sort(), ["Nats-Expected-Stream", "Nats-Msg-Id"]);
});

natsTest("The stats show a backlog, and the log frees it once the hub confirms", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using site = await startSite(hub, { log: { maxBytes: "64KiB" } });
  await site.goOffline();
  const accepted = [];
  const fill = async () => {
    for (const text of readings(0, 200).map((text) => text.padEnd(1000))) {
      await site.client.append("sensor.a", text);
      accepted.push(text);
    }
  };
  assertEquals((await assertRejects(fill, RelayError)).code, "log_full");
  const { backlogMessages, backlogBytes, oldestAgeMs, refused, dropped } = site.stats();
  assertEquals([backlogMessages, refused, dropped], [accepted.length, 1, 0]);
  assert(backlogBytes > 1000 * accepted.length && oldestAgeMs > 0);

  site.proxy.restore();
  await site.drained();
  assertEquals([site.stats().backlogBytes, site.stats().oldestAgeMs], [0, 0]);
  await site.client.append("sensor.a", "x".repeat(40_000));
  await site.drained();
  assertEquals(await hub.texts(), [...accepted, "x".repeat(40_000)]);
});

natsTest("A log that drops when full counts its drops, and forwards the rest", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using site = await startSite(hub, { log: { maxBytes: "16KiB", whenFull: "drop" } });
  await site.goOffline();
  const all = readings(0, 60).map((text) => text.padEnd(500));
  for (const text of all) await site.client.append("sensor.a", text);
  site.proxy.restore();
  await site.drained();
  assert(site.stats().dropped > 0);
  assertEquals(await hub.texts(), all.slice(site.stats().dropped));
});

natsTest("Data waits for a stream, and the relay says what to create", async () => {
  await using hub = await startHub();
  await using site = await startSite(hub);
  await site.publish(readings(0, 10));
  await site.reaches("waiting");
  assertStringIncludes(site.stats().problem, "nats stream add EDGE --subjects 'sensor.>'");
  assert(site.lines.some((line) => line.includes("No stream at the hub takes sensor.d0")));
  await hub.addStream();
  await site.drained();
  assertEquals(await hub.texts(), readings(0, 10));
});

natsTest("A full stream holds the data back until it has room", async () => {
  await using hub = await startHub();
  await hub.addStream({ max_msgs: 30, discard: "new" });
  await using site = await startSite(hub);
  await site.publish(readings(0, 100));
  await site.reaches("waiting");
  assertStringIncludes(site.stats().problem, "maximum messages exceeded");
  await site.goOffline();
  await hub.jsm.streams.update("S", { max_msgs: -1 });
  site.proxy.restore();
  await site.drained();
  assertEquals(await hub.texts(), readings(0, 100));
});

natsTest("One log feeds several streams, and batches arrive as their messages", async () => {
  await using hub = await startHub();
  await hub.addStream({ subjects: ["sensor.even"] });
  await hub.addStream({ name: "T", subjects: ["sensor.odd"] });
  await using site = await startSite(hub);
  const all = readings(0, 400);
  await site.client.withBatch((batch) => {
    all.forEach((text, i) => batch.publish(i % 2 ? "sensor.odd" : "sensor.even", text));
  }, { compression: "zstd", durable: true });
  await site.drained();
  assertEquals(await hub.texts("S"), all.filter((_, i) => i % 2 === 0));
  assertEquals(await hub.texts("T"), all.filter((_, i) => i % 2 === 1));
});

natsTest("What came from the hub, or may not leave the site, is not forwarded", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using site = await startSite(hub, { uplink: { deny: { out: ["sensor.secret"] } } });
  await site.drained();
  const seen = [];
  site.client.subscribe("sensor.>", (message) => seen.push(message.text()));
  // This follows the subscription over the link.
  await site.publish(["first"]);
  await site.drained();
  await hub.js.publish("sensor.a", "from the hub");
  await until(() => seen.includes("from the hub"));
  site.client.publish("sensor.secret", "private");
  await site.publish(["last"]);
  await site.drained();
  assertEquals(await hub.texts(), ["first", "from the hub", "last"]);
  assertEquals([site.stats().confirmedOffset, site.stats().withheld], [4, 1]);
});

natsTest("Records that the hub refuses for good are set aside, and the rest go on", async () => {
  const users = `[{ user: app, password: p },
    { user: edge, password: p, permissions: { publish: { deny: ["sensor.banned"] } } }]`;
  await using hub = await startHub({
    config: `max_payload: 8192\naccounts { APP { jetstream: enabled, users: ${users} } }`,
    login: { user: "app", pass: "p" },
  });
  await hub.addStream({ max_msg_size: 1024 });
  await using site = await startSite(hub, { uplink: { user: "edge", password: "p" } });
  await site.publish(["first", "x".repeat(2000), "y".repeat(9000), "second"]);
  site.client.publish("sensor.banned", "forbidden");
  site.client.publish("sensor.a", "rollup", { headers: { "Nats-Rollup": "all" } });
  await site.publish(["third"]);
  await site.drained();

  assertEquals(await hub.texts(), ["first", "second", "third"]);
  assertEquals([site.stats().setAside, site.stats().forwarded], [4, 3]);
  const files = site.lines.flatMap((line) => /ERROR Set aside.* file="(.*)"/.exec(line)?.[1] ?? []);
  const kept = files.map((file) => JSON.parse(Deno.readTextFileSync(file)));
  assertEquals(
    kept.map(({ offset, payload }) => [offset, atob(payload)]),
    [[2, "x".repeat(2000)], [3, "y".repeat(9000)], [5, "forbidden"], [6, "rollup"]],
  );
  assertStringIncludes(kept[0].reason, "message size exceeds maximum allowed");
});

natsTest("A subscriber at the hub that answers is not taken for the stream", async () => {
  await using hub = await startHub();
  await hub.addStream({ max_msgs: 1, discard: "new" });
  hub.nc.subscribe("sensor.>", {
    callback: (_, message) => {
      for (const text of ["ok", "null", '{"stream":"OTHER","seq":1}']) message.respond(text);
    },
  });
  await hub.nc.flush();
  await using site = await startSite(hub);
  await site.publish(readings(0, 2));
  await site.reaches("waiting");
  assertEquals([site.stats().forwarded, site.stats().confirmedOffset], [1, 1]);
  await until(() => site.stats().backlogMessages === 1);
});

natsTest("A relay with a wiped directory gets every new message through", async () => {
  await using hub = await startHub();
  await hub.addStream({ duplicate_window: 120e9 });
  for (const from of [0, 20]) {
    await using site = await startSite(hub);
    await site.publish(readings(from, from + 20));
    await site.drained();
    assertEquals(site.stats().confirmedOffset, 20);
  }
  assertEquals(await hub.texts(), readings(0, 40));
});

Deno.test("Two forwarded logs may not share a subject", async () => {
  await using dir = await tempDir();
  const start = () =>
    startRelay({
      name: "shop",
      port: 0,
      dataDir: dir.path,
      logs: { a: { subjects: ["x.>"], forward: true }, b: { subjects: ["*.y"], forward: true } },
      uplink: { urls: [`nats-leaf://127.0.0.1:${freePort()}`] },
      logging: { level: "off" },
    });
  await assertRejects(start, RelayError, 'logs.b.subjects: they overlap those of "a"');
});
