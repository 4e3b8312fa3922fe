// What the commands that act as a client share.
import { type Command, InvalidArgumentError, Option } from "commander";
import * as v from "valibot";
import { LOG_START_FORMS, readLogStart } from "../client/log_start.ts";
import { count, duration, size } from "../relay/options/values.ts";

export interface ClientFlags {
  server: string;
  creds?: string;
  nkey?: string;
  tlsca?: string;
  tlscert?: string;
  tlskey?: string;
  tlsfirst?: boolean;
}

/** Adds a command that takes the `ClientFlags`, and whose help ends with `examples`. */
export function clientCommand(program: Command, name: string, examples: string[]): Command {
  const server = new Option("-s, --server <urls>", "server to use, or several with commas between")
    .env("NATS_URL").default("nats://127.0.0.1:4222");
  return program.command(name).addOption(server)
    .option("--creds <file>", "log in with this NATS .creds file")
    .option("--nkey <file>", "log in with the nkey seed in this file")
    .option("--tlsca <file>", "use TLS, and trust these authorities too")
    .option("--tlscert <file>", "client certificate to show")
    .option("--tlskey <file>", "private key of that certificate")
    .option("--tlsfirst", "start TLS before the server's INFO")
    .addHelpText("after", `\nExample:\n  ${examples.join("\n  ")}`);
}

/** A `--header` that may be repeated. Its value is a `HeaderValues`. */
export function headerOption(): Option {
  return new Option("-H, --header <name:value>", "header to send; may be repeated")
    .argParser((text, headers?: Record<string, string[]>) => {
      const [, name, value] = /^([^:]+):\s*(.*)$/s.exec(text) ?? [];
      if (!name) throw new InvalidArgumentError('Write it as "Name: value".');
      const earlier = headers && Object.hasOwn(headers, name) ? headers[name] : [];
      return { ...headers, [name]: [...earlier, value] };
    });
}

/** Reads a flag by the rules of the option of the same kind. */
function parserOf(schema: v.GenericSchema<number | string, number>): (text: string) => number {
  return (text) => {
    const result = v.safeParse(schema, text);
    if (result.success) return result.output;
    const { message } = result.issues[0];
    throw new InvalidArgumentError(`${message[0].toUpperCase()}${message.slice(1)}.`);
  };
}

/** An offset or a time. It stays text, since a number could be either until the log is asked. */
export function parseLogPlace(text: string): string {
  if (readLogStart(text)) return text;
  throw new InvalidArgumentError(`Give ${LOG_START_FORMS}.`);
}

export function parseCountUpTo(max: number): (text: string) => number {
  return parserOf(count(1, max));
}

export const parseCount: (text: string) => number = parseCountUpTo(2 ** 31 - 1);
export const parseDuration: (text: string) => number = parserOf(duration());
export const parseSize: (text: string) => number = parserOf(size(0, 64 << 20));
