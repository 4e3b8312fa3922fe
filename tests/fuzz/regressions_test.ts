// Inputs on which the fuzzers once failed.
import { seededRandom } from "../support/random.ts";
import { assertEquals } from "../support/assert.ts";
import { TARGETS } from "./fuzz.ts";

Deno.test("A carriage return parts a hub's queue groups, as it does all other fields", () => {
  for (const address of ["| q1\rq2", "+ r\rq1", "+ r \r q1\r\rq2"]) {
    assertEquals(TARGETS.leaf.check(`LMSG a ${address} 0\r\n\r\n`, seededRandom(1)), "accepted");
  }
});
