// An outage and its recovery, beside a nats-server leaf whose stream the hub sources.
//   deno run -A bench/forward/recovery.ts [--readings 20000] [--outage 20] [--patience 25]
import { parseArgs } from "node:util";
import { formatFigure, positive, printRow } from "../support/report.ts";
import { KINDS, publishReadings, sleep, startSite } from "./sites.ts";

const { values } = parseArgs({
  args: Deno.args,
  options: {
    readings: { type: "string", default: "20000" },
    outage: { type: "string", default: "20" },
    patience: { type: "string", default: "25" },
  },
});
const count = positive("readings", values.readings), outage = positive("outage", values.outage);
const patience = positive("patience", values.patience);

await using stack = new AsyncDisposableStack();
const sites = [];
for (const kind of KINDS) sites.push(stack.use(await startSite(kind)));
// The outages run together, and the links return one at a time.
const outageOver = sleep(outage);
for (const { proxy } of sites) proxy.outage();
for (const { client } of sites) await publishReadings(client, count);
await outageOver;

console.log(`${count} readings of 100 B, after an outage of at least ${outage} s`);
printRow("", "first, ms", "all, ms", "B per reading");
const results = [];
for (const site of sites) {
  if (await site.arrived() > 0) throw new Error(`The ${site.kind} went round the outage`);
  const bytesBefore = site.linkBytes(), started = performance.now();
  let firstMs = NaN, allMs = NaN;
  site.proxy.restore();
  while (Number.isNaN(allMs) && performance.now() - started < 1000 * patience) {
    await sleep(0.02);
    const arrived = await site.arrived(), elapsedMs = performance.now() - started;
    if (arrived > count) throw new Error(`The ${site.kind} stored ${arrived} of ${count} readings`);
    if (arrived > 0 && Number.isNaN(firstMs)) firstMs = elapsedMs;
    if (arrived === count) allMs = elapsedMs;
  }
  const bytes = allMs ? (site.linkBytes() - bytesBefore) / count : NaN;
  results.push({ allMs, bytes });
  printRow(site.kind, ...[firstMs, allMs, bytes].map(formatFigure));
}
const [packed, plain, leaf] = results;
printRow(
  "leaf / packed",
  "",
  ...[leaf.allMs / packed.allMs, leaf.bytes / packed.bytes].map(formatFigure),
);
printRow(
  "leaf / plain",
  "",
  ...[leaf.allMs / plain.allMs, leaf.bytes / plain.bytes].map(formatFigure),
);
printRow("target", "2,000", "", "25 packed");
if (!leaf.allMs) console.log(`The leaf had not finished after ${patience} s: raise --patience.`);
