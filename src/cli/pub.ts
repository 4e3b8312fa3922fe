import type { Command } from "commander";
import type { HeaderValues } from "../core/message/headers.ts";
import { clientCommand, type ClientFlags, headerOption } from "./client_flags.ts";
import { linesOf } from "./lines.ts";
import { openClient } from "./open_client.ts";
import { note } from "./output.ts";

interface PubFlags extends ClientFlags {
  header?: HeaderValues;
  reply?: string;
}

export function addPubCommand(program: Command): void {
  clientCommand(program, "pub", [
    "skerry pub sensor.a 21.5",
    "tail -f app.log | skerry pub logs.app",
  ])
    .description("Publish a message, or one for each line of standard input")
    .argument("<subject>", "subject to publish on")
    .argument("[data]", "the payload (default: lines from standard input)")
    .addOption(headerOption())
    .option("--reply <subject>", "subject for answers")
    .action(pub);
}

async function pub(subject: string, data: string | undefined, flags: PubFlags): Promise<void> {
  const options = { headers: flags.header, reply: flags.reply };
  await using client = await openClient(flags);
  if (data !== undefined) client.publish(subject, data, options);
  else {
    if (Deno.stdin.isTerminal()) note("Each line is a message. End with Ctrl-D.");
    for await (const line of linesOf(Deno.stdin.readable, client.maxPayload)) {
      client.publish(subject, line, options);
      await client.ready;
    }
  }
  // A refusal comes before the answer to this, and so before the exit status is settled.
  await client.flush();
}
