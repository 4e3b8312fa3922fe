import { type Command, Option } from "commander";
import { SERVE_FLAGS, usageOf } from "./serve_flags.ts";

const EXAMPLES = `
Examples:
  skerry serve --port 4222 --auth s3cret
  skerry serve --config relay.jsonc --check
  skerry serve --jetstream --data ./data
  skerry serve --data ./data --log 'telemetry=sensor.>'
  skerry serve --name shop-17 --data ./data --uplink nats-leaf://hub:7422 --forward 'sensor.>'`;

/** Only for help and complaints: a line that `readServeFlags` accepts never comes here. */
export function addServeCommand(program: Command): void {
  const command = program.command("serve").description("Run a relay").addHelpText(
    "after",
    EXAMPLES,
  );
  for (const [name, { help, choices }] of Object.entries(SERVE_FLAGS)) {
    const option = new Option(usageOf(name), help);
    command.addOption(choices ? option.choices(choices) : option);
  }
  command.action(() => command.help({ error: true }));
}
