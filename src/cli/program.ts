// All the commands, with their help and their complaints about a wrong command line.
import { Command } from "commander";
import { printable } from "../core/message/text.ts";
import { VERSION } from "../protocols/nats/wire/handshake.ts";
import { addBackupCommands } from "./backup.ts";
import { addBenchCommand } from "./bench.ts";
import { addFleetCommand } from "./fleet.ts";
import { addLastCommand } from "./last.ts";
import { writeOut } from "./output.ts";
import { addPubCommand } from "./pub.ts";
import { addPurgeCommand } from "./purge.ts";
import { addReplayCommand } from "./replay.ts";
import { addRequestCommand } from "./request.ts";
import { addServeCommand } from "./serve_command.ts";
import { addSetAsideCommand } from "./set_aside.ts";
import { addStatusCommand } from "./status.ts";
import { addSubCommand } from "./sub.ts";
import { addTraceCommand } from "./trace.ts";
import { addUnpackCommand } from "./unpack.ts";

const QUOTE_FILTER = "a filter in quotes, as in 'sensor.>'";

/** The usual cause of one argument too many. A shell takes a bare > and the word after it. */
const REMEDY_FOR_EXCESS: Record<string, string> = {
  serve: `Give a file with --config, and put ${QUOTE_FILTER}`,
  sub: `Give one subject, and put ${QUOTE_FILTER}`,
  last: `Give one filter, and put ${QUOTE_FILTER}`,
  purge: `Give one log, and after --subject put ${QUOTE_FILTER}`,
  trace: "Give one subject, and put a topic that has blanks in quotes",
  pub: "Put a payload that has blanks in quotes",
  request: "Put a payload that has blanks in quotes",
};

/** One of commander's errors as one line, with a remedy where we know of one. */
function complaint(text: string): string {
  const line = printable(text.trim().replaceAll("\n", " "));
  const [, command] = /^error: too many arguments for '(\w+)'/.exec(line) ?? [];
  const remedy = REMEDY_FOR_EXCESS[command];
  return remedy ? `${line} ${remedy}\n` : `${line}\n`;
}

export function createProgram(): Command {
  const program = new Command("skerry")
    .description("An edge messaging relay that speaks the NATS protocol")
    .version(VERSION, "-v, --version")
    .configureOutput({
      writeOut,
      outputError: (text, write) => write(complaint(text)),
      // Looking for colour support would need access to the environment.
      getOutHasColors: () => false,
      getErrHasColors: () => false,
    });
  addServeCommand(program);
  addPubCommand(program);
  addSubCommand(program);
  addRequestCommand(program);
  addReplayCommand(program);
  addLastCommand(program);
  addTraceCommand(program);
  addPurgeCommand(program);
  addSetAsideCommand(program);
  addBackupCommands(program);
  addUnpackCommand(program);
  addFleetCommand(program);
  addStatusCommand(program);
  addBenchCommand(program);
  return program;
}
