// Parcels, beside a slow reader of docs/internals/forwarding.md. Envelopes have their own target.
import { crc32, inflateRawSync } from "node:zlib";
import { inspectEnvelope } from "../../../src/core/message/batch/format.ts";
import { utf8Decoder } from "../../../src/core/message/text.ts";
import { openEnvelope } from "../../../src/services/uplink/forward/entry.ts";
import { Parcel } from "../../../src/services/uplink/forward/parcel.ts";
import { forge } from "../../core/message/batch/envelopes.ts";
import { mutate } from "../mutate.ts";
import { assertSame } from "../same.ts";
import { bytesOf, cursor, jsonIn, need, textOf, unlessRefused } from "./reading.ts";

const MAX_TIME = 8.64e15;
// The second has fewer messages than it says, which shows only when it is opened.
const ENVELOPES = [forge({ codec: 0 }), forge({ codec: 0, count: 3 })].map(textOf);
const INDEX = [ENVELOPES.map(({ length }) => length), [1, 0, 40], [1, 3, 1], [1.7e12, 25, -3]];
const NUMBERS = [-1, 0, 1, 2, 0.5, 2 ** 32, MAX_TIME, -MAX_TIME, 2 ** 53 - 1, null];
const WORDS = ["0", "1", "9", "-", ",", ",1", "e9", "[", "]", " "];

const uint = (value, size) =>
  String.fromCharCode(...Array.from({ length: size }, (_, i) => value >>> 8 * i & 255));
/** A deflate block that is stored as it is, which costs nothing to make. */
const stored = (text) => `\x01${uint(text.length, 2)}${uint(~text.length, 2)}${text}`;
const bodyOf = (index) => uint(index.length + 5, 4) + stored(index) + ENVELOPES.join("");
const sealed = (body) => `SKP\x01${uint(crc32(bytesOf(body)), 4)}${body}`;
const isBadBatch = (error) => error.code === "bad_batch";

function inflate(text) {
  if (text === stored(text.slice(5))) return bytesOf(text.slice(5));
  return unlessRefused(() => inflateRawSync(bytesOf(text)), () => true) ?? need(false);
}

function readParcel(input, after) {
  const { take, littleEndian, left } = cursor(input), places = [];
  need(take(4) === "SKP\x01" && littleEndian(4) === crc32(bytesOf(input.slice(8))));
  const index = jsonIn(utf8Decoder.decode(inflate(take(littleEndian(4)))));
  need(Array.isArray(index) && index.length === 4 && index.every(Array.isArray));
  [1, 0, 1, -MAX_TIME].forEach((least, i) =>
    need(index[i].every((value) => Number.isSafeInteger(value) && value >= least))
  );
  const [sizes, gaps, counts, steps] = index, envelopes = sizes.map(take).map(bytesOf);
  let offset = 0, time = 0;
  counts.forEach((count, i) => {
    offset += gaps[i];
    time += steps[i];
    need(count < 100 && Math.abs(time) <= MAX_TIME && Number.isSafeInteger(offset + count));
    while (count-- > 0) places.push([offset++, time]);
  });
  const entries = envelopes.flatMap((bytes) => {
    const count = unlessRefused(() => inspectEnvelope(bytes), isBadBatch)?.count;
    need(count <= places.length);
    const own = places.splice(0, count), last = own.at(-1)[0];
    const messages = unlessRefused(() => openEnvelope(bytes), isBadBatch);
    return messages?.map(({ payload }, i) => [...own[i], own[i][0], textOf(payload)]) ??
      [[...own[0], last, textOf(bytes)]];
  });
  need(left() === 0 && places.length === 0);
  return entries.filter(([, , last]) => last > after);
}

export const parcelTarget = {
  generate(random) {
    const { below, oneIn, pick } = random, index = JSON.stringify(INDEX), row = below(4);
    if (oneIn(10)) return mutate(random, sealed(bodyOf(index)));
    if (oneIn(5)) return sealed(mutate(random, bodyOf(index)));
    if (oneIn(2)) return sealed(bodyOf(mutate(random, index, WORDS).slice(0, 60_000)));
    const changed = INDEX[row].toSpliced(below(4), below(2), pick(NUMBERS));
    return sealed(bodyOf(JSON.stringify(INDEX.with(row, changed))));
  },
  check(input, { below }) {
    const after = below(6), parcel = unlessRefused(() => new Parcel(bytesOf(input)), isBadBatch);
    const entries = parcel?.entriesAfter(after).toArray()
      .map(({ offset, time, last = offset, payload }) => [offset, time, last, textOf(payload)]);
    assertSame(entries, unlessRefused(() => readParcel(input, after)));
    return parcel ? "accepted" : "refused";
  },
};
