// The relay of one site. Its argument is its options, as JSON. It needs --v8-flags=--expose-gc.
import { startRelay } from "../../mod.ts";

const options = JSON.parse(Deno.args[0]);
const relay = await startRelay(options), client = await relay.connect();

client.subscribe(`stats.${options.name}`, (m) => m.respond(JSON.stringify(relay.stats())));
client.subscribe(`usage.${options.name}`, (m) => {
  // Buffers that one collection frees may be counted until the next.
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, external, rss } = Deno.memoryUsage();
  const descriptors = [...Deno.readDirSync("/dev/fd")].length;
  const { cachedRoutes } = relay.stats();
  m.respond(JSON.stringify({ heap: heapUsed + external, rss, descriptors, cachedRoutes }));
});
await client.flush();
console.error(`ready ${relay.url} ${relay.websocketUrl} `);

// Its input ends when the soak does, however that ends.
await Deno.stdin.readable.pipeTo(new WritableStream());
await relay.close();
