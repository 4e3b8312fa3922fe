import { connect } from "../../../mod.ts";
import { assertEquals, assertMatch } from "../../support/assert.ts";
import { serve, skerry, tempDir } from "../../support/processes.ts";
import { until } from "../../support/wait.ts";
import { startSite } from "./helpers.ts";

Deno.test("skerry replay prints what skerry serve --log stored, as text or JSON", async () => {
  await using dir = await tempDir();
  await using server = await serve(["--data", dir.path, "--log", "events=e.>"]);
  await using client = await connect(server.url);
  await client.append("e.a", "line\n\x1b[2J\u009b", { headers: { Unit: "K" } });
  await client.append("e.b", new Uint8Array([255, 0]));

  await using text = skerry(["replay", "events", "-s", server.url, "--count", "1"]);
  await using json = skerry(["replay", "events", "-s", server.url, "--json"]);
  assertEquals([(await text.status).code, (await json.status).code], [0, 0]);
  assertMatch(text.stdout, /^1 \d{4}-\S+Z e\.a line\\n\\u001b\[2J\\u009b\n$/);
  const lines = json.stdout.trim().split("\n").map((line) => ({ ...JSON.parse(line), time: 0 }));
  assertEquals(lines, [
    { offset: 1, time: 0, subject: "e.a", headers: { Unit: ["K"] }, data: "line\n\x1b[2J\u009b" },
    { offset: 2, time: 0, subject: "e.b", base64: "/wA=" },
  ]);
});

Deno.test("skerry replay follows a log, and fails clearly on a wrong name or start", async () => {
  await using site = await startSite();
  const replay = (...args) => skerry(["replay", ...args, "--server", site.relay.url]);
  await site.client.append("e.a", "old");
  await using follower = replay("events", "--from", "end", "--follow", "--count", "1");
  await until(() => site.stats().fetches > 0);
  await site.client.append("e.a", "new");
  assertEquals((await follower.status).code, 0);
  assertMatch(follower.stdout, /^2 \S+ e\.a new\n$/);

  await using missing = replay("missing");
  await using vague = replay("events", "--from", "yesterday");
  assertEquals([(await missing.status).code, (await vague.status).code], [1, 1]);
  assertMatch(missing.stderr, /^error: There is no log "missing"/);
  assertMatch(vague.stderr, /Give an offset from 1 on/);
});
