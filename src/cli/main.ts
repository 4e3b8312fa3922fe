/**
 * The `skerry` command.
 *
 * @module
 */
import { Command } from "commander";
import { describe } from "../protocol/errors.ts";
import { VERSION } from "../protocol/handshake.ts";
import { printable } from "../protocol/text.ts";
import { addBenchCommand } from "./bench.ts";
import { writeOut } from "./output.ts";
import { addPubCommand } from "./pub.ts";
import { addReplayCommand } from "./replay.ts";
import { addRequestCommand } from "./request.ts";
import { addStatusCommand } from "./status.ts";
import { addSubCommand } from "./sub.ts";
import { addUnpackCommand } from "./unpack.ts";
import { addServeCommand } from "./serve.ts";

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

try {
  await program.parseAsync(Deno.args, { from: "user" });
  Deno.exit();
} catch (error) {
  console.error("error: %s", printable(describe(error)));
  Deno.exit(1);
}
