import { hashSync } from "bcryptjs";
import { assert, assertEquals } from "../../support/assert.ts";
import { err, msg, pub, RawClient } from "../../support/raw_client.ts";
import { assertCode, join, LOCAL, pki, start } from "./helpers.ts";

const REFUSED = [err("Authorization Violation")];
const logIn = (relay, user, commands = "") =>
  RawClient.connect(relay.port, commands, { user, pass: "p" });
const usersOf = (passwords) => ({
  auth: { users: Object.entries(passwords).map(([user, password]) => ({ user, password })) },
});

Deno.test("A reload drops those who are no longer allowed, and nobody else", async () => {
  const hash = () => hashSync("p", 4), kept = hash();
  await using relay = await start(
    usersOf({ a: "p", b: kept, c: hash(), x: "p", y: "p", z: hash() }),
  );
  using stack = new DisposableStack();
  const clients = {};
  for (const user of "abcxyz") clients[user] = stack.use(await logIn(relay, user, "SUB n 1\r\n"));
  await using local = await relay.connect();

  await relay.change(
    usersOf({ a: hash(), b: kept, c: hash(), y: "q", z: hashSync("q", 4), n: "p" }),
  );
  local.publish("n", "news");
  await local.flush();
  for (const user of "abc") assertEquals(await clients[user].exchange(), [msg("n", 1, "news")]);
  for (const user of "xyz") assertEquals(await clients[user].rest(), REFUSED);
  stack.use(await logIn(relay, "n"));
});

Deno.test("A removed user does not wait for another's new hash to be checked", async () => {
  await using relay = await start(usersOf({ slow: "p", gone: "p" }));
  using _slow = await logIn(relay, "slow"), gone = await logIn(relay, "gone");
  let isDone = false;
  const password = hashSync("p", 4).replace("$04$", "$16$");
  const reloaded = relay.change(usersOf({ slow: password })).then(() => isDone = true);
  assertEquals(await gone.rest(), REFUSED);
  assert(!isDone);
  await relay.close();
  await reloaded;
});

Deno.test("New permissions apply at once to a client that stays", async () => {
  const auth = (permissions) => ({ users: [{ user: "u", password: "p", permissions }] });
  await using relay = await start({ auth: auth({ publish: { deny: ["a.c"] } }) });
  using client = await logIn(relay, "u", "SUB a.b 1\r\nSUB a.* 2\r\n");
  assertEquals((await client.exchange(pub("a.b", "") + pub("a.d", ""))).length, 3);

  await relay.change({ auth: auth({ publish: { deny: ["a.d"] }, subscribe: { deny: ["a.b"] } }) });
  assertEquals(await client.exchange(pub("a.b", "") + pub("a.c", "") + pub("a.d", "")), [
    err('Permissions Violation for Subscription to "a.b"'),
    msg("a.c", 2, ""),
    err('Permissions Violation for Publish to "a.d"'),
  ]);
});

Deno.test("Turning auth on shuts out those who gave none, even before their CONNECT", async () => {
  await using relay = await start();
  using anonymous = await RawClient.connect(relay.port), named = await logIn(relay, "u");
  using silent = await RawClient.open(relay.port);
  await relay.change(usersOf({ u: "p" }));
  assertEquals(await anonymous.rest(), REFUSED);
  assertEquals(await silent.exchange(pub("a", "")), REFUSED);
  assertEquals(await named.exchange("SUB a 1\r\n" + pub("a", "")), [msg("a", 1, "")]);
});

Deno.test("New certificates serve new clients, and the old ones stay connected", async () => {
  await using relay = await start({ tls: pki.server, websocket: LOCAL });
  await using old = await join(relay.url), oldPage = await join(relay.websocketUrl);
  await relay.change({ tls: pki.renewed });
  for (const url of [relay.url, relay.websocketUrl]) {
    await assertCode(join(url), "connect_failed", "TLS failed");
    await using fresh = await join(url, { tls: { caFile: pki.foreignCa.certFile } });
    await fresh.flush();
  }
  await Promise.all([old.flush(), oldPage.flush()]);
});

Deno.test("A reload that is refused changes nothing", async () => {
  await using relay = await start({ tls: pki.server, auth: { token: "old" } });
  await using client = await join(relay.url, { token: "old" });
  const mistakes = [
    { tls: { ...pki.renewed, keyFile: pki.server.keyFile } },
    { tls: undefined },
    { tls: pki.renewed, websocket: LOCAL },
    { tls: pki.renewed, auth: { users: [] } },
  ];
  for (const mistake of mistakes) {
    await assertCode(relay.change({ auth: { token: "new" }, ...mistake }), "invalid_options");
    await client.flush();
    await (await join(relay.url, { token: "old" })).close();
  }
});

Deno.test("A reload names the changes that need a restart", async () => {
  await using relay = await start();
  await relay.change({});
  assertEquals(relay.lines, []);
  await relay.change({ name: "other" });
  assert(/need a restart options="name"/.test(relay.lines.join()), relay.lines.join());
});
