// A relay that answers "measure" with its counters and its memory after a garbage collection.
import { startRelay } from "../../../mod.ts";

const relay = await startRelay(JSON.parse(Deno.args[0]));
const client = await relay.connect();
client.subscribe("measure", (m) => {
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, external } = Deno.memoryUsage();
  m.respond(JSON.stringify({ ...relay.stats(), liveBytes: heapUsed + external }));
});
await client.flush();
console.error(`url ${relay.websocketUrl ?? relay.url}`);
