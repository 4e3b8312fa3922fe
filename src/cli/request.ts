import type { Command } from "commander";
import type { HeaderValues } from "../core/message/headers.ts";
import { clientCommand, type ClientFlags, headerOption, parseDuration } from "./client_flags.ts";
import { jsonLine, readablePayload } from "./message_format.ts";
import { openClient } from "./open_client.ts";
import { writeOut } from "./output.ts";

interface RequestFlags extends ClientFlags {
  header?: HeaderValues;
  timeout?: number;
  json?: boolean;
}

export function addRequestCommand(program: Command): void {
  clientCommand(program, "request", ["skerry request --timeout 2s pump.status"])
    .description("Send a request and print the first answer")
    .argument("<subject>", "subject to ask on")
    .argument("[data]", "the payload (default: empty)")
    .addOption(headerOption())
    .option("--timeout <duration>", "how long to wait (default: 5s)", parseDuration)
    .option("--json", "print the answer as a JSON object, with its headers")
    .action(request);
}

async function request(
  subject: string,
  data: string | undefined,
  flags: RequestFlags,
): Promise<void> {
  await using client = await openClient(flags, { reconnect: false });
  const options = { headers: flags.header, timeoutMs: flags.timeout };
  const answer = await client.request(subject, data, options);
  if (flags.json) writeOut(jsonLine(answer));
  else if (Deno.stdout.isTerminal()) writeOut(`${readablePayload(answer.data)}\n`);
  else writeOut(answer.data);
}
