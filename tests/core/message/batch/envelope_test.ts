import * as fc from "fast-check";
import { expandEnvelope } from "../../../../src/core/message/batch/expansion.ts";
import {
  inspectEnvelope,
  MAX_MESSAGES,
  MAX_SUBJECTS,
} from "../../../../src/core/message/batch/format.ts";
import { Packer } from "../../../../src/core/message/batch/packer.ts";
import { RelayError } from "../../../../src/core/message/errors.ts";
import { assert, assertEquals, assertThrows } from "../../../support/assert.ts";
import { BAD_INSIDE, BAD_OUTSIDE, bytesOf, forge, pack, record, textOf } from "./envelopes.ts";

function unpack(envelope) {
  const messages = [];
  expandEnvelope(envelope, inspectEnvelope(envelope)).forEach((view) => {
    const headers = textOf(view.headers()), payload = textOf(view.payload());
    messages.push({ subject: view.subject(), reply: view.reply(), headers, payload });
  });
  return messages;
}

/** What the files in tests/golden hold. They are never rewritten: a new format gets new files. */
const GOLDEN = [
  { subject: "pump.rpm", reply: "", headers: "", payload: "1450 ".repeat(40) },
  { subject: "caf\xc3\xa9", reply: "in.1", headers: "NATS/1.0\r\nA: b\r\n\r\n", payload: "\0\xff" },
  { subject: "pump.rpm", reply: "", headers: "", payload: "" },
];
const golden = (name) =>
  Deno.readFileSync(new URL(`../../../golden/envelope_v1_${name}.bin`, import.meta.url));

Deno.test("The golden envelopes still expand to their messages", () => {
  for (const codec of [undefined, "zstd", "gzip"]) {
    const envelope = golden(codec ?? "plain"), header = inspectEnvelope(envelope);
    assertEquals([header.codec, header.count], [codec, 3]);
    assertEquals(header.subjects, ["pump.rpm", "caf\xc3\xa9"]);
    assertEquals(unpack(envelope), GOLDEN);
  }
});

// Compressed bytes may differ between releases of a codec, so only the plain form is pinned.
Deno.test("Packer writes the golden envelope, which is laid out as documented", () => {
  assertEquals(pack(GOLDEN, undefined), golden("plain"));
  const subjects = ["pump.rpm", "caf\xc3\xa9"];
  const plain = GOLDEN.map((m) =>
    record(subjects.indexOf(m.subject), m.payload, m.reply, m.headers)
  );
  assertEquals(forge({ codec: 0, subjects, count: 3, plain: plain.join("") }), golden("plain"));
});

Deno.test("Any messages come out of an envelope as they went in, in order", () => {
  const message = fc.record({
    subject: fc.oneof(fc.constantFrom("a", "b.c", "\xff\x80"), fc.nat(300).map((n) => `s.${n}`)),
    reply: fc.constantFrom("", "_INBOX.x", "\xe9".repeat(200)),
    headers: fc.constantFrom("", "NATS/1.0\r\nA: b\r\n\r\n"),
    payload: fc.oneof(
      fc.uint8Array({ maxLength: 40 }).map(textOf),
      fc.constantFrom(127, 128, 255, 256, 16_383, 16_384).map((size) => "x".repeat(size)),
    ),
  }, { noNullPrototype: true });
  const codec = fc.constantFrom(undefined, "zstd", "gzip");
  fc.assert(
    fc.property(fc.array(message, { minLength: 1, maxLength: 40 }), codec, (messages, codec) => {
      assertEquals(unpack(pack(messages, codec)), messages);
    }),
    { seed: 4, numRuns: 150 },
  );
});

Deno.test("Data that does not shrink is stored with no codec", () => {
  const noise = textOf(crypto.getRandomValues(new Uint8Array(2000)));
  for (const codec of ["zstd", "gzip"]) {
    const codecFor = (payload) => inspectEnvelope(pack([{ subject: "a", payload }], codec)).codec;
    assertEquals([codecFor(noise), codecFor("x".repeat(2000))], [undefined, codec]);
  }
});

Deno.test("A Packer filled while messages fit makes a valid envelope within the size", () => {
  const packer = new Packer();
  const fill = (maxBytes, subjectOf, payload) => {
    packer.clear();
    const size = new TextEncoder().encode(payload).length;
    while (packer.fits(subjectOf(packer.count).length + size, maxBytes)) {
      packer.add(subjectOf(packer.count), payload);
    }
    const envelope = packer.pack(undefined);
    assert(envelope.length <= packer.plainBytes && packer.plainBytes <= maxBytes);
    return unpack(envelope).length;
  };
  assertEquals(fill(1 << 20, () => "a", ""), MAX_MESSAGES);
  assertEquals(fill(1 << 20, (i) => `s.${i}`, ""), MAX_SUBJECTS);
  assertEquals(fill(1000, (i) => `s.${i}`, "é".repeat(100)), 4);
});

Deno.test("A fault outside the compressed bytes is named without expanding", () => {
  for (const [envelope, words] of BAD_OUTSIDE) {
    assertEquals(
      assertThrows(() => inspectEnvelope(envelope), RelayError, words).code,
      "bad_batch",
    );
  }
});

Deno.test("A false count, size or record is named before any message is shown", () => {
  assertEquals(unpack(forge()).map(({ payload }) => payload), ["one", "two"]);
  for (const [envelope, words] of BAD_INSIDE) {
    const header = inspectEnvelope(envelope);
    const error = assertThrows(() => expandEnvelope(envelope, header), RelayError, words);
    assertEquals(error.code, "bad_batch");
  }
});

Deno.test("Every flipped bit and every cut of an envelope is noticed", () => {
  const envelope = golden("zstd");
  for (let at = 0; at < envelope.length; at++) {
    assertThrows(() => inspectEnvelope(envelope.slice(0, at)), RelayError);
    for (let bit = 1; bit < 256; bit *= 2) {
      assertThrows(() => inspectEnvelope(envelope.with(at, envelope[at] ^ bit)), RelayError);
    }
  }
});

Deno.test("Any body under a right checksum gives its stated count or a bad_batch error", () => {
  const small = fc.array(fc.constantFrom(0, 0, 0, 1, 2, 65, 128, 255), { minLength: 1 });
  fc.assert(
    fc.property(small, fc.nat(2), fc.integer({ min: 1, max: 3 }), (bytes, codec, count) => {
      let messages;
      try {
        messages = unpack(forge({ codec, count, plain: textOf(bytes) }));
      } catch (error) {
        return error.code === "bad_batch";
      }
      return messages.length === count;
    }),
    { seed: 4, numRuns: 1000 },
  );
});

Deno.test("An envelope is read wherever it lies in a larger buffer", () => {
  const padded = bytesOf(`x${textOf(golden("gzip"))}yz`);
  assertEquals(unpack(padded.subarray(1, -2)), GOLDEN);
});
