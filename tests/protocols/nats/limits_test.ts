import { assert, assertEquals, assertMatch, assertNotMatch } from "../../support/assert.ts";
import { err, msg, pub } from "../../support/raw_client.ts";
import { expectFlow, sendFlow, testRelay } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";

async function assertStillServed(client) {
  assertEquals(await client.exchange(`SUB ok 99\r\n${pub("ok", "y")}`), [msg("ok", 99, "y")]);
}

Deno.test("A payload at the limit passes, and one byte more closes that client alone", async () => {
  await using relay = await testRelay({ limits: { maxPayload: 100 } });
  const other = await relay.client("SUB a 1\r\n"), client = await relay.client();
  assertEquals(client.info.max_payload, 100);
  await client.send(pub("a", "x".repeat(100)) + pub("a", "x".repeat(101)) + pub("a", "late"));
  assertEquals(await client.rest(), [err("Maximum Payload Violation")]);
  assertEquals(await other.exchange(), [msg("a", 1, "x".repeat(100))]);
  assertEquals(relay.stats().protocolErrors, 1);
});

Deno.test("Headers count towards the payload limit", async () => {
  await using relay = await testRelay({ limits: { maxPayload: 100 } });
  const client = await relay.client();
  await client.send("HPUB a 12 101\r\n");
  assertEquals(await client.rest(), [err("Maximum Payload Violation")]);
});

Deno.test("A client that is still sending gets its -ERR before the hang-up", async () => {
  await using relay = await testRelay();
  const client = await relay.client();
  await client.send(pub("a", "x".repeat(2 << 20)));
  assertEquals(await client.rest(), [err("Maximum Payload Violation")]);
});

Deno.test("A control line over the limit is refused before its end has come", async () => {
  await using relay = await testRelay({ limits: { maxControlLine: 100 } });
  const other = await relay.client(`SUB ${"s".repeat(98)} 1\r\n`);
  for (const op of ["PUB", "HPUB", "SUB", "UNSUB", "CONNECT", "PING"]) {
    const client = await relay.client();
    await client.send(`${op} ${"s".repeat(110)}`);
    assertEquals(await client.rest(), [err("Maximum Control Line Exceeded")], op);
  }
  await assertStillServed(other);
});

Deno.test("A connection over the limit is refused, until another leaves", async () => {
  await using relay = await testRelay({ limits: { maxConnections: 2 } });
  const first = await relay.client(), second = await relay.client();
  assertEquals(await (await relay.open()).rest(), [err("Maximum Connections Exceeded")]);
  assertEquals(relay.stats().refusedConnections, 1);
  await assertStillServed(first);
  second.close();
  await until(() => relay.stats().connections === 1);
  await assertStillServed(await relay.client());
});

Deno.test("A subscription over the limit is refused, and the others live on", async () => {
  await using relay = await testRelay({ limits: { maxSubscriptions: 2 } });
  const client = await relay.client("SUB a 1\r\nSUB b 2\r\n");
  assertEquals(await client.exchange(`SUB c 3\r\n${pub("c", "")}${pub("a", "")}`), [
    err("Maximum Subscriptions Exceeded"),
    msg("a", 1, ""),
  ]);
  await assertStillServed(await relay.client());
  await client.send("UNSUB 1\r\n");
  await assertStillServed(client);
});

Deno.test("A client that sends no CONNECT in time is closed, even if it trickles", async () => {
  const cases = [[undefined, "Connect Timeout"], [{ token: "t" }, "Authentication Timeout"]];
  await Promise.all(cases.map(async ([auth, text]) => {
    await using relay = await testRelay({ auth, limits: { connectTimeout: "1s" } });
    const prompt = await relay.client("", { auth_token: "t" });
    const silent = await relay.open(), slow = await relay.open();
    await slow.send("CONNECT {");
    await until(async () => {
      await slow.send(" ").catch(() => {/* It was closed, which is what is awaited. */});
      return relay.stats().refusedConnections === 2;
    });
    assertEquals([await silent.rest(), await slow.rest()], [[err(text)], [err(text)]]);
    await assertStillServed(prompt);
  }));
});

Deno.test("A peer that answers no pings is dropped, and one that answers stays", async () => {
  await using relay = await testRelay({ limits: { pingInterval: "150ms", maxPingsOut: 3 } });
  const alive = await relay.client(), dead = await relay.client("SUB a 1\r\n");
  for (let i = 0; i < 6; i++) {
    assertEquals(await alive.next(), "PING\r\n");
    await alive.send("PONG\r\n");
  }
  assertEquals(await dead.rest(), [err("Stale Connection")]);
  assertEquals([relay.stats().staleConnections, relay.stats().subscriptions], [1, 0]);
  assertMatch(relay.log[0], /answers no pings/);
});

Deno.test("A publisher that the relay holds back is not taken for dead", async () => {
  const limits = { pingInterval: "150ms", maxPending: "2MiB", maxStall: "1m" };
  await using relay = await testRelay({ limits });
  const laggard = await relay.client("SUB flow 1\r\n"), publisher = await relay.client();
  const beat = setInterval(() => laggard.send("PONG\r\n"), 20);
  try {
    const sent = sendFlow(publisher, "flow", 2000, 16_384);
    await until(() => relay.stats().stalls > 0);
    // A silent third client is the clock: by its end, the publisher was silent for as long.
    assertEquals(await (await relay.client()).rest(), [err("Stale Connection")]);
    await Promise.all([sent, expectFlow(laggard, "flow", 2000, 16_384)]);
  } finally {
    clearInterval(beat);
  }
});

Deno.test("A client that half-closes still gets all that was pending", async () => {
  await using relay = await testRelay();
  const client = await relay.client("SUB flow 1\r\n");
  await sendFlow(await relay.client(), "flow", 60, 100_000);
  await client.closeWrite();
  await expectFlow(client, "flow", 60, 100_000);
  assertEquals(await client.rest(), []);
});

Deno.test("Wrong credentials are refused and counted, and no secret is logged", async () => {
  await using relay = await testRelay({ auth: { user: "ann", password: "hunter2" } });
  const listener = await relay.client("SUB > 1\r\n", { user: "ann", pass: "hunter2" });
  assertEquals(listener.info.auth_required, true);
  const wrong = [
    '{"user":"ann","pass":"hunter"}',
    '{"user":"ann","pass":"hunter22"}',
    '{"user":"bob","pass":"hunter2"}',
    '{"user":"ann"}',
    '{"auth_token":"hunter2"}',
    "{}",
  ];
  for (const json of wrong) {
    const client = await relay.open();
    await client.send(`CONNECT ${json}\r\n${pub("a", "sneak")}`);
    assertEquals(await client.rest(), [err("Authorization Violation")], json);
  }
  assertEquals(relay.stats().authFailures, wrong.length);
  const broken = await relay.open();
  await broken.send('CONNECT {"pass":"hunter2"\r\n');
  assertNotMatch((await broken.rest()).join(), /hunter/);
  assertEquals(await listener.exchange(), []);
  assert(relay.log.length >= wrong.length);
  assertNotMatch(relay.log.join(), /hunter/);
});

Deno.test("A client's name cannot forge a log line or steer a terminal", async () => {
  await using relay = await testRelay();
  const client = await relay.client("", { name: "x\nERROR forged\x1b[2J" });
  await client.send("KNOCK\r\n");
  await client.rest();
  assertEquals(relay.log.length, 1);
  assertMatch(relay.log[0], /forged/);
  assertNotMatch(relay.log[0], /\p{Cc}/u);
});
