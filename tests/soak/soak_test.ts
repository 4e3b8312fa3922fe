import { assert, assertEquals, assertMatch, assertRejects } from "../support/assert.ts";
import { natsTest } from "../support/nats_server.ts";
import { within } from "./deadline.ts";
import { judgeMemory } from "./growth.ts";
import { Ledger, Sequence, textOf } from "./ledger.ts";
import { soak } from "./soak.ts";

natsTest("A short soak accounts for every message, and leaves nothing behind", async () => {
  const { counts } = await soak({ seconds: 10, seed: 1 });
  const traffic = ["live", "batched", "summarised", "replayed", "forwarded", "across the link"];
  const faults = ["visits", "garbage connections", "frozen readers", "link faults", "kills"];
  traffic.push("live, between reconnections", "followed across reconnections");
  traffic.push("mirrored", "published by a mirror");
  faults.push("hub kills", "intruders refused", "reconnections");
  for (const what of [...traffic, ...faults]) assert(counts[what] > 0, `No ${what} in the soak`);
});

Deno.test("The soak notices a loss, a duplicate, disorder and a changed message", () => {
  const verdict = (texts) => {
    const ledger = new Ledger(), sequence = new Sequence(ledger, "live", "a test");
    for (const text of texts) sequence.read(text);
    return ledger.failure?.message;
  };
  const numbered = (...numbers) => verdict(numbers.map((number) => textOf(number)));
  assertEquals(numbered(0, 1, 2), undefined);
  assertMatch(numbered(0, 2), /loss/);
  assertMatch(numbered(0, 1, 1), /duplicate/);
  assertMatch(numbered(1, 0), /disorder/);
  assertMatch(verdict([`${textOf(0)}x`]), /changed/);
});

Deno.test("The soak notices memory that grows, and not memory that comes and goes", () => {
  const verdict = (mibAt, routesAt = () => 0) => {
    const ledger = new Ledger();
    const samples = Array.from(
      { length: 40 },
      (_, i) => ({ heap: mibAt(i) << 20, rss: 0, cachedRoutes: routesAt(i) }),
    );
    judgeMemory(samples, "a test", ledger);
    return ledger.failure?.message;
  };
  assertEquals(verdict((i) => i % 2 * i), undefined);
  assertMatch(verdict((i) => i), /Memory grew/);
  assertMatch(verdict((i) => i / 4, (i) => 3000 * i), /Memory grew/);
  assertMatch(verdict(() => 0, (i) => i % 30), /overflowed/);
});

Deno.test("A stuck step of the soak fails, and names what it waited for", async () => {
  await assertRejects(() => within(new Promise(() => {}), "a flush", 1), Error, "for a flush");
});
