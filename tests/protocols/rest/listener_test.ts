// The relay's own HTTP port, and `relay.fetch` in a program's server.
import { assertEquals, assertMatch, assertRejects } from "../../support/assert.ts";
import { ROOT, spawn, tempDir } from "../../support/processes.ts";
import { msg } from "../../support/raw_client.ts";
import { times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import { assertRefused, callsTo, dial, head, LOCAL, LOGS, read, start } from "./harness.ts";

const post = (subject, body, ...headers) =>
  head(`POST /v1/pub/${subject}`, `Content-Length: ${body.length}`, ...headers) + body;
const statusesOf = (text) => [...text.matchAll(/HTTP\/1\.1 (\d+)/g)].map(([, code]) => +code);

Deno.test("One socket carries many requests, also pipelined, chunked or half-closed", async () => {
  await using relay = await start(LOGS);
  const nats = await relay.nats("SUB * 1\r\nSUB sensor.* 1x\r\n");
  using client = await dial(relay.restUrl);
  // Java's client offers HTTP/2 like this.
  await client.send(post("a", "1", "Connection: Upgrade", "Upgrade: h2c"));
  assertEquals(statusesOf(await client.read("\r\n\r\n")), [202]);
  for (let i = 0; i < 20; i++) {
    await client.send(post("none.x", "x".repeat(50_000)) + head("GET /v1/last/a"));
    assertEquals(statusesOf(await client.read("[]")), [202, 200]);
  }
  const chunked = `${
    head("POST /v1/pub/b", "Transfer-Encoding: chunked")
  }1\r\n2\r\n1\r\n3\r\n0\r\n\r\n`;
  await client.send(chunked + post("a.*", "") + post("sensor.%C3%A5\\", "4"));
  await client.conn.closeWrite();
  assertEquals(statusesOf(await client.read()), [202, 400, 200]);
  const expected = [msg("a", 1, "1"), msg("b", 1, "23"), msg("sensor.\xc3\xa5\\", "1x", "4")];
  assertEquals(await nats.exchange(), expected);
});

Deno.test("What is not HTTP, or has too long a head, is refused in JSON", async () => {
  await using relay = await start();
  const bad = [
    "PING\r\n",
    post("a", "", `X: ${"x".repeat(100_000)}`),
    post("a", "").replace("127.0.0.1", "127.0.0.1/v1/pub/b?"),
    post("a", "", "Transfer-Encoding: chunked"),
  ];
  for (const text of bad) {
    using client = await dial(relay.restUrl);
    await client.send(text);
    assertMatch(await client.read("}\n"), /^HTTP\/1\.1 400 .*"code":"protocol_error"/s);
  }
  assertEquals(relay.stats().inMsgs, 0);
});

Deno.test("A client that stalls in its head or body is dropped, and publishes nothing", async () => {
  await using relay = await start({ limits: { connectTimeout: 300, pingInterval: 100 } });
  using silent = await dial(relay.restUrl), slow = await dial(relay.restUrl);
  using gone = await dial(relay.restUrl);
  await silent.send("POST /v1");
  for (const client of [slow, gone]) await client.send(post("a", "whole").slice(0, -1));
  await gone.conn.closeWrite();
  assertEquals(await silent.read(), "");
  assertMatch(await slow.read("}\n"), /^HTTP\/1\.1 408 .*"code":"timeout"/s);
  await gone.read();
  assertEquals([relay.stats().inMsgs, relay.stats().connections], [0, 0]);
});

Deno.test("A body that is far too large is refused with its reason", async () => {
  await using relay = await start();
  await assertRefused(relay.post("pub/a", new Uint8Array(8 << 20)), 413, "payload_too_large");
});

Deno.test("Requests count against maxConnections, and large bodies take turns", async () => {
  await using relay = await start({
    limits: { maxConnections: 24, maxPayload: "2MiB", maxPending: "4MiB", maxTotalPending: "4MiB" },
  });
  const answers = await Promise.all(times(20, () => relay.post("pub/a", new Uint8Array(2 << 20))));
  assertEquals([answers, relay.stats().inBytes], [Array(20).fill([202, ""]), 40 << 20]);
  for (let i = 0; i < 24; i++) await relay.nats();
  await assertRefused(relay.post("pub/a"), 503, "buffer_full");
});

Deno.test("relay.fetch serves in Deno.serve with no rest option, until the relay closes", async () => {
  await using relay = await start({ ...LOGS, rest: undefined });
  await using server = Deno.serve({ ...LOCAL, onListen() {} }, relay.fetch);
  const mounted = callsTo(`http://127.0.0.1:${server.addr.port}`);
  assertEquals(relay.restUrl, undefined);
  {
    await using events = await mounted.listen("sensor.a");
    assertEquals((await mounted.post("pub/sensor.a", "1"))[0], 200);
    assertEquals((await events.next()).data, "1");
    assertEquals((await mounted.get("last/>"))[1].length, 1);
  }
  await until(() => relay.stats().connections === 0);

  const named = () => relay.fetch(new Request("https://shop.example/v1/last/a")).then(read);
  await assertRefused(named(), 403, "permission_denied");
  await relay.change({ rest: { origins: ["https://shop.example"] } });
  assertEquals(await named(), [200, []]);
  await assertRejects(() => relay.change({ rest: {} }), Error, "give a port");
  await relay.close();
  await assertRefused(named(), 503, "closed");
});

Deno.test("A stream from relay.fetch ends with its signal, or when nobody reads it", async () => {
  await using relay = await start({ limits: { pingInterval: 50 } });
  const leaving = new AbortController(), url = "http://localhost/v1/sub/a";
  await relay.fetch(new Request(url, { signal: leaving.signal }));
  await relay.fetch(new Request(url));
  leaving.abort();
  assertEquals(relay.stats().connections, 1);
  await until(() => relay.stats().staleConnections === 1);
  assertEquals(relay.stats().subscriptions, 0);
});

Deno.test("A client that leaves while it waits for a reply leaves nothing behind", async () => {
  await using relay = await start();
  const silent = await relay.nats("SUB a 1\r\n");
  {
    using client = await dial(relay.restUrl);
    await client.send(head("POST /v1/request/a?timeout=5m"));
    await silent.next();
  }
  await until(() => relay.stats().subscriptions === 1, "the inbox to go", 3000);
});

Deno.test("A relay loads the code for HTTP only when it is first asked", async () => {
  await using dir = await tempDir();
  const script = `${dir.path}/main.ts`;
  await Deno.writeTextFile(
    script,
    `import { startRelay } from ${JSON.stringify(`${ROOT}mod.ts`)};
    import { Session } from "node:inspector";
    const session = new Session(), loaded = [];
    session.connect();
    session.on("Debugger.scriptParsed", ({ params }) => loaded.push(params.url));
    session.post("Debugger.enable");
    await using relay = await startRelay({ port: 0 });
    const isLoaded = () => loaded.some((url) => /(protocols|parts).rest/.test(url));
    const before = isLoaded();
    await relay.fetch(new Request("http://localhost/"));
    console.log(before, isLoaded());`,
  );
  await using run = spawn(Deno.execPath(), ["run", "-A", "--config", `${ROOT}deno.json`, script]);
  await run.status;
  assertEquals(run.stdout, "false true\n", run.stderr);
});
