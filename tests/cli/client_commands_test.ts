import { connect, startRelay } from "../../mod.ts";
import { assert, assertEquals, assertMatch, assertStringIncludes } from "../support/assert.ts";
import { natsTest, startNatsServer } from "../support/nats_server.ts";
import { CLI, freePort, skerry, spawn } from "../support/processes.ts";
import { until } from "../support/wait.ts";

/** A relay, a client that has heard everything on `seen.>`, and ways to run commands against it. */
async function setUp(options = {}) {
  const relay = await startRelay({ port: 0, ...options });
  const client = await connect(relay.url), seen = [];
  client.subscribe("seen.>", (message) => seen.push(message));
  await client.flush();
  const start = (args, options) => skerry([...args, "--server", relay.url], options);
  async function run(args, input) {
    await using command = start(args, input === undefined ? {} : { stdin: "piped" });
    // A command that refuses its input stops reading it.
    if (input !== undefined) {
      await new Blob([input]).stream().pipeTo(command.child.stdin).catch(() => {});
    }
    const { code } = await command.status;
    await client.flush();
    return { code, stdout: command.stdout, stderr: command.stderr };
  }
  const close = () => client.close().finally(() => relay.close());
  return { relay, client, seen, start, run, [Symbol.asyncDispose]: close };
}

function assertFailsInOneLine({ code, stderr }, pattern) {
  assertEquals(code, 1, stderr);
  assertMatch(stderr, /^error: [^\n]+\n$/);
  assertMatch(stderr, pattern);
}

async function finished(command) {
  return { code: (await command.status).code, stdout: command.stdout, stderr: command.stderr };
}

Deno.test("pub sends its argument, with headers and a reply subject", async () => {
  await using t = await setUp();
  const headers = ["-H", "Tag: a:1", "-H", "Tag:b", "-H", "constructor: c"];
  const result = await t.run(["pub", "seen.a", "21.5 °C", "--reply", "back", ...headers]);
  assertEquals(result, { code: 0, stdout: "", stderr: "" });
  assertEquals(t.seen.map((m) => [m.subject, m.text(), m.reply, [...m.headers]]), [
    ["seen.a", "21.5 °C", "back", [["Tag", "a:1"], ["Tag", "b"], ["constructor", "c"]]],
  ]);
});

Deno.test("pub sends each line of standard input, in order", async () => {
  await using t = await setUp();
  const lines = Array.from({ length: 20_000 }, (_, i) => `line ${i}`);
  assertEquals((await t.run(["pub", "seen.a"], lines.join("\n"))).code, 0);
  assertEquals(t.seen.map((m) => m.text()), lines);
});

Deno.test("pub sends a line without waiting for the end of input", async () => {
  await using t = await setUp();
  await using pub = t.start(["pub", "seen.a"], { stdin: "piped" });
  const input = pub.child.stdin.getWriter();
  await input.write(Uint8Array.of(255, 0, 10));
  await until(() => t.seen.length === 1);
  assertEquals([...t.seen[0].data], [255, 0]);
  await input.close();
  assertEquals((await pub.status).code, 0);
});

Deno.test("pub stops at a line that is too long, having sent those before it", async () => {
  await using t = await setUp({ limits: { maxPayload: 1024 } });
  assertFailsInOneLine(await t.run(["pub", "seen.a"], `ok\n${"x".repeat(2000)}\nlate\n`), /Line 2/);
  await until(() => t.seen.length > 0);
  assertEquals(t.seen.map((m) => m.text()), ["ok"]);
});

Deno.test("A bad subject, header or flag gives one line and sends nothing", async () => {
  await using t = await setUp();
  assertFailsInOneLine(await t.run(["pub", "seen.a 0\r\n\r\nPUB seen.b", "x"]), /Invalid subject/);
  assertFailsInOneLine(await t.run(["pub", "seen.a", "x", "-H", "A: 1\r\nB: 2"]), /Invalid header/);
  assertFailsInOneLine(await t.run(["pub", "seen.a", "x", "-H", "bare"]), /Name: value/);
  assertFailsInOneLine(await t.run(["sub", "seen.a", "--count", "0"]), /whole number/);
  assertEquals(t.seen, []);
});

Deno.test("sub prints a message in one line, with control characters escaped", async () => {
  await using t = await setUp();
  await using sub = t.start(["sub", "s.*", "--count", "3"]);
  await sub.logged(/Subscribed/);
  t.client.publish("s.a", "é\n\x1b[2J\x9b");
  t.client.publish("s.b", "x", { reply: "back", headers: { Tag: "\x1b[1m" } });
  t.client.publish("s.c", Uint8Array.of(255, 0));
  t.client.publish("s.d", "past the count");
  assertEquals((await sub.status).code, 0, sub.stderr);
  assertEquals(sub.stdout.split("\n"), [
    String.raw`s.a  é\n\u001b[2J\u009b`,
    String.raw`s.b (reply to back) [Tag: \u001b[1m]  x`,
    "s.c  <2 bytes: ff00>",
    "",
  ]);
});

Deno.test("sub --json keeps every byte of a message", async () => {
  await using t = await setUp();
  await using sub = t.start(["sub", "s.*", "--json", "--count", "2", "--queue", "workers"]);
  await sub.logged(/Subscribed/);
  const data = "\ufeff\n\x7f\x9b\u2028\\n";
  t.client.publish("s.a", data, { reply: "back", headers: { Tag: ["1", "2"] } });
  t.client.publish("s.b", Uint8Array.of(255, 0));
  assertEquals((await sub.status).code, 0, sub.stderr);
  assert(!/[\x7f\x9b\u2028]/.test(sub.stdout));
  assertEquals(sub.stdout.trimEnd().split("\n").map((line) => JSON.parse(line)), [
    { subject: "s.a", reply: "back", headers: { Tag: ["1", "2"] }, data },
    { subject: "s.b", base64: "/wA=" },
  ]);
});

Deno.test("sub says when its link breaks, and carries on once the server is back", async () => {
  await using first = await startRelay({ port: 0 });
  await using sub = skerry(["sub", "a", "--count", "1", "--server", first.url]);
  await sub.logged(/Subscribed/);
  await first.close();
  await sub.logged(/Reconnecting, and messages may be lost/);
  await using second = await startRelay({ port: first.port });
  await using client = await connect(second.url);
  await until(() => (client.publish("a", "again"), sub.exited));
  assertEquals(sub.stdout, "a  again\n");
  assertEquals((await sub.status).code, 1);
});

Deno.test("A closed pipe ends a command quietly", async () => {
  await using t = await setUp();
  t.client.subscribe("ask", (message) => message.respond("answer"));
  await t.client.flush();
  for (
    const args of [["sub", "a"], ["request", "ask"], ["bench", "--count", "10"], ["pub", "-h"]]
  ) {
    const child = new Deno.Command(Deno.execPath(), {
      args: ["run", "-A", CLI, ...args, "--server", t.relay.url],
      stdout: "piped",
      stderr: "piped",
      signal: AbortSignal.timeout(30_000),
    }).spawn();
    await child.stdout.cancel();
    let stderr;
    new Response(child.stderr).text().then((text) => stderr = text);
    await until(() => (t.client.publish("a", "x"), stderr !== undefined));
    assertEquals((await child.status).code, 0, stderr);
    assertEquals(stderr.replace(/^(Subscribed|Throughput).*\n/gm, ""), "");
  }
});

Deno.test("request gives a pipe the answer's exact bytes, or JSON", async () => {
  await using t = await setUp();
  t.client.subscribe(
    "echo",
    (m) => m.respond(m.data, { headers: { Got: `${m.headers?.get("A")}` } }),
  );
  await t.client.flush();
  assertEquals(await t.run(["request", "echo", "a\nb"]), { code: 0, stdout: "a\nb", stderr: "" });
  const { headers, data } = JSON.parse(
    (await t.run(["request", "echo", "--json", "-H", "A:1"])).stdout,
  );
  assertEquals({ headers, data }, { headers: { Got: ["1"] }, data: "" });
});

Deno.test("request fails when nobody listens, and when nobody answers in time", async () => {
  await using t = await setUp();
  assertFailsInOneLine(await t.run(["request", "nobody", "--timeout", "1h"]), /nobody/);
  assertFailsInOneLine(await t.run(["request", "seen.mute", "--timeout", "50ms"]), /50 ms/);
});

Deno.test("bench sends what it says, shows progress and draws a histogram", async () => {
  await using t = await setUp();
  const flags = ["--count", "3000", "--size", "1KiB", "--requests", "20", "--subject", "seen.a"];
  const { code, stdout, stderr } = await t.run(["bench", ...flags]);
  assertEquals(code, 0, stderr);
  assertEquals(t.seen.map((m) => m.data.length), Array(3020).fill(1024));
  assertMatch(stderr, /Throughput: [\d,]+ of 3,000[^]*Round trips: \d+ of 20/);
  assertMatch(stdout, /3,000 messages of 1024 B\n {2}[\d,]+ messages\/s[^]*p50 .*p99/);
  const counts = [...stdout.matchAll(/^ {2}≤ .* (\d+)$/gm)].map(([, count]) => Number(count));
  assertEquals(counts.reduce((a, b) => a + b), 20);
});

Deno.test("NATS_URL names the server and its credentials, unless --server does", async () => {
  await using relay = await startRelay({ port: 0, auth: { token: "s3cret" } });
  const url = (token) => `nats://${token}@127.0.0.1:${relay.port}`;
  const pub = (NATS_URL, ...args) =>
    finished(skerry(["pub", "a", "x", ...args], { env: { NATS_URL } }));
  assertEquals((await pub(url("s3cret"))).code, 0);
  const refused = await pub(url("s3cret"), "-s", url("wr0ng"));
  assertFailsInOneLine(refused, /Authorization/i);
  assert(!refused.stderr.includes("wr0ng"));
  const dead = `nats://127.0.0.1:${freePort()}`;
  assertFailsInOneLine(await pub(dead), /Cannot connect/);
  assertEquals((await pub(`${dead},${url("s3cret")}`)).code, 0);
});

Deno.test("A client command needs only the network and NATS_URL", async () => {
  await using t = await setUp();
  const args = ["run", "--allow-net", "--allow-env=NATS_URL", CLI, "pub", "seen.a", "x"];
  const result = await finished(spawn(Deno.execPath(), args, { env: { NATS_URL: t.relay.url } }));
  assertEquals(result, { code: 0, stdout: "", stderr: "" });
});

Deno.test("Each client command's help has an example and names NATS_URL", async () => {
  for (const name of ["pub", "sub", "request", "bench"]) {
    const { code, stdout } = await finished(skerry([name, "--help"]));
    assertEquals(code, 0);
    assertStringIncludes(stdout, `Example:\n  skerry ${name} `);
    assertStringIncludes(stdout, "NATS_URL");
  }
});

natsTest("A command that nats-server refuses fails, with the reason", async () => {
  await using server = await startNatsServer({
    config: `authorization { users = [
      { user: u, password: p, permissions: { publish: { deny: "no" }, subscribe: { deny: "no" } } }
    ] }`,
  });
  const env = { NATS_URL: `nats://u:p@127.0.0.1:${server.port}` };
  const run = (...args) => finished(skerry(args, { env, signal: AbortSignal.timeout(30_000) }));
  assertEquals((await run("pub", "yes", "x")).code, 0);
  assertFailsInOneLine(await run("pub", "no", "x"), /Permissions Violation/);
  assertFailsInOneLine(await run("sub", "no"), /Permissions Violation/);
  const bench = await run("bench", "--subject", "no", "--count", "10");
  assertEquals([bench.code, bench.stdout], [1, ""]);
  assertMatch(bench.stderr, /^error: .*Permissions Violation/m);
});
