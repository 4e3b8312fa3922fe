import { connect } from "../../mod.ts";
import { assertEquals, assertMatch, assertNotMatch, assertRejects } from "../support/assert.ts";
import { makeCertificates } from "../support/certificates.ts";
import { serve, skerry, started } from "../support/processes.ts";
import { err, msg, pub, RawClient } from "../support/raw_client.ts";
import { until } from "../support/wait.ts";
import { POSIX, site } from "./config_site.ts";

const users = (...list) => ({ auth: { users: list } });
const login = (port, token, commands = "") =>
  RawClient.connect(port, commands, { auth_token: token });

/** Sends SIGHUP, and returns what is logged up to the outcome. */
async function hangUp(relay) {
  const from = relay.stderr.length, since = () => relay.stderr.slice(from);
  relay.child.kill("SIGHUP");
  await until(() => /(Reloaded|reload failed|nothing to reload).*\n/.test(since()));
  return since();
}

Deno.test(
  "SIGHUP applies new users and permissions, and drops only who is gone",
  POSIX,
  async () => {
    await using config = await site(users({ token: "stays" }, { token: "goes" }));
    await using relay = await serve(["-c", config.file]);
    using stays = await login(relay.port, "stays", "SUB a 1\r\n");
    using goes = await login(relay.port, "goes");
    const permissions = { publish: { deny: ["b"] } };
    await config.save({
      ...users({ token: "stays", permissions }, { token: "new" }),
      name: "late",
    });
    assertMatch(await hangUp(relay), /need a restart options="name"[^]*Reloaded/);

    assertEquals(await goes.rest(), [err("Authorization Violation")]);
    using newcomer = await login(relay.port, "new", pub("a", "hi"));
    assertEquals(await newcomer.exchange(), []);
    const [delivery, refusal] = await stays.exchange(pub("b", "no"));
    assertEquals(delivery, msg("a", 1, "hi"));
    assertMatch(refusal, /Permissions Violation for Publish/);
    assertEquals((await relay.stop()).code, 0);
  },
);

Deno.test("A bad file leaves the old settings in force until it is mended", POSIX, async () => {
  await using config = await site(users({ token: "old" }));
  await using relay = await serve(["-c", config.file]);
  using client = await login(relay.port, "old", "SUB a 1\r\n");
  const breakages = [
    [() => config.save('{\n"auth": {'), /relay\.jsonc:2:/],
    [() => config.save(""), /relay\.jsonc:1:/],
    [() => config.save({ prot: 1, ...users({ token: "new" }) }), /relay\.jsonc:2:3: Option prot/],
    [() => Deno.remove(config.file), /cannot be read/],
  ];
  for (const [damage, pattern] of breakages) {
    await damage();
    assertMatch(await hangUp(relay), new RegExp(`ERROR The reload failed.*${pattern.source}`));
    (await login(relay.port, "old", pub("a", "hi"))).close();
    assertEquals(await client.exchange(), [msg("a", 1, "hi")]);
    await assertRejects(() => login(relay.port, "new"), Error, "Authorization Violation");
  }
  await config.save(users({ token: "new" }));
  for (let i = 0; i < 10; i++) relay.child.kill("SIGHUP");
  await relay.logged(/Reloaded/);
  (await login(relay.port, "new")).close();
  assertEquals((await relay.stop()).code, 0);
});

Deno.test("SIGHUP takes renewed certificates, but not half of a pair", POSIX, async () => {
  await using pki = await makeCertificates();
  await using config = await site({ port: 0, tls: pki.server });
  await using relay = skerry(["serve", "-a", "127.0.0.1", "--config", config.file]);
  const [url] = await started(relay, /tls:\/\/127\.0\.0\.1:\d+/);
  const trusting = ({ certFile }) => connect(url, { tls: { caFile: certFile }, reconnect: false });
  await using early = await trusting(pki.ca);

  await Deno.copyFile(pki.renewed.certFile, pki.server.certFile);
  assertMatch(await hangUp(relay), /reload failed.*relay\.jsonc:5:5: Option tls\.keyFile/);
  await (await trusting(pki.ca)).close();

  await Deno.copyFile(pki.renewed.keyFile, pki.server.keyFile);
  assertMatch(await hangUp(relay), /Reloaded/);
  await (await trusting(pki.foreignCa)).close();
  await early.flush();
});

Deno.test("Flags still override the file after SIGHUP", POSIX, async () => {
  await using config = await site(users({ token: "file" }));
  await using relay = await serve(["-c", config.file, "--auth", "flag"]);
  assertNotMatch(await hangUp(relay), /restart|failed/);
  (await login(relay.port, "flag")).close();
  await assertRejects(() => login(relay.port, "file"), Error, "Authorization Violation");
});

Deno.test("SIGHUP without a config file does not end the relay", POSIX, async () => {
  await using relay = await serve();
  assertMatch(await hangUp(relay), /nothing to reload/);
  (await RawClient.connect(relay.port)).close();
});
