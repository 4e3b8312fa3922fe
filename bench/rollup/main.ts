// Measures rollups: `deno run -A bench/rollup/main.ts [cost] [series] [cpu] [--scale 1]`.
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { positive } from "../support/report.ts";

const PARTS = ["cost", "series", "cpu"];

const { values, positionals } = parseArgs({
  args: Deno.args,
  allowPositionals: true,
  options: { scale: { type: "string", default: "1" } },
});
const scale = positive("scale", values.scale);
if (positionals.some((part) => !PARTS.includes(part))) {
  console.error(`error: the parts are ${PARTS.join(", ")}`);
  Deno.exit(2);
}

// Each in a process of its own, so that none inherits a heap or compiled code.
for (const part of positionals.length > 0 ? positionals : PARTS) {
  const script = fileURLToPath(import.meta.resolve(`./${part}.ts`));
  const args = ["run", "-A", "--v8-flags=--expose-gc", script, `${scale}`];
  const { success } = await new Deno.Command(Deno.execPath(), { args }).spawn().status;
  if (!success) Deno.exit(1);
  console.log();
}
