// What a link costs while nothing is published. A longer run catches more of the rare pings.
//   deno run -A bench/forward/idle.ts [--seconds 45]
import { parseArgs } from "node:util";
import { formatFigure, positive, printRow } from "../support/report.ts";
import { KINDS, sleep, startSite } from "./sites.ts";

const SECONDS_PER_MONTH = 30 * 86_400;
/** A hub pings a new link once, within about two seconds. */
const SETTLE_SECONDS = 3;

const { values } = parseArgs({
  args: Deno.args,
  options: { seconds: { type: "string", default: "45" } },
});
const seconds = positive("seconds", values.seconds);

await using stack = new AsyncDisposableStack();
const sites = [];
for (const kind of KINDS) sites.push(stack.use(await startSite(kind)));
await sleep(SETTLE_SECONDS);
const before = sites.map((site) => site.linkBytes());
await sleep(seconds);

printRow(`Idle for ${seconds} s`, "bytes", "MB a month", "target");
sites.forEach(({ kind, linkBytes }, i) => {
  const bytes = linkBytes() - before[i], monthly = bytes / seconds * SECONDS_PER_MONTH / 1e6;
  printRow(kind, `${bytes}`, formatFigure(monthly), kind.startsWith("skerry") ? "under 5" : "");
});
