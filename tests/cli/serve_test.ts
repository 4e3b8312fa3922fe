import { assertEquals, assertMatch, assertNotMatch } from "../support/assert.ts";
import { CLI, ROOT, serve, skerry, spawn, started } from "../support/processes.ts";
import { err, msg, pub, RawClient } from "../support/raw_client.ts";
import { expectFlow, sendFlow, times } from "../support/test_relay.ts";
import { until } from "../support/wait.ts";

const LISTENING = /Listening url="nats:\/\/127\.0\.0\.1:(\d+)"/;
const ANY_PORT = ["--addr", "127.0.0.1", "--port", "0"];
const POSIX = { ignore: Deno.build.os === "windows" };

async function assertRelays(port, options = {}) {
  using client = await RawClient.connect(port, "SUB a 1\r\n", options);
  assertEquals(await client.exchange(pub("a", "hi")), [msg("a", 1, "hi")]);
}

async function assertFailsInOneLine(args, pattern) {
  await using run = skerry(["serve", ...args]);
  await until(() => run.exited, `serve ${args.join(" ")} to fail`);
  assertEquals([(await run.status).code, run.stdout], [1, ""]);
  assertMatch(run.stderr, /^error: \P{Cc}+\n$/u);
  assertMatch(run.stderr, pattern);
}

Deno.test("deno run server starts a relay with the task's own permissions", POSIX, async () => {
  const run = spawn(Deno.execPath(), ["run", "server", ...ANY_PORT], { cwd: ROOT });
  try {
    await assertRelays(Number((await run.logged(LISTENING))[1]));
  } finally {
    // The task runner passes this on to the relay. SIGKILL would leave the relay behind.
    await run.stop("SIGTERM");
  }
  assertEquals((await run.status).code, 0);
});

for (const signal of ["SIGINT", "SIGTERM"]) {
  Deno.test(`${signal} sends what is pending and exits with 0`, POSIX, async () => {
    await using relay = await serve();
    using reader = await RawClient.connect(relay.port, "SUB flow 1\r\n");
    using publisher = await RawClient.connect(relay.port);
    // More than the system's socket buffers take, so that some waits in the relay.
    await sendFlow(publisher, "flow", 80, 100_000);
    const status = relay.stop(signal);
    assertEquals(await publisher.rest(), []);
    await expectFlow(reader, "flow", 80, 100_000);
    assertEquals([await reader.rest(), (await status).code], [[], 0]);
  });
}

Deno.test("The short flags and the auth flags reach the relay", async () => {
  await using relay = await serve(["-a", "127.0.0.1", "-p", "0", "-n", "till", "--auth", "s3cret"]);
  await assertRelays(relay.port, { auth_token: "s3cret" });
  using stranger = await RawClient.open(relay.port);
  assertEquals(stranger.info.server_name, "till");
  assertEquals(await stranger.exchange(), [err("Authorization Violation")]);
  assertNotMatch(relay.stderr, /s3cret/);
});

Deno.test("A port in use gives one clear line", async () => {
  using taken = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const { port } = taken.addr;
  await assertFailsInOneLine(["--port", `${port}`], new RegExp(`127.0.0.1:${port}.*in use`));
});

Deno.test("A bad flag gives one clear line", async () => {
  const cases = [
    [["--prot", "1"], /--prot.*--port/],
    [["--port", "65536"], /0 to 65535/],
    [["--port", "1\n\x1b[2J"], /0 to 65535/],
    [["--name"], /--name/],
    [["--user", "ann"], /password/],
    [["--auth", ""], /empty/],
    [["--log", "sensor.>"], /name and a filter/],
    [["--log", "a=sensor.>"], /--data/],
  ];
  for (const [args, pattern] of cases) await assertFailsInOneLine([...ANY_PORT, ...args], pattern);
});

Deno.test("Running out of file descriptors does not end the accept loop", POSIX, async () => {
  const command = [Deno.execPath(), "run", "-A", CLI, "serve", ...ANY_PORT];
  await using relay = spawn("sh", ["-c", 'ulimit -n 128 && exec "$@"', "sh", ...command]);
  const port = Number((await started(relay, LISTENING))[1]);
  using early = await RawClient.connect(port, "SUB early 1\r\n");
  {
    using crowd = new DisposableStack();
    const dial = async () => crowd.use(await Deno.connect({ hostname: "127.0.0.1", port }));
    await Promise.all(times(150, dial));
    await relay.logged(/Cannot accept a connection/);
    assertEquals(await early.exchange(pub("early", "hi")), [msg("early", 1, "hi")]);
  }
  await assertRelays(port);
  assertEquals((await relay.stop()).code, 0);
});
