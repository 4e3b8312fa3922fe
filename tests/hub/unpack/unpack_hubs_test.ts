// `skerry unpack` beside hubs that are out of the ordinary. A message gets through, or it is kept
// and reported, and other relays go on either way.
import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { Buffer } from "node:buffer";
import { encodeHeaders } from "../../../src/core/message/headers.ts";
import { startHub } from "../../services/uplink/forward/hub.ts";
import { sendParcel, setAside } from "../../services/uplink/forward/parcels.ts";
import { readings, startUnpack, unpacked } from "../../services/uplink/forward/site.ts";
import { assertEquals, assertMatch } from "../../support/assert.ts";
import { natsTest } from "../../support/nats_server.ts";
import { until } from "../../support/wait.ts";

/** Takes `subject` from its stream, for answers that only other versions of the hub give. */
async function startScripted(subject, script) {
  const hub = await startHub({ config: `mappings { "${subject}": "script" }` });
  hub.nc.subscribe("script", { callback: (_, message) => void script(message) });
  await hub.addStream();
  return hub;
}

async function othersGoOn(hub) {
  await sendParcel(hub, "other.e", 1, ["sensor.other", "other"]);
  await until(async () => (await hub.texts()).includes("other"), "another relay's message");
}

const NO_PROOF = {
  "a duplicate of sequence 0": { seq: 0, duplicate: true },
  "sequence 0": { seq: 0 },
  "an id that is in process": { seq: 0, error: { err_code: 10158, description: "in process" } },
};
const PLACES = {
  "a message": { stream: "S", on: "sensor.a", subject: "sensor.a" },
  "what is set aside": {
    stream: "SKERRY_UNPACK",
    on: "$SKERRY.UNPACK.ASIDE.shop.e.1",
    subject: "$system",
  },
  "the progress": {
    stream: "SKERRY_UNPACK",
    on: "$SKERRY.UNPACK.DONE.shop.e",
    subject: "sensor.a",
  },
};

for (const [place, { stream, on, subject }] of Object.entries(PLACES)) {
  natsTest(`A parcel stays until the answer for ${place} has a sequence`, async () => {
    let answer, asked = 0;
    await using hub = await startScripted(on, (message) => {
      asked++;
      message.respond(JSON.stringify({ stream, ...answer }));
    });
    await using unpack = await startUnpack(hub);
    for (const [name, unproven] of Object.entries(NO_PROOF)) {
      answer = unproven;
      const before = asked;
      if (before === 0) await sendParcel(hub, "shop.e", 1, [subject, "only"]);
      await until(async () => asked >= before + 3 || await hub.count("SKERRY_PACKED") === 0);
      assertEquals(await hub.count("SKERRY_PACKED"), 1, name);
    }
    await unpack.logged(/is waiting.*(no sequence|did not store)/);
    await othersGoOn(hub);
    answer = { seq: 1 };
    await unpacked(hub);
  });
}

natsTest(
  "A message of exactly max_payload is stored, and a larger one is kept whole",
  async () => {
    const max = 4096;
    await using hub = await startHub({ config: `max_payload: ${max}` });
    await hub.addStream();
    await using unpack = await startUnpack(hub);
    const headers = encodeHeaders({ Unit: "C" });
    const exact = ["sensor.exact", "x".repeat(max)];
    const sent = [
      ["sensor.headed", "y".repeat(max), headers],
      ["sensor.over", "z".repeat(max + 1)],
    ];
    await sendParcel(hub, "shop.e", 1, ...sent, exact, ["sensor.a", "after"]);
    await unpacked(hub);
    const kept = await setAside(hub), stored = await hub.messages();
    assertEquals(stored.map((each) => each.string()), [exact[1], "after"]);
    for (const [i, [subject, payload, headers]] of sent.entries()) {
      if (stored.some((each) => each.subject === subject && each.string() === payload)) continue;
      const [body, { header }] = ["", ".about"].map((suffix) =>
        kept.find((each) => each.subject === `$SKERRY.UNPACK.ASIDE.shop.e.${i + 1}${suffix}`)
      );
      assertEquals(header.get("Skerry-Subject"), subject);
      assertMatch(header.get("Skerry-Reason"), /maximum payload/);
      assertEquals(
        header.get("Skerry-Headers-Base64"),
        Buffer.from(headers ?? "").toString("base64"),
      );
      if (payload.length <= max) assertEquals(body.string(), payload);
      else assertEquals([header.get("Skerry-Kept"), body.string().slice(0, 3)], ["parcel", "SKP"]);
      assertMatch(unpack.stderr, new RegExp(`Set aside.*${subject}`));
    }
  },
);

const TEXTS = readings(0, 30);
const sendReadings = (hub) => sendParcel(hub, "shop.e", 1, ...TEXTS.map((text) => ["s.a", text]));

for (const subjects of [["t.>"], ["s.*", "t.>"]]) {
  natsTest(`Unpacking follows a mapping into a stream on ${subjects}`, async () => {
    await using hub = await startHub({ config: 'mappings { "s.*": "t.east.{{wildcard(1)}}" }' });
    await hub.addStream();
    await hub.addStream({ name: "T", subjects });
    await using unpack = await startUnpack(hub);
    await sendReadings(hub);
    await unpacked(hub);
    assertEquals([await hub.texts("T"), unpack.stderr.match(/WARN|ERROR/)], [TEXTS, null]);
  });
}

natsTest("Unpacking reaches a stream in another account", async () => {
  await using hub = await startHub({
    login: { user: "edge", pass: "p" },
    config: `accounts {
      EDGE { jetstream: enabled, users: [{ user: edge, password: p }]
        imports: [{ service: { account: CORE, subject: "s.*" } }] }
      CORE { jetstream: enabled, users: [{ user: core, password: p }], exports: [{ service: "s.*" }] }
    }`,
  });
  await hub.addStream();
  const core = await connect({ servers: hub.url, user: "core", pass: "p" });
  await using _closing = { [Symbol.asyncDispose]: () => core.close() };
  const { streams } = await jetstreamManager(core);
  await streams.add({ name: "T", subjects: ["s.*"] });
  async function texts(name) {
    const { messages } = (await streams.info(name)).state;
    const read = async (_, i) => (await streams.getMessage(name, { seq: i + 1 })).string();
    return await Promise.all(Array.from({ length: messages }, read));
  }
  await using unpack = await startUnpack({ url: hub.url.replace("//", "//edge:p@") });
  await sendReadings(hub);
  await unpacked(hub);
  assertEquals([await texts("T"), unpack.stderr.match(/WARN|ERROR/)], [TEXTS, null]);
});

natsTest("Unpacking reaches a stream that acknowledges nothing", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await hub.addStream({ name: "T", subjects: ["s.*"], no_ack: true });
  await using unpack = await startUnpack(hub);
  await sendReadings(hub);
  await unpacked(hub);
  assertEquals([await hub.texts("T"), unpack.stderr.match(/WARN|ERROR/)], [TEXTS, null]);
});

natsTest("Unpacking gives a counter stream its increments", async () => {
  // From 2.12 on, a counter refuses an increment that comes with an expectation.
  const increments = [];
  await using hub = await startScripted("sensor.count", (message) => {
    const answer = message.headers.has("Nats-Expected-Stream")
      ? { seq: 0, error: { err_code: 10171, description: "message counter increment is invalid" } }
      : { seq: increments.push(message.headers.get("Nats-Incr")) };
    message.respond(JSON.stringify({ stream: "S", ...answer }));
  });
  await using _unpack = await startUnpack(hub);
  const add = (by) => ["sensor.count", "", encodeHeaders({ "Nats-Incr": by })];
  await sendParcel(hub, "shop.e", 1, add("+1"), add("-2"));
  await unpacked(hub);
  assertEquals([increments, await setAside(hub)], [["+1", "-2"], []]);
});

natsTest("With --live, a message of exactly max_payload reaches subscribers", async () => {
  await using hub = await startHub({ config: "max_payload: 4096" });
  const sizes = [];
  hub.nc.subscribe("s.a", { callback: (_, { data }) => void sizes.push(data.length) });
  await using _unpack = await startUnpack(hub, ["--live"]);
  await sendParcel(hub, "shop.e", 1, ["s.a", "x".repeat(4096)]);
  await unpacked(hub);
  assertEquals(sizes, [4096]);
});

natsTest("Many lanes unpack the largest messages at once", async () => {
  const max = 2 << 20;
  await using hub = await startHub({ config: `max_payload: ${max}` });
  await hub.addStream();
  await hub.addStream({
    name: "SKERRY_PACKED",
    subjects: ["$SKERRY.PACKED.>"],
    retention: "workqueue",
  });
  for (let i = 0; i < 10; i++) {
    await sendParcel(hub, `s${i}.e`, 1, ["sensor.a", new Uint8Array(max - 1024)]);
  }
  await using unpack = await startUnpack(hub);
  await unpacked(hub);
  assertEquals([await hub.count(), unpack.stderr.match(/buffer is full|ERROR/)], [10, null]);
});
