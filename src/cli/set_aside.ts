import type { Command } from "commander";
import { RelayError } from "../../mod.ts";
import {
  ASIDE_DROP_PREFIX,
  ASIDE_LIST,
  ASIDE_RETRY_PREFIX,
  type AsideSummary,
} from "../protocols/nats/wire/admin.ts";
import { type Admin, adminCommand, type AdminFlags, checkLogName, openAdmin } from "./admin.ts";
import { counted, note, writeLine } from "./output.ts";

interface AsideFlags extends AdminFlags {
  log?: string;
  all?: boolean;
  json?: boolean;
}

const ACTIONS = [
  [
    "retry",
    "Send them again, and delete those that the hub takes",
    ASIDE_RETRY_PREFIX,
    "Delivered",
  ],
  ["drop", "Delete them for good", ASIDE_DROP_PREFIX, "Dropped"],
] as const;

/** These would meet every other message too. */
const HOPELESS = ["closed", "connection_lost", "no_such_log", "permission_denied", "timeout"];

export function addSetAsideCommand(program: Command): void {
  const parent = program.command("set-aside")
    .description("List, retry or drop the messages that the hub has refused")
    .addHelpText("after", "\nExample:\n  skerry set-aside list --data ./data");
  adminCommand(parent, "list", ["skerry set-aside list --data ./data"])
    .description("Print each message's id, time, subject and size, and why it was refused")
    .option("--log <name>", "only those of this log")
    .option("--json", "print one JSON object for each message")
    .action(list);
  for (const [name, description, prefix, done] of ACTIONS) {
    adminCommand(parent, name, [
      `skerry set-aside ${name} telemetry/3fa2c41b09de77a1-1200`,
      `skerry set-aside ${name} --all --data ./data`,
    ])
      .description(description)
      .argument("[ids...]", "messages, as the list names them")
      .option("--all", "all that are set aside")
      .option("--log <name>", "with --all, only those of this log")
      .action((ids: string[], flags: AsideFlags) => actOn(ids, flags, prefix, done));
  }
}

async function* summaries(admin: Admin, log: string | undefined): AsyncGenerator<AsideSummary> {
  let after: string | undefined;
  while (true) {
    const messages = (await admin.ask(ASIDE_LIST, { log, after })).messages as AsideSummary[];
    if (!Array.isArray(messages)) throw new Error("The answer does not come from a relay");
    if (messages.length === 0) return;
    yield* messages;
    after = messages.at(-1)!.id;
  }
}

async function list(flags: AsideFlags): Promise<void> {
  await using admin = await openAdmin(flags);
  let isEmpty = true;
  for await (const summary of summaries(admin, flags.log)) {
    const { id, time, subject, bytes, reason } = summary;
    const about = time === undefined ? "" : ` ${time} ${subject} ${bytes} B`;
    writeLine(flags.json ? JSON.stringify(summary) : `${id}${about}: ${reason}`);
    isEmpty = false;
  }
  if (isEmpty) note("No message is set aside");
}

async function actOn(
  ids: string[],
  flags: AsideFlags,
  prefix: string,
  done: string,
): Promise<void> {
  if (ids.length > 0 ? flags.all || flags.log !== undefined : !flags.all) {
    throw new Error("Give either ids from the list, or --all. --log goes with --all");
  }
  const wrong = ids.find((id) => !/^[\w-]+\/\w+-\d+$/.test(id));
  if (wrong !== undefined) throw new Error(`"${wrong}" is not an id from "skerry set-aside list"`);
  await using admin = await openAdmin(flags);
  if (flags.all) ids = await Array.fromAsync(summaries(admin, flags.log), ({ id }) => id);
  let messages = 0, failures = 0;
  try {
    for (const whole of ids) {
      const [log, id] = whole.split("/");
      await admin.ask(prefix + checkLogName(log), { id }).then(({ count }) => {
        messages += Number(count);
      }, (error) => {
        if (!(error instanceof RelayError) || HOPELESS.includes(error.code)) throw error;
        note(`${whole}: ${error.message}`);
        failures++;
      });
    }
  } finally {
    writeLine(`${done} ${counted(messages, "message")}`);
  }
  if (failures > 0) throw new Error(`That failed for ${failures} of ${ids.length}`);
}
