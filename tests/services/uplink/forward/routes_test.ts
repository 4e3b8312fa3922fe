// Hubs where a stream's own list of subjects does not tell the whole story, and unusual streams.
import { assert, assertEquals, assertStringIncludes } from "../../../support/assert.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { until } from "../../../support/wait.ts";
import { startHub } from "./hub.ts";
import { inBothModes, PACKED } from "./modes.ts";
import { startScriptedHub } from "./scripted_streams.ts";
import { loseAcknowledgements, readings, startSite, startUnpack } from "./site.ts";

const MAPPING = `mappings { "sensor.*": "t.east.{{wildcard(1)}}" }`;
const LAYOUTS = {
  "only the new subject": [{ subjects: ["t.>", "clock"] }],
  "both subjects": [{ subjects: ["t.>", "sensor.>", "clock"] }],
  "each subject": [{ subjects: ["t.>", "clock"] }, { name: "OLD", subjects: ["sensor.>"] }],
};

for (const [layout, streams] of Object.entries(LAYOUTS)) {
  inBothModes(`A mapping, and a stream for ${layout}, repeat nothing`, async (mode) => {
    await using hub = await startHub({ config: MAPPING });
    for (const stream of streams) await hub.addStream(stream);
    await using _unpack = await mode.startHubSide(hub);
    await using site = await startSite(hub, { forward: mode.forward });
    await site.publish(readings(0, 100));
    await site.drained();
    await mode.settled(hub);
    await loseAcknowledgements(hub, site.proxy, () => site.publish(readings(100, 200)));
    await site.stop();
    site.proxy.restore();
    await site.start();
    await site.drained();
    await mode.settled(hub);
    assertEquals([await hub.texts(), site.stats().unverified], [readings(0, 200), 0]);
  });
}

inBothModes("Mappings into two streams keep the order of each", async (mode) => {
  const config =
    `mappings { "sensor.a.*": "t.{{wildcard(1)}}", "sensor.b.*": "u.{{wildcard(1)}}" }`;
  await using hub = await startHub({ config });
  await hub.addStream({ subjects: ["t.>"], duplicate_window: 120e9 });
  await hub.addStream({ name: "U", subjects: ["u.>"] });
  await using _unpack = await mode.startHubSide(hub);
  await using site = await startSite(hub, { forward: mode.forward });
  const all = readings(0, 300), isFirst = (_, i) => i < 30 || i % 3 === 0;
  all.forEach((text, i) =>
    site.client.publish(`sensor.${isFirst(text, i) ? "a" : "b"}.${i % 40}`, text)
  );
  await until(() => site.stats().forwarded === all.length);
  await mode.settled(hub);
  assertEquals(await hub.texts(), all.filter(isFirst));
  assertEquals(await hub.texts("U"), all.filter((text, i) => !isFirst(text, i)));
});

natsTest("Behind a mapping, 500 subjects cost one probe", async () => {
  await using hub = await startHub({ config: MAPPING });
  await hub.addStream({ subjects: ["t.>"] });
  const seen = [];
  hub.nc.subscribe("t.>", { callback: (_, message) => void seen.push(message.string()) });
  await hub.nc.flush();
  await using site = await startSite(hub);
  readings(0, 500).forEach((text, i) => site.client.publish(`sensor.d${i}`, text));
  await until(() => site.stats().forwarded === 500);
  await hub.nc.flush();
  assertEquals(seen, ["reading 0", ...readings(0, 500)]);
});

/** The relay joins EDGE, which imports `subject` from the account that has the streams. */
function startImportingHub(subject, edge = "") {
  return startHub({
    login: { user: "app", pass: "p" },
    config: `accounts {
      APP { jetstream: enabled, users: [{ user: app, password: p }], exports: [{ service: "${subject}" }] }
      EDGE {
        ${edge}
        users: [{ user: edge, password: p }]
        imports: [{ service: { account: APP, subject: "${subject}" } }]
      }
    }`,
  });
}

for (const edge of ["jetstream: enabled", ""]) {
  const kind = edge ? "with" : "without";
  inBothModes(`An account ${kind} JetStream reaches the stream that it imports`, async (mode) => {
    await using hub = await startImportingHub(mode.crossesOn, edge);
    await hub.addStream({ duplicate_window: 120e9 });
    await using _unpack = await mode.startHubSide(hub, hub.url.replace("//", "//app:p@"));
    const forward = { ...mode.forward, ackTimeout: "500ms" };
    await using site = await startSite(hub, { forward, uplink: { user: "edge", password: "p" } });
    await site.publish(readings(0, 100));
    await site.drained();
    await mode.settled(hub);
    site.proxy.drop("down");
    await site.publish(readings(100, 200));
    await until(async () => await hub.count() > 100);
    await site.goOffline();
    site.proxy.restore();
    await site.drained();
    await mode.settled(hub);
    assertEquals(await hub.texts(), readings(0, 200));
    // Only the duplicate window has stood between a plain resend and a repeat.
    assertEquals(site.stats().unverified > 0, mode !== PACKED);
  });
}

natsTest("An account without JetStream sends an inherited backlog to two streams", async () => {
  await using hub = await startImportingHub("sensor.>");
  await hub.addStream({ subjects: ["sensor.d0", "sensor.d1"], duplicate_window: 120e9 });
  const subjects = ["sensor.d2", "sensor.d3", "sensor.d4", "sensor.last"];
  await hub.addStream({ name: "T", subjects, duplicate_window: 120e9 });
  const uplink = { user: "edge", password: "p" };
  await using site = await startSite(hub, { forward: { ackTimeout: "200ms" }, uplink });
  await site.goOffline();
  await site.publish(readings(0, 100));
  await site.stop();
  site.proxy.restore();
  await site.start();
  await site.drained();
  const isFirst = (text) => text.split(" ")[1] % 5 < 2;
  assertEquals(await hub.texts(), readings(0, 100).filter(isFirst));
  assertEquals(await hub.texts("T"), readings(0, 100).filter((text) => !isFirst(text)));
});

natsTest("Unpacking reaches a stream that its account imports", async () => {
  await using hub = await startImportingHub("sensor.>", "jetstream: enabled");
  await hub.addStream();
  await using _unpack = await startUnpack({ url: hub.url.replace("//", "//edge:p@") });
  const uplink = { user: "edge", password: "p" };
  await using site = await startSite(hub, { forward: PACKED.forward, uplink });
  await site.publish(readings(0, 300));
  await until(async () => await hub.count() >= 300);
  assertEquals(await hub.texts(), readings(0, 300));
});

natsTest("A subscriber that answers a probe is not taken for a stream", async () => {
  await using hub = await startHub();
  hub.nc.subscribe("sensor.>", {
    callback: (_, message) => void message.respond('{"stream":"S","seq":1}'),
  });
  await hub.nc.flush();
  await using site = await startSite(hub, { forward: { ackTimeout: "200ms" } });
  await site.publish(["kept"]);
  await site.reaches("waiting");
  assertStringIncludes(site.stats().problem, "No stream at the hub takes sensor.last");
  assertEquals(site.stats().backlogMessages, 1);
});

natsTest("A counter stream takes its increments", async () => {
  // Counters came with nats-server 2.12, which refuses one that has any expectation.
  await using hub = await startScriptedHub(["sensor.>"], ({ headers }) => {
    const expects = headers.keys().some((name) => name.startsWith("Nats-Expected-"));
    return expects
      ? { seq: 0, error: { err_code: 10171, description: "invalid increment" } }
      : null;
  });
  await using site = await startSite(hub);
  const steps = ["+1", "+5", "-2"];
  for (const step of steps) site.client.publish("sensor.n", "", { headers: { "Nats-Incr": step } });
  await until(() => site.stats().confirmedOffset === 3);
  assertEquals(hub.stored.map(({ headers }) => headers.get("Nats-Incr")), steps);
  assertEquals(new Set(hub.arrivals).size, 3);
});

inBothModes("Unpacked or not, an increment has an id and no expectation", async (mode) => {
  await using hub = await startHub();
  await hub.addStream();
  await using _unpack = await mode.startHubSide(hub);
  await using site = await startSite(hub, { forward: mode.forward });
  site.client.publish("sensor.n", "", { headers: { "Nats-Incr": "+1" } });
  await until(async () => await hub.count() === 1);
  const [{ header }] = await hub.messages();
  assertEquals(header.keys().sort(), ["Nats-Incr", "Nats-Msg-Id", "Skerry-Time"]);
});

inBothModes("A stream with no_ack gets all, once and without a crawl", async (mode) => {
  await using hub = await startHub();
  await hub.addStream({ no_ack: true, max_msgs: 600, discard: "new", max_msg_size: 1024 });
  await using _unpack = await mode.startHubSide(hub);
  await using site = await startSite(hub, { forward: mode.forward });
  await site.publish([...readings(0, 500), "x".repeat(2000), ...readings(500, 1000)]);
  await until(async () => await hub.count() === 600);
  if (mode !== PACKED) {
    await site.reaches("waiting");
    assertStringIncludes(site.stats().problem, "no_ack");
    assert(site.stats().forwarded <= 600);
  }
  await hub.jsm.streams.update("S", { max_msgs: -1 });
  await site.drained();
  await mode.settled(hub);
  assertEquals((await hub.texts()).sort(), readings(0, 1000).sort());
});

natsTest("A stream with no_ack that keeps one message a subject gets each once", async () => {
  await using hub = await startHub();
  await hub.addStream({ no_ack: true, max_msgs_per_subject: 1 });
  await using site = await startSite(hub);
  await site.publish(readings(0, 50));
  await site.drained();
  assertEquals([(await hub.info()).state.last_seq, site.stats().forwarded], [50, 50]);
});

natsTest("A work queue with no_ack is said to be out of reach, and the data is kept", async () => {
  await using hub = await startHub();
  await hub.addStream({ no_ack: true, retention: "workqueue" });
  await using site = await startSite(hub);
  await site.publish(readings(0, 5));
  await site.reaches("waiting");
  assertStringIncludes(site.stats().problem, "Turn no_ack off");
  assertEquals([site.stats().backlogMessages, await hub.count()], [5, 0]);
});
