// Who may purge.
import { readdirSync } from "node:fs";
import { connect } from "../../../mod.ts";
import { newPassName } from "../../../src/protocols/nats/wire/admin.ts";
import { MAX_WAITING } from "../../../src/services/logs/admin.ts";
import { assertEquals, assertMatch } from "../../support/assert.ts";
import { skerry, tempDir } from "../../support/processes.ts";
import { until } from "../../support/wait.ts";
import { assertFails, ONE_LOG, startSite } from "./helpers.ts";

const PURGE = "$SKERRY.ADMIN.PURGE.events";

const RULES = {
  none: [undefined, false],
  denyOnly: [{ deny: ["x"] }, false],
  everything: [{ allow: [">"] }, false],
  allOfSkerry: [{ allow: ["$SKERRY.>"] }, false],
  logs: [{ allow: ["$SKERRY.LOG.>"] }, false],
  wildcards: [{ allow: ["$SKERRY.*.*.events"] }, false],
  otherLog: [{ allow: [">", "$SKERRY.ADMIN.PURGE.other"] }, false],
  denied: [{ allow: ["$SKERRY.ADMIN.>"], deny: [PURGE] }, false],
  thisLog: [{ allow: [PURGE] }, true],
  admin: [{ allow: [">", "$SKERRY.ADMIN.>"] }, true],
};

Deno.test("Only a user whose permissions name it may purge", async () => {
  const users = Object.entries(RULES)
    .map(([user, [publish]]) => ({ user, password: "secret", permissions: { publish } }));
  const login = (user) => ({ user, password: "secret", onError() {} });
  await using site = await startSite(ONE_LOG, { auth: { users } }, login("none"));
  for (const [user, [, may]] of Object.entries(RULES)) {
    await site.client.append("e.a", "");
    await using client = await connect(site.relay.url, login(user));
    if (may) await client.log("events").purge();
    else await assertFails(() => client.log("events").purge(), "permission_denied");
    assertEquals(site.stats().messages === 0, may, user);
  }
});

Deno.test("On a relay without users, only one who may write to its data folder may purge", async () => {
  await using site = await startSite();
  await using other = await tempDir();
  await site.client.append("e.a", "");
  await assertFails(() => site.client.log("events").purge(), "permission_denied", "--data");
  for (const pass of [newPassName(), "lock", "logs", "", ".", 1]) {
    const { error } = (await site.client.request(PURGE, JSON.stringify({ pass }))).json();
    assertEquals(error.skerry_code, "permission_denied");
  }
  await using wrong = skerry(["purge", "events", "-s", site.relay.url, "--data", other.path]);
  assertEquals((await wrong.status).code, 1);
  assertMatch(wrong.stderr, /^error: The folder of --data is not/);
  assertEquals(site.stats().messages, 1);
  await using right = skerry(["purge", "events", "-s", site.relay.url, "--data", site.path]);
  assertEquals((await right.status).code, 0);
  assertEquals([site.stats().messages, readdirSync(site.path).sort()], [0, ["lock", "logs"]]);
});

Deno.test("A device cannot have a service's reply, or a stream, purge for it", async () => {
  await using site = await startSite(ONE_LOG, { jetstream: true });
  await using own = await site.relay.connect();
  await site.client.append("e.a", "");
  own.subscribe("echo", (message) => message.respond("{}"));
  await own.flush();
  const stream = { name: "S", subjects: ["s"], republish: { src: "s", dest: PURGE } };
  await site.client.request("$JS.API.STREAM.CREATE.S", JSON.stringify(stream));
  let seen = 0;
  site.client.subscribe(PURGE, () => seen++);
  site.client.publish("echo", "", { reply: PURGE });
  await site.client.append("s", "{}");
  await until(() => seen === 2);
  // Requests take turns, so this one comes after any that those have made.
  await own.log("events").purge({ before: 1 });
  assertEquals(site.stats().messages, 1);
});

Deno.test("Requests past the limit are refused, and the others are served", async () => {
  await using site = await startSite();
  await using own = await site.relay.connect();
  const all = await Promise.allSettled(
    Array.from({ length: MAX_WAITING + 2 }, () => own.log("events").purge()),
  );
  assertEquals(all.flatMap(({ reason }) => reason?.code ?? []), ["buffer_full", "buffer_full"]);
});
