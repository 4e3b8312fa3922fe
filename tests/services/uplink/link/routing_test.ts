import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import { Kvm } from "@nats-io/kv";
import { headers } from "@nats-io/transport-node";
import { Buffer } from "node:buffer";
import { connect } from "../../../../mod.ts";
import { assert, assertEquals, assertMatch } from "../../../support/assert.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { until } from "../../../support/wait.ts";
import { answer, ask, gather, hasNoResponders, reach, up, World } from "./hub.ts";

const numbers = (count) => Array.from({ length: count }, (_, i) => `${i}`);
const bodies = (...lists) => lists.flat().map((line) => line.split(" ")[1]).sort((a, b) => a - b);

natsTest("Only what the other side wants crosses, once however many want it", async () => {
  await using world = new World();
  const { relay, centre, edge } = await world.site();
  const big = "x".repeat(100_000);
  for (const [from, to, bytes] of [[edge, centre, "sentBytes"], [centre, edge, "receivedBytes"]]) {
    const lists = ["a.b", "a.*", "a.>"].map((subject) => gather(to, subject));
    const own = gather(from, "a.b");
    await reach(from, to);
    let before = relay.link()[bytes];
    from.publish("unwanted", big);
    from.publish("a.b", big);
    await reach(from, to);
    await reach(to, from);
    assertEquals([...lists, own].map((list) => list.length), [1, 1, 1, 1]);
    assertEquals(Math.floor((relay.link()[bytes] - before) / big.length), 1);

    for (const list of lists) list.sub.unsubscribe();
    await reach(from, to);
    before = relay.link()[bytes];
    from.publish("a.b", big);
    await reach(from, to);
    assert(relay.link()[bytes] - before < big.length);
    own.sub.unsubscribe();
  }
});

natsTest("A subject stays advertised until its last local subscriber leaves", async () => {
  await using world = new World();
  const { centre, edge } = await world.site();
  const first = gather(edge, "a"), second = gather(edge, "a");
  first.sub.unsubscribe();
  await reach(centre, edge);
  centre.publish("a", "1");
  await reach(centre, edge);
  assertEquals(second, ["a 1"]);
});

natsTest("Headers, replies, odd subjects and any bytes cross unchanged", async () => {
  await using world = new World();
  const { centre, edge } = await world.site();
  for (const [from, to] of [[edge, centre], [centre, edge]]) {
    for (const queue of [undefined, "g"]) {
      const got = [], sent = [];
      const sub = to.subscribe("größe.@", { queue, callback: (_, m) => got.push(m) });
      await reach(from, to);
      for (const size of [0, 1, 300, 200_000]) {
        for (const [reply, tag] of [["", ""], ["r@x", ""], ["", "t"], ["r", "t"]]) {
          const data = Buffer.alloc(size, "\r\nPING\r\n\xff", "latin1"), head = headers();
          head.set("Tag", tag);
          from.publish("größe.@", data, { reply, headers: tag ? head : undefined });
          sent.push([reply, tag, data]);
        }
      }
      await reach(from, to);
      const seen = got.map((
        m,
      ) => [m.reply ?? "", m.headers?.get("Tag") ?? "", Buffer.from(m.data)]);
      assertEquals(seen, sent);
      sub.unsubscribe();
    }
  }
});

natsTest("Requests and no-responders work both ways and between two relays", async () => {
  await using world = new World();
  const { hub, centre, edge } = await world.site();
  const clients = { centre, edge, other: await world.client(await world.relay(hub)) };
  for (const [name, client] of Object.entries(clients)) answer(client, `who.${name}`, name);
  for (const from of Object.values(clients)) {
    for (const [name, to] of Object.entries(clients)) {
      await reach(from, to);
      assertEquals(await ask(from, `who.${name}`), name);
    }
    assert(await hasNoResponders(from, "who.nobody"));
  }
});

natsTest("A queue group gets each message once, and on the publisher's side first", async () => {
  await using world = new World();
  const { hub, centre, edge } = await world.site();
  const clients = [centre, edge, await world.client(await world.relay(hub))];
  const members = clients.map((client) => gather(client, "job", { queue: "g" }));
  const plain = clients.map((client) => gather(client, "job"));
  const settle = async (from) => {
    for (const to of clients) await reach(from, to);
  };
  const publish = async (from) => {
    await settle(from);
    for (const list of [...members, ...plain]) list.length = 0;
    for (const body of numbers(40)) from.publish("job", body);
    await settle(from);
    assertEquals(bodies(...members), numbers(40));
    for (const list of plain) assertEquals(bodies(list), numbers(40));
  };
  for (const [i, from] of clients.entries()) {
    await publish(from);
    assertEquals(members[i].length, 40);
  }
  members[0].sub.unsubscribe();
  await publish(centre);
  members[1].sub.unsubscribe();
  await publish(edge);
  assertEquals(members[2].length, 40);
});

natsTest("Of two queue groups, only the one without a local member is served afar", async () => {
  await using world = new World();
  const { centre, edge } = await world.site();
  const near = gather(edge, "job", { queue: "both" }),
    far = gather(centre, "job", { queue: "both" });
  const only = gather(centre, "*", { queue: "hub" });
  await reach(edge, centre);
  edge.publish("job", "1");
  await reach(edge, centre);
  assertEquals([near, far, only], [["job 1"], [], ["job 1"]]);
});

async function useJetStream({ relay, centre, edge }, options = {}, placement = undefined) {
  const manager = await jetstreamManager(edge, options), js = jetstream(edge, options);
  await manager.streams.add({ name: "S", subjects: ["s.>"], placement });
  await reach(edge, centre);
  assertEquals((await js.publish("s.a@b", "hi", { msgID: "1" })).seq, 1);
  assert((await js.publish("s.a@b", "hi", { msgID: "1" })).duplicate);

  await manager.consumers.add("S", { durable_name: "C", ack_policy: "explicit" });
  const message = await (await js.consumers.get("S", "C")).next();
  assertEquals([message.subject, message.string(), message.info.pending], ["s.a@b", "hi", 0]);
  assert(await message.ackAck());
  await until(async () => (await manager.consumers.info("S", "C")).ack_floor.stream_seq === 1);

  const pushed = gather(edge, "push", { queue: "g" });
  const push = { durable_name: "P", deliver_subject: "push", deliver_group: "g" };
  await manager.consumers.add("S", { ...push, ack_policy: "explicit" });
  await until(() => pushed.length > 0);
  assertEquals(pushed, ["s.a@b hi"]);

  const kv = await new Kvm(js).create("config", { placement });
  await reach(edge, centre);
  await kv.put("mode", "eco");
  assertEquals((await kv.get("mode")).string(), "eco");
  const watch = await kv.watch(), seen = [];
  for await (const entry of watch) {
    if (seen.push(`${entry.key}=${entry.string()}`) === 2) break;
    await (await new Kvm(centre).open("config")).put("fan", "on");
  }
  assertEquals(seen, ["mode=eco", "fan=on"]);
  assertEquals(relay.link().connects, 1);
}

natsTest("A stock client at the edge uses the hub's streams, consumers and KV", async () => {
  await using world = new World();
  await useJetStream(await world.site({ jetstream: true }));
});

natsTest("A stock client at the edge uses the hub's JetStream by its domain", async () => {
  await using world = new World();
  const config = `jetstream { domain: hub, store_dir: "${await world.dir()}" }`;
  await useJetStream(await world.site({ config }), { domain: "hub" });
});

natsTest("A stock client at the edge uses JetStream on another node of a cluster", async () => {
  await using world = new World();
  const nodes = await world.cluster({ jetstream: true }), relay = await world.relay(nodes[0]);
  const centre = await world.client(nodes[2]), edge = await world.client(relay);
  const placement = { tags: ["n2"] };
  // The cluster can place a stream once it has a leader that has heard from that node.
  const probe = JSON.stringify({ name: "READY", placement });
  await until(() =>
    centre.request("$JS.API.STREAM.CREATE.READY", probe, { timeout: 500 })
      .then((answer) => !answer.json().error, () => false)
  );
  await useJetStream({ relay, centre, edge }, { timeout: 20_000 }, placement);
});

natsTest("allow and deny limit what leaves and what enters, but not the site itself", async () => {
  await using world = new World();
  const { relay, centre, edge } = await world.site({}, {
    allow: { out: ["up.>", "sync.*"], in: ["down.>", "sync.*"] },
    deny: ["*.secret"],
  });
  const atHub = gather(centre, ">"), atEdge = gather(edge, ">");
  const subjects = ["up.a", "up.secret", "down.a", "down.secret"];
  await reach(edge, centre);
  await reach(centre, edge);
  const before = relay.link().receivedBytes;
  centre.publish("other", "x".repeat(100_000));
  for (const subject of subjects) edge.publish(subject, "edge");
  for (const subject of subjects) centre.publish(subject, "hub");
  await reach(edge, centre);
  await reach(centre, edge);
  assertEquals(atHub.filter((line) => line.endsWith("edge")), ["up.a edge"]);
  assertEquals(atEdge.filter((line) => !line.endsWith("edge")), ["down.a hub"]);
  assertEquals(atEdge.length, 5);
  assert(relay.link().receivedBytes - before < 100_000, "A wide subscription was not narrowed");
});

natsTest("The relay's own subjects never cross, in either direction", async () => {
  await using world = new World();
  const { centre, edge } = await world.site();
  answer(edge, "$SKERRY.SERVICE", "edge");
  await reach(centre, edge);
  assert(await hasNoResponders(centre, "$SKERRY.SERVICE"));

  const atEdge = gather(edge, ">");
  await reach(centre, edge);
  centre.publish("$SKERRY.BATCH", "SKB");
  await reach(centre, edge);
  assertEquals(atEdge, []);

  const atHub = gather(centre, ">");
  await reach(edge, centre);
  edge.publish("$SKERRY.OTHER", "x");
  await reach(edge, centre);
  assertEquals(atHub, []);
});

natsTest("No edge client can make the hub close the link", async () => {
  await using world = new World();
  const config = `
    max_payload: 2000
    accounts { APP { users: [
      { user: app, password: p }
      { user: relay, password: p, permissions: {
        publish: { allow: ["ok.>", "sync.*"], deny: "ok.not" }
        subscribe: { deny: "private.>" }
      } }
    ] } }`;
  const hub = await world.hub({ config });
  const limits = { maxControlLine: "128KiB" };
  const relay = await world.relay(hub, { user: "relay", password: "p" }, { limits });
  const centre = await world.client(hub, { user: "app", pass: "p" });
  const edge = await world.client(relay), long = `ok.${"x".repeat(70_000)}`;
  const atHub = gather(centre, ">");
  const forbidden = ["private.a", "$JS.API.INFO", "$KV.b.k", "$OBJ.b", "$LDS.id", long];
  for (const subject of [...forbidden, "private.*"]) gather(edge, subject);
  gather(edge, "private.b", { queue: "g" });
  gather(edge, "ok.q", { queue: long });
  await reach(edge, centre);

  for (const subject of ["ok.not", "other", "ok.>.a", long]) edge.publish(subject, "no");
  edge.publish("ok.a", "no", { reply: long });
  edge.publish("ok.a", "x".repeat(2001));
  edge.publish("ok.a", "yes");
  await reach(edge, centre);
  await reach(centre, edge);
  assertEquals(atHub, ["ok.a yes"]);
  const { connects, refusedMessages, refusedSubscriptions } = relay.link();
  assertEquals([connects, refusedMessages, refusedSubscriptions], [1, 6, 8]);
  assertMatch(relay.lines.join("\n"), /does not permit its subject subject="ok.not"/);
});

natsTest("A hub's message over the relay's limit is refused alone", async () => {
  await using world = new World();
  const { relay, centre, edge } = await world.site({}, {}, { limits: { maxPayload: 100 } });
  const seen = gather(edge, "a");
  await reach(centre, edge);
  centre.publish("a", "x".repeat(101));
  centre.publish("a", "small");
  await reach(centre, edge);
  assertEquals([seen, relay.link().refusedMessages, relay.link().connects], [["a small"], 1, 1]);
});

natsTest("In a cluster of three, relays on different nodes talk and fail over", async () => {
  await using world = new World();
  const nodes = await world.cluster(), urls = nodes.map((node) => node.leafUrl);
  const listed = await world.relay(nodes[0], { urls });
  const learning = await world.relay(nodes[0], { discover: true });
  const pinned = await world.relay(nodes[0]);
  const far = await world.client(await world.relay(nodes[1])),
    centre = await world.client(nodes[2]);
  const edges = [await world.client(listed), await world.client(learning)];
  const workers = edges.map((edge) => gather(edge, "job", { queue: "g" }));
  const news = [...edges, centre].map((client) => gather(client, "news"));
  edges.forEach((edge, i) => answer(edge, `who.${i}`, `${i}`));

  async function check() {
    for (const list of [...workers, ...news]) list.length = 0;
    for (const to of [...edges, centre]) await reach(far, to);
    for (const to of [...edges, centre]) await reach(edges[0], to);
    for (const body of numbers(30)) far.publish("job", body);
    edges[0].publish("news", "1");
    for (const to of [...edges, centre]) await reach(far, to);
    for (const to of [...edges, centre]) await reach(edges[0], to);
    assertEquals(bodies(...workers), numbers(30));
    assertEquals(news, [["news 1"], ["news 1"], ["news 1"]]);
    for (const i of [0, 1]) {
      await reach(centre, edges[i]);
      assertEquals([await ask(far, `who.${i}`), await ask(centre, `who.${i}`)], [`${i}`, `${i}`]);
    }
  }
  await check();
  const server = listed.link().server;
  await nodes[0].stop("SIGKILL");
  await up(learning, 2);
  await up(listed, server === "n0" ? 2 : 1);
  await check();
  assertEquals(pinned.link().state, "down");
});

natsTest("A compressed batch reaches the hub as its separate messages", async () => {
  await using world = new World();
  const { relay, centre, edge } = await world.site();
  const seen = gather(centre, "a.wanted");
  await reach(edge, centre);
  await using client = await connect(relay.url);
  await client.withBatch((batch) => {
    for (const body of numbers(100)) batch.publish(body % 2 ? "a.other" : "a.wanted", body);
  }, { compression: "zstd" });
  await client.flush();
  await reach(edge, centre);
  assertEquals(seen, numbers(50).map((i) => `a.wanted ${2 * i}`));
  assert(relay.stats().batches > 0);
});

natsTest("INFO gives the hub's version, by which stock clients choose features", async () => {
  await using world = new World();
  const { hub, relay, centre, edge } = await world.site();
  const { version } = centre.info;
  assertEquals(edge.info.version, version);
  await hub.stop();
  await until(() => relay.link().state === "down");
  assertEquals((await world.client(relay)).info.version, version);

  const unlinked = await world.startRelay({ urls: [hub.leafUrl] });
  assertEquals((await world.client(unlinked)).info.version, "2.14.0");
});
