// Runs Skerry's client and @nats-io/transport-node in turns, against one relay.
import { parseArgs } from "node:util";
import { formatFigure, positive, printComparison, printRow } from "../support/report.ts";
import { SKERRY, startServer } from "../support/servers.ts";
import { openSkerry, openStock } from "./contenders.ts";
import { publishRate, receiveRate, roundTrip } from "./rates.ts";
import { skerryWrites, stockWrites, STYLES } from "./writes.ts";

const LOADS = [
  { name: "publish 128 B (messages/s)", run: publishRate, size: 128, target: 4 },
  { name: "publish 1 KiB (messages/s)", run: publishRate, size: 1024, target: 2 },
  { name: "receive 128 B, decoded (messages/s)", run: receiveRate, size: 128, target: 2 },
  { name: "request round trip (median µs)", run: roundTrip, size: 128, target: 1 },
];

const { values: flags } = parseArgs({
  args: Deno.args,
  options: {
    rounds: { type: "string", default: "3" },
    seconds: { type: "string", default: "1" },
  },
});
const rounds = positive("rounds", flags.rounds), seconds = positive("seconds", flags.seconds);

await using server = await startServer(SKERRY);

printRow("load", "Skerry", "stock client", "times better", "target");
for (const { name, run, size, target } of LOADS) {
  const results: [number, number][] = [];
  for (let round = 0; round < rounds; round++) {
    const ours = await run(openSkerry, server, seconds, size);
    results.push([ours, await run(openStock, server, seconds, size)]);
  }
  printComparison(name, results, { target, lowerIsBetter: run === roundTrip });
}

console.log();
printRow("socket writes per 10,000 publishes", "Skerry", "stock client");
for (const style of STYLES) {
  const counts = [await skerryWrites(server, style), await stockWrites(server, style)];
  printRow(style.name, ...counts.map(formatFigure));
}
