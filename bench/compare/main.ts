// Runs the same loads on Skerry and on nats-server or Mosquitto, in turns, and checks every delivery.
import { userInfo } from "node:os";
import { parseArgs } from "node:util";
import { makeCertificates } from "../../tests/support/certificates.ts";
import { tempDir } from "../../tests/support/processes.ts";
import { positive, printComparison, printRow } from "../support/report.ts";
import { HOSTNAME, type ServerProcess, SKERRY, startServer } from "../support/servers.ts";
import { runRequests, runSite, USER } from "./deployed.ts";
import { runLookups, runStored, runWorked } from "./jetstream.ts";
import { type MqttFlow, runMqtt } from "./mqtt.ts";
import { type Flow, runFlow, runIdle, runLatency } from "./loads.ts";

interface Scenario {
  name: string;
  unit: string;
  /** How many times better than its peer Skerry aims to be. */
  target: number;
  lowerIsBetter?: boolean;
  /** The config of Skerry and of nats-server. */
  configs?(dir: string): [object, object];
  /** Set if the peer is Mosquitto. */
  mqtt?: MqttFlow;
  run(server: ServerProcess): Promise<number>;
}

const { values: flags } = parseArgs({
  args: Deno.args,
  options: {
    peer: { type: "string", default: "nats-server" },
    "mqtt-peer": { type: "string", default: "mosquitto" },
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

function jetstream(name: string, unit: string, target: number, run: typeof runStored): Scenario {
  const configs: Scenario["configs"] = (dir) => [
    { dataDir: `${dir}/data`, jetstream: true },
    { jetstream: { store_dir: `${dir}/data` } },
  ];
  return { name, unit, target, configs, run: (server) => run(server, seconds) };
}

/** What is stored is judged by its rate, since the wait for the disk costs no CPU. */
function mqtt(name: string, target: number, flow: MqttFlow): Scenario {
  const run: Scenario["run"] = async (server) =>
    (await runMqtt(server, flow, seconds))[flow.isPersistent ? "perSecond" : "perCpuSecond"];
  const unit = flow.isPersistent ? "deliveries/s" : "deliveries/CPU s";
  return { name, unit, target, mqtt: flow, run };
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
  jetstream("js-stored", "acknowledged/s", 4, runStored),
  jetstream("js-worked", "jobs/s", 5, runWorked),
  jetstream("js-lookups", "answers/CPU s", 4, runLookups),
  mqtt("mqtt-qos0", 20, { qos: 0 }),
  mqtt("mqtt-fan-50", 30, { qos: 0, subscribers: 50 }),
  mqtt("mqtt-qos1", 25, { qos: 1 }),
  mqtt("mqtt-kept", 5, { qos: 1, isPersistent: true }),
];

const names = SCENARIOS.map(({ name }) => name), chosen = flags.only?.split(",") ?? names;
if (flags.help || !chosen.every((name) => names.includes(name))) {
  console.error(
    "Usage: deno task bench:compare [--peer PROGRAM] [--mqtt-peer PROGRAM] [--only A,B] " +
      `[--rounds N] [--seconds N] [--connections N]\nScenarios: ${names.join(", ")}`,
  );
  Deno.exit(flags.help ? 0 : 2);
}

async function versionOf(program: string, flag: string, remedy: string): Promise<string> {
  try {
    const { stdout } = await new Deno.Command(program, { args: [flag] }).output();
    return new TextDecoder().decode(stdout).split("\n")[0];
  } catch {
    console.error(`error: cannot run ${program}. ${remedy}`);
    Deno.exit(1);
  }
}

function natsCommand({ configs }: Scenario, isOurs: boolean, dir: string): string[] {
  const config = configs?.(dir)[isOurs ? 0 : 1], command = isOurs ? SKERRY : [flags.peer];
  if (!config) return command;
  Deno.writeTextFileSync(`${dir}/config`, JSON.stringify(config, null, 1));
  return [...withFiles(command), "--config", `${dir}/config`];
}

function withFiles(command: string[]): string[] {
  return command.map((word) => word === "--allow-net" ? "-A" : word);
}

/** Mosquitto gets no Nagle delay, and queues that hold the load's window. */
function mqttCommand(
  { isPersistent }: MqttFlow,
  isOurs: boolean,
  dir: string,
  port: number,
): string[] {
  if (isOurs) {
    const data = isPersistent ? ["--data", `${dir}/data`] : [];
    return [...withFiles(SKERRY), "--port", "0", "--mqtt_port", `${port}`, ...data];
  }
  const lines = [
    `listener ${port} ${HOSTNAME}\nallow_anonymous true\nuser ${userInfo().username}`,
    "set_tcp_nodelay true\nmax_queued_messages 100000\nmax_inflight_messages 10000",
    isPersistent ? `persistence true\npersistence_location ${dir}/\n` : "",
  ];
  Deno.writeTextFileSync(`${dir}/config`, lines.join("\n"));
  return [flags["mqtt-peer"], "-c", `${dir}/config`];
}

async function measure(scenario: Scenario, isOurs: boolean): Promise<number> {
  await using dir = await tempDir();
  const { mqtt } = scenario;
  await using server = await startServer(
    mqtt
      ? (port) => mqttCommand(mqtt, isOurs, dir.path, port)
      : natsCommand(scenario, isOurs, dir.path),
  );
  try {
    return await scenario.run(server);
  } catch (cause) {
    throw new Error(`${scenario.name} failed on ${isOurs ? "Skerry" : "the peer"}`, { cause });
  }
}

const scenarios = SCENARIOS.filter(({ name }) => chosen.includes(name));
const about = [
  `Deno ${Deno.version.deno}`,
  scenarios.some(({ mqtt }) => !mqtt) &&
  await versionOf(flags.peer, "--version", 'Try "apt install nats-server", or use --peer'),
  scenarios.some(({ mqtt }) => mqtt) &&
  await versionOf(flags["mqtt-peer"], "-h", 'Try "apt install mosquitto", or use --mqtt-peer'),
  `${navigator.hardwareConcurrency} cores`,
];
console.log(about.filter(Boolean).join(", "));
printRow("scenario", "Skerry", "peer", "times better", "target");
for (const scenario of scenarios) {
  const results: [number, number][] = [];
  for (let round = 0; round < rounds; round++) {
    results.push([await measure(scenario, true), await measure(scenario, false)]);
  }
  printComparison(`${scenario.name} (${scenario.unit})`, results, scenario);
}
console.log("Every delivery was checked: its bytes, its order, and that it came exactly once.");
console.log("JetStream's answers were counted, and checked for errors.");
console.log("The generator uses one core, which can cap the faster server's rate.");
