// Damaged segment files. Each record must come back exactly or be reported, and none that is whole
// may be passed over. Every input is scanned, and some go through a whole start of the log as well.
import { Block } from "../../src/core/message/block.ts";
import { composeMessage } from "../../src/core/message/message_view.ts";
import { encodeJson, fileName } from "../../src/log/folder.ts";
import {
  encodeSegmentHeader,
  ENVELOPE,
  putRecord,
  SEGMENT_HEADER_BYTES,
} from "../../src/log/format.ts";
import { scan } from "../../src/log/scan.ts";
import { bytesOf, textOf } from "../core/message/batch/envelopes.ts";
import { carrierOf, FOLDER, open, range } from "../log/harness.ts";
import { SimulatedDisk } from "../log/simulated_disk.ts";
import { assert } from "../support/assert.ts";
import { mutate } from "./mutate.ts";
import { assertSame } from "./same.ts";

const IDENTITY = { epoch: "0123456789abcdef", marker: 0x5eed1e55 };
const headerAt = (base) => encodeSegmentHeader({ ...IDENTITY, base, compactedEnd: 0, stamp: 9 });

function build(offset, message, count = 1, id = "") {
  const block = new Block(0);
  putRecord(block, IDENTITY.marker, message, offset, count, 1000, count > 1 ? ENVELOPE : 0, id);
  const fields = [offset, count, id, message.subject()];
  return { offset, bytes: textOf(block.view()), fields: [...fields, ...bodyOf(message)] };
}

const bodyOf = (message) => [textOf(message.headers()), textOf(message.payload())];

const RECORDS = [
  build(1, composeMessage("a", "")),
  build(2, composeMessage("pump.rpm", "1450", { headers: bytesOf("NATS/1.0\r\n\r\n") }), 1, "id"),
  build(3, carrierOf([["a", "1"], ["b", "2"], ["a", "3"]]), 3),
  build(6, composeMessage("b", "x".repeat(70))),
  build(7, composeMessage("c", "last")),
];
const END = 8;
const SOUND = textOf(headerAt(1)) + RECORDS.map(({ bytes }) => bytes).join("");
const WORDS = [...RECORDS.map(({ bytes }) => bytes), RECORDS[0].bytes.slice(4, 8), "\0".repeat(40)];

/** Fails unless each offset below `end` is in one record or one damaged range. */
function account(input, records, damaged, end) {
  const offsets = [];
  for (const { offset, count, id = "", subject, headers, payload } of records) {
    const fields = [offset, count, id, subject, textOf(headers), textOf(payload)];
    assertSame(fields, RECORDS.find((record) => record.offset === offset)?.fields);
    offsets.push(...range(offset, offset + count - 1));
  }
  assertSame(offsets, offsets.toSorted((a, b) => a - b));
  for (const { first, last } of damaged) offsets.push(...range(first, last));
  assertSame(offsets.sort((a, b) => a - b), range(1, end - 1));

  // A record that was copied ahead of its place rightly hides those that it overtook.
  const whole = RECORDS.map((r) => ({ ...r, at: input.indexOf(r.bytes, SEGMENT_HEADER_BYTES) }))
    .filter(({ at }) => at >= 0);
  if (whole.every(({ at }, i) => i === 0 || at > whole[i - 1].at)) {
    assertSame(records.map(({ offset }) => offset), whole.map(({ offset }) => offset));
  }
}

async function checkScan(input, chunkBytes) {
  const bytes = bytesOf(input), records = [], damaged = [];
  const read = (_path, position, length) => bytes.subarray(position, position + length);
  await scan(
    {
      identity: IDENTITY,
      folder: { pathOf: String, disk: { read } },
      reportDamage: (_name, range) => damaged.push(range),
    },
    { name: "segment", size: bytes.length, end: END, compactedEnd: 0 },
    { position: SEGMENT_HEADER_BYTES, offset: 1, messages: 0 },
    (record) => records.push(record) > 0,
    { chunkBytes, keepsBytes: true },
  );
  account(input, records, damaged, END);
  return damaged.length > 0 ? "refused" : "accepted";
}

async function checkStart(input, situation) {
  const disk = new SimulatedDisk(), nextOffset = situation === "killed" ? 1 : END;
  disk.set(`${FOLDER}/${fileName(1, "log")}`, bytesOf(input));
  if (situation === "sealed") disk.set(`${FOLDER}/${fileName(END, "log")}`, headerAt(END));
  disk.set(`${FOLDER}/state`, encodeJson({ ...IDENTITY, firstOffset: 1, nextOffset }));
  await using opened = await open(disk).catch((error) => {
    if (!/newer than/.test(error.message)) throw error;
  });
  if (!opened) return;
  const { log } = opened, end = log.lastOffset + 1, records = [], damaged = [];
  assert(end >= nextOffset, "Offsets that were given out would be used again");
  await opened.fill(1);
  for (let from = 1; from <= end;) {
    const result = await log.read(from, 1 << 20);
    assert(result.next > from, "A read made no progress");
    records.push(...result.records);
    damaged.push(...result.damaged);
    from = result.next;
  }
  assert(records.pop()?.offset === end, "A record written after the damage cannot be read");
  account(input, records, damaged, end);
}

export const segmentTarget = {
  generate: (random) => mutate(random, SOUND, WORDS),
  async check(input, random) {
    if (random.oneIn(20)) await checkStart(input, random.pick(["killed", "closed", "sealed"]));
    return await checkScan(input, random.pick([34, 100, 256 << 10]));
  },
};
