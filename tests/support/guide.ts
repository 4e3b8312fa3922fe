import { dirname } from "node:path";
import { assertEquals } from "./assert.ts";
import { CLI, freePort, ROOT, spawn, tempDir } from "./processes.ts";

/** Runs the `sh` blocks of a page in one shell, with free ports for `ports`. Gives what they print. */
export async function runGuide(page, ports, env = {}) {
  await using dir = await tempDir();
  const text = await Deno.readTextFile(`${ROOT}docs/${page}`);
  const free = Object.fromEntries(ports.map((port) => [port, freePort()]));
  const steps = [...text.matchAll(/^```sh\n([^]*?)^```/gm)].map(([, block]) => block).join("")
    .replace(/\b\d{4}\b/g, (port) => free[port] ?? port);
  const command = `#!/bin/sh\nexec '${Deno.execPath()}' run -A '${CLI}' "$@"\n`;
  await Deno.writeTextFile(`${dir.path}/skerry`, command, { mode: 0o755 });

  // However the script ends, the servers that it started end with it.
  const preamble = "set -e\ntrap 'kill -9 $(jobs -p) 2> /dev/null || true' EXIT\n";
  await using run = spawn("bash", ["-c", preamble + steps], {
    cwd: dir.path,
    env: { ...env, PATH: `${dir.path}:${dirname(Deno.execPath())}:${Deno.env.get("PATH")}` },
    signal: AbortSignal.timeout(120_000),
  });
  assertEquals((await run.status).code, 0, run.stdout + run.stderr);
  return run.stdout;
}
