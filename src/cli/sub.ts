import type { Command } from "commander";
import type { Message } from "../../mod.ts";
import { clientCommand, type ClientFlags, parseCount } from "./client_flags.ts";
import { jsonLine, readableLine } from "./message_format.ts";
import { openClient } from "./open_client.ts";
import { note, writeOut } from "./output.ts";

interface SubFlags extends ClientFlags {
  queue?: string;
  count?: number;
  json?: boolean;
}

export function addSubCommand(program: Command): void {
  clientCommand(program, "sub", [
    "skerry sub 'sensor.>'",
    "skerry sub --json 'sensor.*' | jq .data",
  ])
    .description("Print the messages on a subject, one to a line")
    .argument("<subject>", "subject to listen to, which may have wildcards")
    .option("--queue <name>", "join a queue group")
    .option("--count <n>", "stop after this many messages", parseCount)
    .option("--json", "print each message as a JSON object")
    .action(sub);
}

async function sub(subject: string, flags: SubFlags): Promise<void> {
  const format = flags.json ? jsonLine : readableLine;
  const ended = Promise.withResolvers<Error | void>();
  let gathered = "";
  function print(): void {
    try {
      writeOut(gathered);
    } catch (error) {
      ended.resolve(error as Error);
    }
    gathered = "";
  }
  // The messages of one read leave in one write.
  function gather(message: Message): void {
    if (gathered === "") queueMicrotask(print);
    gathered += format(message);
  }

  await using client = await openClient(flags);
  const subscription = client.subscribe(subject, gather, { queue: flags.queue, max: flags.count });
  await client.flush();
  // The server has refused the subscription, and the user has been told why.
  if (Deno.exitCode !== 0) return;
  note(`Subscribed to ${subject}`);
  subscription.closed.then(async () => {
    ended.resolve(client.status === "closed" ? await client.closed : undefined);
  });
  const failure = await ended.promise;
  if (failure) throw failure;
}
