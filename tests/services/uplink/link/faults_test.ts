import { assert, assertEquals, assertMatch } from "../../../support/assert.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { freePort } from "../../../support/processes.ts";
import { until } from "../../../support/wait.ts";
import { failsWith, gather, hasNoResponders, leafUrl, reach, up, World } from "./hub.ts";

async function siteBehindProxy(world, uplink = {}, options = {}) {
  const hub = await world.hub(), proxy = world.proxy(hub);
  const relay = await world.relay(proxy, uplink, options);
  return { hub, proxy, relay, centre: await world.client(hub), edge: await world.client(relay) };
}

natsTest("A relay serves its site with no hub, and joins whenever there is one", async () => {
  await using world = new World();
  const leafPort = freePort(), relay = await world.startRelay({ urls: [leafUrl(leafPort)] });
  const edge = await world.client(relay);
  const plain = gather(edge, "a"), queued = gather(edge, "a", { queue: "g" });
  await until(() => relay.link().failedAttempts >= 2);
  assertEquals(relay.lines.filter((line) => /Connection refused/.test(line)).length, 1);
  await reach(edge, edge);

  for (const round of [1, 2]) {
    const hub = await world.hub({ leafPort }), centre = await world.client(hub);
    gather(centre, "service");
    await reach(centre, edge);
    centre.publish("a", `${round}`);
    await reach(centre, edge);
    await hub.stop("SIGKILL");
    await until(() => relay.link().state === "down");
    assert(await hasNoResponders(edge, "service"));
  }
  assertEquals([plain, queued], [["a 1", "a 2"], ["a 1", "a 2"]]);
});

natsTest("A cut in mid-frame loses that message and corrupts no other", async () => {
  await using world = new World();
  const { proxy, relay, centre, edge } = await siteBehindProxy(world);
  for (const [way, from, to] of [["up", edge, centre], ["down", centre, edge]]) {
    const seen = gather(to, way), { connects } = relay.link();
    await reach(from, to);
    proxy.cutAfter(way, 5000);
    from.publish(way, "x".repeat(10_000));
    await up(relay, connects + 1);
    await reach(from, to);
    from.publish(way, "after");
    await reach(from, to);
    assertEquals(seen, [`${way} after`]);
  }
});

natsTest("A black hole is noticed, and attempts that hang do not delay the return", async () => {
  await using world = new World();
  const { proxy, relay, centre, edge } = await siteBehindProxy(world, { timeout: "600ms" });
  proxy.blackHole();
  await failsWith(relay, /stopped answering/);
  const { accepted } = proxy;
  await until(() => proxy.accepted > accepted);
  proxy.restore();
  await up(relay, 2);
  assertEquals(relay.link().failedAttempts, 0, "It waited for a hanging attempt to fail");
  await reach(edge, centre);
});

natsTest("A black hole is noticed while a large message is under way", async () => {
  await using world = new World();
  const { proxy, relay, centre, edge } = await siteBehindProxy(world, { timeout: "600ms" });
  gather(centre, "big");
  await reach(edge, centre);
  proxy.blackHole();
  edge.publish("big", new Uint8Array(1 << 20));
  await failsWith(relay, /stopped answering/);
});

natsTest("A slow link is never cut, under small messages or a large one, either way", async () => {
  await using world = new World();
  // Each load takes 50 kbit/s about twice the timeout.
  const loads = [["up", 250, 100], ["up", 1, 25_000], ["down", 1, 25_000]], runs = [];
  for (const [way, count, size] of loads) {
    const { proxy, relay, centre, edge } = await siteBehindProxy(world, { timeout: "2400ms" });
    const [from, to] = way === "up" ? [edge, centre] : [centre, edge], seen = gather(to, "a");
    await reach(from, to);
    runs.push(async () => {
      proxy.limitRate(50_000);
      for (let i = 0; i < count; i++) from.publish("a", "x".repeat(size));
      await until(() => seen.length === count || relay.link().state === "down");
      assertEquals([seen.length, relay.link().connects], [count, 1]);
    });
  }
  await Promise.all(runs.map((run) => run()));
});

natsTest("A frozen hub costs bounded memory and counted drops, and the site goes on", async () => {
  await using world = new World();
  const { hub, relay, centre, edge } = await world.site({}, { maxPending: "256KiB" }, {
    limits: { maxStall: "50ms" },
  });
  let arrived = 0, sent = 0;
  centre.subscribe("a", { callback: () => arrived++ });
  await reach(edge, centre);
  hub.child.kill("SIGSTOP");
  for (; sent < 1000 && relay.link().droppedMessages < 10; sent++) {
    edge.publish("a", new Uint8Array(64 << 10));
    await edge.flush();
  }
  const { pendingBytes } = relay.link();
  for (let i = 0; i < 500; i++) edge.subscribe(`churn.${i}`).unsubscribe();
  const late = gather(edge, "late");
  await edge.flush();
  assert(relay.link().pendingBytes <= pendingBytes && pendingBytes < 330 << 10);
  assertMatch(relay.lines.join("\n"), /Dropped a live message/);

  hub.child.kill("SIGCONT");
  await until(() => arrived === sent - relay.link().droppedMessages);
  await until(() => late.length > 0 || centre.publish("late"));
  assertEquals(relay.link().connects, 1);
});

natsTest("Closing a relay first sends what is pending, and counts match the wire", async () => {
  await using world = new World();
  const { proxy, relay, centre, edge } = await siteBehindProxy(world);
  const seen = gather(centre, "a");
  await reach(edge, centre);
  for (let i = 0; i < 2000; i++) edge.publish("a", "x".repeat(100));
  await edge.flush();
  await relay.close();
  await until(() => seen.length === 2000);
  const { sentBytes, receivedBytes, sentMessages, droppedBytes } = relay.link();
  assert(sentMessages > 2000 && droppedBytes === 0);
  assert(Math.abs(sentBytes - proxy.bytes.up) + Math.abs(receivedBytes - proxy.bytes.down) < 100);
});

natsTest("An idle link would cost under 5 MB a month at the default timeout", async () => {
  await using world = new World();
  const speedUp = 50, monthMs = 31 * 86_400_000;
  const hub = await world.hub({ config: `ping_interval: "${120_000 / speedUp}ms"` });
  const proxy = world.proxy(hub), relay = await world.relay(proxy, { timeout: 60_000 / speedUp });
  const total = () => proxy.bytes.up + proxy.bytes.down;
  await until(() => proxy.bytes.up === relay.link().sentBytes && !relay.link().pendingBytes);
  const before = total(), startedAt = performance.now();
  await until(() => total() - before >= 60);
  const perMonth = (total() - before) * monthMs / (speedUp * (performance.now() - startedAt));
  assert(perMonth < 5e6, `${perMonth} bytes a month`);
  assertEquals(relay.link().connects, 1);
});
