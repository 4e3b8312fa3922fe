import { assertEquals, assertMatch, assertNotMatch } from "../../support/assert.ts";
import { CLI, freePort, skerry, tempDir } from "../../support/processes.ts";
import { RawClient } from "../../support/raw_client.ts";
import { monitored } from "./harness.ts";

async function status(args, env) {
  await using run = skerry(["status", ...args], { env });
  return { code: (await run.status).code, stdout: run.stdout, stderr: run.stderr };
}

Deno.test("skerry status shows a healthy relay, and a client cannot steer the terminal", async () => {
  await using relay = await monitored({ name: "shop" });
  const name = "till\x1b[2J\nUnhealthy";
  using _client = await RawClient.connect(relay.port, "SUB a.\x1b[31m 1\r\n", { name });
  const { code, stdout } = await status([new URL(relay.monitorUrl).port, "--all"]);
  assertEquals(code, 0);
  assertMatch(stdout, /^shop: Healthy\n/);
  assertMatch(
    stdout,
    /#1 till\\u001b\[2J\\nUnhealthy +NATS +127\.0\.0\.1 tcp +a\.\\u001b\[31m +0 B/,
  );
  assertMatch(stdout, /Logins refused +0/);
  assertNotMatch(stdout.replaceAll("\n", ""), /\p{Cc}/u);
});

Deno.test("skerry status exits with 2 in an outage, and shows the backlog", async () => {
  await using dir = await tempDir();
  await using relay = await monitored({
    name: "shop",
    dataDir: dir.path,
    logs: { sales: { subjects: ["sale"], forward: true } },
    uplink: { urls: [`nats-leaf://127.0.0.1:${freePort()}`] },
  });
  await using client = await relay.connect();
  for (let i = 0; i < 3; i++) await client.append("sale", "1");
  const { code, stdout } = await status([relay.monitorUrl]);
  assertEquals(code, 2);
  assertMatch(stdout, /^shop: Unhealthy\n.*\n✕ The uplink has been down/);
  assertMatch(stdout, /^! sales +offline +3 /m);
});

Deno.test("skerry status says what to do when it cannot ask", async () => {
  await using relay = await monitored({ monitor: { token: "s3cret" } });
  const cases = [[relay.monitorUrl, /--token/], [freePort(), /--http_port/], [
    relay.url,
    /such as/,
  ]];
  for (const [target, remedy] of cases) {
    const { code, stderr } = await status([String(target)]);
    assertEquals(code, 1);
    assertMatch(stderr, remedy);
  }
  assertEquals((await status([relay.monitorUrl], { SKERRY_MONITOR_TOKEN: "s3cret" })).code, 0);
});

Deno.test("skerry status exits with 2 in an outage, even if its reader has gone", async () => {
  await using relay = await monitored({
    uplink: { urls: [`nats-leaf://127.0.0.1:${freePort()}`] },
  });
  const child = new Deno.Command(Deno.execPath(), {
    args: ["run", "-A", CLI, "status", relay.monitorUrl],
    stdout: "piped",
    signal: AbortSignal.timeout(30_000),
  }).spawn();
  await child.stdout.cancel();
  assertEquals((await child.status).code, 2);
});
