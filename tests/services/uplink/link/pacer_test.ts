import { Pacer } from "../../../../src/services/uplink/link/pacer.ts";
import { assert } from "../../../support/assert.ts";

/** Sends a backlog for a simulated minute, over a path whose ping time starts at 20 ms. */
function simulate(bytesPerMs, laterRttMs) {
  let now = 0, freeAt = 0, worstWaitMs = 0;
  const pongs = [];
  const outbox = { sentBytes: 0, pendingBytes: 0, send: () => pongs.push(freeAt + rttMs) };
  const pacer = new Pacer(outbox, () => now);
  let rttMs = 20;
  pacer.ping();
  now = rttMs;
  rttMs = laterRttMs;
  while (now < 60_000) {
    pongs.shift();
    pacer.onPong();
    while (pacer.hasRoom) {
      outbox.sentBytes += 500;
      freeAt = Math.max(freeAt, now) + 500 / bytesPerMs;
      pacer.onQueued(500);
    }
    if (now > 30_000) worstWaitMs = Math.max(worstWaitMs, freeAt - now);
    now = pongs[0];
  }
  return { use: outbox.sentBytes / (bytesPerMs * now), worstWaitMs };
}

Deno.test("A backlog fills the path and keeps its queue short, even if the path lengthens", () => {
  for (const [bytesPerMs, rttMs] of [[6.25, 20], [6.25, 600], [125, 20], [125, 600], [1250, 100]]) {
    const { use, worstWaitMs } = simulate(bytesPerMs, rttMs);
    const shown = `${bytesPerMs} B/ms, ${rttMs} ms: use ${use}, wait ${worstWaitMs} ms`;
    assert(use > 0.8 && worstWaitMs < 400 + rttMs + 12_000 / bytesPerMs, shown);
  }
});
