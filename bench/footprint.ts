// Start-up time and idle memory of a relay with no optional part, beside nats-server's, and what
// an idle connection adds in each protocol.
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { runIdle } from "./compare/loads.ts";
import { runMqttIdle } from "./compare/mqtt.ts";
import { median, printRow } from "./support/report.ts";
import { SKERRY, startServer } from "./support/servers.ts";

const ROUNDS = 9, SETTLE_MS = 500, CONNECTIONS = 10_000;

const cwd = fileURLToPath(import.meta.resolve("../")), deno = Deno.execPath();
const built = await new Deno.Command(deno, { args: ["task", "build"], cwd }).output();
if (!built.success) throw new Error("deno task build failed");
const COMMANDS = {
  "Skerry, from its source": SKERRY,
  "Skerry, reading its source lazily": SKERRY.toSpliced(2, 0, "--unstable-lazy-dynamic-imports"),
  "Skerry, as one file": [
    deno,
    "run",
    "--no-config",
    "--allow-net",
    `${cwd}dist/skerry.js`,
    "serve",
  ],
  "nats-server": ["nats-server"],
};

printRow("", "start, ms", "idle, MiB");
for (const [name, command] of Object.entries(COMMANDS)) {
  const starts: number[] = [], sizes: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    const before = performance.now();
    await using server = await startServer(command);
    starts.push(performance.now() - before);
    await delay(SETTLE_MS);
    sizes.push(server.residentKiB() / 1024);
  }
  printRow(name, median(starts).toFixed(0), median(sizes).toFixed(1));
}
printRow("Skerry's target", "under 150", "under 55");

const PROTOCOLS = [
  ["NATS", runIdle, (port: number) => ["--port", `${port}`, "--mqtt_port", "0"]],
  ["MQTT", runMqttIdle, (port: number) => ["--port", "0", "--mqtt_port", `${port}`]],
] as const;

printRow("", "KiB each");
for (const [name, run, ports] of PROTOCOLS) {
  const sizes: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    await using server = await startServer((port) => [...SKERRY, ...ports(port)]);
    await delay(SETTLE_MS);
    sizes.push(await run(server, CONNECTIONS));
  }
  printRow(`Idle ${name} connections`, median(sizes).toFixed(1));
}
