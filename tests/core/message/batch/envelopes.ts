// Builds envelopes from docs/internals/envelope-format.md alone, so that tests can make them lie.
import { Buffer } from "node:buffer";
import { crc32, gzipSync, zstdCompressSync } from "node:zlib";
import { Packer } from "../../../../src/core/message/batch/packer.ts";

export const bytesOf = (text) => new Uint8Array(Buffer.from(text, "latin1"));
export const textOf = (bytes) => Buffer.from(bytes).toString("latin1");

/** Packs `{ subject, payload, headers?, reply? }` messages, all in wire text. */
export function pack(messages, codec) {
  const packer = new Packer();
  for (const { subject, payload, headers, reply } of messages) {
    packer.add(subject, bytesOf(payload), headers ? bytesOf(headers) : undefined, reply);
  }
  return packer.pack(codec);
}

function varint(value) {
  return value < 128
    ? String.fromCharCode(value)
    : String.fromCharCode(value % 128 + 128) + varint(Math.floor(value / 128));
}

export function record(index, payload, reply = "", headers = "") {
  const sizes = [index, reply.length, headers.length, payload.length];
  return sizes.map(varint).join("") + reply + headers + payload;
}

/** By default a sound envelope of two messages on "a". The checksum always fits. */
export function forge({
  version = 1,
  codec = 1,
  subjects = ["a"],
  tableSize = subjects.length,
  count = 2,
  plain = record(0, "one") + record(0, "two"),
  size = plain.length,
  body = codec === 1
    ? zstdCompressSync(bytesOf(plain))
    : codec === 2
    ? gzipSync(bytesOf(plain))
    : bytesOf(plain),
} = {}) {
  const table = subjects.map((s) => String.fromCharCode(s.length % 256, s.length >> 8) + s);
  const envelope = Buffer.concat([Buffer.alloc(20), bytesOf(table.join("")), body]);
  envelope.write("SKB");
  envelope[3] = version;
  envelope.writeUint16LE(codec, 8);
  envelope.writeUint16LE(tableSize, 10);
  envelope.writeUint32LE(count, 12);
  envelope.writeUint32LE(size, 16);
  envelope.writeUint32LE(crc32(envelope.subarray(8)), 4);
  return new Uint8Array(envelope);
}

const flipped = (bytes, at) => bytes.with(at, bytes.at(at) ^ 1);

/** Faults that show without expanding, each with the words of its error. */
export const BAD_OUTSIDE = [
  [bytesOf(""), "not an envelope"],
  [bytesOf("some text that is long enough"), "not an envelope"],
  [forge({ version: 2 }), "version 2 is unknown"],
  [flipped(forge(), -1), "checksum"],
  [forge().slice(0, -1), "checksum"],
  [forge({ codec: 3 }), "codec 3 is unknown"],
  [forge({ count: 0 }), "message count 0"],
  [forge({ count: 16_385 }), "message count 16385"],
  [forge({ count: 2 ** 32 - 1 }), "message count 4294967295"],
  [forge({ size: 0 }), "expanded size 0"],
  [forge({ size: (2 << 20) + 1 }), "expanded size 2097153"],
  [forge({ subjects: [] }), "subject count 0"],
  [forge({ tableSize: 4097 }), "subject count 4097"],
  [forge({ tableSize: 2, body: bytesOf("") }), "cut short"],
  [forge({ subjects: [""] }), "subject length 0"],
  [forge({ subjects: ["a".repeat(4097)] }), "subject length 4097"],
  ...["a.*", ">", "a..b", "a b", "a\r\nPING", "$SKERRY.BATCH"]
    .map((subject) => [forge({ subjects: ["a", subject] }), "subject 1 of the table"]),
];

/** Faults that only expanding shows. All are on the subject "a". */
export const BAD_INSIDE = [
  ...[0, 1, 2].flatMap((codec) => [
    [forge({ codec, count: 1 }), "more than its stated 1"],
    [forge({ codec, count: 3 }), "fewer messages"],
    [forge({ codec, size: 13 }), "stated 13"],
    [forge({ codec, size: 15 }), "stated 15"],
    [forge({ codec, body: bytesOf("not compressed at all") }), "stated 14"],
  ]),
  [forge({ plain: "\0".repeat(16 << 20), size: 1000 }), "stated 1000"],
  [forge({ codec: 2, plain: "\0".repeat(16 << 20), size: 1000 }), "stated 1000"],
  [forge({ body: forge().slice(23, -2) }), "stated 14"],
  [forge({ plain: record(0, "one") + record(1, "two") }), "no subject"],
  [forge({ plain: record(0, "one") + record(0, "two").slice(0, -1) }), "past the end"],
  [forge({ plain: `${record(0, "one")}\0\0\0\xff\xff\xff\xff\x7f` }), "too large"],
  [forge({ plain: record(0, "one") + record(0, "", "r 0\r\n\r\nPING") }), "reply subject"],
  [forge({ plain: record(0, "one") + record(0, "", "r".repeat(4097)) }), "reply subject"],
  [
    forge({ subjects: ["a", "a".repeat(4000)], count: 2000, plain: record(1, "").repeat(2000) }),
    "with their subjects",
  ],
];
