// How long the monitor keeps the event loop from messages: `deno run -A bench/monitor.ts [CLIENTS]`.
import { startRelay } from "../mod.ts";

const CLIENTS = Number(Deno.args[0] ?? 10_000), ROUNDS = 51;

await using relay = await startRelay({ port: 0, monitor: { port: 0 } });
// In-process clients are ordinary connections to the monitor, and need no file descriptors.
for (let i = 0; i < CLIENTS; i++) {
  const client = await relay.connect({ name: `client-${i}` });
  client.subscribe(`site.${i}`, () => {});
  for (let n = (i * 7919) % 13; n > 0; n--) client.publish(`site.${i}`, "1");
}

async function medianMs(work) {
  const times = [];
  for (let round = 0; round < ROUNDS; round++) {
    const start = performance.now();
    await work();
    times.push(performance.now() - start);
  }
  return times.sort((a, b) => a - b)[ROUNDS >> 1];
}

const sampleMs = await medianMs(() => relay.stats());
console.log(`${CLIENTS} connections, medians of ${ROUNDS}; a request includes its HTTP client`);
console.log(
  `one sample a second  ${sampleMs.toFixed(2)} ms, ${(sampleMs / 10).toFixed(3)}% of a core`,
);
for (const path of ["/healthz", "/varz", "/metrics", "/overview", "/connz", "/subsz?subs=1"]) {
  const ms = await medianMs(async () => (await fetch(relay.monitorUrl + path)).bytes());
  console.log(`${path.padEnd(20)} ${ms.toFixed(2)} ms`);
}
