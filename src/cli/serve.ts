import { type Command, InvalidArgumentError, Option } from "commander";
import type { Relay, RelayOptions } from "../../mod.ts";
import { describe } from "../protocol/errors.ts";
import type { Logger } from "../protocol/logger.ts";
import { printable } from "../protocol/text.ts";
import { createLogger } from "../relay/logger.ts";
import { LOG_FORMATS, LOG_LEVELS } from "../relay/options/logging.ts";
import { checkOptions, type Settings } from "../relay/options/options.ts";
import { checkFiles } from "../relay/preflight.ts";
import { startRelay } from "../relay/relay.ts";
import { withOptions } from "./config.ts";
import { checkPermissions } from "./config_permissions.ts";
import { writeOut } from "./output.ts";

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
  http_port?: number;
  config?: string;
  check?: boolean;
  logLevel?: typeof LOG_LEVELS[number];
  logFormat?: typeof LOG_FORMATS[number];
}

/** The log that `--forward` makes. */
const FORWARD_LOG = "forward";

const EXAMPLES = `
Examples:
  skerry serve --port 4222 --auth s3cret
  skerry serve --config relay.jsonc --check
  skerry serve --data ./data --log 'telemetry=sensor.>'
  skerry serve --name shop-17 --data ./data --uplink nats-leaf://hub:7422 --forward 'sensor.>'`;

export function addServeCommand(program: Command): void {
  program.command("serve")
    .description("Run a relay")
    .option("-c, --config <file>", "options as JSON with comments; flags override them")
    .option("-t, --check", "check the options and the files that they name, and exit")
    .option("-a, --addr <host>", "address to listen on (default: 127.0.0.1)")
    .option("-p, --port <port>", "port to listen on (default: 4222)", parsePort)
    .option("-m, --http_port <port>", "port of the monitor and its dashboard", parsePort)
    .option("-n, --name <name>", "name of this relay")
    .option("--auth <token>", "token that clients must give")
    .option("--user <user>", "user name that clients must give")
    .option("--pass <password>", "password of that user")
    .option("--data <dir>", "folder for logs and other state")
    .option("--log <name=filter>", "keep these subjects in a log (repeatable)", parseLog)
    .option("--uplink <url>", "leaf port of a NATS hub (repeatable)", collect)
    .option("--forward <filter>", "store these subjects and forward them (repeatable)", collect)
    .addOption(
      new Option("--log-level <level>", "the least to write to standard error").choices(LOG_LEVELS),
    )
    .addOption(new Option("--log-format <format>", "the form of those lines").choices(LOG_FORMATS))
    .addHelpText("after", EXAMPLES)
    .action((flags: ServeFlags) => flags.check ? check(flags) : serve(flags));
}

async function check(flags: ServeFlags): Promise<void> {
  await withOptions(flags.config, toOptions(flags), preflight);
  writeOut(`${printable(flags.config ?? "The command line")} is valid\n`);
}

async function serve(flags: ServeFlags): Promise<void> {
  // Signals are heard from here on, since one that nobody listens for ends the process.
  let signalled = Promise.withResolvers<void>(), stopping = false;
  const stop = (): void => {
    stopping = true;
    signalled.resolve();
  };
  for (const signal of ["SIGINT", "SIGTERM"] as const) Deno.addSignalListener(signal, stop);
  if (Deno.build.os !== "windows") Deno.addSignalListener("SIGHUP", () => signalled.resolve());

  const { relay, logger } = await withOptions(flags.config, toOptions(flags), async (options) => {
    const logger = createLogger((await preflight(options)).logging);
    return { relay: await startRelay(options), logger };
  });
  // One reload at a time. Any number of signals during one lead to one more.
  while (true) {
    await signalled.promise;
    if (stopping) break;
    signalled = Promise.withResolvers();
    await reload(relay, flags, logger);
  }
  await relay.close();
}

async function preflight(options: RelayOptions): Promise<Settings> {
  const settings = checkOptions(options);
  checkPermissions(settings, "requestSync");
  await checkFiles(settings);
  return settings;
}

async function reload(relay: Relay, flags: ServeFlags, logger: Logger): Promise<void> {
  if (flags.config === undefined) return logger.warn("There is nothing to reload without --config");
  try {
    await withOptions(flags.config, toOptions(flags), (options) => {
      checkPermissions(checkOptions(options), "querySync");
      return relay.reload(options);
    });
  } catch (error) {
    logger.error("The reload failed, so the old settings stay", { reason: describe(error) });
  }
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
    monitor: flags.http_port === undefined ? undefined : { port: flags.http_port },
    logging: { level: flags.logLevel, format: flags.logFormat },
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
