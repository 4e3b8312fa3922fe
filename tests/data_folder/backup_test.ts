import {
  cpSync,
  existsSync,
  readdirSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
} from "node:fs";
import { startRelay } from "../../mod.ts";
import { encodeJson } from "../../src/log/folder.ts";
import { assertEquals, assertMatch, assertRejects } from "../support/assert.ts";
import { ROOT, skerry, tempDir } from "../support/processes.ts";
import { until } from "../support/wait.ts";
import { backUpNow, contentsOf, restoreNow, writeAll } from "./helpers.ts";

const GOLDEN = `${ROOT}tests/golden/backup_v1`;
const logs = { events: { subjects: ["e.>"] } }, logging = { write() {} };
const start = (dataDir, more = { logs }) => startRelay({ port: 0, dataDir, logging, ...more });
const fails = (run, text) => assertRejects(run, Error, text);
const noteOf = (value) => new TextDecoder().decode(encodeJson(value));

Deno.test("A backup of version 1 is restored, and a relay reads it", async () => {
  await using dir = await tempDir();
  await restoreNow(dir.path, GOLDEN);
  await using relay = await start(dir.path);
  await using client = await relay.connect();
  const records = await Array.fromAsync(client.log("events").replay());
  assertEquals(records.map((record) => record.text()), ["one", "two"]);
});

Deno.test("A backup holds all of the data folder, also what it does not know", async () => {
  await using dir = await tempDir();
  const [data, copy, again] = ["data", "copy", "again"].map((name) => `${dir.path}/${name}`);
  const many = Array.from({ length: 520 }, (_, i) => [`set-aside/a/ab-${i}.json`, `${i}`]);
  const files = {
    "mqtt/000000000000001.log": "records",
    "mqtt/start.note": "a note",
    "outage.json": "{}",
    "later/deep/empty": "",
    ...Object.fromEntries(many),
  };
  writeAll(data, { ...files, lock: "", "mqtt/start.note.tmp": "half", "rollups/lock": "" });
  writeAll(dir.path, { "disk/a/state": "elsewhere" });
  symlinkSync(`${dir.path}/disk`, `${data}/logs`);
  await backUpNow(data, copy);
  await restoreNow(again, copy);
  assertEquals(contentsOf(again), { ...files, "logs/a/state": "elsewhere", lock: "" });
  assertEquals([copy, `${again}/outage.json`].map((path) => statSync(path).mode & 0o077), [0, 0]);
});

Deno.test("A backup refuses a wrong source, a used folder, and a folder inside the data", async () => {
  await using dir = await tempDir();
  const data = `${dir.path}/data`;
  writeAll(dir.path, { "data/lock": "", "used/mine": "x" });
  symlinkSync(data, `${dir.path}/link`);
  await fails(() => backUpNow(`${dir.path}/used`, `${dir.path}/copy`), "holds no relay's data");
  await fails(() => backUpNow(data, `${dir.path}/used`), "is not empty");
  await fails(() => backUpNow(data, `${dir.path}/link/a/copy`), "lies in the data folder");
  assertEquals([readdirSync(dir.path).sort(), readdirSync(data)], [["data", "link", "used"], [
    "lock",
  ]]);
  symlinkSync(data, `${data}/circle`);
  await fails(() => backUpNow(data, `${dir.path}/copy`), "folders deep");
  assertEquals(readdirSync(`${dir.path}/copy`), []);
});

Deno.test("A backup shows its progress, and one that is killed cannot be restored", async () => {
  await using dir = await tempDir();
  const data = `${dir.path}/data`, copy = `${dir.path}/copy`;
  writeAll(data, { lock: "", large: "" });
  truncateSync(`${data}/large`, 512 << 20);
  await using run = skerry(["backup", "--data", data, copy]);
  await until(() => existsSync(`${copy}/unfinished/large`));
  await run.stop("SIGKILL");
  assertMatch(run.stderr, /^Backing up: /);
  await fails(() => restoreNow(`${dir.path}/again`, copy), "is not a whole backup");
  assertEquals(existsSync(`${dir.path}/again`), false);
});

const SEGMENT = "data/logs/events/000000000000001.log";
const DAMAGE = [
  [SEGMENT, (text) => text.replace("two", "twp"), "not as it was written"],
  [SEGMENT, (text) => text.slice(0, -1), "not as it was written"],
  [SEGMENT, (text) => `${text}!`, "not as it was written"],
  [SEGMENT, undefined, "is missing"],
  [SEGMENT, (text) => text.replace("SKLG\x01", "SKLG\x02"), "format version 2"],
  ["manifest", (text) => text.replace("events", "evento"), "manifest is damaged"],
  ["manifest", () => noteOf({ version: 2 }), "manifest has format version 2"],
  [
    "manifest",
    () => noteOf({ version: 1, time: "", files: [{ path: "../manifest", size: 0, crc32: 0 }] }),
    "manifest is damaged",
  ],
];

Deno.test("A damaged or newer backup is refused, and leaves no data", async () => {
  for (const [path, change, text] of DAMAGE) {
    await using dir = await tempDir();
    const copy = `${dir.path}/copy`, data = `${dir.path}/data`;
    cpSync(GOLDEN, copy, { recursive: true });
    writeAll(data, { lock: "" });
    if (change) writeAll(copy, { [path]: change(contentsOf(copy)[path]) });
    else rmSync(`${copy}/${path}`);
    await fails(() => restoreNow(data, copy), text);
    assertEquals(readdirSync(data), ["lock"]);
  }
});

Deno.test("A restore refuses to run beside a relay, or over data", async () => {
  for (const options of [{ logs }, { rollups: [{ subjects: ["e.>"], windows: ["1m"] }] }]) {
    await using dir = await tempDir();
    {
      await using _relay = await start(dir.path, options);
      await fails(() => restoreNow(dir.path, GOLDEN), "in use by a relay");
    }
    const before = contentsOf(dir.path);
    await fails(() => restoreNow(dir.path, GOLDEN), "already holds data");
    assertEquals(contentsOf(dir.path), before);
  }
});

Deno.test("No relay starts on an interrupted restore, and the next restore finishes it", async () => {
  await using dir = await tempDir();
  writeAll(dir.path, { lock: "", "restoring/logs/events/000000000000001.log": "SK" });
  await fails(() => start(dir.path), "has not finished");
  await restoreNow(dir.path, GOLDEN);
  await using relay = await start(dir.path);
  assertEquals(relay.stats().logs.events.messages, 2);
});
