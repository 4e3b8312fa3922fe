// Allow lists that name _INBOX.>, and the other subjects that a hub's replies take.
import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import { assert, assertEquals } from "../../../support/assert.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { freePort } from "../../../support/processes.ts";
import { err, pub } from "../../../support/raw_client.ts";
import { testRelay } from "../../../support/test_relay.ts";
import { until } from "../../../support/wait.ts";
import { answer, leafUrl, World } from "./hub.ts";

const LOGIN = { user: "till", pass: "secret" };
const auth = (permissions) => ({ users: [{ user: "till", password: "secret", permissions }] });
const SERVICE = auth({ publish: { allow: ["_INBOX.>"] }, subscribe: { allow: ["price"] } });
const ALLOW = { out: ["_INBOX.>"], in: ["price"] };

const priceAt = (client) =>
  until(() => client.request("price", "", { timeout: 500 }).then((m) => m.string(), () => false));

natsTest(
  "A user who may subscribe only to inboxes fetches from a consumer at the hub",
  async () => {
    await using world = new World();
    const hub = await world.hub({ jetstream: true }), centre = await world.client(hub);
    const manager = await jetstreamManager(centre);
    await manager.streams.add({ name: "S", subjects: ["order.>"] });
    await manager.consumers.add("S", { durable_name: "C", ack_policy: "explicit" });
    for (const name of ["secret", 1, 2, 3, 4, 5]) await jetstream(centre).publish(`order.${name}`);

    const relay = await world.relay(hub, { allow: { out: ["$JS.API.>", "_INBOX.>"] } }, {
      auth: auth({ subscribe: { allow: ["_INBOX.>"], deny: ["order.secret"] } }),
    });
    const consumer = await jetstream(await world.client(relay, LOGIN)).consumers.get("S", "C");
    const seen = [];
    for await (const message of await consumer.fetch({ max_messages: 7, expires: 1000 })) {
      seen.push(message.subject);
      message.ack();
    }
    assertEquals(seen, ["order.1", "order.2", "order.3", "order.4", "order.5"]);
    await until(async () => (await manager.consumers.info("S", "C")).num_ack_pending === 1);
  },
);

natsTest("A request from another account is answered through allow lists", async () => {
  await using world = new World();
  const hub = await world.hub({
    config: `accounts {
      SITE { users: [{ user: site, password: p }]
             exports: [{ service: price }] }
      OFFICE { users: [{ user: office, password: p }]
               imports: [{ service: { account: SITE, subject: price } }] }
    }`,
  });
  const urls = [leafUrl(hub.leafPort, "site:p@")];
  const relay = await world.relay(hub, { urls, allow: ALLOW }, { auth: SERVICE });
  answer(await world.client(relay, LOGIN), "price", "9.50");
  assertEquals(await priceAt(await world.client(hub, { user: "office", pass: "p" })), "9.50");
});

natsTest("A request that crossed a gateway is answered through allow lists", async () => {
  await using world = new World();
  const ports = { east: freePort(), west: freePort() };
  const gateway = (name, other) => ({
    config: `gateway { name: ${name}, listen: "127.0.0.1:${ports[name]}"
      gateways: [{ name: ${other}, url: "nats://127.0.0.1:${ports[other]}" }] }
      accounts { SYS {} }
      system_account: SYS`,
  });
  const east = await world.hub(gateway("east", "west"));
  const west = await world.hub(gateway("west", "east"));
  const relay = await world.relay(east, { allow: ALLOW }, { auth: SERVICE });
  const replies = [], service = await world.client(relay, LOGIN);
  service.subscribe("price", { callback: (_, m) => (replies.push(m.reply), m.respond("9.50")) });
  // A gateway wraps the reply subject only of an inbox that has just been made.
  await until(async () => {
    const asker = await world.client(west);
    return await priceAt(asker) === "9.50" && replies.at(-1).startsWith("_GR_.");
  });
  assertEquals(relay.stats().permissionViolations, 0);
});

Deno.test("A gateway's prefix gets nothing past a rule", async () => {
  const permissions = { publish: { allow: ["_INBOX.>", "s.>"], deny: ["s.secret"] } };
  await using relay = await testRelay({ auth: auth(permissions) });
  const client = await relay.client("", LOGIN);
  for (const prefix of ["_GR_.AAAAAA.BBBBBB.", "$GR.AAAA."]) {
    assertEquals(await client.exchange(pub(`${prefix}_INBOX.a.b`, "")), []);
    for (const subject of [`${prefix}s.secret`, `${prefix}other`]) {
      const refusal = err(`Permissions Violation for Publish to "${subject}"`);
      assertEquals(await client.exchange(pub(subject, "")), [refusal]);
    }
  }
});

natsTest("The hub hears of an inbox only if its request goes there, or it lasts", async () => {
  await using world = new World();
  const hub = await world.hub(), relay = await world.relay(hub), centre = await world.client(hub);
  const site = await world.client(relay), once = { noMux: true, timeout: 20_000 };
  answer(site, "near", "site");
  answer(centre, "price", "hub");
  assertEquals(await priceAt(site), "hub");
  assertEquals((await site.request("price", "", once)).string(), "hub");

  const before = relay.stats().uplink.sentBytes;
  for (let i = 0; i < 200; i++) await site.request("near", "", once);
  const bytes = relay.stats().uplink.sentBytes - before;
  // A line for each beginning and end would be 14,000 bytes.
  assert(bytes < 4000, `${bytes} bytes went to the hub`);

  answer(site, "_INBOX.lasting", "site");
  await until(() => centre.request("_INBOX.lasting", "", { timeout: 500 }).catch(() => false));
});
