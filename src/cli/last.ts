import type { Command } from "commander";
import { type Client, type LogRecord, RelayError } from "../../mod.ts";
import { LIST_SUBJECT } from "../protocols/nats/wire/log_page.ts";
import { clientCommand, type ClientFlags } from "./client_flags.ts";
import { recordLine } from "./message_format.ts";
import { connectorFor } from "./open_client.ts";
import { note, writeOut } from "./output.ts";

interface LastFlags extends ClientFlags {
  log?: string;
  json?: boolean;
}

export function addLastCommand(program: Command): void {
  clientCommand(program, "last", [
    "skerry last 'sensor.>'",
    "skerry last '>' --log telemetry --json",
  ])
    .description("Print the newest stored message of each subject")
    .argument("<filter>", "the subjects, such as 'sensor.>'")
    .option("--log <name>", "look in this log or stream only (default: all that store them)")
    .option("--json", "print one JSON object for each message")
    .action(last);
}

async function last(filter: string, flags: LastFlags): Promise<void> {
  const connect = await connectorFor(flags);
  await using client = await connect({ name: "skerry last" });
  const newest = new Map<string, [LogRecord, log: string]>();
  for (const log of flags.log ? [flags.log] : await logsWith(filter, client)) {
    for (const record of await client.log(log).last(filter)) {
      const [other] = newest.get(record.subject) ?? [];
      if (!other || other.time < record.time) newest.set(record.subject, [record, log]);
    }
  }
  for (const subject of [...newest.keys()].sort()) {
    const [record, log] = newest.get(subject)!;
    writeOut(recordLine(record, flags.json, log));
  }
  if (newest.size === 0) note("No message is stored on those subjects");
}

async function logsWith(filter: string, client: Client): Promise<string[]> {
  const answer = await client.request(LIST_SUBJECT, filter).catch((error) => {
    if (!(error instanceof RelayError && error.code === "no_responders")) throw error;
  });
  const logs = answer?.json<{ logs?: string[] }>().logs ?? [];
  if (logs.length > 0) return logs;
  throw new Error("No log or stream stores those subjects: start the relay with --log NAME=FILTER");
}
