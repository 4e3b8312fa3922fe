// Runs the programs in docs/guides/jetstream.md as they are printed there, but for the port.
import { assert, assertEquals } from "../support/assert.ts";
import { ROOT, serve, spawn, tempDir } from "../support/processes.ts";

const MANUAL = await Deno.readTextFile(`${ROOT}docs/guides/jetstream.md`);
const BLOCKS = [...MANUAL.matchAll(/^```.*\n([^]*?)^```$/gm)].map(([, text]) => text);

const block = (mark) => BLOCKS.find((text) => text.includes(mark));

Deno.test("The guide's orders and prices outlast a SIGKILL, and are served once", async () => {
  await using dir = await tempDir();
  const flags = block("skerry serve").trim().split(" ").slice(2), cwd = dir.path;
  async function runAndKill(name) {
    await using relay = await serve(flags, { cwd });
    await Deno.writeTextFile(`${cwd}/${name}`, block(`// ${name}`));
    const options = ["-A", "--check", "--no-lock", "--config", `${ROOT}deno.json`];
    await using run = spawn(Deno.execPath(), ["run", ...options, name, relay.url], {
      cwd,
      signal: AbortSignal.timeout(90_000),
    });
    assert((await run.status).success, run.stdout + run.stderr);
    return run.stdout;
  }
  assertEquals(await runAndKill("till.ts"), "Order 1 is on disk\nOrder 2 is on disk\n");
  assertEquals(await runAndKill("kitchen.ts"), block("Table 4: tea"));
  assertEquals(await runAndKill("kitchen.ts"), "");
});
