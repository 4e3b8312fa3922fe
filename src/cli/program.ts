// All the commands, with their help and their complaints about a wrong command line.
import { Command } from "commander";
import { VERSION } from "../protocol/handshake.ts";
import { printable } from "../protocol/text.ts";
import { addBenchCommand } from "./bench.ts";
import { writeOut } from "./output.ts";
import { addPubCommand } from "./pub.ts";
import { addReplayCommand } from "./replay.ts";
import { addRequestCommand } from "./request.ts";
import { addServeCommand } from "./serve_command.ts";
import { addStatusCommand } from "./status.ts";
import { addSubCommand } from "./sub.ts";
import { addUnpackCommand } from "./unpack.ts";

export function createProgram(): Command {
  const program = new Command("skerry")
    .description("An edge messaging relay that speaks the NATS protocol")
    .version(VERSION, "-v, --version")
    .configureOutput({
      writeOut,
      outputError: (text, write) => write(`${printable(text.trim().replaceAll("\n", " "))}\n`),
      // Looking for colour support would need access to the environment.
      getOutHasColors: () => false,
      getErrHasColors: () => false,
    });
  addServeCommand(program);
  addPubCommand(program);
  addSubCommand(program);
  addRequestCommand(program);
  addReplayCommand(program);
  addUnpackCommand(program);
  addStatusCommand(program);
  addBenchCommand(program);
  return program;
}
