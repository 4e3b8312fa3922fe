// A forwarded log whose subjects the uplink's `allow` and `deny` keep from leaving.
import { assert, assertEquals, assertMatch, assertNotMatch } from "../../../support/assert.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { skerry } from "../../../support/processes.ts";
import { until } from "../../../support/wait.ts";
import { startHub } from "./hub.ts";
import { inBothModes } from "./modes.ts";
import { readings, startSite } from "./site.ts";

const monitor = { port: 0 };

async function statusOf(site) {
  await using run = skerry(["status", site.relay.monitorUrl]);
  await run.status;
  return run.stdout;
}

inBothModes("A log of which nothing may leave keeps its data, and says why", async (mode) => {
  await using hub = await startHub();
  await hub.addStream();
  await using _unpack = await mode.startHubSide(hub);
  const { forward } = mode,
    rules = [
      { allow: { out: ["other.>"] } },
      { deny: { out: [">"] } },
      { deny: { out: ["sensor.*", "sensor.*.>"] } },
      { allow: { out: ["sensor.a.*"] }, deny: { out: ["*.a.>"] } },
    ];
  await using site = await startSite(hub, { forward });
  for (const [i, uplink] of rules.entries()) {
    await site.stop();
    site.lines.length = 0;
    await site.start({ forward, uplink, monitor });
    assert(site.lines.some((line) => /ERROR.*allow\.out/.test(line)), site.lines.join("\n"));
    await until(() => site.relay.stats().uplink.state === "up");
    await site.publish(readings(50 * i, 50 * (i + 1)));
    const health = await fetch(`${site.relay.monitorUrl}/healthz`);
    assertEquals(health.status, 503);
    assertMatch(await health.text(), /allow\.out/);
    const { state, backlogMessages, withheld } = site.stats();
    assertEquals([state, backlogMessages, withheld], ["waiting", 50 * (i + 1), 0]);
  }
  assertNotMatch(await statusOf(site), /all forwarded/);
  await site.stop();
  await site.start({ forward });
  await site.drained();
  await mode.settled(hub);
  assertEquals(await hub.texts(), readings(0, 200));
});

inBothModes("A log that is partly withheld shows the count, not `all forwarded`", async (mode) => {
  await using hub = await startHub();
  await hub.addStream();
  await using _unpack = await mode.startHubSide(hub);
  const uplink = { deny: { out: ["sensor.d1"] } };
  await using site = await startSite(hub, { forward: mode.forward, uplink, monitor });
  await site.publish(readings(0, 100));
  await site.drained();
  const text = await statusOf(site);
  assertMatch(text, /Backlog +0 +20 withheld/);
  assertMatch(text, /FORWARDED +WITHHELD\n.* 80 +20\n/);
  // The count starts again, and the rule remains.
  await site.stop();
  await site.start();
  assertNotMatch(await statusOf(site), /all forwarded/);
});

natsTest("`all forwarded` is said only while nothing is set aside or lost", async () => {
  await using hub = await startHub();
  await hub.addStream({ max_msg_size: 1024 });
  await using site = await startSite(hub, { monitor, uplink: { allow: { out: ["*.>"] } } });
  await site.publish(["small"]);
  await site.drained();
  assertMatch(await statusOf(site), /Backlog +0 +all forwarded/);
  await site.publish(["x".repeat(2000)]);
  await site.drained();
  assertMatch(await statusOf(site), /Backlog +0 +1 set aside/);
});
