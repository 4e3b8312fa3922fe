// Start-up and memory with a small log and one ten times its size. Each start follows a SIGKILL.
// deno run -A bench/log_size.ts [--small 200] [--large 2048]    (in MiB)
import { parseArgs } from "node:util";
import { connect } from "../mod.ts";
import { tempDir } from "../tests/support/processes.ts";
import { checkStored, startLogRelay } from "./log/support.ts";
import { formatFigure, median, positive, printRow } from "./support/report.ts";

const { values } = parseArgs({
  options: {
    small: { type: "string", default: "200" },
    large: { type: "string", default: "2048" },
  },
});
const PAYLOAD = new Uint8Array(1024), STARTS = 3, SEEKS = 20;

/** Returns the relay's resident MiB when the log is written. */
async function fill(dataDir: string, count: number): Promise<number> {
  await using relay = await startLogRelay(dataDir);
  await using client = await connect(relay.url);
  for (let i = 1; i < count; i++) {
    client.publish("load.a", PAYLOAD);
    if (i % 1000 === 0) await client.ready;
  }
  await client.append("load.a", PAYLOAD, { timeoutMs: 60_000 });
  return relay.residentKiB() / 1024;
}

/** Returns the time from launch to the first answer, and resident MiB before and after seeks. */
async function restart(dataDir: string, count: number): Promise<number[]> {
  const start = performance.now();
  await using relay = await startLogRelay(dataDir);
  await using client = await connect(relay.url);
  await checkStored(client, count);
  const figures = [performance.now() - start, relay.residentKiB() / 1024];
  for (let i = 0; i < SEEKS; i++) {
    const from = 1 + Math.floor(i * count / SEEKS);
    const { value } = await client.log("bench").replay({ from }).next();
    if (!value || value.offset !== from) throw new Error(`Offset ${from} is missing`);
  }
  return [...figures, relay.residentKiB() / 1024];
}

async function measure(mebibytes: number): Promise<number[]> {
  await using dir = await tempDir();
  const count = Math.ceil(mebibytes * 1024), written = await fill(dir.path, count);
  const starts: number[][] = [];
  while (starts.length < STARTS) starts.push(await restart(dir.path, count));
  return [...starts[0].map((_, i) => median(starts.map((figures) => figures[i]))), written];
}

const small = await measure(positive("small", values.small));
const large = await measure(positive("large", values.large));
printRow("", `${values.small} MiB`, `${values.large} MiB`, "ratio", "target");
[
  ["start-up, ms (files in page cache)", "under 1,000"],
  ["resident MiB after start-up", "flat"],
  [`resident MiB after ${SEEKS} seeks`, "flat"],
  ["resident MiB after writing it", "flat"],
].forEach(([label, target], i) => {
  const ratio = (large[i] / small[i]).toFixed(2);
  printRow(label, formatFigure(small[i]), formatFigure(large[i]), ratio, target);
});
