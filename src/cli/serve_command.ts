import { type Command, InvalidArgumentError, Option } from "commander";
import { describe } from "../core/message/errors.ts";
import { runServe } from "./serve.ts";
import { SERVE_FLAGS } from "./serve_flags.ts";

const EXAMPLES = `
Examples:
  skerry serve --port 4222 --auth s3cret
  skerry serve --config relay.jsonc --check
  skerry serve --data ./data --log 'telemetry=sensor.>'
  skerry serve --name shop-17 --data ./data --uplink nats-leaf://hub:7422 --forward 'sensor.>'`;

export function addServeCommand(program: Command): void {
  const command = program.command("serve").description("Run a relay")
    .addHelpText("after", EXAMPLES).action(runServe);
  for (const [name, { short, value, help, choices, parse }] of Object.entries(SERVE_FLAGS)) {
    const option = new Option(
      `${short ? `-${short}, ` : ""}--${name}${value ? ` <${value}>` : ""}`,
      help,
    );
    if (choices) option.choices(choices);
    if (parse) {
      option.argParser((text, earlier) => {
        try {
          return parse(text, earlier as never);
        } catch (error) {
          throw new InvalidArgumentError(describe(error));
        }
      });
    }
    command.addOption(option);
  }
}
