// Where reading starts, when a person has typed it.
import { assertEquals } from "../../support/assert.ts";
import { skerry } from "../../support/processes.ts";
import { until } from "../../support/wait.ts";
import { assertFails, offsetsOf, startSite } from "./helpers.ts";

/** Stores three messages in different milliseconds, and gives the time of the second. */
async function storeThree(site) {
  for (const text of ["1", "2", "3"]) {
    await site.client.append("e.a", text);
    const stored = Date.now();
    await until(() => Date.now() > stored + 1);
  }
  return (await site.read())[1].time;
}

/** What a clock `hours` east of Greenwich shows. */
const clockAt = (time, hours) => new Date(time + hours * 36e5).toISOString().slice(0, -1);

Deno.test("A start may be a time in each form that a reading's may have", async () => {
  await using site = await startSite();
  const time = await storeThree(site), utc = clockAt(time, 0), east = clockAt(time, 1);
  const forms = [
    ...[`${utc}Z`, `${utc}z`, ` ${utc}Z\r`, `${utc.replace("T", " ")} UTC`, `${utc}000000Z`],
    ...[`${east}+01:00`, `${east}+0100`, `${east}+01`, `${east.replace(/[-:]/g, "")}+0100`],
    `${east.replaceAll("-", "/").replace("T", " ").replace(".", ",")} +0100 CET`,
    ...[(time / 1000).toFixed(3), `${time}`, `${time}000`, `${time}000000`],
  ];
  for (const from of forms) assertEquals(offsetsOf(await site.read({ from })), [2, 3], from);
  const hourAgo = `${Math.floor(time / 1000) - 3600}`;
  for (const from of [hourAgo, "2001-02-03", "1970-01-01T00:00:00Z", "0001-01-01T00:00:00Z"]) {
    assertEquals(offsetsOf(await site.read({ from })), [1, 2, 3], from);
  }
  assertEquals(await site.read({ from: "9999-12-31T23:59:59Z" }), []);
  const batches = site.client.log("events").batches({ from: `${east}+0100` });
  assertEquals(offsetsOf(await Array.fromAsync(batches)), [2]);
});

Deno.test("An offset as text starts within a batch, and what is no start is refused", async () => {
  await using site = await startSite();
  await site.client.withBatch((batch) => {
    for (const text of ["1", "2", "3"]) batch.publish("e.a", text);
  }, { durable: true });
  assertEquals(offsetsOf(await site.read({ from: "2" })), [2, 3]);
  for (const from of ["", "0", "-1", "1.5", "01/02/2026", "2026-02-30T00:00:00Z", "08:00", null]) {
    await assertFails(() => site.read({ from }), "invalid_options", "an offset from 1 on");
  }
});

Deno.test("skerry replay reads a time with no zone in the zone of its machine", async () => {
  await using site = await startSite();
  const time = await storeThree(site);
  for (const from of [clockAt(time, 5.5).replace("T", " "), `${time}`, "2"]) {
    const args = ["replay", "events", "-s", site.relay.url, "--from", from];
    await using replay = skerry(args, { env: { TZ: "Asia/Kolkata" } });
    assertEquals([(await replay.status).code, replay.stderr], [0, ""]);
    assertEquals(replay.stdout.match(/^\d+/gm), ["2", "3"], from);
  }
});
