import { type Command, InvalidArgumentError } from "commander";
import { type RelayOptions, startRelay } from "../../mod.ts";

interface ServeFlags {
  addr?: string;
  port?: number;
  name?: string;
  auth?: string;
  user?: string;
  pass?: string;
  data?: string;
  log?: [name: string, filter: string][];
  uplink?: string[];
  forward?: string[];
}

/** The log that `--forward` makes. */
const FORWARD_LOG = "forward";

const EXAMPLES = `
Examples:
  skerry serve --port 4222 --auth s3cret
  skerry serve --data ./data --log 'telemetry=sensor.>'
  skerry serve --name shop-17 --data ./data --uplink nats-leaf://hub:7422 --forward 'sensor.>'`;

export function addServeCommand(program: Command): void {
  program.command("serve")
    .description("Run a relay")
    .option("-a, --addr <host>", "address to listen on (default: 127.0.0.1)")
    .option("-p, --port <port>", "port to listen on (default: 4222)", parsePort)
    .option("-n, --name <name>", "name of this relay")
    .option("--auth <token>", "token that clients must give")
    .option("--user <user>", "user name that clients must give")
    .option("--pass <password>", "password of that user")
    .option("--data <dir>", "folder for logs and other state")
    .option("--log <name=filter>", "keep these subjects in a log (repeatable)", parseLog)
    .option("--uplink <url>", "leaf port of a NATS hub (repeatable)", collect)
    .option("--forward <filter>", "store these subjects and forward them (repeatable)", collect)
    .addHelpText("after", EXAMPLES)
    .action(serve);
}

async function serve(flags: ServeFlags): Promise<void> {
  const stop = Promise.withResolvers<void>();
  for (const signal of ["SIGINT", "SIGTERM"] as const) Deno.addSignalListener(signal, stop.resolve);
  const relay = await startRelay(toOptions(flags));
  await stop.promise;
  await relay.close();
}

function toOptions(flags: ServeFlags): RelayOptions {
  const { auth: token, user, pass: password } = flags;
  const logs = new Map<string, { subjects: string[]; forward?: boolean }>();
  if (flags.forward) logs.set(FORWARD_LOG, { subjects: flags.forward, forward: true });
  for (const [name, filter] of flags.log ?? []) {
    if (logs.get(name)?.forward) {
      throw new Error(`--forward keeps its own log named "${name}". Give --log another name`);
    }
    logs.set(name, { subjects: [...logs.get(name)?.subjects ?? [], filter] });
  }
  return {
    name: flags.name,
    hostname: flags.addr,
    port: flags.port,
    auth: (token ?? user ?? password) === undefined ? undefined : { token, user, password },
    dataDir: flags.data,
    logs: logs.size > 0 ? Object.fromEntries(logs) : undefined,
    uplink: flags.uplink && { urls: flags.uplink },
    logging: { level: "info" },
  };
}

function parsePort(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65535) return Number(text);
  throw new InvalidArgumentError("Give a port from 0 to 65535.");
}

function parseLog(text: string, earlier: [string, string][] = []): [string, string][] {
  const [, name, filter] = /^([^=]+)=(.+)$/.exec(text) ?? [];
  if (name) return [...earlier, [name, filter]];
  throw new InvalidArgumentError("Give a name and a filter, as in 'telemetry=sensor.>'.");
}

function collect(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}
