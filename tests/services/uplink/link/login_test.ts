import * as jwt from "@nats-io/jwt";
import { RelayError } from "../../../../src/core/message/errors.ts";
import { startRelay } from "../../../../src/relay/relay.ts";
import { assert, assertEquals, assertMatch, assertRejects } from "../../../support/assert.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { spawn } from "../../../support/processes.ts";
import { answer, ask, failsWith, leafUrl, reach, up, World } from "./hub.ts";

const seedOf = (key) => new TextDecoder().decode(key.getSeed());

function assertKeepsSecret(relay, secret) {
  const shown = relay.lines.join("\n") + JSON.stringify(relay.stats());
  assert(relay.lines.length > 0 && !shown.includes(secret), shown);
}

/** Makes a CA and a certificate for 127.0.0.1 in `dir`, and gives the hub's tls block. */
async function makeCertificates(dir) {
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
  for (
    const rest of [
      "-subj /CN=ca -keyout ca.key -out ca.pem",
      "-subj /CN=hub -keyout hub.key -out hub.pem -CA ca.pem -CAkey ca.key " +
      "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ]
  ) {
    const run = spawn("openssl", `${request} ${rest}`.split(" "), { cwd: dir });
    assert((await run.status).success, run.stderr);
  }
  return `tls { cert_file: "${dir}/hub.pem", key_file: "${dir}/hub.key", timeout: 20 }`;
}

natsTest("A password logs in, from the URL or the options, and a wrong one says so", async () => {
  await using world = new World();
  const hub = await world.hub({ leaf: 'authorization { user: relay, password: "s3cr@t/ü" }' });
  const urls = (password) => [leafUrl(hub.leafPort, `relay:${encodeURIComponent(password)}@`)];
  assertKeepsSecret(await world.relay(hub, { urls: urls("s3cr@t/ü") }), "s3cr");
  assertKeepsSecret(await world.relay(hub, { user: "relay", password: "s3cr@t/ü" }), "s3cr");
  for (const uplink of [{ urls: urls("s3cr-wrong") }, { urls: [hub.leafUrl] }]) {
    const relay = await world.startRelay(uplink);
    await failsWith(relay, /refused the credentials/);
    assertMatch(relay.lines.join("\n"), /WARN Cannot join the hub.*refused the credentials/);
    assertKeepsSecret(relay, "s3cr");
  }
});

natsTest("An nkey logs in, and an unknown one is refused", async () => {
  await using world = new World();
  const key = jwt.createUser(), stranger = seedOf(jwt.createUser());
  const config = `accounts { APP { users: [{ nkey: ${key.getPublicKey()} }] } }`;
  const hub = await world.hub({ config });
  assertKeepsSecret(await world.relay(hub, { nkeySeed: seedOf(key) }), seedOf(key));
  const relay = await world.startRelay({ urls: [hub.leafUrl], nkeySeed: stranger });
  await failsWith(relay, /refused the credentials/);
  assertKeepsSecret(relay, stranger);
});

natsTest("A .creds file logs in to an operator's hub, and is read again for a retry", async () => {
  await using world = new World();
  const operator = jwt.createOperator(), account = jwt.createAccount(), user = jwt.createUser();
  const limits = { conn: -1, leaf: -1, subs: -1, data: -1, payload: -1 };
  const accountJwt = await jwt.encodeAccount("APP", account, { limits }, { signer: operator });
  const hub = await world.hub({
    config: `operator: "${await jwt.encodeOperator("OP", operator)}"
      resolver: MEMORY
      resolver_preload: { ${account.getPublicKey()}: "${accountJwt}" }`,
  });
  const credsFile = `${await world.dir()}/relay.creds`;
  const issue = async (issuer) =>
    Deno.writeFile(credsFile, jwt.fmtCreds(await jwt.encodeUser("relay", user, issuer), user));

  await issue(jwt.createAccount());
  const relay = await world.startRelay({ urls: [hub.leafUrl], credsFile });
  await failsWith(relay, /refused the credentials/);
  await issue(account);
  await up(relay);
  assertKeepsSecret(relay, seedOf(user));
});

natsTest("TLS trusts the given CA, and no other", async () => {
  await using world = new World();
  const dir = await world.dir(), otherDir = await world.dir();
  const leaf = await makeCertificates(dir);
  const { hub, centre, edge } = await world.site({ leaf }, { tls: { caFile: `${dir}/ca.pem` } });
  const large = "x".repeat(1_000_000);
  for (const [from, to, subject] of [[edge, centre, "up"], [centre, edge, "down"]]) {
    answer(to, subject, large);
    await reach(from, to);
    assert(await ask(from, subject) === large);
  }

  await makeCertificates(otherDir);
  for (const tls of [undefined, { caFile: `${otherDir}/ca.pem` }]) {
    await failsWith(await world.startRelay({ urls: [hub.leafUrl], tls }), /TLS failed/);
  }
});

natsTest("With tls.first, TLS comes before the hub's greeting", async () => {
  await using world = new World();
  const dir = await world.dir(), hub = await world.hub();
  await makeCertificates(dir);
  const [cert, key] = ["pem", "key"].map((kind) => Deno.readTextFileSync(`${dir}/hub.${kind}`));
  using front = Deno.listenTls({ hostname: "127.0.0.1", port: 0, cert, key });
  const piped = front.accept().then(async (near) => {
    const far = await Deno.connect({ hostname: "127.0.0.1", port: hub.leafPort });
    await Promise.allSettled([
      near.readable.pipeTo(far.writable),
      far.readable.pipeTo(near.writable),
    ]);
  });
  const tls = { caFile: `${dir}/ca.pem`, first: true };
  const relay = await world.relay({ leafUrl: leafUrl(front.addr.port) }, { tls });
  await reach(await world.client(relay), await world.client(hub));
  await relay.close();
  await piped;
});

natsTest("A relay that wants TLS says nothing to a hub without it", async () => {
  await using world = new World();
  const proxy = world.proxy(await world.hub());
  const login = { user: "relay", password: "secret" };
  const both = [{ urls: [proxy.leafUrl], tls: true }, { urls: [`tls://127.0.0.1:${proxy.port}`] }];
  for (const uplink of both) {
    await failsWith(await world.startRelay({ ...uplink, ...login }), /offers no TLS/);
  }
  assertEquals(proxy.bytes.up, 0);
});

natsTest("A client port is reported as the wrong port", async () => {
  await using world = new World();
  const hub = await world.hub();
  await failsWith(await world.startRelay({ urls: [hub.url] }), /Wrong port.*leafnodes/);
});

natsTest("Two relays with one name are told so", async () => {
  await using world = new World();
  const hub = await world.hub(), first = await world.relay(hub, {}, { name: "twin" });
  await world.relay(hub, {}, { name: "twin" });
  await failsWith(first, /its own name/);
});

Deno.test("Wrong uplink options stop the start, and never quote a secret", async () => {
  await using world = new World();
  const dir = await world.dir(), urls = ["nats-leaf://127.0.0.1:1"];
  const seed = seedOf(jwt.createUser());
  await Deno.writeTextFile(`${dir}/junk`, "s3cret");
  for (
    const [uplink, pattern] of [
      [{ urls: [] }, /uplink.urls: give at least one/],
      [{ urls: ["http://u:s3cret@127.0.0.1:1"] }, /uplink.urls.0: give a URL/],
      [{ urls: ["nats-leaf://127.0.0.1:1/s3cret@127.0.0.1"] }, /percent-encoded/],
      [{ urls: ["nats-leaf://:s3cret@127.0.0.1:1"] }, /both a user and a password/],
      [{ urls: ["wss://127.0.0.1:1/s3cret@127.0.0.1"] }, /percent-encoded/],
      [{ urls: ["ws://127.0.0.1:1"], tls: true }, /Use wss:/],
      [{ urls, token: "s3cret", nkeySeed: seed }, /one way to log in/],
      [{ urls, tls: { certFile: `${dir}/junk` } }, /both certFile and keyFile/],
      [{ urls, password: "s3cret" }, /both a user and a password/],
      [{ urls, nkeySeed: "s3cret" }, /uplink.nkey/],
      [
        { urls, nkeySeed: seed.slice(0, 9) + (seed[9] === "A" ? "B" : "A") + seed.slice(10) },
        /nkey/,
      ],
      [{ urls, nkeySeed: seed, user: "u", password: "s3cret" }, /one way to log in/],
      [{ urls, credsFile: `${dir}/s3cret` }, /uplink.credsFile: the file cannot be read/],
      [{ urls, credsFile: `${dir}/junk` }, /give a NATS .creds file/],
      [{ urls, tls: { caFile: `${dir}/junk` } }, /PEM/],
      [{ urls, tls: { ca: "x" } }, /Did you mean "caFile"/],
      [{ urls, deny: ["a..b"] }, /uplink.deny.0/],
      [{ urls, allow: { inn: [] } }, /Did you mean "in"/],
    ]
  ) {
    const { message } = await assertRejects(() => startRelay({ port: 0, uplink }), RelayError);
    assertMatch(message, pattern);
    assert(!message.includes("s3cret"), message);
  }
});
