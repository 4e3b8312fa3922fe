// Runs the client example in docs/reference/security.md as it is printed there, but for hosts and files.
import { nkeys } from "@nats-io/transport-node";
import { assert, assertEquals } from "../support/assert.ts";
import { ROOT, spawn } from "../support/processes.ts";
import { LOCAL, pki, start } from "../relay/security/helpers.ts";

Deno.test("The manual's clients connect over TLS, over wss and with a certificate", async () => {
  const key = nkeys.createUser(), nkeySeed = new TextDecoder().decode(key.getSeed());
  const auth = { users: [{ token: "secret" }, { nkey: key.getPublicKey() }] };
  await using relay = await start({ tls: pki.server, websocket: LOCAL, auth });
  await using strict = await start({ tls: { ...pki.server, caFile: pki.caFile, first: true } });

  const manual = await Deno.readTextFile(`${ROOT}docs/reference/security.md`);
  const urls = [relay.url, relay.websocketUrl, strict.url];
  const example = /^```ts ignore\r?\n([^]*?)^```/m.exec(manual)[1]
    .replaceAll(/\w+:\/\/relay\.example(:\d+)?/g, () => urls.shift());
  await Deno.writeTextFile(
    `${pki.path}/program.ts`,
    `import { connect } from "@skerry/relay";
    const token = "secret", nkeySeed = "${nkeySeed}";\n${example}`,
  );
  const flags = ["-A", "--check", "--no-lock", "--config", `${ROOT}deno.json`];
  await using run = spawn(Deno.execPath(), ["run", ...flags, "program.ts"], {
    cwd: pki.path,
    env: { DENO_CERT: pki.caFile },
    signal: AbortSignal.timeout(90_000),
  });
  assert((await run.status).success, run.stderr);
  assertEquals([relay.stats().totalConnections, strict.stats().totalConnections], [2, 1]);
});
