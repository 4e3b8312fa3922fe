// What a relay with tls.caFile tells its clients, and that a resumed session is no way round it.
import { assertEquals, assertMatch, assertNotMatch } from "../../support/assert.ts";
import { spawn } from "../../support/processes.ts";
import { RawClient } from "../../support/raw_client.ts";
import { until } from "../../support/wait.ts";
import { assertCode, join, LOCAL, pki, start } from "./helpers.ts";

const { caFile } = pki, STRICT = { ...pki.server, caFile, first: true };
const VERSIONS = ["-tls1_2", "-tls1_3"];

const showing = ({ certFile, keyFile }) => ["-cert", certFile, "-key", keyFile];

/** All that openssl prints until it is greeted or hung up on. */
async function heardBy(relay, ...flags) {
  const args = ["s_client", "-connect", `127.0.0.1:${relay.port}`, "-ign_eof", ...flags];
  await using run = spawn("openssl", args);
  await until(() => run.exited || run.stdout.includes("INFO {"));
  return run.stdout + run.stderr;
}

Deno.test("INFO has tls_verify while tls.caFile is set", async () => {
  await using relay = await start({ tls: pki.server });
  for (const [tls, expected] of [[{ ...pki.server, caFile }, true], [pki.server, undefined]]) {
    await relay.change({ tls });
    using client = await RawClient.open(relay.port);
    assertEquals([client.info.tls_required, client.info.tls_verify], [true, expected]);
  }
});

Deno.test("A client with no certificate gets a TLS alert", async () => {
  await using relay = await start({ tls: STRICT });
  for (const version of VERSIONS) {
    assertMatch(await heardBy(relay, version), /alert certificate required/);
  }
});

Deno.test("A client with a bad certificate is told why", async () => {
  await using relay = await start({ tls: STRICT });
  for (const version of VERSIONS) {
    for (const [kind, why] of [["expired", "has expired"], ["foreign", "a trusted authority"]]) {
      const heard = await heardBy(relay, version, ...showing(pki[kind]));
      assertMatch(heard, new RegExp(`-ERR 'Client Certificate Refused: .*${why}'`));
    }
  }
});

Deno.test("Skerry's client says that its certificate is missing or refused", async () => {
  for (const first of [false, true]) {
    await using relay = await start({ tls: { ...STRICT, first }, websocket: LOCAL });
    for (const url of [relay.url, relay.websocketUrl]) {
      await using _ = await join(url, { tls: { caFile, first, ...pki.client } });
      await assertCode(join(url, { tls: { caFile, first } }), "connect_failed", "tls.certFile");
      const refused = join(url, { tls: { caFile, first, ...pki.foreign } });
      assertMatch((await assertCode(refused, "connect_failed")).message, /client certificate/i);
    }
  }
});

Deno.test("A resumed session gets in only where its certificate would", async () => {
  const session = `${pki.path}/session`;
  for (const version of VERSIONS) {
    await using strict = await start({ tls: STRICT });
    await using open = await start({ tls: { ...pki.server, first: true } });
    await using other = await start({ tls: { ...STRICT, caFile: pki.foreignCa.certFile } });
    const resumed = async (from, ...identity) => {
      await heardBy(from, version, "-sess_out", session, ...identity);
      return await heardBy(strict, version, "-sess_in", session);
    };
    assertMatch(await resumed(strict, ...showing(pki.client)), /INFO \{/);
    assertNotMatch(await resumed(open), /INFO \{/);
    assertNotMatch(await resumed(other, ...showing(pki.foreign)), /INFO \{/);
    assertNotMatch(await resumed(strict, ...showing(pki.foreign)), /INFO \{/);
  }
});
