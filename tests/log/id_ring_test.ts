import { IdRing } from "../../src/log/id_ring.ts";
import { assertEquals } from "../support/assert.ts";
import { seeded } from "./harness.ts";

Deno.test("IdRing agrees with a list and a map while it grows, shrinks and repeats keys", () => {
  const random = seeded(1), ring = new IdRing(), list = [], newest = new Map();
  const anyKey = () => `id-${Math.floor(random() * 6000)}`.padEnd(random() < 0.1 ? 40 : 0, "\xff");
  const forget = (entry) => newest.get(entry.key) === entry && newest.delete(entry.key);
  for (let step = 1; step <= 100_000; step++) {
    const roll = random(), isGrowing = step % 20_000 < 8000;
    if (list.length === 0 || roll < (isGrowing ? 0.8 : 0.2)) {
      const entry = { key: anyKey(), offset: step };
      ring.push(entry.key, step, 2 * step);
      list.push(entry);
      newest.set(entry.key, entry);
    } else if (roll < 0.9) forget(list.shift()), ring.dropOldest();
    else forget(list.pop()), ring.dropNewest();

    const key = anyKey(), found = ring.find(key), offset = newest.get(key)?.offset;
    assertEquals(
      [ring.size, found && [ring.keyOf(found), ring.offsetOf(found), ring.timeOf(found)]],
      [list.length, offset ? [key, offset, 2 * offset] : 0],
    );
  }
});
