// A relay that meets the data of a later release.
import { basename } from "node:path";
import { startRelay } from "../../mod.ts";
import { NOTE_VERSIONS } from "../../src/data_folder/formats.ts";
import { encodeJson } from "../../src/log/folder.ts";
import { startHub } from "../services/uplink/forward/hub.ts";
import { startSite } from "../services/uplink/forward/site.ts";
import { assert, assertEquals, assertRejects } from "../support/assert.ts";
import { natsTest } from "../support/nats_server.ts";
import { tempDir } from "../support/processes.ts";
import { until } from "../support/wait.ts";
import { backUpNow, contentsOf, writeAll } from "./helpers.ts";

const rollups = [{ subjects: ["sensor.>"], windows: ["1h"] }];
const valueOf = (note) => JSON.parse(note.split("\n")[1]);
const raise = (text, pattern) => text.replace(pattern, (_, start, n) => `${start}${+n + 1}`);

const ofLine = (text) => raise(text, /^(skerry-\w+ )(\d+)/);
const ofJson = (text) => raise(text, /("version":)(\d+)/);
const ofValue = (text) =>
  new TextDecoder().decode(encodeJson({ version: valueOf(text).version + 1 }));

/** Each kind of file, and the ways to make it one version newer. */
const KINDS = [
  [/^logs.*\.log$/, (text) => text.replace("SKLG\x01", "SKLG\x02")],
  [/^logs.*\.table$/, (text) => `\0\0\0\0\0\0\0\x40${text.slice(8)}`],
  ...["\\.index", "\\.ids", "state", "journal"].map((end) => [RegExp(`^logs.*${end}$`), ofLine]),
  ...["clock", "forward", "epochs", "changes", "purged"]
    .map((name) => [RegExp(`^logs.*${name}\\.note$`), ofLine, ofValue]),
  ...["OWN", "COPY"].flatMap((name) => [
    [RegExp(`^streams/${name}.*\\.log$`), (text) => text.replace("SKLG\x01", "SKLG\x02")],
    [RegExp(`^streams/${name}.*stream\\.note$`), ofLine, ofValue],
    [RegExp(`^streams/${name}.*journal$`), ofLine],
  ]),
  [/^set-aside.*\.json$/, ofJson],
  [/^set-aside.*\.retry\.note$/, ofLine, ofValue],
  [/^rollups\/clean/, ofJson],
  [/^mqtt\/start/, ofLine, ofValue],
];

natsTest("Each newer file stops a start and a backup by name, and nothing is changed", async () => {
  await using hub = await startHub();
  await hub.addStream({ max_msg_size: 500 });
  await hub.addStream({ name: "COPY", subjects: ["copy"] });
  await hub.js.publish("copy", "x");
  await using site = await startSite(hub, {
    forward: { keep: true, changesOnly: true },
    log: { maxBytes: "16KiB" },
    mirrors: [{ stream: "COPY" }],
    rollups,
    mqtt: { port: 0 },
  });
  const { client } = site,
    ask = async (subject, body) => (await client.request(subject, body)).json();
  await ask("$JS.API.STREAM.CREATE.OWN", '{"name":"OWN"}');
  await ask(
    "$JS.API.CONSUMER.DURABLE.CREATE.OWN.c",
    '{"stream_name":"OWN","config":{"durable_name":"c"}}',
  );
  for (let i = 0; i < 3; i++) await client.append("sensor.a", `${i}`.repeat(900), { id: `${i}` });
  await until(async () => (await client.log("COPY").info()).nextOffset === 2);
  await site.drained();
  const [{ id }] = (await ask("$SKERRY.ADMIN.ASIDE.LIST", "{}")).messages;
  await ask("$SKERRY.ADMIN.ASIDE.RETRY.data", JSON.stringify({ id: basename(id) }));
  await site.goOffline();
  await client.append("sensor.b", "");
  await client.log("data").purge({ subject: "sensor.b", force: true });
  await site.stop();

  // A start that got any way in would clear these away.
  writeAll(site.dir, { "logs/data/left.tmp": "", "streams/GONE-0123456789ab/deleted": "" });
  const sound = contentsOf(site.dir), paths = Object.keys(sound);
  await using copy = await tempDir();
  for (const [pattern, ...changes] of KINDS) {
    const path = paths.find((each) => pattern.test(each));
    assert(path, `no file matches ${pattern}`);
    for (const change of changes) {
      const newer = { ...sound, [path]: change(sound[path]) };
      writeAll(site.dir, { [path]: newer[path] });
      await assertRejects(() => site.start(), Error, `${path} has format version`);
      await assertRejects(() => backUpNow(site.dir, copy.path), Error, `${path} has format`);
      assertEquals(contentsOf(site.dir), newer, path);
    }
    writeAll(site.dir, { [path]: sound[path] });
  }
  const notes = paths.filter((path) => /^(logs|streams|mqtt).*\.note$/.test(path))
    .map((path) => [basename(path), valueOf(sound[path]).version]);
  assertEquals(Object.fromEntries(notes), NOTE_VERSIONS);
  await site.start();
});

Deno.test("A relay with nothing but rollups refuses a newer state, and leaves it as it is", async () => {
  for (const name of ["clean", "running"]) {
    await using dir = await tempDir();
    const files = { [`rollups/${name}.jsonl`]: '{"format":"skerry-rollups","version":2}\n' };
    writeAll(dir.path, files);
    const start = () => startRelay({ port: 0, dataDir: dir.path, rollups });
    await assertRejects(start, Error, `${name}.jsonl has format version 2`);
    assertEquals(contentsOf(dir.path), files);
  }
});
