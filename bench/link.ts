// Live messages of 128 B through the uplink, for Skerry and a nats-server leaf on one hub, in turns.
//   deno run -A bench/link.ts [--rounds 3] [--seconds 2]
import { parseArgs } from "node:util";
import { connect } from "../mod.ts";
import { NATS_SERVER_VERSION, startNatsServer } from "../tests/support/nats_server.ts";
import { freePort, tempDir } from "../tests/support/processes.ts";
import { until } from "../tests/support/wait.ts";
import { runFlow } from "./compare/loads.ts";
import { positive, printComparison, printRow } from "./support/report.ts";
import { HOSTNAME, SKERRY, startServer } from "./support/servers.ts";

const TARGET = 2;

type Figures = Awaited<ReturnType<typeof runFlow>>;

const { values: flags } = parseArgs({
  args: Deno.args,
  options: {
    rounds: { type: "string", default: "3" },
    seconds: { type: "string", default: "2" },
  },
});
const rounds = positive("rounds", flags.rounds), seconds = positive("seconds", flags.seconds);

/** Interest crosses the link in order, so once a new subscription is heard, earlier ones are too. */
async function awaitInterest(publisherUrl: string, subscriberUrl: string): Promise<void> {
  await using publisher = await connect(publisherUrl);
  await using subscriber = await connect(subscriberUrl);
  let isHeard = false;
  subscriber.subscribe("ready", () => isHeard = true);
  await until(() => {
    publisher.publish("ready", "");
    return isHeard;
  }, "a subscription to cross the link");
}

const leafPort = freePort(), uplink = `nats-leaf://${HOSTNAME}:${leafPort}`;
await using hub = await startNatsServer({
  config: `leafnodes { listen: "${HOSTNAME}:${leafPort}" }`,
});
await using dir = await tempDir();
const leafConfig = `${dir.path}/leaf.conf`;
await Deno.writeTextFile(leafConfig, `leafnodes { remotes: [{ url: "${uplink}" }] }`);

async function measure(command: string[], direction: "up" | "down"): Promise<Figures> {
  await using leaf = await startServer(command);
  const [from, to] = direction === "up" ? [leaf, hub] : [hub, leaf];
  const onSubscribed = (): Promise<void> => awaitInterest(from.url, to.url);
  const flow = { size: 128, publisherPort: from.port, subscriberPort: to.port, onSubscribed };
  return await runFlow(leaf, flow, seconds);
}

const cores = navigator.hardwareConcurrency;
console.log(`Deno ${Deno.version.deno}, nats-server ${NATS_SERVER_VERSION}, ${cores} cores`);
printRow("direction", "Skerry", "nats-server", "times better", "target");
for (const direction of ["up", "down"] as const) {
  const results: [Figures, Figures][] = [];
  for (let round = 0; round < rounds; round++) {
    results.push([
      await measure([...SKERRY, "--name", "site", "--uplink", uplink], direction),
      await measure(["nats-server", "-c", leafConfig], direction),
    ]);
  }
  for (const [key, unit] of [["perSecond", "s"], ["perCpuSecond", "leaf CPU s"]] as const) {
    const pairs = results.map(([ours, theirs]): [number, number] => [ours[key], theirs[key]]);
    printComparison(`${direction} (deliveries/${unit})`, pairs, { target: TARGET });
  }
}
console.log("Every delivery was checked: its bytes, its order, and that it came exactly once.");
console.log("The hub and the generator can cap the rate, but not the figure for each CPU second.");
