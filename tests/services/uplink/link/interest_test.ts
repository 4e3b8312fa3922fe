import * as fc from "fast-check";
import { matches } from "../../../../src/core/message/subject.ts";
import { SubjectRule } from "../../../../src/core/message/subject_rule.ts";
import { LocalInterest } from "../../../../src/services/uplink/link/local_interest.ts";
import { assert, assertEquals } from "../../../support/assert.ts";

const filter = fc.tuple(
  fc.array(fc.constantFrom("a", "b", "*"), { maxLength: 2 }),
  fc.constantFrom("a", "b", "*", ">"),
)
  .map(([start, end]) => [...start, end].join("."));
const filters = fc.array(filter, { maxLength: 3 });
const subjectsOf = (length) =>
  length === 0 ? [[]] : subjectsOf(length - 1).flatMap((s) => [..."abc"].map((t) => [...s, t]));
const SUBJECTS = [1, 2, 3, 4].flatMap(subjectsOf).map((tokens) => tokens.join("."));

Deno.test("A narrowed filter asks for all that may enter, and nothing outside allow", () => {
  const property = fc.property(filter, filters, filters, (wanted, allow, deny) => {
    const rule = new SubjectRule(allow, deny), parts = rule.narrow(wanted);
    for (const subject of SUBJECTS) {
      const asked = parts.some((part) => matches(part, subject));
      if (asked) assert(matches(wanted, subject) && new SubjectRule(allow).passes(subject));
      else assert(!matches(wanted, subject) || !rule.passes(subject));
    }
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

Deno.test("However changes are gathered, the hub ends up with what a new link would say", () => {
  const step = fc.tuple(filter, fc.constantFrom("", "g"), fc.nat(3), fc.boolean());
  const property = fc.property(
    fc.option(filters, { nil: undefined }),
    fc.array(step, { maxLength: 40, size: "max" }),
    (allow, steps) => {
      const start = () => {
        const interest = new LocalInterest(
          { inbound: new SubjectRule(allow) },
          new SubjectRule(),
          () => {},
        );
        const table = new Map();
        const tell = () =>
          interest.takeChanges((line) => {
            const [op, subject, queue, members] = line.trim().split(" ");
            if (op === "LS+") table.set(`${subject} ${queue}`, members);
            else assert(table.delete(`${subject} ${queue}`) && !members, line);
          });
        return { interest, table, tell };
      };
      const old = start(), fresh = start(), topics = new Map();
      for (const [subject, queue, members, flush] of steps) {
        const [, , before = 0] = topics.get(`${subject} ${queue}`) ?? [];
        old.interest.update(subject, queue, members - before);
        topics.set(`${subject} ${queue}`, [subject, queue, members]);
        if (flush) old.tell();
      }
      for (const topic of topics.values()) fresh.interest.update(...topic);
      old.tell();
      fresh.tell();
      assertEquals(old.table, fresh.table);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 200 });
});
