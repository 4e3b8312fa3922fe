/**
 * The `skerry` command.
 *
 * @module
 */
import { Command } from "commander";
import { describe } from "../protocol/errors.ts";
import { VERSION } from "../protocol/handshake.ts";
import { printable } from "../protocol/text.ts";
import { writeOut } from "./output.ts";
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
// A relay runs for months on a small box, so it does not load the other commands.
if (Deno.args[0] !== "serve") (await import("./client_commands.ts")).addClientCommands(program);

try {
  await program.parseAsync(Deno.args, { from: "user" });
  Deno.exit();
} catch (error) {
  console.error("error: %s", printable(describe(error)));
  Deno.exit(1);
}
