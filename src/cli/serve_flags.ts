// The flags of `skerry serve`, as a table that needs no command-line library.
import { parseArgs } from "node:util";
import { LOG_FORMATS, LOG_LEVELS } from "../relay/options/logging.ts";

export interface ServeFlags {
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
  name: { short: "n", value: "name", help: "name of this relay" },
  auth: { value: "token", help: "token that clients must give" },
  user: { value: "user", help: "user name that clients must give" },
  pass: { value: "password", help: "password of that user" },
  data: { value: "dir", help: "folder for logs and other state" },
  log: { value: "name=filter", help: "keep these subjects in a log (repeatable)", parse: parseLog },
  uplink: { value: "url", help: "leaf port of a NATS hub (repeatable)", parse: collect },
  forward: {
    value: "filter",
    help: "store these subjects and forward them (repeatable)",
    parse: collect,
  },
  "log-level": {
    value: "level",
    help: "the least to write to standard error",
    choices: LOG_LEVELS,
  },
  "log-format": { value: "format", help: "the form of those lines", choices: LOG_FORMATS },
};

/** Gives undefined for a mistake or `--help`, which commander then explains from the same table. */
export function readServeFlags(args: string[]): ServeFlags | undefined {
  const options = Object.fromEntries(
    Object.entries(SERVE_FLAGS).map(([name, { short, value }]) =>
      [name, { type: value ? "string" : "boolean", ...short && { short } }] as const
    ),
  );
  const flags: Record<string, unknown> = {};
  try {
    for (const token of parseArgs({ args, options, tokens: true }).tokens) {
      if (token.kind !== "option") continue;
      const { choices, parse } = SERVE_FLAGS[token.name], text = token.value;
      const key = token.name.replace(/-(\w)/, (_, letter) => letter.toUpperCase());
      if (choices && !choices.includes(text!)) return undefined;
      flags[key] = parse ? parse(text!, flags[key] as never) : text ?? true;
    }
  } catch {
    return undefined;
  }
  return flags;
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
