// A message is freed only by an answer that proves it stored.
import { assertEquals, assertStringIncludes } from "../../../support/assert.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { until } from "../../../support/wait.ts";
import { inBothModes } from "./modes.ts";
import { startScriptedHub } from "./scripted_streams.ts";
import { readings, startSite } from "./site.ts";

const NO_PROOF = {
  "a duplicate of sequence 0": { seq: 0, duplicate: true },
  "sequence 0": { seq: 0 },
  "an id that is in process": { seq: 0, error: { err_code: 10158, description: "in process" } },
  "an error beside a sequence": { seq: 7, error: { err_code: 10077, description: "full" } },
};

for (const [name, answer] of Object.entries(NO_PROOF)) {
  inBothModes(`The answer "${name}" frees nothing, and the id stays the same`, async (mode) => {
    let isRefusing = true;
    await using hub = await startScriptedHub([mode.crossesOn], () => isRefusing ? answer : null);
    await using site = await startSite(hub, { forward: mode.forward });
    await site.publish(["only"]);
    await until(() => hub.arrivals.length >= 2 || site.stats().forwarded > 0);
    const { state, backlogMessages, forwarded } = site.stats();
    assertEquals([state, backlogMessages, forwarded], ["waiting", 1, 0]);
    isRefusing = false;
    await site.drained();
    assertEquals([hub.stored.length, new Set(hub.arrivals).size], [1, 1]);
  });
}

natsTest("A full stream that remembers the ids it refused gets all 20, in order", async () => {
  // As a replicated stream of nats-server 2.10 does, until its duplicate window has passed.
  const remembered = new Set();
  let room = 5;
  await using hub = await startScriptedHub(["sensor.>"], ({ headers }) => {
    const id = headers.get("Nats-Msg-Id");
    if (remembered.has(id)) return { seq: 0, duplicate: true };
    if (hub.stored.length < room) return null;
    remembered.add(id);
    return { seq: 0, error: { err_code: 10077, description: "maximum messages exceeded" } };
  });
  await using site = await startSite(hub);
  await site.publish(readings(0, 20));
  await until(() => site.stats().state === "idle" || /no sequence/.test(site.stats().problem));
  assertEquals(site.stats().forwarded, 5);
  assertStringIncludes(site.stats().problem, "duplicate window");
  room = Infinity;
  remembered.clear();
  await site.drained();
  assertEquals(hub.stored.map((each) => each.string()), readings(0, 20));
});

natsTest("A duplicate with a sequence is proof", async () => {
  await using hub = await startScriptedHub(["sensor.>"], () => ({ seq: 3, duplicate: true }));
  await using site = await startSite(hub);
  await site.publish(readings(0, 3));
  await site.drained();
  assertEquals([site.stats().forwarded, hub.arrivals.length], [3, 3]);
});

natsTest("Another stream's name frees nothing, though the message expects none", async () => {
  await using hub = await startScriptedHub(["sensor.>"], () => ({ stream: "OTHER", seq: 1 }));
  await using site = await startSite(hub, { forward: { ackTimeout: "200ms" } });
  site.client.publish("sensor.n", "", { headers: { "Nats-Incr": "+1" } });
  await until(() => site.stats().state === "waiting" || site.stats().forwarded > 0);
  assertEquals([site.stats().forwarded, site.stats().backlogMessages], [0, 1]);
});
