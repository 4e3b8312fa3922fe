import { type Command, InvalidArgumentError, Option } from "commander";
import { printable } from "../core/message/text.ts";
import { isSiteName, type Site } from "../hub/fleet/site.ts";
import { createLogger } from "../relay/logger.ts";
import { clientCommand, type ClientFlags, parseCount, parseDuration } from "./client_flags.ts";
import { connectorFor, openClient } from "./open_client.ts";
import { note, writeOut } from "./output.ts";
import { TOKEN_VARIABLE, tokenFromEnvironment } from "./status.ts";
import { tableLines } from "./status_text.ts";

interface FleetFlags extends ClientFlags {
  json?: boolean;
  timeout: number;
  forget?: string;
  replicas: number;
  http_port?: number;
  http_host: string;
  http_name?: string[];
  http_token?: string;
  interval: number;
}

const CLIENT_NAME = "skerry fleet";
const SERVER_FLAGS = ["http_host", "http_name", "http_token", "interval"];

function parsePort(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("Give a port from 0 to 65535.");
}

function parseName(name: string): string {
  if (isSiteName(name)) return name;
  throw new InvalidArgumentError("Give the name of one site, as the list shows it.");
}

function addHost(name: string, names: string[] = []): string[] {
  if (/^[\w.-]+$/.test(name)) return [...names, name];
  throw new InvalidArgumentError("Give a host name with no port, such as fleet.example.");
}

export function addFleetCommand(program: Command): void {
  clientCommand(program, "fleet", [
    "skerry fleet --server nats://app:secret@hub:4222",
    "skerry fleet --http_port 8223",
  ])
    .description("Beside the hub, list the sites that have uplink.status, the worst first")
    .addOption(new Option("--json", "print the list as JSON").conflicts(["http_port", "forget"]))
    .addOption(
      new Option("--timeout <duration>", "how long the sites have to answer")
        .argParser(parseDuration).default(1000, "1s"),
    )
    .addOption(
      new Option("--forget <name>", "take this site off the list")
        .argParser(parseName).conflicts("http_port"),
    )
    .option("--replicas <count>", "replicas of the stream that it creates", parseCount, 1)
    .option("--http_port <port>", "keep running, and serve a page and /metrics", parsePort)
    .option("--http_host <address>", "address to serve on", "127.0.0.1")
    .option("--http_name <name>", "host name that browsers use; may be repeated", addHost)
    .option("--http_token <token>", `token that readers must send (env: ${TOKEN_VARIABLE})`)
    .addOption(
      new Option("--interval <duration>", "how often to ask the sites while nobody looks")
        .argParser(parseDuration).default(600_000, "10m"),
    )
    .action((flags: FleetFlags, command: Command) => {
      if (flags.http_port !== undefined) return serve(flags, flags.http_port);
      const idle = SERVER_FLAGS.find((flag) => command.getOptionValueSource(flag) === "cli");
      if (idle) throw new Error(`--${idle} needs --http_port`);
      return flags.forget ? forget(flags, flags.forget) : list(flags);
    });
}

async function list(flags: FleetFlags): Promise<void> {
  const { Fleet } = await import("../hub/fleet/fleet.ts");
  await using client = await openClient(flags, { name: CLIENT_NAME, reconnect: false });
  const fleet = new Fleet(client, { replicas: flags.replicas, timeoutMs: flags.timeout });
  await fleet.ask();
  // The escapes of `printable` are JSON's too.
  const lines = flags.json ? [JSON.stringify(fleet.sites())] : await listLines(fleet.sites());
  writeOut(`${lines.map(printable).join("\n")}\n`);
}

async function listLines(sites: Site[]): Promise<string[]> {
  const { sitesTable, summaryOf, whyOf } = await import("../hub/fleet/overview.ts");
  const { headline } = summaryOf(sites);
  if (sites.length === 0) return [headline];
  const reasons = sites.filter(whyOf).map((site) => `${site.name}: ${whyOf(site)}`);
  return [
    ...tableLines({ ...sitesTable(sites, Date.now(), false), title: headline }),
    ...reasons.length > 0 ? ["", ...reasons] : [],
  ];
}

async function forget(flags: FleetFlags, name: string): Promise<void> {
  const { SiteStream } = await import("../hub/fleet/site_stream.ts");
  await using client = await openClient(flags, { name: CLIENT_NAME, reconnect: false });
  if (!await new SiteStream(client).forget(name)) throw new Error(`No site is listed as ${name}`);
  note(`Forgot ${name}. It is listed again if it reports again`);
}

async function serve(flags: FleetFlags, port: number): Promise<void> {
  const token = flags.http_token ?? tokenFromEnvironment();
  // Checked here, as commander's complaint would quote the token.
  if (token !== undefined && !/^[!-~]+$/.test(token)) {
    throw new Error("The token must be printable ASCII with no blanks, and not empty");
  }
  const connect = await connectorFor(flags), stop = new AbortController();
  const { serveFleet } = await import("../hub/fleet/server.ts");
  for (const signal of ["SIGINT", "SIGTERM"] as const) {
    Deno.addSignalListener(signal, () => stop.abort());
  }
  await serveFleet((options) => connect({ name: CLIENT_NAME, ...options }), {
    http: { hostname: flags.http_host, port, hosts: flags.http_name ?? [], token },
    replicas: flags.replicas,
    timeoutMs: flags.timeout,
    intervalMs: flags.interval,
    logger: createLogger({ level: "info", format: "text" }),
    signal: stop.signal,
  });
}
