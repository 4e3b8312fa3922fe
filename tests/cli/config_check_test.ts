import { existsSync } from "node:fs";
import { assertEquals, assertFalse, assertMatch } from "../support/assert.ts";
import { makeCertificates } from "../support/certificates.ts";
import { freePort, serve, skerry } from "../support/processes.ts";
import { site } from "./config_site.ts";

async function run(args) {
  await using command = skerry(["serve", ...args], { signal: AbortSignal.timeout(30_000) });
  return [(await command.status).code, command.stdout, command.stderr];
}

Deno.test("--check passes a good file, and neither listens nor writes", async () => {
  await using pki = await makeCertificates();
  using taken = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const dataDir = `${pki.path}/data`, logs = { a: { subjects: ["a"] } };
  await using config = await site({ port: taken.addr.port, tls: pki.server, dataDir, logs });
  assertEquals(await run(["--check", "--config", config.file]), [
    0,
    `${config.file} is valid\n`,
    "",
  ]);
  assertFalse(existsSync(dataDir));
});

Deno.test("--check reads each certificate and credentials file, and gives its line", async () => {
  await using pki = await makeCertificates();
  const urls = ["nats-leaf://127.0.0.1:1"], missing = `${pki.path}/missing`;
  const cases = [
    [{ tls: { ...pki.server, certFile: missing } }, "3:5: Option tls.certFile"],
    [{ tls: { ...pki.server, keyFile: pki.client.keyFile } }, "4:5: Option tls.keyFile"],
    [
      { websocket: { port: 0, tls: { ...pki.server, caFile: missing } } },
      "7:7: Option websocket.tls.caFile",
    ],
    [{ uplink: { credsFile: pki.caFile, urls } }, "3:5: Option uplink.credsFile: give a NATS"],
    [{ uplink: { tls: { caFile: missing }, urls } }, "4:7: Option uplink.tls.caFile: the file"],
  ];
  for (const [options, place] of cases) {
    await using config = await site(options);
    const [code, stdout, stderr] = await run(["-t", "-c", config.file]);
    assertEquals([code, stdout], [1, ""]);
    assertMatch(stderr, new RegExp(`^error: ${RegExp.escape(`${config.file}:${place}`)}.+\n$`));
  }
});

Deno.test("A bad file stops the start with one line", async () => {
  await using config = await site({ port: 0, "po\nrt": 1 });
  const [code, , stderr] = await run(["-c", config.file]);
  assertEquals(code, 1);
  assertMatch(stderr, /^error: \S+relay\.jsonc:3:3: Option po\\nrt: .*"port"\?\n$/);
});

Deno.test("-m opens the monitor, and the file's other monitor options stay", async () => {
  await using config = await site({ monitor: { port: 1, token: "s3cret" } });
  const port = freePort();
  await using relay = await serve(["-c", config.file, "-m", `${port}`]);
  const get = (headers) => fetch(`http://127.0.0.1:${port}/varz`, { headers });
  const refused = await get({});
  await refused.body?.cancel();
  assertEquals(refused.status, 401);
  assertEquals((await (await get({ authorization: "Bearer s3cret" })).json()).port, relay.port);
});
