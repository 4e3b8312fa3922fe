// Starts a relay with the options in its argument, uses it, and prints the files of src/ that ran.
import { Session } from "node:inspector";
import { startRelay } from "../../mod.ts";

const { traces, ...options } = JSON.parse(Deno.args[0]);
await using relay = await startRelay({ port: 0, ...options });
await using client = await relay.connect();
client.publish("a", "1");
await client.flush();
if (traces) await client.request("$SKERRY.ADMIN.TRACE", '{"subject":"a/b"}');
for (const path of relay.monitorUrl ? ["/overview", "/metrics", "/trace?subject=a/b"] : []) {
  await (await fetch(relay.monitorUrl + path)).text();
}

const session = new Session(), files = [];
session.connect();
session.on("Debugger.scriptParsed", ({ params }) => files.push(params.url.split("/src/")[1]));
await new Promise((resolve) => session.post("Debugger.enable", resolve));
session.disconnect();
console.log(JSON.stringify(files.filter(Boolean)));
