// What may remove the messages of a log that the hub has yet to confirm.
import { assert, assertEquals } from "../../../support/assert.ts";
import { startHub } from "./hub.ts";
import { inBothModes } from "./modes.ts";
import { readings, startSite } from "./site.ts";

inBothModes("Compaction leaves alone what the hub is owed", async (mode) => {
  await using hub = await startHub();
  await hub.addStream();
  await using _unpack = await mode.startHubSide(hub);
  const log = { compact: true, segmentBytes: 4096 };
  await using site = await startSite(hub, { forward: mode.forward, log });
  await site.goOffline();
  const texts = readings(0, 8000);
  for (let at = 0; at < texts.length; at += 500) await site.publish(texts.slice(at, at + 500));
  site.proxy.restore();
  await site.drained();
  await mode.settled(hub);
  assertEquals(await hub.texts(), texts);
  assert(site.lines.some((line) => line.includes("is not compacted")));
});
