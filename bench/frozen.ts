// What three frozen subscribers cost a healthy one under 600 MB, with the default limits.
import { connect } from "../mod.ts";
import { formatFigure, printRow } from "./support/report.ts";
import { HOSTNAME, SKERRY, startServer } from "./support/servers.ts";

const FLOW_BYTES = 600e6, SIZE = 4000, COUNT = FLOW_BYTES / SIZE;
/** Shorter gaps are ordinary scheduling. */
const HOLD_UP_MS = 50;

await using server = await startServer(SKERRY);
using frozen = new DisposableStack();
for (let i = 0; i < 3; i++) {
  const conn = frozen.use(await Deno.connect({ hostname: HOSTNAME, port: server.port }));
  await conn.write(new TextEncoder().encode('CONNECT {"verbose":false}\r\nSUB flow 1\r\n'));
}
await using reader = await connect(server.url);
await using publisher = await connect(server.url);

let received = 0, heldMs = 0, peakKiB = 0, lastAt = 0;
reader.subscribe("flow", () => {
  const now = performance.now();
  if (received > 0 && now - lastAt > HOLD_UP_MS) heldMs += now - lastAt;
  lastAt = now;
  if (received++ % 500 === 0) peakKiB = Math.max(peakKiB, server.residentKiB());
}, { decode: (bytes) => bytes.length });
await reader.flush();

const payload = new Uint8Array(SIZE);
for (let sent = 0; sent < COUNT; sent++) {
  publisher.publish("flow", payload);
  await publisher.ready;
}
await publisher.flush();
await reader.flush();
if (received !== COUNT) throw new Error(`The healthy reader got ${received} of ${COUNT} messages`);

printRow("", "measured", "target");
printRow("Held up in all, ms", formatFigure(heldMs), "2,000");
printRow("Relay's peak memory, MiB", formatFigure(peakKiB / 1024), "250");
