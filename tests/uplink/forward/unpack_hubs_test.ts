// `skerry unpack` beside hubs that are out of the ordinary. A message gets through, or it is kept
// and reported, and other relays go on either way.
import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { Buffer } from "node:buffer";
import { encodeHeaders } from "../../../src/protocol/headers.ts";
import { assertEquals, assertMatch } from "../../support/assert.ts";
import { natsTest } from "../../support/nats_server.ts";
import { until } from "../../support/wait.ts";
import { startHub } from "./hub.ts";
import { sendParcel, setAside } from "./parcels.ts";
import { readings, startUnpack, unpacked } from "./site.ts";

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
  "What is too large beside our headers is kept whole, with its subject and reason",
  async () => {
    const max = 4096;
    await using hub = await startHub({ config: `max_payload: ${max}` });
    await hub.addStream();
    await using unpack = await startUnpack(hub);
    const headers = encodeHeaders({ Unit: "C" });
    const sent = [
      ["sensor.exact", "x".repeat(max)],
      ["sensor.headed", "y".repeat(max - headers.length), headers],
      ["sensor.over", "z".repeat(max + 1)],
    ];
    await sendParcel(hub, "shop.e", 1, ...sent, ["sensor.a", "after"]);
    await unpacked(hub);
    const kept = await setAside(hub), stored = await hub.messages();
    assertEquals(stored.at(-1).string(), "after");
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

/** All of `texts` are in the stream once each, or else their parcel waits and `cause` is logged. */
async function arrivesOrIsReported(hub, unpack, { stream, texts, cause }) {
  const isDone = async () => await hub.count("SKERRY_PACKED") === 0;
  await until(async () => cause.test(unpack.stderr) || await isDone(), `the parcel, or ${cause}`);
  await othersGoOn(hub);
  if (await isDone()) assertEquals(await stream.texts("T"), texts);
  else assertMatch(unpack.stderr, cause);
  const found = await stream.texts("T");
  assertEquals(found, texts.slice(0, found.length));
}

const TEXTS = readings(0, 30);
const sendReadings = (hub) => sendParcel(hub, "shop.e", 1, ...TEXTS.map((text) => ["s.a", text]));

for (const subjects of [["t.>"], ["s.*", "t.>"]]) {
  natsTest(`Unpacking copes with a mapping into a stream on ${subjects}`, async () => {
    await using hub = await startHub({ config: 'mappings { "s.*": "t.east.{{wildcard(1)}}" }' });
    await hub.addStream();
    await hub.addStream({ name: "T", subjects });
    await using unpack = await startUnpack(hub);
    await sendReadings(hub);
    await arrivesOrIsReported(hub, unpack, {
      stream: hub,
      texts: TEXTS,
      cause: /No stream.* s\.a/,
    });
  });
}

natsTest("Unpacking copes with a stream in another account", async () => {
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
  await arrivesOrIsReported(hub, unpack, {
    stream: { texts },
    texts: TEXTS,
    cause: /No stream.* s\.a/,
  });
});

natsTest("Unpacking copes with a stream that acknowledges nothing", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await hub.addStream({ name: "T", subjects: ["s.*"], no_ack: true });
  await using unpack = await startUnpack(hub);
  await sendReadings(hub);
  await arrivesOrIsReported(hub, unpack, { stream: hub, texts: TEXTS, cause: /no_ack/ });
});
