import { assertEquals } from "../support/assert.ts";
import { spawn } from "../support/processes.ts";
import { startAndStop } from "./start_and_stop.ts";

Deno.test("An embedded relay starts and stops 200 times and leaks no socket or timer", async () => {
  // The leak sanitizers check what is left.
  assertEquals(await startAndStop(200), 400);
});

Deno.test("After 200 relays have stopped, they can be collected and the process exits", async () => {
  const script = import.meta.resolve("./start_and_stop.ts");
  await using run = spawn(
    Deno.execPath(),
    ["run", "--allow-net", "--v8-flags=--expose-gc", script],
    {
      signal: AbortSignal.timeout(60_000),
    },
  );
  assertEquals((await run.status).code, 0, run.stderr);
  assertEquals(JSON.parse(run.stdout), { answers: 400, retained: 0 });
});
