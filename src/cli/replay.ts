import type { Command } from "commander";
import { clientCommand, type ClientFlags, parseCount, parseLogPlace } from "./client_flags.ts";
import { recordLine } from "./message_format.ts";
import { connectorFor } from "./open_client.ts";
import { note, writeOut } from "./output.ts";

interface ReplayFlags extends ClientFlags {
  from?: string;
  follow?: boolean;
  count?: number;
  json?: boolean;
}

export function addReplayCommand(program: Command): void {
  clientCommand(program, "replay", [
    "skerry replay telemetry --from 1200 --follow",
    "skerry replay telemetry --from 2026-03-01T08:00:00Z --json",
  ])
    .description("Print the messages of a log, with their offsets")
    .argument("<log>", "name of the log")
    .option("--from <start>", 'an offset, a time, or "end" (default: the oldest)', parseLogPlace)
    .option("-f, --follow", "wait for new messages at the end")
    .option("--count <n>", "stop after this many messages", parseCount)
    .option("--json", "print one JSON object for each message")
    .action(replay);
}

async function replay(log: string, flags: ReplayFlags): Promise<void> {
  const { from, follow, count = Infinity, json } = flags;
  const connect = await connectorFor(flags);
  await using client = await connect({ name: "skerry replay" });
  let printed = 0, failures = 0;
  const onError = (error: Error): void => {
    failures++;
    note(`warning: ${error.message.replace(/\. Go on from .*$/, "")}`);
  };
  for await (const record of client.log(log).replay({ from, follow, onError })) {
    writeOut(recordLine(record, json));
    if (++printed === count) break;
  }
  if (failures > 0) throw new Error("Some messages could not be read; the rest are printed");
}
