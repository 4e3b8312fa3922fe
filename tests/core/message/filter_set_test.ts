import * as fc from "fast-check";
import { FilterSet } from "../../../src/core/message/filter_set.ts";
import { matches } from "../../../src/core/message/subject.ts";
import { assertEquals } from "../../support/assert.ts";
import { bytesOf } from "./batch/envelopes.ts";

// "Aa" and "BB" have one hash.
const tokens = (choices) =>
  fc.array(fc.constantFrom("a", "ab", "Aa", "BB", "*", ...choices), { maxLength: 3 });
const filters = fc.tuple(tokens([]), fc.constantFrom("a", "Aa", "*", ">", ">a"))
  .map((parts) => parts.flat().join("."));
const subjects = tokens(["", ">", ">a"]).map((parts) => parts.join("."));

function byTokens(filter, subject) {
  const wanted = filter.split("."), found = subject.split(".");
  const fits = wanted.at(-1) === ">"
    ? found.length >= wanted.length
    : found.length === wanted.length;
  return fits && !found.includes("") &&
    wanted.every((token, i) => token === "*" || token === ">" || token === found[i]);
}

Deno.test("Both matchers agree with a comparison of tokens, on any subject", () => {
  fc.assert(
    fc.property(fc.array(filters, { maxLength: 5 }), subjects, (list, subject) => {
      const expected = list.map((filter) => byTokens(filter, subject));
      assertEquals(list.map((filter) => matches(filter, subject)), expected);
      const found = new FilterSet(list).matches(bytesOf(`a${subject}a`), 1, subject.length + 1);
      assertEquals(found, expected.includes(true));
    }),
    { seed: 1, numRuns: 20_000 },
  );
});
