// Inputs on which the fuzzers once failed.
import { constants, createZstdDecompress, zstdCompressSync } from "node:zlib";
import { expandEnvelope } from "../../src/core/message/batch/expansion.ts";
import { inspectEnvelope } from "../../src/core/message/batch/format.ts";
import { bytesOf, forge } from "../core/message/batch/envelopes.ts";
import { assert, assertEquals, assertThrows } from "../support/assert.ts";
import { seededRandom } from "../support/random.ts";
import { TARGETS } from "./fuzz.ts";

Deno.test("A carriage return parts a hub's queue groups, as it does all other fields", () => {
  for (const address of ["| q1\rq2", "+ r\rq1", "+ r \r q1\r\rq2"]) {
    assertEquals(TARGETS.leaf.check(`LMSG a ${address} 0\r\n\r\n`, seededRandom(1)), "accepted");
  }
});

// The public `zstdDecompressSync` fails the test after this one.
Deno.test("The runtime still has the private call that drives a zlib engine synchronously", () => {
  const engine = createZstdDecompress();
  const output = engine._processChunk(zstdCompressSync("reading"), constants.ZSTD_e_end);
  engine.close();
  assertEquals(String(output), "reading");
});

Deno.test("Batches that do not decompress leave no native memory behind", async () => {
  const envelope = forge({ body: bytesOf("not zstd at all") }), header = inspectEnvelope(envelope);
  const before = Deno.memoryUsage().rss;
  for (let i = 0; i < 20_000; i++) {
    assertThrows(() => expandEnvelope(envelope, header), Error, "does not expand");
    if (i % 100 === 0) await new Promise((resolve) => setTimeout(resolve));
  }
  const grownMiB = (Deno.memoryUsage().rss - before) / 2 ** 20;
  assert(grownMiB < 100, `Memory grew by ${grownMiB} MiB`);
});
