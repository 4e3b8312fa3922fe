// Acknowledged publishes of 128 B: Skerry's log, which syncs, beside JetStream's file store.
// deno run -A bench/log_acks.ts [--seconds 2] [--rounds 3]
import { parseArgs } from "node:util";
import { connect } from "../mod.ts";
import { tempDir } from "../tests/support/processes.ts";
import { ackedRate } from "./log/acked_load.ts";
import { checkStored, sendBatches, startLogRelay } from "./log/support.ts";
import { positive, printComparison, printRow } from "./support/report.ts";
import { startServer } from "./support/servers.ts";

const { values } = parseArgs({
  options: { seconds: { type: "string", default: "2" }, rounds: { type: "string", default: "3" } },
});
const seconds = positive("seconds", values.seconds), rounds = positive("rounds", values.rounds);
const IN_FLIGHT = 1000;

async function plainRate(port: number): Promise<number> {
  await ackedRate(port, IN_FLIGHT, seconds / 4);
  return await ackedRate(port, IN_FLIGHT, seconds);
}

async function jetStream(): Promise<number> {
  await using dir = await tempDir();
  await using server = await startServer(["nats-server", "-js", "-sd", dir.path]);
  await using client = await connect(server.url);
  const config = JSON.stringify({ name: "bench", subjects: ["load.>"], storage: "file" });
  const answer = await client.request("$JS.API.STREAM.CREATE.bench", config);
  if (answer.json<{ error?: unknown }>().error) throw new Error(answer.text());
  return await plainRate(server.port);
}

async function plain(): Promise<number> {
  await using dir = await tempDir();
  await using relay = await startLogRelay(dir.path);
  return await plainRate(relay.port);
}

/** The time includes packing and compressing. */
async function batched(size: number, inFlight: number): Promise<number> {
  await using dir = await tempDir();
  await using relay = await startLogRelay(dir.path);
  await using client = await connect(relay.url);
  const send = (seconds: number): Promise<number> =>
    sendBatches(client, ["load.a"], { size, inFlight, seconds });
  const warmUp = await send(seconds / 4), start = performance.now();
  const count = await send(seconds), elapsedMs = performance.now() - start;
  await checkStored(client, warmUp + count);
  return 1000 * count / elapsedMs;
}

const cases = [
  { label: "plain, 1,000 in flight", target: 2, run: plain },
  { label: "zstd, 2 batches of 500 in flight", target: 10, run: () => batched(500, 2) },
  { label: "zstd, 8 batches of 1,000 in flight", target: 10, run: () => batched(1000, 8) },
].map((each) => ({ ...each, results: [] as [number, number][] }));

for (let round = 0; round < rounds; round++) {
  const theirs = await jetStream();
  for (const { run, results } of cases) results.push([await run(), theirs]);
}
console.log("JetStream takes plain publishes, 1,000 in flight, in every row.");
printRow("acknowledged messages a second", "Skerry", "JetStream", "ratio", "target");
for (const { label, results, target } of cases) printComparison(label, results, { target });
