import { assertEquals, assertStringIncludes } from "../../../support/assert.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { CLI, freePort, ROOT, spawn, tempDir } from "../../../support/processes.ts";

natsTest("The guide goes from nothing to a hub, a relay, an outage and its recovery", async () => {
  await using dir = await tempDir();
  const page = await Deno.readTextFile(`${ROOT}docs/forwarding.md`);
  const ports = { 4222: freePort(), 4333: freePort(), 7422: freePort() };
  const steps = [...page.matchAll(/^```sh\n([^]*?)^```/gm)].map(([, block]) => block).join("")
    .replace(/\b(4222|4333|7422)\b/g, (port) => ports[port]);
  const command = `#!/bin/sh\nexec '${Deno.execPath()}' run -A '${CLI}' "$@"\n`;
  await Deno.writeTextFile(`${dir.path}/skerry`, command, { mode: 0o755 });

  // However the script ends, the servers that it started end with it.
  const preamble = "set -e\ntrap 'kill -9 $(jobs -p) 2> /dev/null || true' EXIT\n";
  await using run = spawn("bash", ["-c", preamble + steps], {
    cwd: dir.path,
    env: { PATH: `${dir.path}:${Deno.env.get("PATH")}` },
    signal: AbortSignal.timeout(120_000),
  });
  assertEquals((await run.status).code, 0, run.stdout + run.stderr);
  assertStringIncludes(run.stdout, '"messages":101,');
  const { message } = JSON.parse(run.stdout.trim().split("\n").at(-1));
  assertEquals([message.subject, atob(message.data)], ["sensor.temp", "22.0"]);
  assertStringIncludes(atob(message.hdrs), "Skerry-Time: ");
});
