import { type Command, Option } from "commander";
import { printable } from "../core/message/text.ts";
import { TRACE_SUBJECT } from "../relay/trace/gateway.ts";
import { traceTable } from "../relay/trace/report.ts";
import type { Trace } from "../relay/trace/types.ts";
import { adminCommand, type AdminFlags, openAdmin } from "./admin.ts";
import { writeOut } from "./output.ts";
import { tableLines } from "./status_text.ts";

interface TraceFlags extends AdminFlags {
  user?: string;
  as?: string;
  json?: boolean;
}

export function addTraceCommand(program: Command): void {
  const reading = new Option("--as <kind>", "how to read it (default: a topic if it has a /)");
  adminCommand(program, "trace", [
    "skerry trace sensor.temp --data ./data",
    "skerry trace 'tele/Living Room/SENSOR' --user plug-3",
  ])
    .description("Show where a message would go, and what stops it. It publishes none")
    .argument("<subject>", "a subject, or an MQTT topic")
    .option("--user <name>", 'as if this user published it, or "anonymous" for one with no login')
    .addOption(reading.choices(["subject", "topic"]))
    .option("--json", "print the answer as JSON")
    .action(trace);
}

async function trace(subject: string, flags: TraceFlags): Promise<void> {
  await using admin = await openAdmin(flags, "This server is not a relay, or is an older release");
  const answer = await admin.ask(TRACE_SUBJECT, { subject, as: flags.as, user: flags.user });
  const lines = flags.json
    ? [JSON.stringify(answer)]
    : tableLines(traceTable(answer as unknown as Trace));
  writeOut(`${lines.map(printable).join("\n")}\n`);
}
