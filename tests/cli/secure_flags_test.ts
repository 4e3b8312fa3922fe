import { nkeys } from "@nats-io/transport-node";
import { LOCAL, pki, start } from "../relay/security/helpers.ts";
import { assert, assertEquals, assertMatch } from "../support/assert.ts";
import { skerry, tempDir } from "../support/processes.ts";

const key = nkeys.createUser(), seed = new TextDecoder().decode(key.getSeed());
const TRUST = ["--tlsca", pki.caFile];
const CERTIFICATE = ["--tlscert", pki.client.certFile, "--tlskey", pki.client.keyFile];

async function run(...args) {
  await using command = skerry(args, { signal: AbortSignal.timeout(60_000) });
  return { code: (await command.status).code, stdout: command.stdout, stderr: command.stderr };
}

async function assertFails(args, pattern) {
  const { code, stderr } = await run(...args);
  assertEquals(code, 1, stderr);
  assertMatch(stderr, pattern);
  assert(!stderr.includes(seed));
}

Deno.test("The commands connect with a CA, a client certificate, TLS first and an nkey", async () => {
  await using dir = await tempDir();
  await Deno.writeTextFile(`${dir.path}/user.nk`, `\ufeff${seed}\r\n`);
  await using relay = await start({
    tls: { ...pki.server, caFile: pki.caFile, first: true },
    auth: { users: [{ nkey: key.getPublicKey() }] },
    dataDir: `${dir.path}/data`,
    logs: { events: { subjects: ["e.>"] } },
  });
  const secure = ["-s", relay.url, ...TRUST, ...CERTIFICATE, "--tlsfirst"];
  const flags = [...secure, "--nkey", `${dir.path}/user.nk`];
  assertMatch((await run("request", "e.a", "hello", ...flags)).stdout, /"seq":1\b/);
  assertMatch((await run("replay", "events", ...flags)).stdout, /^1 \S+ e\.a hello\n$/);
  await assertFails(["pub", "e.a", "x", ...secure], /refused the credentials/);

  await using unpack = skerry(["unpack", ...flags]);
  // It has logged in, and misses JetStream.
  await unpack.logged(/Unpacking is waiting/);
});

Deno.test("--tlsca makes a command trust a private CA, and refuse a server without TLS", async () => {
  await using relay = await start({ tls: pki.server });
  await using clear = await start();
  const pub = (server) => ["pub", "a", "x", "-s", server];
  await assertFails(pub(relay.url), /TLS failed/);
  assertEquals((await run(...pub(`${LOCAL.hostname}:${relay.port}`), ...TRUST)).code, 0);
  await assertFails([...pub(clear.url), ...TRUST], /offers no TLS/);
  assertEquals([relay.stats().inMsgs, clear.stats().inMsgs], [1, 0]);
});

Deno.test("A mistake in the TLS and nkey flags is named by its flag, with no secret", async () => {
  await using relay = await start({ tls: pki.server });
  const mistakes = [
    [["--tlscert", pki.client.certFile], /both --tlscert and --tlskey/],
    [["--creds", seed], /cannot read --creds/],
    [["--creds", pki.caFile], /--creds: give a NATS .creds file/],
    [["--creds", pki.caFile, "--nkey", pki.caFile], /--creds or --nkey, not both/],
    [["--tlsca", `${pki.path}/missing.pem`], /cannot read --tlsca/],
    [["--nkey", seed], /Cannot read the file of --nkey \(NotFound\)/],
    [["--nkey", pki.caFile], /--nkey holds no user's seed/],
  ];
  for (const [flags, pattern] of mistakes) {
    await assertFails(["pub", "a", "x", "-s", relay.url, ...flags], pattern);
  }
});
