// A relay in a process of its own: `relay.ts OPTIONS_AS_JSON --addr HOST --port PORT`.
import { startRelay } from "../../mod.ts";

const [options, , hostname, , port] = Deno.args;
await startRelay({ ...JSON.parse(options), hostname, port: Number(port) });
