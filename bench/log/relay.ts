// A relay with one log that is large enough never to drop.
import { parseArgs } from "node:util";
import { startRelay } from "../../mod.ts";

const text = { type: "string" } as const;
const { values } = parseArgs({ options: { addr: text, port: text, data: text, log: text } });
await startRelay({
  hostname: values.addr,
  port: Number(values.port),
  dataDir: values.data,
  logs: { bench: { subjects: [values.log!], maxBytes: "64GiB" } },
});
