/**
 * The `skerry` command.
 *
 * @module
 */
import { describe } from "../core/message/errors.ts";
import { printable } from "../core/message/text.ts";
import { runServe } from "./serve.ts";
import { readServeFlags } from "./serve_flags.ts";

try {
  // A relay runs for months on a small box, and commander alone would keep 5 MiB all that time.
  const flags = Deno.args[0] === "serve" && readServeFlags(Deno.args.slice(1));
  if (flags) await runServe(flags);
  else await (await import("./program.ts")).createProgram().parseAsync(Deno.args, { from: "user" });
  Deno.exit();
} catch (error) {
  console.error("error: %s", printable(describe(error)));
  Deno.exit(1);
}
