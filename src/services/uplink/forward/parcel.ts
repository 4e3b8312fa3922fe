// A parcel is what crosses in packed mode: envelopes, with the offset and arrival of each message
// beside them. docs/internals/forwarding.md has the layout.
import * as v from "valibot";
import { ENVELOPE_SUBJECT, inspectEnvelope, zlib } from "../../../core/message/batch/format.ts";
import { Block, wordsOf } from "../../../core/message/block.ts";
import { describe, RelayError } from "../../../core/message/errors.ts";
import { readWire, utf8Decoder } from "../../../core/message/text.ts";
import { type Entry, NO_BYTES, openEnvelope, restoreHeaders } from "./entry.ts";

/** Followed by the relay's name and the log's epoch. */
export const PARCEL_PREFIX = "$SKERRY.PACKED.";

const MAGIC = "SKP";
const VERSION = 1;
const AT = { version: 3, checksum: 4, indexSize: 8, index: 12 } as const;
const MAX_INDEX_BYTES = 4 << 20;
const MAX_TIME = 8.64e15;

/** Messages with consecutive offsets, which arrived in the same millisecond. */
export interface Run {
  readonly offset: number;
  count: number;
  readonly time: number;
}

const integers = (min: number) => v.array(v.pipe(v.number(), v.safeInteger(), v.minValue(min)));
/** Envelope sizes; then for each run its gap from the last, its count, and its step in time. */
const indexSchema = v.strictTuple([integers(1), integers(0), integers(1), integers(-MAX_TIME)]);

export function encodeParcel(envelopes: readonly Uint8Array[], runs: readonly Run[]): Uint8Array {
  const end = (run?: Run): number => run ? run.offset + run.count : 0;
  const index = zlib().deflateRawSync(JSON.stringify([
    envelopes.map(({ length }) => length),
    runs.map(({ offset }, i) => offset - end(runs[i - 1])),
    runs.map(({ count }) => count),
    runs.map(({ time }, i) => time - (runs[i - 1]?.time ?? 0)),
  ]));
  const parts = [index, ...envelopes];
  const parcel = new Block(parts.reduce((sum, { length }) => sum + length, AT.index as number));
  parcel.putWire(MAGIC);
  parcel.putByte(VERSION);
  parcel.length = AT.indexSize;
  parcel.putUint32(index.length);
  for (const part of parts) parcel.putBytes(part);
  parcel.words.setUint32(AT.checksum, zlib().crc32(parcel.bytes.subarray(AT.indexSize)), true);
  return parcel.bytes;
}

/** Whether a later release wrote it, so that it should wait for an upgrade. */
export function isNewerParcel(parcel: Uint8Array): boolean {
  return parcel.length >= AT.index && readWire(parcel, 0, AT.version) === MAGIC &&
    parcel[AT.version] > VERSION;
}

/** A parcel that has been checked. Its envelopes are opened one at a time. */
export class Parcel {
  readonly #envelopes: { bytes: Uint8Array; count: number }[] = [];
  readonly #runs: Run[] = [];

  /** Throws a `bad_batch` error. */
  constructor(parcel: Uint8Array) {
    const { index: [sizes, gaps, counts, steps], indexEnd } = readIndex(parcel);
    let at = indexEnd, offset = 0, time = 0, unaccounted = 0;
    for (const size of sizes) {
      const bytes = parcel.subarray(at, at += size), { count } = inspectEnvelope(bytes);
      this.#envelopes.push({ bytes, count });
      unaccounted += count;
    }
    counts.forEach((count, i) => {
      this.#runs.push({ offset: offset += gaps[i], count, time: time += steps[i] });
      offset += count;
      unaccounted -= count;
      if (!(Math.abs(time) <= MAX_TIME)) throw badParcel("a time is out of range");
    });
    if (at !== parcel.length || unaccounted !== 0 || !Number.isSafeInteger(offset)) {
      throw badParcel("its index does not match its envelopes");
    }
  }

  /** Its messages past `offset`. An envelope that will not open is one entry with a defect. */
  *entriesAfter(offset: number): Generator<Entry> {
    const places = this.#places();
    for (const { bytes, count } of this.#envelopes) {
      const own = Array.from({ length: count }, () => places.next().value!);
      const last = own.at(-1)!.offset;
      if (last <= offset) continue;
      let entries: Entry[];
      try {
        entries = openEnvelope(bytes)
          .map((message, i) => ({
            ...own[i],
            ...message,
            headers: restoreHeaders(message.headers),
          }))
          .filter((entry) => entry.offset > offset);
      } catch (error) {
        const subject = ENVELOPE_SUBJECT, defect = describe(error);
        entries = [{ ...own[0], last, subject, headers: NO_BYTES, payload: bytes, defect }];
      }
      yield* entries;
    }
  }

  *#places(): Generator<{ offset: number; time: number }, undefined> {
    for (const { offset, count, time } of this.#runs) {
      for (let i = 0; i < count; i++) yield { offset: offset + i, time };
    }
  }
}

function readIndex(
  parcel: Uint8Array,
): { index: v.InferOutput<typeof indexSchema>; indexEnd: number } {
  if (parcel.length < AT.index || readWire(parcel, 0, AT.version) !== MAGIC) {
    throw badParcel("it is not a parcel");
  }
  if (parcel[AT.version] !== VERSION) {
    throw badParcel(`version ${parcel[AT.version]} is unknown; this release reads ${VERSION}`);
  }
  const words = wordsOf(parcel), indexEnd = AT.index + words.getUint32(AT.indexSize, true);
  if (words.getUint32(AT.checksum, true) !== zlib().crc32(parcel.subarray(AT.indexSize))) {
    throw badParcel("the checksum is wrong");
  }
  try {
    const options = { maxOutputLength: MAX_INDEX_BYTES };
    const text = zlib().inflateRawSync(parcel.subarray(AT.index, indexEnd), options);
    return { index: v.parse(indexSchema, JSON.parse(utf8Decoder.decode(text))), indexEnd };
  } catch {
    throw badParcel("its index cannot be read");
  }
}

function badParcel(why: string): RelayError {
  return new RelayError("bad_batch", `Invalid parcel: ${why}`);
}
