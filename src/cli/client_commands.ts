import type { Command } from "commander";
import { addBenchCommand } from "./bench.ts";
import { addPubCommand } from "./pub.ts";
import { addReplayCommand } from "./replay.ts";
import { addRequestCommand } from "./request.ts";
import { addStatusCommand } from "./status.ts";
import { addSubCommand } from "./sub.ts";
import { addUnpackCommand } from "./unpack.ts";

/** The commands that talk to a server. */
export function addClientCommands(program: Command): void {
  addPubCommand(program);
  addSubCommand(program);
  addRequestCommand(program);
  addReplayCommand(program);
  addUnpackCommand(program);
  addStatusCommand(program);
  addBenchCommand(program);
}
