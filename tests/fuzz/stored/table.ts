// Damaged tables. Each part must come back exactly or be refused, so that it is rebuilt.
import { wordsOf } from "../../../src/core/message/block.ts";
import { readWire } from "../../../src/core/message/text.ts";
import { Rows } from "../../../src/log/index/rows.ts";
import { NONE, Subjects } from "../../../src/log/index/subjects.ts";
import {
  encodeTable,
  readHeader,
  readRows,
  readSummary,
} from "../../../src/log/index/table_file.ts";
import { bytesOf, textOf } from "../../core/message/batch/envelopes.ts";
import { assert } from "../../support/assert.ts";
import { seededRandom } from "../../support/random.ts";
import { mutate } from "../mutate.ts";
import { assertSame } from "../same.ts";

const NAMES = ["a", "pump.rpm", "s.\xc3\xa9", "orders.eu.new"], SUBJECTS = new Subjects();
for (const name of NAMES) SUBJECTS.add(wordsOf(bytesOf(name)), 0, name.length, 1, 1, 1);

function build(stamp) {
  const { below, oneIn, pick } = seededRandom(stamp), count = 1 + below(12);
  const rows = new Rows(), removed = new Uint8Array(2), listed = [], summary = new Map();
  const hasGaps = oneIn(2), expiries = pick([[0], [0, 5000, Infinity]]);
  for (let row = 0, offset = pick([1, 2 ** 40]); row < count; row++) {
    const id = below(NAMES.length), size = below(1 << 20), expiry = pick(expiries);
    const isRemoved = oneIn(4);
    offset += 1 + (hasGaps ? below(3) : 0);
    rows.add(offset, 40 * row, size, id, expiry);
    listed.push([offset, 40 * row, size, isRemoved ? NONE : id, String(expiry)]);
    if (isRemoved) removed[row >> 3] |= 1 << (row & 7);
    else summary.getOrInsert(NAMES[id], []).push(offset);
  }
  const live = [...summary.values()].flat().length, segment = { stamp, size: 40 * count };
  const totals = { bytes: 900, live, liveBytes: 700, earliestExpiry: 5000 };
  const { header, file } = encodeTable(segment, rows, removed, totals, SUBJECTS);
  return {
    segment,
    text: textOf(file),
    header: { ...header, checksum: 0 },
    rows: listed,
    removed: [...removed.subarray(0, live < count ? Math.ceil(count / 8) : 0)],
    summary: [...summary].map(([name, all]) => [name, all.length, all[0], all.at(-1)]),
  };
}

const TABLES = Array.from({ length: 200 }, (_, stamp) => build(stamp));

/** An input is a table's number as one character, and then its file. */
function generate(random) {
  const number = random.below(TABLES.length), { text } = TABLES[number];
  const other = random.pick(TABLES).text, at = random.below(text.length);
  // A table is overwritten in place, so a crash can leave parts of an older one.
  const torn = random.pick([text + other.slice(at), text.slice(0, at) + other.slice(at), other]);
  return String.fromCharCode(number) + (random.oneIn(4) ? torn : mutate(random, text));
}

function check(input) {
  const sound = TABLES[input.charCodeAt(0)], text = input.slice(1), summary = [];
  const read = (position, length) => {
    assert(position + length <= sound.text.length, "It asked for more than was written");
    return bytesOf(text.substr(position, length));
  };
  const header = readHeader(read, sound.segment);
  const removed = header && readSummary(read, header, (words, start, end, ...numbers) => {
    summary.push([readWire(new Uint8Array(words.buffer), start, end), ...numbers]);
  });
  const rows = header && readRows(read, header, SUBJECTS);
  if (header) assertSame({ ...header, checksum: 0 }, sound.header);
  assertSame(summary, removed ? sound.summary : []);
  if (removed) assertSame([...removed], sound.removed);
  assertSame(rows !== undefined, text.startsWith(sound.text));
  if (!rows) return "refused";
  const rowAt = (_, row) => [
    rows.offsetAt(row),
    ...rows.cells.subarray(3 * row, 3 * row + 3),
    String(rows.expiries?.[row] ?? 0),
  ];
  assertSame(Array.from({ length: rows.count }, rowAt), sound.rows);
  return "accepted";
}

export const tableTarget = { generate, check };
