// The link as the forwarder sees it.
import { headers } from "@nats-io/transport-node";
import { encodeHeaders } from "../../../../src/core/message/headers.ts";
import { checkOptions } from "../../../../src/relay/options/options.ts";
import { startUplink } from "../../../../src/relay/parts/uplink.ts";
import { assert, assertEquals } from "../../../support/assert.ts";
import { newBroker, request, tapOf } from "../../../support/broker.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { until } from "../../../support/wait.ts";
import { gather, World } from "./hub.ts";

async function linkBehindProxy(world, uplink = {}) {
  const hub = await world.hub(),
    proxy = world.proxy(hub),
    broker = newBroker(),
    { registry } = broker;
  const settings = checkOptions({ uplink: { urls: [proxy.leafUrl], ...uplink } });
  const link = await startUplink({ settings, broker, nats: {} });
  world.use({ [Symbol.asyncDispose]: () => link.close() });
  link.start();
  await until(() => link.isUp);
  const publish = (subject, body) => request(broker, subject, body);
  return { proxy, link, registry, publish, centre: await world.client(hub) };
}

natsTest(
  "A private inbox gets the hub's answers, across reconnects, and nobody else does",
  async () => {
    await using world = new World();
    const { proxy, link, registry, centre } = await linkBehindProxy(world, { allow: ["other"] });
    const events = [], answers = [], tapped = [];
    link.watch({
      onUp: () => events.push("up"),
      onDown: () => events.push(`down ${link.send("echo", "")} ${link.hasInterest("echo")}`),
      onInterest: (filter, wanted) => events.push(`${filter} ${wanted}`),
    });
    registry.tap(tapOf([">"], (message) => tapped.push(message.subject())));
    centre.subscribe("echo", { queue: "g", callback: (_, m) => m.respond(m.headers.get("Tag")) });
    const { prefix } = link.openInbox((m) => answers.push(new TextDecoder().decode(m.payload())));
    for (const round of [1, 2]) {
      await until(() => link.hasInterest("echo"));
      const options = { reply: `${prefix}x`, headers: encodeHeaders({ Tag: `${round}` }) };
      assertEquals(link.send("echo", "", options), "sent");
      assert(await link.flush());
      await until(() => answers.length === round);
      proxy.cut();
      await until(() => !link.isUp);
    }
    assertEquals([answers, tapped], [["1", "2"], []]);
    assertEquals(events, ["echo true", "down down false", "up", "down down false"]);
  },
);

natsTest(
  "send refuses what would break the link, and withheld subjects do not go live",
  async () => {
    await using world = new World();
    const { link, publish, centre } = await linkBehindProxy(world, { maxPayload: 100 });
    const seen = gather(centre, "a.*");
    await until(() => link.hasInterest("a.b"));
    assertEquals(link.send("a.b", "x".repeat(link.maxPayload + 1)), "too_large");
    assertEquals(link.send("a.b 0\r\n", ""), "forbidden");
    assertEquals(link.send("a.b", "", { reply: "r 0\r\n" }), "forbidden");

    publish("a.b", "1");
    const release = link.withhold(["*.b"]);
    publish("a.b", "2");
    publish("a.c", "3");
    link.send("a.b", "4");
    release();
    publish("a.b", "5");
    await until(() => seen.includes("a.b 5"));
    assertEquals(seen, ["a.b 1", "a.c 3", "a.b 4", "a.b 5"]);
  },
);

natsTest("The hub's messages come from a remote origin, unless a test drops them", async () => {
  await using world = new World();
  const { link, registry, centre } = await linkBehindProxy(world);
  const seen = [], head = headers();
  const deliver = (run, origin) =>
    seen.push([run.messages.at(run.from).subject(), origin.isRemote]);
  registry.subscribe({ deliver }, "a.*");
  link.dropInbound((message) => message.subject() === "a.own");
  await link.flush();
  head.set("Tag", "1");
  for (const subject of ["a.own", "a.other"]) centre.publish(subject, "", { headers: head });
  await until(() => seen.length > 0);
  assertEquals(seen, [["a.other", true]]);
});

natsTest("Live traffic overtakes a backlog on a slow link", async () => {
  await using world = new World();
  const { proxy, link, publish, centre } = await linkBehindProxy(world);
  const seen = gather(centre, "a.*");
  await until(() => link.hasInterest("a.live"));
  proxy.limitRate(100_000);
  const backlog = (async () => {
    let sent = 0;
    while (sent < 2000 && await link.room()) {
      while (link.send("a.old", "x".repeat(500)) === "sent") sent++;
    }
  })();
  await until(() => seen.length >= 20);
  const before = seen.length;
  publish("a.live", "now");
  await until(() => seen.includes("a.live now"));
  assert(seen.indexOf("a.live now") - before < 40);
  proxy.outage();
  await backlog;
  assertEquals([await link.room(), await link.flush()], [false, false]);
});
