// Envelopes, beside a slow reader of the documented layout. Most have their checksum put right
// after the change, as a wrong one would hide every check behind it.
import { Buffer } from "node:buffer";
import { constants, crc32, createGunzip, createZstdDecompress } from "node:zlib";
import { expandEnvelope } from "../../src/core/message/batch/expansion.ts";
import { inspectEnvelope } from "../../src/core/message/batch/format.ts";
import { bytesOf, forge, record, textOf } from "../core/message/batch/envelopes.ts";
import { mutate } from "./mutate.ts";
import { assertSame } from "./same.ts";

const SUBJECTS = ["a", "pump.rpm", "$SKERRY.BATCi", "a.b.c"];
const WORDS = [
  "\0",
  "\x02",
  "\x80\x01",
  "\xff\xff\xff\x7f",
  " ",
  "\r\n",
  ".",
  "*",
  ">",
  "H",
  ".*.",
];
const BODIES = [
  [record(0, "")],
  [record(0, "1450"), record(1, "21.5", "_INBOX.1"), record(2, "", "", "NATS/1.0\r\n\r\n")],
  [record(3, "x".repeat(300)), record(1, "y".repeat(127)), record(0, "z", "r", "h")],
].map((records) => ({ subjects: SUBJECTS, count: records.length, plain: records.join("") }));
const SOUND = [0, 0, 0, 0, 1, 2].flatMap((codec) =>
  BODIES.map((body) => textOf(forge({ ...body, codec })))
);

function withChecksum(input) {
  const bytes = Buffer.from(input, "latin1");
  if (bytes.length >= 8) bytes.writeUint32LE(crc32(bytes.subarray(8)), 4);
  return textOf(bytes);
}

const WRONG = Symbol("wrong");

function need(condition) {
  if (!condition) throw WRONG;
}

function cursor(text) {
  const take = (size) => {
    need(size <= text.length);
    const taken = text.slice(0, size);
    text = text.slice(size);
    return taken;
  };
  const uint = (size) => size === 0 ? 0 : take(1).charCodeAt(0) + 256 * uint(size - 1);
  const varint = (bytesLeft = 4) => {
    need(bytesLeft > 0);
    const byte = uint(1);
    return byte < 128 ? byte : byte - 128 + 128 * varint(bytesLeft - 1);
  };
  return { take, uint, varint, rest: () => text };
}

/** The engine is closed by hand, for the reason given in expansion.ts. */
function decompress(codec, body, maxOutputLength) {
  const engine = (codec === 1 ? createZstdDecompress : createGunzip)({ maxOutputLength });
  try {
    const finish = codec === 1 ? constants.ZSTD_e_end : constants.Z_FINISH;
    return textOf(engine._processChunk(bytesOf(body), finish));
  } catch {
    throw WRONG;
  } finally {
    engine.close();
  }
}

function readEnvelope(input) {
  const outside = cursor(input);
  need(outside.take(4) === "SKB\x01" && outside.uint(4) === crc32(bytesOf(outside.rest())));
  const [codec, tableSize, count, size] = [2, 2, 4, 4].map(outside.uint);
  need(codec <= 2 && tableSize <= 4096 && count >= 1 && count <= 16_384);
  need(size >= 1 && size <= 2 << 20);
  const subjects = Array.from({ length: tableSize }, () => outside.take(outside.uint(2)));
  for (const subject of subjects) {
    need(subject.length <= 4096 && subject !== "$SKERRY.BATCH" && !/[ \t\r\n]/.test(subject));
    need(subject.split(".").every((token) => !["", "*", ">"].includes(token)));
  }
  const plain = codec === 0 ? outside.rest() : decompress(codec, outside.rest(), size);
  need(plain.length === size);
  const inside = cursor(plain);
  const messages = Array.from({ length: count }, () => {
    const [index, ...sizes] = [4, 4, 4, 4].map(inside.varint);
    const [reply, headers, payload] = sizes.map(inside.take);
    need(index < tableSize && reply.length <= 4096 && /^[!-\xff]*$/.test(reply));
    return [subjects[index], reply, headers, payload];
  });
  need(inside.rest() === "");
  return messages;
}

function expand(bytes) {
  const messages = [];
  expandEnvelope(bytes, inspectEnvelope(bytes)).forEach((view) =>
    messages.push([view.subject(), view.reply(), textOf(view.headers()), textOf(view.payload())])
  );
  return messages;
}

function unlessRefused(read, isRefusal) {
  try {
    return read();
  } catch (error) {
    if (!isRefusal(error)) throw error;
  }
}

export const envelopeTarget = {
  generate(random) {
    if (random.oneIn(3)) {
      const body = random.pick(BODIES), codec = random.oneIn(20) ? 1 + random.below(2) : 0;
      return textOf(forge({ ...body, codec, plain: mutate(random, body.plain, WORDS) }));
    }
    const input = mutate(random, random.pick(SOUND), WORDS);
    return random.oneIn(10) ? input : withChecksum(input);
  },
  check(input) {
    const messages = unlessRefused(() => expand(bytesOf(input)), (e) => e.code === "bad_batch");
    assertSame(messages, unlessRefused(() => readEnvelope(input), (error) => error === WRONG));
    return messages ? "accepted" : "refused";
  },
};
