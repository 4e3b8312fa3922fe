// Live traffic between a real hub and sites that have a prefix.
import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import { headers } from "@nats-io/transport-node";
import { assertEquals } from "../../../support/assert.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { until } from "../../../support/wait.ts";
import { answer, ask, gather, hasNoResponders, reach, World } from "./hub.ts";

/** `sync.>` is shared, as `reach` uses one subject on both sides. */
const under = (name, { shared = [], ...more } = {}) => ({
  prefix: `site.${name}`,
  shared: ["sync.>", ...shared],
  ...more,
});

async function settle(one, other) {
  await reach(one, other);
  await reach(other, one);
}

natsTest("A prefix is added on the way up and taken off on the way down", async () => {
  await using world = new World();
  const { centre, edge } = await world.site({}, under("a"));
  const atHub = gather(centre, ">"), atSite = gather(edge, ">");
  await settle(centre, edge);
  edge.publish("sensor.é", "1");
  edge.publish("site.a.twice", "2");
  await reach(edge, centre);
  assertEquals(atHub, ["site.a.sensor.é 1", "site.a.site.a.twice 2"]);

  atSite.length = 0;
  for (const subject of ["site.a.cmd", "site.b.cmd", "site.ab.cmd", "site.a", "cmd"]) {
    centre.publish(subject, "3");
  }
  centre.publish("site.a.site.a.twice", "4");
  await reach(centre, edge);
  assertEquals(atSite, ["cmd 3", "site.a.twice 4"]);
});

natsTest("Runs of many messages keep their order, headers and replies under a prefix", async () => {
  await using world = new World();
  const { centre, edge } = await world.site({}, under("a", { shared: ["news.>"] }));
  const hear = (client) => {
    const seen = [];
    const callback = (_, { subject, reply, headers, data }) =>
      subject.startsWith("sync.") || seen.push([subject, reply, headers?.get("N"), data.length]);
    client.subscribe(">", { callback });
    return seen;
  };
  const run = (prefix) =>
    Array.from({ length: 3000 }, (_, i) => [
      i % 50 === 49 ? "news.x" : `${prefix}run.${Math.floor(i / 7) % 3}`,
      i % 11 === 0 ? `${prefix}back.${i}` : i % 13 === 0 ? `_INBOX.x.${i}` : "",
      i % 5 === 0 ? `${i}` : undefined,
      i % 1000 === 999 ? 70_000 : i % 40,
    ]);
  const atHub = hear(centre), atSite = hear(edge);
  await settle(centre, edge);
  for (
    const [from, to, seen, sent, expected] of [
      [edge, centre, atHub, run(""), run("site.a.")],
      [centre, edge, atSite, run("site.a."), run("")],
    ]
  ) {
    seen.length = 0;
    for (const [subject, reply, n, size] of sent) {
      const block = n && headers();
      block?.set("N", n);
      from.publish(subject, new Uint8Array(size), { ...reply && { reply }, headers: block });
    }
    await settle(from, to);
    assertEquals(seen, expected);
  }
});

natsTest("Only what the other side wants under the prefix crosses", async () => {
  await using world = new World();
  const { centre, edge, relay } = await world.site({}, under("a"));
  const wrong = [gather(centre, "up"), gather(centre, "site.b.up")], down = gather(edge, "down.*");
  await settle(centre, edge);
  assertEquals(await hasNoResponders(edge, "up"), true);
  assertEquals(await hasNoResponders(centre, "down.x"), true);
  assertEquals(await hasNoResponders(centre, "site.b.down.x"), true);

  // The route that the refusal has cached must give way, for each form of the hub's filter.
  for (const filter of ["site.a.up", "site.*.up", "*.a.>", "site.>"]) {
    const sub = answer(centre, filter, filter);
    await settle(centre, edge);
    assertEquals(await ask(edge, "up"), filter);
    sub.unsubscribe();
    await settle(centre, edge);
    assertEquals(await hasNoResponders(edge, "up"), true);
  }
  centre.publish("site.a.down.x", "1");
  await reach(centre, edge);
  down.sub.unsubscribe();
  await settle(edge, centre);
  assertEquals(await hasNoResponders(centre, "site.a.down.x"), true);
  assertEquals([wrong.flat(), [...down], relay.link().connects], [[], ["down.x 1"], 1]);
});

for (const inboxPrefix of ["_INBOX", "my.replies", "site.a.replies"]) {
  natsTest(`Requests cross a prefix every way, with replies on ${inboxPrefix}`, async () => {
    await using world = new World();
    const hub = await world.hub(), centre = await world.client(hub, { inboxPrefix });
    const a = await world.client(await world.relay(hub, under("a", { shared: ["all.>"] })), {
      inboxPrefix,
    });
    const b = await world.client(await world.relay(hub, under("b", { shared: ["all.>"] })));
    answer(centre, "site.*.price", "hub");
    answer(a, "state", "a");
    answer(b, "state", "b");
    answer(b, "all.b", "b for all");
    await settle(centre, a);
    await settle(a, b);
    for (let round = 0; round < 2; round++) {
      assertEquals(await ask(a, "price"), "hub");
      assertEquals(await ask(centre, "site.a.state"), "a");
      assertEquals(await ask(centre, "site.b.state"), "b");
      assertEquals(await ask(a, "all.b"), "b for all");
    }
    const alone = await centre.request("site.b.state", "", { noMux: true, timeout: 20_000 });
    assertEquals(alone.string(), "b");
  });
}

natsTest("A queue group across a prefix gets each message once, on the near side", async () => {
  await using world = new World();
  const { centre, edge } = await world.site({}, under("a"));
  const far = gather(centre, "site.*.job", { queue: "q" });
  const near = gather(edge, "job", { queue: "q" });
  const onlyHub = gather(centre, "site.a.job", { queue: "hub" });
  const onlySite = gather(edge, "*", { queue: "site" });
  const counts = () => [far, near, onlyHub, onlySite].map(({ length }) => length);
  await settle(centre, edge);
  for (let i = 0; i < 20; i++) edge.publish("job", "up");
  await settle(edge, centre);
  assertEquals(counts(), [0, 20, 20, 20]);
  for (let i = 0; i < 20; i++) centre.publish("site.a.job", "down");
  await settle(centre, edge);
  assertEquals([far.length + near.length, onlyHub.length, onlySite.length], [40, 40, 40]);
  assertEquals([onlyHub[0], onlySite.at(-1)], ["site.a.job up", "job down"]);
});

natsTest("Shared subjects cross unchanged, and have no second name", async () => {
  await using world = new World();
  const { centre, edge } = await world.site({}, under("a", { shared: ["news.*.public"] }));
  const atHub = gather(centre, ">"), atSite = gather(edge, "news.>");
  await settle(centre, edge);
  edge.publish("news.x.public", "1");
  edge.publish("news.x.own", "2");
  await settle(edge, centre);
  assertEquals(atHub, ["news.x.public 1", "site.a.news.x.own 2"]);
  atSite.length = 0;
  for (const subject of ["news.x.public", "news.x.own"]) {
    centre.publish(subject, "bare");
    centre.publish(`site.a.${subject}`, "prefixed");
  }
  await reach(centre, edge);
  assertEquals(atSite, ["news.x.public bare", "news.x.own prefixed"]);
});

natsTest("Subjects with $ cross unchanged, so the hub's JetStream can be used", async () => {
  await using world = new World();
  const { centre, edge } = await world.site({ jetstream: true }, under("a"));
  const atHub = gather(centre, "$APP.up"), atSite = gather(edge, "$APP.down");
  await settle(centre, edge);
  edge.publish("$APP.up", "1");
  centre.publish("site.a.$APP.down", "posing");
  centre.publish("$APP.down", "2");
  await settle(centre, edge);
  assertEquals([...atHub, ...atSite], ["$APP.up 1", "$APP.down 2"]);

  const jsm = await jetstreamManager(edge), js = jetstream(edge);
  await jsm.streams.add({ name: "S", subjects: ["site.*.order"] });
  await settle(centre, edge);
  assertEquals((await js.publish("order", "mine")).seq, 1);
  await jetstream(centre).publish("site.b.order", "theirs");
  await jsm.consumers.add("S", { durable_name: "c", ack_policy: "explicit" });
  const seen = [];
  for await (const message of await (await js.consumers.get("S", "c")).fetch({ max_messages: 2 })) {
    seen.push([message.subject, await message.ackAck()]);
  }
  assertEquals(seen, [["site.a.order", true], ["site.b.order", true]]);
});

natsTest("allow and deny are written in the site's own subjects", async () => {
  await using world = new World();
  const rules = { allow: ["ok.>", "sync.>", "site.a.hubs"], deny: ["ok.secret"] };
  const { centre, edge } = await world.site({}, under("a", rules));
  const atHub = gather(centre, ">"), atSite = gather(edge, ">");
  await settle(centre, edge);
  const subjects = ["ok.x", "ok.secret", "other", "hubs"];
  for (const subject of subjects) edge.publish(subject, "up");
  await settle(edge, centre);
  assertEquals(atHub, ["site.a.ok.x up"]);
  atSite.length = 0;
  for (const subject of subjects) centre.publish(`site.a.${subject}`, "down");
  await reach(centre, edge);
  assertEquals(atSite, ["ok.x down"]);
});

natsTest("A subscriber at one site draws nothing of another into its log", async () => {
  await using world = new World();
  const hub = await world.hub(), centre = await world.client(hub);
  async function site(name) {
    const options = { name, dataDir: await world.dir(), logs: { l: { subjects: ["sensor.>"] } } };
    const relay = await world.relay(hub, under(name), options), client = await world.client(relay);
    return { relay, client, seen: gather(client, "sensor.>") };
  }
  const a = await site("a"), b = await site("b"), atHub = gather(centre, "site.*.sensor.>");
  await settle(centre, b.client);
  await settle(a.client, b.client);
  b.client.publish("sensor.t", "b");
  await reach(b.client, a.client);
  await reach(b.client, centre);
  centre.publish("site.a.sensor.t", "hub");
  await reach(centre, a.client);
  await until(() => a.relay.stats().logs.l.messages > 0);
  assertEquals([[...a.seen], a.relay.stats().logs.l.messages], [["sensor.t hub"], 1]);
  assertEquals(atHub[0], "site.b.sensor.t b");
});
