// Readers whose offset lies beyond a log that was wiped or put back from a copy.
import { cpSync } from "node:fs";
import { connect } from "../../../mod.ts";
import { assert, assertEquals, assertMatch } from "../../support/assert.ts";
import { skerry, tempDir } from "../../support/processes.ts";
import { until } from "../../support/wait.ts";
import { captureWarnings } from "../../support/warnings.ts";
import { assertFails, offsetsOf, startSite } from "./helpers.ts";

/** Well within the 10 s for which the relay holds a follower's fetch. */
const PROMPT_MS = 5000;

async function store(site, count) {
  for (let i = 0; i < count; i++) await site.client.append("e.a", "x");
}

const wipe = (site) => Deno.remove(`${site.path}/logs`, { recursive: true });

Deno.test("A follower that resumes past the end after a wipe is warned, and waits", async () => {
  await using site = await startSite();
  using warnings = captureWarnings();
  await store(site, 4);
  await site.restart(() => wipe(site));
  await store(site, 1);
  const records = site.client.log("events").replay({ from: 5, follow: true }),
    first = records.next();
  await until(() => warnings.lines.length > 0, "a warning", PROMPT_MS);
  await store(site, 4);
  assertEquals((await first).value.offset, 5);
  assertEquals(warnings.lines.length, 1);
  assertMatch(
    warnings.lines[0],
    /Offset 5 is past the end of log "events", whose next offset is 2/,
  );
  await records.return();
});

Deno.test("Any read past the end is warned of once, and one at the end is not", async () => {
  await using site = await startSite();
  using warnings = captureWarnings();
  assertEquals(await site.read({ from: 1 }), []);
  await store(site, 2);
  for (const from of [3, "end", new Date(Date.now() + 36e5)]) await site.read({ from });
  assertEquals(warnings.lines, []);
  assertEquals([await site.read({ from: 4 }), await site.read({ from: 4 })], [[], []]);
  assertEquals(
    offsetsOf(await Array.fromAsync(site.client.log("events").batches({ from: 9 }))),
    [],
  );
  assertEquals(warnings.lines.map((line) => /Offset (\d+) is past/.exec(line)[1]), ["4", "9"]);
});

Deno.test("A running follower hears at once that its log was put back or wiped", async () => {
  await using site = await startSite();
  await using copy = await tempDir();
  using warnings = captureWarnings();
  await store(site, 1);
  await site.restart(() => cpSync(site.path, copy.path, { recursive: true }));
  await store(site, 3);
  await using reader = await connect(site.relay.url, { reconnectDelayMs: 5 });
  const records = reader.log("events").replay({ from: 4, follow: true });
  await records.next();
  const failed = assertFails(() => records.next(), "offset_expired", "replaced");
  await site.restart(async () => {
    await wipe(site);
    cpSync(copy.path, site.path, { recursive: true });
  });
  await until(() => warnings.lines.length > 0, "a warning", PROMPT_MS);
  assertMatch(warnings.lines[0], /Offset 5 is past the end .* next offset is 2/);
  await site.restart(() => wipe(site));
  const wipedAt = performance.now();
  await failed;
  assert(performance.now() - wipedAt < PROMPT_MS);
});

Deno.test("skerry replay --follow says on standard error that it starts past the end", async () => {
  await using site = await startSite();
  const args = ["events", "-s", site.relay.url, "--from", "2", "--follow", "--count", "1"];
  await using replay = skerry(["replay", ...args]);
  await replay.logged(/warning: Offset 2 is past the end/);
  await store(site, 2);
  assertEquals((await replay.status).code, 0);
  assertMatch(replay.stdout, /^2 \S+ e\.a x\n$/);
});
