// Runs the programs in docs/guides/summarise.md as they are printed there, but for the ports.
import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { startRelay } from "../../mod.ts";
import { assert, assertEquals } from "../support/assert.ts";
import { natsTest } from "../support/nats_server.ts";
import { ROOT, spawn, started, tempDir } from "../support/processes.ts";

const MANUAL = await Deno.readTextFile(`${ROOT}docs/guides/summarise.md`);
const BLOCKS = [...MANUAL.matchAll(/^```.*\n([^]*?)^```$/gm)].map(([, text]) => text);

const block = (mark) => BLOCKS.find((text) => text.includes(mark));

async function runProgram(cwd, mark, ...args) {
  await Deno.writeTextFile(`${cwd}/program.ts`, block(mark));
  const flags = ["-A", "--check", "--no-lock", "--config", `${ROOT}deno.json`];
  await using run = spawn(Deno.execPath(), ["run", ...flags, "program.ts", ...args], {
    cwd,
    signal: AbortSignal.timeout(90_000),
  });
  assert((await run.status).success, run.stdout + run.stderr);
  return run.stdout;
}

natsTest("The guide keeps the readings on site and forwards only their summaries", async () => {
  await using dir = await tempDir();
  const config = block("# hub.conf").replaceAll(/127\.0\.0\.1:\d+/g, "127.0.0.1:-1");
  await Deno.writeTextFile(`${dir.path}/hub.conf`, config);
  await using hub = spawn("nats-server", ["-a", "127.0.0.1", "-c", "hub.conf"], { cwd: dir.path });
  await started(hub, /Server is ready/);
  const address = (kind) => RegExp(`${kind} connections on (127.0.0.1:\\d+)`).exec(hub.stderr)[1];

  await runProgram(dir.path, "// stream.ts", `nats://${address("client")}`);
  const client = await connect({ servers: address("client") });
  await using _closing = { [Symbol.asyncDispose]: () => client.close() };
  const raw = client.subscribe("sensor.>");
  await client.flush();
  const output = await runProgram(dir.path, "// site.ts", `nats-leaf://${address("leafnode")}`);

  const { streams } = await jetstreamManager(client);
  assertEquals((await streams.info("SUMMARIES")).state.messages, 4 * 40);
  const stored = await streams.getMessage("SUMMARIES", { last_by_subj: "rollup.6h.sensor.1.temp" });
  const { start, count, partial } = stored.json();
  assertEquals([start, count, partial], ["2025-01-01T00:00:00.000Z", 6 * 720, undefined]);
  assertEquals(raw.getReceived(), 0);
  assert(Number(/Saved: (\d+)%/.exec(output)[1]) >= 50, output);

  const logs = { raw: { subjects: ["sensor.>"] } };
  await using site = await startRelay({ port: 0, dataDir: `${dir.path}/site-data`, logs });
  assertEquals(site.stats().logs.raw.messages, Number(/(\d+) readings/.exec(output)[1]));
});
