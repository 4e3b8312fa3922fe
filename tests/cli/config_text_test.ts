// Settings as people write them, through the public surface alone.
import { connect, RelayError, startRelay } from "../../mod.ts";
import { assertEquals, assertMatch, assertNotMatch, assertRejects } from "../support/assert.ts";
import { freePort, skerry, started, tempDir } from "../support/processes.ts";
import { until } from "../support/wait.ts";
import { site } from "./config_site.ts";

const refusal = async (options) =>
  (await assertRejects(() => startRelay({ port: 0, ...options }), RelayError)).message;

/** The same options, with each number and boolean as `write` spells it. */
const asText = (options, write) =>
  JSON.parse(
    JSON.stringify(options),
    (_, value) => ["number", "boolean"].includes(typeof value) ? write(value) : value,
  );

Deno.test("A port, a size and a duration may come from the environment", async () => {
  await using config = await site({
    port: "${PORT}",
    limits: { maxPayload: "${BYTES}" },
    rollups: [{ subjects: ["s"], windows: ["${WINDOW}"] }],
  });
  // An environment file saved on Windows leaves a CR on each value.
  const port = freePort(), env = { PORT: `${port}\r`, BYTES: "2048\r", WINDOW: "20\r" };
  await using relay = skerry(["serve", "--config", config.file], { env });
  await started(relay, /Listening/);
  await using client = await connect(`127.0.0.1:${port}`);
  assertEquals(client.maxPayload, 2048);
  const subjects = [];
  client.subscribe("rollup.>", ({ subject }) => subjects.push(subject));
  client.publish("s", "1");
  assertEquals(await until(() => subjects[0]), "rollup.20.s");
});

Deno.test("Every number and boolean means the same as text", async () => {
  await using dir = await tempDir();
  const lines = [], logging = { write: (line) => lines.push(line) };
  const log = { maxBytes: 1e6, maxAge: 6e4, compact: true, segmentBytes: 4096, duplicateIds: 5 };
  const forward = { packed: false, linger: 0, maxInFlight: 7, ackTimeout: 900 };
  const options = {
    name: "shop",
    port: 0,
    dataDir: dir.path,
    websocket: { port: 0, tls: false },
    monitor: { port: 0 },
    limits: { maxPayload: 4096, maxConnections: 9, maxStall: 0, pingInterval: 9e4, maxPingsOut: 3 },
    logs: {
      a: { subjects: ["a"], ...log, forward },
      b: { subjects: ["b"], compact: false, forward: false },
      c: { subjects: ["c"], forward: true },
    },
    uplink: { urls: [`nats-leaf://127.0.0.1:${freePort()}`], discover: false, tls: true },
    rollups: [{ subjects: ["a"], windows: [1000], grace: 0, idle: 5000, maxSeries: 10 }],
  };
  await using relay = await startRelay({ ...asText(options, String), logging });
  assertEquals(Object.keys(relay.stats().forward), ["a", "c"]);
  // A reload names each option that it finds changed.
  const changed = async (next) => {
    await relay.reload({ ...next, logging });
    return lines.splice(0).filter((line) => line.includes("need a restart"));
  };
  assertEquals(await changed(options), []);
  assertEquals(await changed(asText(options, (value) => ` ${value}\n`.toUpperCase())), []);
  const other = await changed({ ...options, uplink: { ...options.uplink, discover: "true" } });
  assertMatch(other[0], /options="uplink"/);
});

Deno.test("Text that is no number or boolean is refused as its clean twin would be", async () => {
  for (const port of ["", "http", "65536", "-1", "4222.5", "0x10"]) {
    assertMatch(await refusal({ port }), /^Option port: give a whole number from 0 to 65535$/);
  }
  assertMatch(await refusal({ limits: { maxPayload: "0" } }), /at least 1 bytes/);
  const tls = { certFile: "a", keyFile: "b", first: "maybe" };
  assertMatch(await refusal({ tls }), /^Option tls\.first: give true or false$/);
});

Deno.test("A key is suggested only when it is near", async () => {
  const near = { prot: "port", Port: "port", tsl: "tls", data_dir: "dataDir", host: "hostname" };
  Object.assign(near, { rolups: "rollups", authorization: "auth", server_name: "name" });
  for (const [given, meant] of Object.entries(near)) {
    assertMatch(await refusal({ [given]: 1 }), new RegExp(`unknown\\. .*"${meant}"`));
  }
  assertMatch(await refusal({ limits: { timeout: 1 } }), /"connectTimeout"/);
  for (const given of ["cluster", "transport", "a", ""]) {
    const message = await refusal({ [given]: 1 });
    assertMatch(message, /it is unknown/);
    assertNotMatch(message, /"/);
  }
});
