// tests/golden/stream_v1 was written by `writeSample` at version 1 of its formats, and must never change.
import { Buffer } from "node:buffer";
import { readdirSync } from "node:fs";
import { crc32 } from "node:zlib";
import { SimulatedDisk } from "../../log/simulated_disk.ts";
import { assertEquals, assertRejects } from "../../support/assert.ts";
import { until } from "../../support/wait.ts";
import { pack } from "../logs/helpers.ts";
import { deliveryOf, headersOf, SECOND, startSite } from "./harness.ts";

const GOLDEN = new URL("../../golden/", import.meta.url), FOLDER = "/data/streams/S-0123456789ab";

function diskWith(sample, folder) {
  const disk = new SimulatedDisk();
  for (const { name } of Deno.readDirSync(new URL(sample, GOLDEN))) {
    disk.set(`${folder}/${name}`, Deno.readFileSync(new URL(`${sample}/${name}`, GOLDEN)));
  }
  return disk;
}

/** A sealed segment with its table, a batch, a rollup, a lifetime, removals and a consumer at work. */
export async function writeSample(dataDir) {
  await using site = await startSite({ dataDir });
  const allowed = { allow_rollup_hdrs: true, allow_msg_ttl: true };
  await site.jsm.streams.add({ name: "S", subjects: ["s.*"], first_seq: 11, ...allowed });
  await site.js.publish("s.a", "rolled up");
  await site.js.publish("s.a", "one", {
    headers: headersOf({ "Nats-Rollup": "sub" }),
    ttl: "never",
  });
  await site.js.publish("s.b", "erased");
  await site.js.publish("s.b", "two");
  await site.jsm.streams.deleteMessage("S", 13);
  await until(() =>
    readdirSync(dataDir, { recursive: true }).some((name) => name.endsWith(".table"))
  );
  await site.nc.request(
    "$SKERRY.BATCH",
    pack([["s.c", "three"], ["s.c", "deleted"], ["s.d", "four"]]),
  );
  await site.jsm.streams.deleteMessage("S", 16, false);
  await site.jsm.consumers.add("S", {
    durable_name: "c",
    ack_policy: "explicit",
    ack_wait: 4e9 * SECOND,
  });
  const [one, two] = await site.pull("S", "c", 3);
  await site.nc.request(two.reply, "+ACK");
  await site.nc.request(one.reply, "-NAK");
}

Deno.test("A stream of version 1 opens whole, with its removals and its consumer", async () => {
  const disk = diskWith("stream_v1", FOLDER),
    tables = disk.paths(".table").map((path) => disk.get(path));
  await using site = await startSite({ disk, dataDir: "/data" });
  const contents = [[12, "s.a", "one"], [14, "s.b", "two"], [15, "s.c", "three"], [
    17,
    "s.d",
    "four",
  ]];
  assertEquals(await site.contents("S"), contents);
  const delivered = await site.pull("S", "c", 2, { no_wait: false });
  assertEquals(
    delivered.map(deliveryOf).map(({ seq, deliveries }) => [seq, deliveries]).sort(),
    [
      [12, 2],
      [17, 1],
    ],
  );
  assertEquals([
    (await site.jsm.consumers.info("S", "c")).num_ack_pending,
    tables.length,
    site.log.slice(1),
  ], [3, 1, []]);
});

Deno.test("A stream of a newer format stops the start by name, and a damaged one is left as it is", async () => {
  const rewrite = (name, change) => {
    const disk = diskWith("stream_v1", FOLDER), path = `${FOLDER}/${name}`;
    disk.set(path, Buffer.from(change(disk.get(path).toString())));
    return { disk, dataDir: "/data" };
  };
  const newerNote = rewrite("stream.note", (text) => {
    const body = text.replace(/^.*\n/, "").replace('"version":1', '"version":2');
    return `skerry-log 1 ${crc32(body)}\n${body}`;
  });
  await assertRejects(() => startSite(newerNote), Error, "stream.note has format version 2");
  const newerJournal = rewrite("journal", (text) => text.replace("journal 1", "journal 2"));
  await assertRejects(() => startSite(newerJournal), Error, "journal has format version 2");
  const damaged = rewrite("stream.note", (text) => text.replace("s.*", "s.x")),
    files = damaged.disk.paths();
  await using site = await startSite(damaged);
  assertEquals([await site.jsm.streams.names().next(), damaged.disk.paths()], [[], files]);
  assertEquals(
    site.log.filter((line) => line.includes("Left a stream's folder unopened")).length,
    1,
  );
});

Deno.test("A log of the first release is consumed as it lies", async () => {
  const disk = diskWith("log_v1", "/data/logs/main"), logs = { main: { subjects: ["*"] } };
  await using site = await startSite({ disk, dataDir: "/data", logs });
  await site.jsm.consumers.add("main", { durable_name: "c" });
  assertEquals(
    (await site.pull("main", "c")).map((
      each,
    ) => [deliveryOf(each).seq, each.subject, each.string()]),
    [
      [2, "door", "shut"],
      [3, "temp", "21.5"],
      [4, "a", "1"],
      [5, "b", "2"],
    ],
  );
});
