import { connect as stockConnect, nkeyAuthenticator, nkeys } from "@nats-io/transport-node";
import { hashSync } from "bcryptjs";
import { MAX_WAITING, PasswordChecker, RELOAD } from "../../../src/core/broker/password_checker.ts";
import { signNonce } from "../../../src/protocols/nats/wire/nkey.ts";
import { assert, assertEquals, assertRejects } from "../../support/assert.ts";
import { natsTest, startNatsServer } from "../../support/nats_server.ts";
import { err, pub, RawClient } from "../../support/raw_client.ts";
import { until } from "../../support/wait.ts";
import { assertCode, join, pki, start } from "./helpers.ts";

const key = nkeys.createUser(), stranger = nkeys.createUser();
const seedOf = (pair) => new TextDecoder().decode(pair.getSeed());
const users = [
  { user: "plain", password: "plain-secret" },
  { user: "hashed", password: hashSync("hashed-secret", 4) },
  { token: "token-secret" },
  { nkey: key.getPublicKey(), permissions: { publish: { deny: ["no"] } } },
];
const REFUSED = [err("Authorization Violation")];
const connectLine = (fields) => `CONNECT ${JSON.stringify({ verbose: false, ...fields })}\r\n`;

Deno.test("A stock client logs in over TLS by password, bcrypt password, token and nkey", async () => {
  await using relay = await start({ auth: { users }, tls: pki.server });
  const logIn = (credentials) =>
    stockConnect({
      servers: relay.url,
      tls: { caFile: pki.caFile },
      reconnect: false,
      ...credentials,
    });
  const right = [
    { user: "plain", pass: "plain-secret" },
    { user: "hashed", pass: "hashed-secret" },
    { token: "token-secret" },
    { authenticator: nkeyAuthenticator(key.getSeed()) },
  ];
  for (const credentials of right) await (await logIn(credentials)).drain();
  const wrong = [{}, { authenticator: nkeyAuthenticator(stranger.getSeed()) }];
  for (const credentials of wrong) {
    await assertRejects(() => logIn(credentials), Error, "Violation");
  }
});

Deno.test("Wrong credentials are refused, nothing behind them is done, and no secret is logged", async () => {
  await using relay = await start({ auth: { users } });
  const wrong = [
    {},
    { user: "plain" },
    { user: "plain", pass: "hashed-secret" },
    { user: "hashed", pass: "plain-secret" },
    { user: "hashed", pass: users[1].password },
    { user: "nobody", pass: "hashed-secret" },
    { user: "nobody", pass: "" },
    { pass: "token-secret" },
    { auth_token: "" },
    { auth_token: "token-secre" },
    { nkey: key.getPublicKey() },
    { nkey: key.getPublicKey(), sig: "%%%" },
    { user: key.getPublicKey(), pass: "" },
    signNonce(seedOf(key), "another connection's nonce"),
  ];
  const early = [pub("a", "x"), "SUB a 1\r\n", "PING\r\n", "PONG\r\n", "INFO {}\r\n"];
  for (const opening of [...wrong.map(connectLine), ...early]) {
    using client = await RawClient.open(relay.port);
    assertEquals(await client.exchange(`${opening}SUB b 2\r\n${pub("a", "x")}`), REFUSED, opening);
  }
  const { inMsgs, subscriptions, authFailures } = relay.stats();
  assertEquals([inMsgs, subscriptions, authFailures], [0, 0, wrong.length + early.length]);
  assert(relay.lines.length > 0 && !relay.lines.join().includes("-secre"));
});

Deno.test("A second CONNECT is judged too, and cannot shed a user's limits", async () => {
  await using relay = await start({ auth: { users } });
  using client = await RawClient.open(relay.port);
  await client.exchange(connectLine(signNonce(seedOf(key), client.info.nonce)));
  assertEquals(await client.exchange(connectLine({}) + pub("no", "")), [
    err('Permissions Violation for Publish to "no"'),
  ]);
  assertEquals(await client.exchange(connectLine({ nkey: "" })), REFUSED);
});

Deno.test("Skerry's client logs in with an nkey", async () => {
  await using relay = await start({ auth: { users } });
  await using client = await join(relay.url, { nkeySeed: seedOf(key) });
  await assertCode(client.request("no"), "permission_denied");
  await assertCode(join(relay.url, { nkeySeed: seedOf(stranger) }), "auth_failed");
  await assertCode(join(relay.url, { nkeySeed: key.getPublicKey() }), "invalid_options");
});

natsTest("Skerry's client logs in to nats-server with an nkey, over ws:// too", async () => {
  const config = `authorization { timeout: 20, users: [{ nkey: ${key.getPublicKey()} }] }
    websocket { host: 127.0.0.1, port: -1, no_tls: true }`;
  await using server = await startNatsServer({ config });
  for (const url of [server.url, (await server.logged(/ws:\/\/[\d.:]+/))[0]]) {
    await using client = await join(url, { nkeySeed: seedOf(key) });
    await client.flush();
    await assertCode(join(url, { nkeySeed: seedOf(stranger) }), "auth_failed");
  }
});

Deno.test("During a burst of bad logins, clients are served and a known password gets in", async () => {
  // Only its cost matters: the burst is far more work than the test waits for.
  const slow = { user: "slow", password: hashSync("p", 4).replace("$04$", "$16$") };
  await using relay = await start({ auth: { users: [...users, slow] } });
  const known = { user: "hashed", password: "hashed-secret" };
  await using client = await join(relay.url, known);
  client.subscribe("echo", (m) => m.respond(m.data));

  using burst = new DisposableStack();
  for (let i = 0; i < MAX_WAITING + 20; i++) {
    const guesser = burst.use(await RawClient.open(relay.port));
    await guesser.send(connectLine({ user: i % 2 ? "slow" : "nobody", pass: `guess ${i}` }));
  }
  await until(() => relay.stats().refusedConnections > 0);
  for (let i = 0; i < 50; i++) assertEquals((await client.request("echo", `${i}`)).text(), `${i}`);
  await using again = await join(relay.url, known);
  await again.flush();
  assert(relay.stats().authFailures < MAX_WAITING / 2, "the guesses were still being checked");
});

Deno.test("One address's guesses neither shut out nor delay another's password", async () => {
  const checker = new PasswordChecker(), hash = hashSync("right", 4), order = [];
  const ask = (password, asker) =>
    checker.check(password, hash, password, asker).then((isRight) => {
      order.push(asker);
      return isRight;
    }, () => "refused");
  const guesses = Array.from({ length: 2 * MAX_WAITING }, (_, i) => ask(`${i}`, "guesser"));
  assertEquals(await Promise.all([ask("right", "owner"), ask("x", RELOAD)]), [true, false]);
  assert(order.indexOf("owner") <= 2);
  const answers = await Promise.all(guesses);
  assertEquals(answers.filter((answer) => answer === false).length, MAX_WAITING);
  checker.close();
});

Deno.test("Auth options that could mislead are refused", async () => {
  const wrong = [
    {},
    { users: [] },
    { user: "u" },
    { token: "" },
    { token: "t", user: "u", password: "p" },
    { user: "u", password: users[1].password.slice(0, -1) },
    { users: [{ user: "u" }] },
    { users: [users[0], users[0]] },
    { users: [{ nkey: seedOf(key) }] },
    { users: [{ token: "t", permissions: { publish: { allow: [] } } }] },
    { users: [{ token: "t", permissions: { publish: { deny: ["a b"] } } }] },
    { users: [{ token: "t", permissions: { pub: { deny: ["a"] } } }] },
  ];
  for (const auth of wrong) {
    const { message } = await assertCode(start({ auth }), "invalid_options");
    assert(!message.includes(seedOf(key)), message);
  }
});
