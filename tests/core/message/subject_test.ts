import * as fc from "fast-check";
import { composeMessage } from "../../../src/core/message/message_view.ts";
import {
  covers,
  isLiteralSubject,
  isValidFilter,
  matches,
  overlaps,
} from "../../../src/core/message/subject.ts";
import { SubjectMemo } from "../../../src/core/message/subject_memo.ts";
import { assert, assertEquals } from "../../support/assert.ts";
import { filters, naiveMatch } from "./subjects.ts";

/** Every subject of up to four tokens, with one token that no filter names. */
const UNIVERSE = ["a", "b", "z"];
for (const subject of UNIVERSE) {
  if (subject.length < 7) UNIVERSE.push(`${subject}.a`, `${subject}.b`, `${subject}.z`);
}

Deno.test("Filters and subjects are told from text that is neither", () => {
  const kind = (text) =>
    isLiteralSubject(text) ? "subject" : isValidFilter(text) ? "filter" : "bad";
  for (const text of ["a", "a.b", "a*", ">a.b", "é"]) assertEquals(kind(text), "subject", text);
  for (const text of ["*", ">", "a.*.b", "*.>"]) assertEquals(kind(text), "filter", text);
  for (const text of ["", ".", "a.", ".a", "a..b", ">.a", "a b", "a\tb", "a\r", "a\n"]) {
    assertEquals(kind(text), "bad", text);
  }
});

Deno.test("matches, covers and overlaps agree with trying every subject", () => {
  fc.assert(
    fc.property(filters, filters, (first, second) => {
      const inSecond = UNIVERSE.filter((subject) => naiveMatch(second, subject));
      const inFirst = (subject) => naiveMatch(first, subject);
      assertEquals(UNIVERSE.filter((subject) => matches(second, subject)), inSecond);
      assertEquals(covers(first, second), inSecond.every(inFirst));
      assertEquals(overlaps(first, second), inSecond.some(inFirst));
    }),
    { seed: 2, numRuns: 500 },
  );
});

Deno.test("SubjectMemo keeps subjects apart, computes a known one once, and is bounded", () => {
  let computed = 0;
  const memo = new SubjectMemo((subject) => (computed++, subject));
  const check = (subject) => assertEquals(memo.get(composeMessage(subject, "")), subject);
  const alike = ["a", "\0a", "a\0", "aaaa", "aaaaa", "aaaaaaaa", "aaaabaaaa", "\xff", "\xfe"];
  [...alike, ...alike].forEach(check);
  assertEquals(computed, alike.length);
  for (let i = 0; i < 40_000; i++) check(`s.${i}`);
  computed = 0;
  alike.forEach(check);
  assert(computed > 0, "it never forgot anything");
});
