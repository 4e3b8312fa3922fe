// Costs at the usual size and at ten times that. A ratio near 1 means that cost follows the work.
import { connect } from "../mod.ts";
import { runFlow, runIdle } from "./compare/loads.ts";
import { formatFigure, median, printRow } from "./support/report.ts";
import { type ServerProcess, SKERRY, startServer } from "./support/servers.ts";

const ROUNDS = 3;

/** Over a socket, so that it is the whole cost to a client. */
async function subscribeAndLeave(url: string, count: number, distinct: boolean): Promise<number> {
  await using client = await connect(url);
  const start = performance.now();
  const subscriptions = Array.from(
    { length: count },
    (_, i) => client.subscribe(distinct ? `device.${i}.state` : "device.state", () => {}),
  );
  await client.flush();
  for (const subscription of subscriptions) subscription.unsubscribe();
  await client.flush();
  return 1000 * (performance.now() - start) / count;
}

function subscribing(distinct: boolean) {
  return async ({ url }: ServerProcess, count: number): Promise<number> => {
    await subscribeAndLeave(url, 25_000, distinct); // Warms the code up.
    return await subscribeAndLeave(url, count, distinct);
  };
}

async function routing(server: ServerProcess, subjects: number): Promise<number> {
  const flow = { subjects, bystanders: subjects, perWrite: 2000 };
  return 1e9 / (await runFlow(server, flow, 2)).perCpuSecond;
}

const CASES: [string, number, (server: ServerProcess, size: number) => Promise<number>][] = [
  ["connections (KiB each)", 1000, runIdle],
  ["subscriptions, one topic (µs)", 25_000, subscribing(false)],
  ["subscriptions, own topics (µs)", 25_000, subscribing(true)],
  ["subjects (CPU ns a message)", 10_000, routing],
];

printRow("", "usual size", "there", "at ten times", "ratio");
for (const [label, usual, run] of CASES) {
  const measure = async (size: number): Promise<number> => {
    await using server = await startServer(SKERRY);
    return await run(server, size);
  };
  const small: number[] = [], large: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    small.push(await measure(usual));
    large.push(await measure(10 * usual));
  }
  const ratio = median(large.map((cost, i) => cost / small[i])).toFixed(2);
  printRow(label, ...[usual, median(small), median(large)].map(formatFigure), ratio);
}
