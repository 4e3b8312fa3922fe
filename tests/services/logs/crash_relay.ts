// The relay that the crash rounds kill. Its argument is its options, as JSON.
import { startRelay } from "../../../mod.ts";

const relay = await startRelay(JSON.parse(Deno.args[0]));
console.error(`ready ${relay.url} `);
