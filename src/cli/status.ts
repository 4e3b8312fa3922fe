import { type Command, InvalidArgumentError } from "commander";
import { describe } from "../core/message/errors.ts";
import type { Overview } from "../relay/parts/monitor.ts";
import { parseDuration } from "./client_flags.ts";
import { writeOut } from "./output.ts";
import { statusText } from "./status_text.ts";

interface StatusFlags {
  token?: string;
  timeout: number;
  all?: boolean;
}

const DEFAULT_URL = "http://127.0.0.1:8222/";

export const TOKEN_VARIABLE = "SKERRY_MONITOR_TOKEN";

const EXAMPLES = `
It exits with 0 if the relay is healthy, 2 if it is not, and 1 if it cannot be asked.

Examples:
  skerry status
  skerry status --token s3cret http://10.0.0.17:8222`;

export function addStatusCommand(program: Command): void {
  program.command("status")
    .description("Show a relay's health, traffic, connections, logs and uplink")
    .argument("[url]", "the relay's monitor, or just its port", parseUrl, DEFAULT_URL)
    .option("--token <token>", `the monitor's token (env: ${TOKEN_VARIABLE})`)
    .option("--timeout <duration>", "how long to wait for the answer", parseDuration, 5000)
    .option("--all", "also list the drop counters that are at 0")
    .addHelpText("after", EXAMPLES)
    .action(status);
}

function parseUrl(text: string): string {
  const address = /^\d+$/.test(text) ? `127.0.0.1:${text}` : text;
  const url = URL.parse(address.includes("://") ? address : `http://${address}`);
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw new InvalidArgumentError(`Give the monitor's address, such as ${DEFAULT_URL}`);
  }
  return url.origin + url.pathname.replace(/\/?$/, "/");
}

async function status(url: string, flags: StatusFlags): Promise<void> {
  const overview = await fetchOverview(url, { token: tokenFromEnvironment(), ...flags });
  // Before the writing, which ends the process if its reader has gone.
  if (overview.level === "error") Deno.exitCode = 2;
  writeOut(statusText(overview, flags.all ?? false));
}

/** Only where that is allowed, so that the command needs no more than the network. */
export function tokenFromEnvironment(): string | undefined {
  const { state } = Deno.permissions.querySync({ name: "env", variable: TOKEN_VARIABLE });
  return state === "granted" ? Deno.env.get(TOKEN_VARIABLE) : undefined;
}

async function fetchOverview(url: string, { token, timeout }: StatusFlags): Promise<Overview> {
  const response = await fetch(`${url}overview`, {
    headers: token ? { authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(timeout),
  }).catch((error) => {
    if (error instanceof Deno.errors.NotCapable) throw error;
    // fetch repeats the address and names each of its layers before it comes to the cause.
    const cause = describe(error.cause ?? error).replace(/^.*client error \(\w+\): /, "");
    throw new Error(
      `No monitor answers at ${url}. Check that the relay was started with --http_port, and ` +
        `that this is that port (${cause})`,
    );
  });
  if (response.status === 401) {
    throw new Error("The monitor's token is wrong or missing. Give it with --token");
  }
  const body = await response.json().catch(() => undefined);
  if (response.ok && Array.isArray(body?.tables)) return body;
  if (typeof body?.error === "string") throw new Error(`The monitor says: ${body.error}`);
  throw new Error(`${url} is not a Skerry monitor (HTTP ${response.status}). Check the port`);
}
