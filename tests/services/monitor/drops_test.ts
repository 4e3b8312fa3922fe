import { Monitor } from "../../../src/services/monitor/monitor.ts";
import { assertEquals } from "../../support/assert.ts";

Deno.test("A mirror that is made anew under the same name has its own losses noticed", () => {
  let elapsed = 0, mirrors;
  const source = { identity: () => ({}), stats: () => ({ mirrors }), clients: { sample() {} } };
  const monitor = new Monitor(source, { wall: () => 1e12 + elapsed, elapsed: () => elapsed });
  /** Two minutes later it has missed so many, or is gone. Gives how long ago that count grew. */
  function later(missed) {
    elapsed += 120_000;
    mirrors = missed === undefined ? undefined : { CMD: { missed } };
    return monitor.snapshot().drops[0]?.grewMsAgo;
  }
  assertEquals([later(9), later(9)], [0, 120_000]);
  assertEquals([later(undefined), later(9)], [undefined, 0]);
  // Between two samples it is not even seen to be gone.
  assertEquals([later(2), later(0), later(1)], [0, undefined, 0]);
});
