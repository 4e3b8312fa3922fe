// What one client's subscriptions and permissions may cost the rest.
import { connect } from "../../../mod.ts";
import { assert, assertEquals } from "../../support/assert.ts";
import { ROOT, spawn, started } from "../../support/processes.ts";
import { msg, pub, RawClient } from "../../support/raw_client.ts";
import { testRelay, times } from "../../support/test_relay.ts";

// Were each to walk the cache, this would take half an hour and the client would give up.
Deno.test("Wildcards come and go at once, with 120,000 subjects cached", async () => {
  await using relay = await testRelay();
  const client = await relay.client("SUB s.7.x 1\r\n");
  await client.exchange(times(120_000, (i) => pub(`s.${i}.x`, "")).join(""));
  assert(relay.stats().cachedRoutes >= 120_000);
  const churn = ["*.*.y.>", "s.*.x.*", ">", "s.>"].map((each) => `SUB ${each} 2\r\nUNSUB 2\r\n`);
  assertEquals(await client.exchange(churn.join("").repeat(10_000)), []);
  assertEquals(await client.exchange(pub("s.7.x", "still")), [msg("s.7.x", 1, "still")]);
});

Deno.test("A user's permissions take no memory for the subjects that it uses", async () => {
  const permissions = { publish: { allow: ["s.>"], deny: ["s.secret"] } };
  const users = times(40, (i) => ({ user: `u${i}`, password: "p", permissions }));
  const options = { hostname: "127.0.0.1", port: 0, auth: { users: [...users, { token: "t" }] } };
  const script = `${ROOT}tests/relay/security/measured_relay.ts`;
  await using run = spawn(Deno.execPath(), [
    "run",
    "-A",
    "--v8-flags=--expose-gc",
    script,
    JSON.stringify(options),
  ]);
  const [, url, port] = await started(run, /url (nats:\S+:(\d+))/);
  await using meter = await connect(url, { token: "t" });
  const wire = times(16_000, (i) => pub(`s.device-${i}.temperature`, "")).join(""), sizes = [];
  for (const { user } of users) {
    using client = await RawClient.connect(Number(port), "", { user, pass: "p" });
    assertEquals(await client.exchange(wire), []);
    if (user === "u0" || user === "u39") sizes.push((await meter.request("measure", "")).json());
  }
  const eachKiB = (sizes[1].liveBytes - sizes[0].liveBytes) / 39 / 1024;
  assert(eachKiB < 64, `a user took ${eachKiB} KiB`);
});
