import { Argument, Command } from "commander";
import { wholeNumber } from "../support/flags.ts";
import { fuzz, TARGETS } from "./fuzz.ts";

const command = new Command("deno task fuzz")
  .description("Feeds mutated input to Skerry's parsers, and checks each result")
  .addArgument(new Argument("[parsers...]", "by default, all").choices(Object.keys(TARGETS)))
  .option("--inputs <count>", "for each parser", wholeNumber, 1_000_000)
  .option("--seed <number>", "decides the inputs", wholeNumber, Date.now() % 1e9)
  .option("--from <number>", "the first input", wholeNumber, 0)
  .parse();
const options = command.opts();

console.log(`${options.inputs} inputs for each parser, with seed ${options.seed}`);
for (const name of command.args.length > 0 ? command.args : Object.keys(TARGETS)) {
  const start = performance.now(), result = await fuzz(name, options);
  console.log(name, JSON.stringify(result), `${Math.round((performance.now() - start) / 1000)} s`);
}
