import type { Command } from "commander";
import { purgeRequest, readPurgeResult } from "../client/log_purge.ts";
import { PURGE_PREFIX } from "../protocols/nats/wire/admin.ts";
import { adminCommand, type AdminFlags, checkLogName, openAdmin } from "./admin.ts";
import { parseLogPlace } from "./client_flags.ts";
import { counted, writeLine } from "./output.ts";

interface PurgeFlags extends AdminFlags {
  before?: string;
  subject?: string;
  force?: boolean;
}

export function addPurgeCommand(program: Command): void {
  adminCommand(program, "purge", [
    "skerry purge telemetry --before 2026-03-01 --data ./data",
    "skerry purge telemetry --subject 'sensor.test.>' --force",
  ])
    .description("Remove some or all messages of a log, on a running relay")
    .argument("<log>", "name of the log")
    .option("--before <end>", "an offset or a time, from which on messages stay", parseLogPlace)
    .option("--subject <filter>", "remove only the messages on these subjects")
    .option("--force", "also give up what the hub has not confirmed")
    .action(purge);
}

async function purge(log: string, flags: PurgeFlags): Promise<void> {
  const { before, subject, force } = flags, target = PURGE_PREFIX + checkLogName(log);
  await using admin = await openAdmin(flags);
  const answer = await admin.ask(target, purgeRequest({ before, subject, force })).catch(
    (error) => {
      error.message = error.message.replace("Use force", "Use --force");
      throw error;
    },
  );
  const { purged, unconfirmed } = readPurgeResult(answer);
  const lost = unconfirmed > 0 ? `, of which the hub had not confirmed ${unconfirmed}` : "";
  writeLine(`Purged ${counted(purged, "message")}${lost}`);
}
