// What leaving batches closed saves, beside expanding and recompressing them.
// deno run -A bench/log_passthrough.ts [--batches 1000] [--rounds 3]
import { parseArgs } from "node:util";
import { type Client, connect, type LogRecord } from "../mod.ts";
import { Packer } from "../src/core/message/batch/packer.ts";
import { toWire } from "../src/core/message/text.ts";
import { tempDir } from "../tests/support/processes.ts";
import { checkStored, readings, startLogRelay } from "./log/support.ts";
import { positive, printComparison, printRow } from "./support/report.ts";

const { values } = parseArgs({
  options: {
    batches: { type: "string", default: "1000" },
    rounds: { type: "string", default: "3" },
  },
});
const batches = Math.ceil(positive("batches", values.batches));
const rounds = positive("rounds", values.rounds);
const SIZE = 1000, messages = batches * SIZE;

/** With a `stray` subject that the log does not store, the relay must open and repack it. */
function envelope(stray: boolean): Uint8Array {
  const packer = new Packer();
  readings(SIZE).forEach((payload, i) => packer.add(toWire(`load.${i % 10}`), payload));
  if (stray) packer.add(toWire("stray"), "");
  return packer.pack("zstd");
}

/** Messages a second, from the start of `send` until the log has synced them all. */
async function rateInto(send: (client: Client) => Promise<void>): Promise<number> {
  await using dir = await tempDir();
  await using relay = await startLogRelay(dir.path);
  await using client = await connect(relay.url);
  const start = performance.now();
  await send(client);
  await client.append("load.end", "", { timeoutMs: 60_000 });
  const elapsedMs = performance.now() - start;
  await checkStored(client, messages + 1);
  return 1000 * messages / elapsedMs;
}

async function store(client: Client, bytes: Uint8Array): Promise<void> {
  for (let i = 0; i < batches; i++) {
    await client.ready;
    client.publish("$SKERRY.BATCH", bytes);
  }
}

async function mirrorClosed(source: Client, target: Client): Promise<void> {
  for await (const batch of source.log("bench").batches()) await target.publishBatch(batch);
}

async function mirrorOpened(source: Client, target: Client): Promise<void> {
  const held: LogRecord[] = [];
  for await (const record of source.log("bench").replay()) {
    if (held.push(record) < SIZE) continue;
    await target.withBatch((batch) => {
      for (const { subject, data } of held.splice(0)) batch.publish(subject, data);
    }, { compression: "zstd" });
  }
}

await using dir = await tempDir();
await using relay = await startLogRelay(dir.path);
await using source = await connect(relay.url);
const whole = envelope(false), mixed = envelope(true);
await Promise.all(Array.from({ length: batches }, async () => {
  await source.ready;
  await source.append("$SKERRY.BATCH", whole, { timeoutMs: 60_000 });
}));

const stored: [number, number][] = [], mirrored: [number, number][] = [];
for (let round = 0; round < rounds; round++) {
  stored.push([
    await rateInto((client) => store(client, whole)),
    await rateInto((client) => store(client, mixed)),
  ]);
  mirrored.push([
    await rateInto((target) => mirrorClosed(source, target)),
    await rateInto((target) => mirrorOpened(source, target)),
  ]);
}
printRow("messages a second", "pass-through", "recompressed", "ratio");
printComparison("into the log", stored, {});
printComparison("from one log to another", mirrored, {});
