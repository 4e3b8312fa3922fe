import { TICKS_PER_TIMEOUT, Watchdog } from "../../../../src/services/uplink/link/watchdog.ts";
import { assert, assertEquals } from "../../../support/assert.ts";

const TIMEOUT_MS = 60_000, TICK_MS = TIMEOUT_MS / TICKS_PER_TIMEOUT;

/** The longest that a hub can have been silent when the link is given up. */
async function silenceUntilDead(unreadBytes, reachableForMs) {
  let silentMs = TICK_MS, dead = false, probes = 0;
  const watchdog = new Watchdog(TICK_MS, {
    hasStirred: () => false,
    bytesToNextPong: () => unreadBytes,
    ping() {},
    probe: () => Promise.resolve(++probes && silentMs < reachableForMs),
    onDead: () => dead = true,
  });
  while (!dead && silentMs < 1e7) {
    silentMs += TICK_MS;
    await watchdog.tick();
  }
  return { silentMs, probes };
}

Deno.test("A silent link is given up within the timeout, with no second connection", async () => {
  const { silentMs, probes } = await silenceUntilDead(4096, Infinity);
  assert(silentMs <= TIMEOUT_MS);
  assertEquals(probes, 0);
});

Deno.test("A large message excuses silence only while the hub can be reached", async () => {
  for (const reachableForMs of [0, 100_000, 105_001]) {
    const { silentMs } = await silenceUntilDead(1e6, reachableForMs);
    assert(silentMs > reachableForMs && silentMs <= reachableForMs + TIMEOUT_MS);
  }
});

Deno.test("A large message excuses silence for a second per thousand bytes at most", async () => {
  const { silentMs } = await silenceUntilDead(1e6, Infinity);
  assert(silentMs >= 1e6 && silentMs <= 1e6 + TIMEOUT_MS);
});
