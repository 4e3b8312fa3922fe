// The relay's peak resident memory with a small and a large backlog, as it fills and as it drains.
//   deno run -A bench/forward/memory.ts [--small 100000] [--large 1000000] [--seconds 120]
import { parseArgs } from "node:util";
import { formatFigure, positive, printRow } from "../support/report.ts";
import { type Kind, publishReadings, sleep, startSite } from "./sites.ts";

const { values } = parseArgs({
  args: Deno.args,
  options: {
    small: { type: "string", default: "100000" },
    large: { type: "string", default: "1000000" },
    seconds: { type: "string", default: "120" },
  },
});
const sizes = [positive("small", values.small), positive("large", values.large)];
const seconds = positive("seconds", values.seconds);

async function measure(kind: Kind, count: number): Promise<[number, number, number]> {
  await using site = await startSite(kind);
  async function peakMiB(work: () => Promise<void>): Promise<number> {
    let peak = 0;
    const sample = () => peak = Math.max(peak, site.server.residentKiB() / 1024);
    const timer = setInterval(sample, 20);
    await work().finally(() => clearInterval(timer));
    return sample();
  }
  site.proxy.outage();
  const filling = await peakMiB(() => publishReadings(site.client, count));
  site.proxy.restore();
  const draining = await peakMiB(async () => {
    const deadline = performance.now() + 1000 * seconds;
    while (performance.now() < deadline && await site.arrived() < count) await sleep(0.1);
  });
  return [filling, draining, await site.arrived()];
}

printRow(`Draining for up to ${seconds} s`, "filling, MiB", "draining, MiB", "at the hub");
for (const kind of ["skerry plain", "skerry packed"] as const) {
  const rows = [];
  for (const count of sizes) {
    rows.push(await measure(kind, count));
    printRow(`${kind}, ${formatFigure(count)}`, ...rows.at(-1)!.map(formatFigure));
  }
  const ratios = [0, 1].map((i) => (rows[1][i] / rows[0][i]).toFixed(2));
  printRow("  large / small (target: about 1)", ...ratios);
}
