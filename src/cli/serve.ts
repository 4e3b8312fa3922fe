import type { Relay, RelayOptions } from "../../mod.ts";
import type { Logger } from "../core/logger.ts";
import { describe } from "../core/message/errors.ts";
import { printable } from "../core/message/text.ts";
import { createLogger } from "../relay/logger.ts";
import { checkOptions } from "../relay/options/options.ts";
import type { Settings } from "../relay/options/schema.ts";
import { checkFiles } from "../relay/preflight.ts";
import { startRelay } from "../relay/relay.ts";
import { withOptions } from "./config.ts";
import { checkPermissions } from "./config_permissions.ts";
import { writeOut } from "./output.ts";
import type { ServeFlags } from "./serve_flags.ts";

/** The log that `--forward` makes. */
const FORWARD_LOG = "forward";

export function runServe(flags: ServeFlags): Promise<void> {
  return flags.check ? check(flags) : serve(flags);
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
  if (flags.data && flags.store_dir && flags.data !== flags.store_dir) {
    throw new Error("--data and --store_dir are the same setting. Give only one");
  }
  if (flags.forward) logs.set(FORWARD_LOG, { subjects: flags.forward, forward: true });
  for (const [name, filter] of flags.log ?? []) {
    if (logs.get(name)?.forward) {
      throw new Error(`--forward keeps its own log named "${name}". Give --log another name`);
    }
    logs.set(name, { subjects: [...logs.get(name)?.subjects ?? [], filter] });
  }
  const mirrors = [
    ...flags.mirror?.map((stream) => ({ stream })) ?? [],
    ...flags.mirrorBucket?.map((bucket) => ({ bucket })) ?? [],
  ];
  return {
    name: flags.name,
    hostname: flags.addr,
    port: flags.port,
    auth: (token ?? user ?? password) === undefined ? undefined : { token, user, password },
    dataDir: flags.data ?? flags.store_dir,
    // An object, so that it keeps what a config file says of JetStream.
    jetstream: flags.jetstream ? {} : undefined,
    logs: logs.size > 0 ? Object.fromEntries(logs) : undefined,
    // With only a prefix, the URLs come from the config file.
    uplink: (flags.uplink ?? flags.prefix) === undefined
      ? undefined
      : { urls: flags.uplink!, prefix: flags.prefix },
    mirrors: mirrors.length > 0 ? mirrors : undefined,
    monitor: flags.http_port === undefined ? undefined : { port: flags.http_port },
    mqtt: flags.mqtt_port === undefined ? undefined : { port: flags.mqtt_port },
    rest: flags.rest_port === undefined ? undefined : { port: flags.rest_port },
    limits: flags.memory === undefined ? undefined : { memory: flags.memory },
    logging: { level: flags.logLevel, format: flags.logFormat },
  };
}
