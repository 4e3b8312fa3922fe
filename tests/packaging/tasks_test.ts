import { readdirSync } from "node:fs";
import { assert, assertEquals } from "../support/assert.ts";
import { ROOT, spawn } from "../support/processes.ts";

Deno.test("The tasks that CI calls run each test file once, except those that need JSR", async () => {
  const { tasks } = JSON.parse(await Deno.readTextFile(`${ROOT}deno.json`));
  const script = await Deno.readTextFile(`${ROOT}.ci/run`), files = [];
  for (const [, task] of script.matchAll(/^suite deno task (\S+)$/gm)) {
    const [, command] = /\$\(deno (.*)\)/.exec(tasks[task]);
    await using run = spawn(Deno.execPath(), command.split(" "), { cwd: ROOT });
    assertEquals((await run.status).code, 0, run.stderr);
    assert(run.stdout.trim(), `${task} has no files, so it would run them all`);
    files.push(...run.stdout.trim().split(" "));
  }
  // Every name that `deno test` would pick up by itself.
  const all = readdirSync(`${ROOT}tests`, { recursive: true }).map((path) => `tests/${path}`)
    .filter((path) => /[/._]test\.m?[jt]sx?$/.test(path) && !path.startsWith("tests/std/"));
  assertEquals(files.sort(), all.sort());
});
