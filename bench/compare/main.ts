// Runs the same loads on Skerry and on nats-server, in turns, and checks every delivery.
import { parseArgs } from "node:util";
import { makeCertificates } from "../../tests/support/certificates.ts";
import { tempDir } from "../../tests/support/processes.ts";
import { positive, printComparison, printRow } from "../support/report.ts";
import { type ServerProcess, SKERRY, startServer } from "../support/servers.ts";
import { runRequests, runSite, USER } from "./deployed.ts";
import { type Flow, runFlow, runIdle, runLatency } from "./loads.ts";

interface Scenario {
  name: string;
  unit: string;
  /** How many times better than nats-server Skerry aims to be. */
  target: number;
  lowerIsBetter?: boolean;
  /** The config of Skerry and of nats-server. */
  configs?(dir: string): [object, object];
  run(server: ServerProcess): Promise<number>;
}

const { values: flags } = parseArgs({
  args: Deno.args,
  options: {
    peer: { type: "string", default: "nats-server" },
    only: { type: "string" },
    rounds: { type: "string", default: "1" },
    seconds: { type: "string", default: "1" },
    connections: { type: "string", default: "10000" },
    help: { type: "boolean", short: "h" },
  },
});
const rounds = positive("rounds", flags.rounds), seconds = positive("seconds", flags.seconds);
const connections = positive("connections", flags.connections);

function rate(name: string, target: number, flow: Flow): Scenario {
  const run: Scenario["run"] = async (server) => (await runFlow(server, flow, seconds)).perSecond;
  return { name, unit: "deliveries/s", target, run };
}

/** For loads where the generator or the kernel sets the pace, whichever the server. */
function cost(name: string, target: number, flow: Flow): Scenario {
  const run: Scenario["run"] = async (server) =>
    (await runFlow(server, flow, seconds)).perCpuSecond;
  return { name, unit: "deliveries/CPU s", target, run };
}

await using pki = await makeCertificates();
const { certFile, keyFile } = pki.server, caCerts = [await Deno.readTextFile(pki.caFile)];
const login = { user: USER.user, pass: USER.password };

const SCENARIOS: Scenario[] = [
  {
    name: "site",
    unit: "acknowledged/s",
    target: 3,
    configs: (dir) => [
      {
        auth: { users: [USER] },
        tls: { certFile, keyFile },
        dataDir: `${dir}/data`,
        logs: { site: { subjects: ["site.>"] } },
        monitor: { port: 0 },
      },
      {
        authorization: { users: [USER] },
        tls: { cert_file: certFile, key_file: keyFile },
        jetstream: { store_dir: `${dir}/data` },
        http: "127.0.0.1:-1",
      },
    ],
    run: (server) => runSite(server, { port: server.port, caCerts, login }, seconds),
  },
  {
    name: "requests",
    unit: "answers/CPU s",
    target: 3,
    run: (server) => runRequests(server, seconds),
  },
  rate("16B", 5, { size: 16 }),
  rate("128B", 4, { size: 128 }),
  rate("1KiB", 2, { size: 1024 }),
  cost("16KiB", 2, { size: 16384 }),
  rate("fan-50", 4, { subscribers: 50 }),
  rate("fan-1000", 2, { subscribers: 1000, perWrite: 50, window: 200 }),
  rate("queue", 4, { publishers: 4, subscribers: 8, queue: true }),
  rate("subjects", 5, { subjects: 10_000, bystanders: 10_000, perWrite: 2000 }),
  cost("chatty", 1, { publishers: 200, perWrite: 1, window: 400 }),
  {
    name: "latency",
    unit: "p99 µs",
    target: 0.9,
    lowerIsBetter: true,
    run: (server) => runLatency(server, seconds),
  },
  {
    name: "idle",
    unit: "KiB/connection",
    target: 1.5,
    lowerIsBetter: true,
    run: (server) => runIdle(server, connections),
  },
];

const names = SCENARIOS.map(({ name }) => name), chosen = flags.only?.split(",") ?? names;
if (flags.help || !chosen.every((name) => names.includes(name))) {
  console.error(
    "Usage: deno task bench:compare [--peer PROGRAM] [--only A,B] [--rounds N] [--seconds N] " +
      `[--connections N]\nScenarios: ${names.join(", ")}`,
  );
  Deno.exit(flags.help ? 0 : 2);
}

async function peerVersion(): Promise<string> {
  try {
    const { stdout } = await new Deno.Command(flags.peer, { args: ["--version"] }).output();
    return new TextDecoder().decode(stdout).trim();
  } catch {
    console.error(`error: cannot run ${flags.peer}. Try "apt install nats-server", or use --peer`);
    Deno.exit(1);
  }
}

async function measure(command: string[], scenario: Scenario): Promise<number> {
  await using dir = await tempDir();
  const config = scenario.configs?.(dir.path)[command === SKERRY ? 0 : 1],
    file = `${dir.path}/config`;
  if (config) await Deno.writeTextFile(file, JSON.stringify(config, null, 1));
  const program = command.map((word) => config && word === "--allow-net" ? "-A" : word);
  await using server = await startServer(config ? [...program, "--config", file] : program);
  try {
    return await scenario.run(server);
  } catch (cause) {
    const name = command === SKERRY ? "Skerry" : flags.peer;
    throw new Error(`${scenario.name} failed on ${name}`, { cause });
  }
}

const cores = navigator.hardwareConcurrency;
console.log(`Deno ${Deno.version.deno}, ${await peerVersion()}, ${cores} cores`);
printRow("scenario", "Skerry", "nats-server", "times better", "target");
for (const scenario of SCENARIOS.filter(({ name }) => chosen.includes(name))) {
  const results: [number, number][] = [];
  for (let round = 0; round < rounds; round++) {
    results.push([await measure(SKERRY, scenario), await measure([flags.peer], scenario)]);
  }
  printComparison(`${scenario.name} (${scenario.unit})`, results, scenario);
}
console.log("Every delivery was checked: its bytes, its order, and that it came exactly once.");
console.log("The generator uses one core, which can cap the faster server's rate.");
