// The flags of `skerry serve`, as a table that needs no command-line library.
import { parseArgs } from "node:util";
import { describe } from "../core/message/errors.ts";
import { LOG_FORMATS, LOG_LEVELS } from "../relay/options/logging.ts";

export interface ServeFlags {
  addr?: string;
  port?: number;
  name?: string;
  auth?: string;
  user?: string;
  pass?: string;
  data?: string;
  store_dir?: string;
  jetstream?: boolean;
  log?: [name: string, filter: string][];
  uplink?: string[];
  forward?: string[];
  prefix?: string;
  mirror?: string[];
  mirrorBucket?: string[];
  http_port?: number;
  mqtt_port?: number;
  rest_port?: number;
  memory?: string;
  config?: string;
  check?: boolean;
  logLevel?: typeof LOG_LEVELS[number];
  logFormat?: typeof LOG_FORMATS[number];
}

interface Flag {
  short?: string;
  /** What the help calls its value, if it takes one. */
  value?: string;
  help: string;
  choices?: readonly string[];
  /** Gets what it gave the last time that the flag appeared. It throws the remedy. */
  parse?: (text: string, earlier: never) => unknown;
}

export const SERVE_FLAGS: Record<string, Flag> = {
  config: { short: "c", value: "file", help: "options as JSON with comments; flags override them" },
  check: { short: "t", help: "check the options and the files that they name, and exit" },
  addr: { short: "a", value: "host", help: "address to listen on (default: 127.0.0.1)" },
  port: { short: "p", value: "port", help: "port to listen on (default: 4222)", parse: parsePort },
  http_port: {
    short: "m",
    value: "port",
    help: "port of the monitor and its dashboard",
    parse: parsePort,
  },
  mqtt_port: { value: "port", help: "port for MQTT clients", parse: parsePort },
  rest_port: {
    value: "port",
    help: "port for publishing and subscribing over HTTP",
    parse: parsePort,
  },
  name: { short: "n", value: "name", help: "name of this relay" },
  auth: { value: "token", help: "token that clients must give" },
  user: { value: "user", help: "user name that clients must give" },
  pass: { value: "password", help: "password of that user" },
  data: { value: "dir", help: "folder for logs and other state" },
  jetstream: {
    help: "serve streams, consumers, buckets and objects, by default from ./data (-js)",
  },
  store_dir: { value: "dir", help: "the same as --data, as nats-server spells it (-sd)" },
  log: { value: "name=filter", help: "keep these subjects in a log (repeatable)", parse: parseLog },
  uplink: { value: "url", help: "leaf port of a NATS hub (repeatable)", parse: collect },
  forward: {
    value: "filter",
    help: "store these subjects and forward them (repeatable)",
    parse: collect,
  },
  prefix: { value: "subject", help: "what the hub has before this site's subjects" },
  mirror: { value: "stream", help: "keep a copy of the hub's stream (repeatable)", parse: collect },
  "mirror-bucket": {
    value: "name",
    help: "keep a copy of the hub's key-value bucket (repeatable)",
    parse: collect,
  },
  memory: { value: "size", help: "the most memory that the process may hold, such as 160MiB" },
  "log-level": {
    value: "level",
    help: "the least to write to standard error",
    choices: LOG_LEVELS,
  },
  "log-format": { value: "format", help: "the form of those lines", choices: LOG_FORMATS },
};

/** nats-server's, which would otherwise be read as two letters each. */
const LONG_SHORTS = new Map([["-js", "--jetstream"], ["-sd", "--store_dir"]]);

/** A flag as the help and the errors show it, such as `-p, --port <port>`. */
export function usageOf(name: string): string {
  const { short, value } = SERVE_FLAGS[name];
  return `${short ? `-${short}, ` : ""}--${name}${value ? ` <${value}>` : ""}`;
}

/**
 * Throws for a value that is wrong or missing. Gives undefined if there is anything but the flags
 * above, such as `--help`, which the program then answers as it does for every command.
 */
export function readServeFlags(args: string[]): ServeFlags | undefined {
  const options = Object.fromEntries(
    Object.entries(SERVE_FLAGS).map(([name, { short, value }]) =>
      [name, { type: value ? "string" : "boolean", ...short && { short } }] as const
    ),
  );
  const flags: Record<string, unknown> = {};
  // Strict parsing would refuse a value that starts with a dash, as a password may.
  for (
    const token of parseArgs({ args: spelledOut(args), options, tokens: true, strict: false })
      .tokens
  ) {
    if (token.kind === "option-terminator") continue;
    if (token.kind !== "option" || !isFlag(token.name, token.value)) return undefined;
    const key = token.name.replace(/-(\w)/, (_, letter) => letter.toUpperCase());
    flags[key] = valueOf(token.name, token.value, flags[key]);
  }
  return flags;
}

/** A flag's value is left as it is, whatever it looks like. */
function spelledOut(args: string[]): string[] {
  let isValue = false;
  return args.map((given) => {
    const arg = isValue
      ? given
      : given.replace(/^-\w\w(?==|$)/, (name) => LONG_SHORTS.get(name) ?? name);
    isValue = !isValue && Object.entries(SERVE_FLAGS)
      .some(([name, { short, value }]) => value && (arg === `--${name}` || arg === `-${short}`));
    return arg;
  });
}

function isFlag(name: string, text: string | undefined): boolean {
  return Object.hasOwn(SERVE_FLAGS, name) && (text === undefined || "value" in SERVE_FLAGS[name]);
}

/** Its errors are worded as commander words those of the other commands. */
function valueOf(name: string, text: string | undefined, earlier: unknown): unknown {
  const { value, choices, parse } = SERVE_FLAGS[name], option = `option '${usageOf(name)}'`;
  if (!value) return true;
  if (text === undefined) throw new Error(`${option} argument missing`);
  try {
    if (choices?.includes(text) === false) {
      throw new Error(`Allowed choices are ${choices.join(", ")}.`);
    }
    return parse ? parse(text, earlier as never) : text;
  } catch (error) {
    const shown = text.replaceAll("\n", " ");
    throw new Error(`${option} argument '${shown}' is invalid. ${describe(error)}`);
  }
}

function parsePort(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65535) return Number(text);
  throw new Error("Give a port from 0 to 65535.");
}

function parseLog(text: string, earlier: [string, string][] = []): [string, string][] {
  const [, name, filter] = /^([^=]+)=(.+)$/.exec(text) ?? [];
  if (name) return [...earlier, [name, filter]];
  throw new Error("Give a name and a filter, as in 'telemetry=sensor.>'.");
}

function collect(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}
