import * as fc from "fast-check";
import { RelayError } from "../../../../mod.ts";
import { Packer } from "../../../../src/core/message/batch/packer.ts";
import { encodeHeaders } from "../../../../src/core/message/headers.ts";
import {
  encodeParcel,
  isNewerParcel,
  Parcel,
} from "../../../../src/services/uplink/forward/parcel.ts";
import { ParcelBuilder } from "../../../../src/services/uplink/forward/parcel_builder.ts";
import { assert, assertEquals, assertThrows } from "../../../support/assert.ts";

const GOLDEN = Deno.readFileSync(new URL("../../../golden/parcel_v1.bin", import.meta.url));
const bytes = (text) => new TextEncoder().encode(text), NONE = new Uint8Array(0);

Deno.test("A parcel of version 1 still reads the same", () => {
  const time = 1_770_000_000_000, headers = encodeHeaders({ Unit: "C" });
  assertEquals([...new Parcel(GOLDEN).entriesAfter(0)], [
    { offset: 7, time, subject: "sensor.a", headers, payload: bytes("21.5") },
    { offset: 8, time, subject: "sensor.b", headers: NONE, payload: bytes("x".repeat(200)) },
    { offset: 2 ** 40, time: time - 5, subject: "sensor.a", headers: NONE, payload: NONE },
  ]);
});

Deno.test("Parcels give back what went in, and never pass their size limit", () => {
  const step = fc.record({
    gap: fc.oneof(fc.constant(1), fc.integer({ min: 1, max: 2 ** 40 })),
    time: fc.oneof(fc.constant(0), fc.integer({ min: 0, max: 2e12 })),
    subject: fc.constantFrom("a", "b.c", "d".repeat(200)),
    payload: fc.uint8Array({ maxLength: 300, size: "max" }),
  });
  const steps = fc.array(step, { minLength: 1, maxLength: 60, size: "max" });
  const sizes = [fc.integer({ min: 1, max: 4000 }), fc.integer({ min: 700, max: 4000 })];
  fc.assert(
    fc.property(steps, ...sizes, (steps, targetBytes, maxBytes) => {
      let offset = 0;
      const entries = steps.map(({ gap, ...rest }) => ({
        ...rest,
        offset: offset += gap,
        headers: NONE,
      }));
      const builders = [new ParcelBuilder(targetBytes, maxBytes)];
      for (const entry of entries) {
        assert(ParcelBuilder.canHold(entry, maxBytes));
        if (builders.at(-1).add(entry)) continue;
        builders.push(new ParcelBuilder(targetBytes, maxBytes));
        assert(builders.at(-1).add(entry));
      }
      const parcels = builders.map((builder) => builder.build().bytes);
      assert(parcels.every(({ length }) => length <= maxBytes));
      assertEquals(parcels.flatMap((parcel) => [...new Parcel(parcel).entriesAfter(0)]), entries);
    }),
    { seed: 1, numRuns: 60 },
  );
});

Deno.test("A parcel that is cut or changed at any byte is refused", () => {
  for (let at = 0; at < GOLDEN.length; at++) {
    assertThrows(() => new Parcel(GOLDEN.subarray(0, at)), RelayError);
    assertThrows(() => new Parcel(GOLDEN.with(at, GOLDEN[at] ^ 4)), RelayError);
  }
  assertEquals([isNewerParcel(GOLDEN), isNewerParcel(GOLDEN.with(3, 2))], [false, true]);
});

Deno.test("A parcel whose index does not fit its envelopes is refused", () => {
  const packer = new Packer();
  packer.add("a", "1");
  for (const run of [{ count: 2 }, { count: 2 ** 50 }, { time: 9e15 }, { offset: -1 }]) {
    const parcel = encodeParcel([packer.pack("zstd")], [{ offset: 1, count: 1, time: 0, ...run }]);
    assertThrows(() => new Parcel(parcel), RelayError, "Invalid parcel");
  }
});
