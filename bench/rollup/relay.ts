// A relay for cpu.ts to load. Its first argument is its `rollups` option, as JSON.
import { parseArgs } from "node:util";
import { startRelay } from "../../mod.ts";

const { values, positionals: [rollups] } = parseArgs({
  args: Deno.args,
  allowPositionals: true,
  options: { addr: { type: "string" }, port: { type: "string" } },
});
await startRelay({
  hostname: values.addr,
  port: Number(values.port),
  rollups: rollups ? JSON.parse(rollups) : undefined,
});
