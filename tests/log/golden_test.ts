// tests/golden/log_v1 was written by the first release of the format, and must never change.
import { Buffer } from "node:buffer";
import { crc32 } from "node:zlib";
import { encodeHeaders } from "../../src/core/message/headers.ts";
import { composeMessage } from "../../src/core/message/message_view.ts";
import { FROM_HUB } from "../../src/log/types.ts";
import { assertEquals } from "../support/assert.ts";
import { carrierOf, FOLDER, open, readAll } from "./harness.ts";
import { SimulatedDisk } from "./simulated_disk.ts";

const GOLDEN = new URL("../golden/log_v1/", import.meta.url);
const TIME = 1_700_000_000_000, SETTINGS = { segmentBytes: 300 };

function goldenDisk() {
  const disk = new SimulatedDisk();
  for (const { name } of Deno.readDirSync(GOLDEN)) {
    disk.set(`${FOLDER}/${name}`, Deno.readFileSync(new URL(name, GOLDEN)));
  }
  return disk;
}

/** A compacted segment with its index and ids, a plain one, a note and the state. */
async function writeSample() {
  const disk = new SimulatedDisk(), clock = { time: TIME }, real = crypto.getRandomValues;
  let draws = 0;
  crypto.getRandomValues = (array) => array.fill(0x5a5a5a00 + ++draws);
  try {
    await using opened = await open(disk, { ...SETTINGS, compact: true }, { clock });
    const { log } = opened, headers = encodeHeaders({ Unit: "C" });
    opened.put("door", "open", "first");
    await log.waitFor(opened.put("door", "shut"));
    await log.tidy();
    clock.time++;
    log.append(composeMessage("temp", "21.5", { headers }), FROM_HUB, "second");
    await log.waitFor(log.appendEnvelope(carrierOf([["a", "1"], ["b", "2"]], null), 2));
    await log.saveNote("mark", { offset: 3 });
  } finally {
    crypto.getRandomValues = real;
  }
  return disk;
}

Deno.test("The golden log is read as it was written", async () => {
  await using opened = await open(goldenDisk(), SETTINGS, { clock: { time: TIME } });
  const { log } = opened, { messages, damaged } = await readAll(log, 1);
  assertEquals(messages.map(Object.values), [
    [2, "door", "shut"],
    [3, "temp", "21.5"],
    [4, "a", "1"],
    [5, "b", "2"],
  ]);
  assertEquals([damaged, opened.logged("")], [[], []]);
  assertEquals([log.offsetOfId("first"), log.offsetOfId("second")], [1, 3]);
  assertEquals([log.epoch, await log.loadNote("mark")], ["0101010101010101", { offset: 3 }]);
});

Deno.test("The same history writes the golden log, byte for byte", async () => {
  const contents = (disk) => disk.paths().map((path) => [path, disk.get(path).toString("hex")]);
  const golden = goldenDisk();
  golden.set(`${FOLDER}/clock.note`, Deno.readFileSync(new URL("../log_clock_v1.note", GOLDEN)));
  assertEquals(contents(await writeSample()), contents(golden));
});

Deno.test("The golden segment is laid out as docs/internals/log-format.md says", () => {
  const file = goldenDisk().get(`${FOLDER}/000000000000003.log`);
  const numbers = (bytes, ...fields) => fields.map(([at, size]) => bytes.readUIntLE(at, size));
  assertEquals(file.toString("latin1", 0, 4), "SKLG");
  assertEquals(numbers(file, [4, 4], [20, 6], [26, 6], [36, 4]), [
    1,
    3,
    0,
    crc32(file.subarray(0, 36)),
  ]);
  const record = file.subarray(40, 40 + file.readUInt32LE(48));
  assertEquals(numbers(record, [0, 4], [4, 4]), [crc32(record.subarray(4)), file.readUInt32LE(16)]);
  assertEquals(
    numbers(record, [12, 6], [18, 6], [24, 2], [26, 2], [28, 4], [32, 1], [33, 1]),
    [3, TIME + 1, 1, 4, 21, 1, 6],
  );
  assertEquals(record.subarray(34), Buffer.from("secondtempNATS/1.0\r\nUnit: C\r\n\r\n21.5"));
});
