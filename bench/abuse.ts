// Every abuse at once against a relay with a memory budget, beside a client that must lose nothing.
//   deno run -A bench/abuse.ts [--seconds 600] [--memory 160]
import { parseArgs } from "node:util";
import { connect } from "../mod.ts";
import { freePort, tempDir } from "../tests/support/processes.ts";
import { ABUSES } from "./support/abuses.ts";
import { formatFigure, positive, printRow } from "./support/report.ts";
import { HOSTNAME, startServer } from "./support/servers.ts";

const { values } = parseArgs({
  args: Deno.args,
  options: {
    seconds: { type: "string", default: "600" },
    memory: { type: "string", default: "160" },
    only: { type: "string" },
  },
});
const budgetMiB = positive("memory", values.memory), seconds = positive("seconds", values.seconds);

await using dir = await tempDir();
const monitorPort = freePort(), monitorUrl = `http://${HOSTNAME}:${monitorPort}`;
const options = {
  name: "abused",
  dataDir: `${dir.path}/data`,
  limits: { memory: `${budgetMiB}MiB` },
  logs: {
    good: { subjects: ["good.>"], forward: true },
    flood: { subjects: ["flood.>"], maxBytes: "64MiB", compact: true },
  },
  // Nothing listens there, so the forwarded log keeps all that it has acknowledged.
  uplink: { urls: [`nats-leaf://${HOSTNAME}:${freePort()}`] },
  rollups: [{ subjects: ["series.>"], windows: ["1s", "1m"] }],
  monitor: { port: monitorPort },
};
await Deno.writeTextFile(`${dir.path}/relay.json`, JSON.stringify(options));
const cli = import.meta.resolve("../src/cli/main.ts");
await using server = await startServer(
  [Deno.execPath(), "run", "-A", cli, "serve", "--config", `${dir.path}/relay.json`],
);

await using good = await connect(server.url, { reconnect: false });
let sent = 0, heard = 0, slowestMs = 0;
good.subscribe("good.live", (message) => {
  if (message.text() === String(heard)) heard++;
});
await good.flush();

const stop = AbortSignal.timeout(1000 * seconds);
const chosen = Object.entries(ABUSES).filter(([name]) => values.only?.includes(name) ?? true);
const abusing = Promise.all(chosen.map(([, abuse]) => abuse(server.port, monitorUrl, stop)));
while (!stop.aborted) {
  const startedAt = performance.now();
  await good.withBatch((batch) => {
    for (let i = 0; i < 20; i++) batch.publish("good.live", String(sent++));
  }, { durable: true });
  slowestMs = Math.max(slowestMs, performance.now() - startedAt);
}
await abusing;
await good.flush();
let stored = 0;
for await (const record of good.log("good").replay()) {
  if (record.text() === String(stored)) stored++;
}

const metrics = await (await fetch(`${monitorUrl}/metrics`)).text();
const counted = (name: string): string =>
  formatFigure(Number(new RegExp(`^skerry_${name}_total (\\d+)`, "m").exec(metrics)?.[1]));
const peakMiB = server.peakKiB() / 1024;
printRow(`${chosen.length} kinds of abuse for ${seconds} s`, "measured", "target");
printRow("Peak memory, MiB", formatFigure(peakMiB), `under ${budgetMiB}`);
printRow("Good messages sent", formatFigure(sent));
printRow("  heard, in order", formatFigure(heard), "all");
printRow("  stored, in order", formatFigure(stored), "all");
printRow("  slowest acknowledgement, ms", formatFigure(slowestMs));
for (
  const name of [
    "in_messages",
    "slow_consumers",
    "refused_connections",
    "memory_cut_offs",
    "memory_collections",
  ]
) {
  printRow(name.replaceAll("_", " "), counted(name));
}
if (peakMiB >= budgetMiB || heard !== sent || stored !== sent) Deno.exitCode = 1;
