import { connect, headers } from "@nats-io/transport-node";
import { assert, assertEquals, assertMatch, assertRejects } from "../../support/assert.ts";
import { testRelay, times } from "../../support/test_relay.ts";

async function stock(relay, options = {}) {
  const client = await connect({ servers: relay.url, reconnect: false, ...options });
  return Object.assign(client, { [Symbol.asyncDispose]: () => client.close() });
}

/** Subscribes, and gives the array that gathers what `pick` makes of each message. */
function gather(client, filter, options = {}, pick = (message) => message.string()) {
  const got = [];
  client.subscribe(filter, { ...options, callback: (_, message) => got.push(pick(message)) });
  return got;
}

Deno.test("A stock client gets what its filters match, in order", async () => {
  await using relay = await testRelay();
  await using reader = await stock(relay);
  await using writer = await stock(relay);
  const got = ["s.é", "s.*", "s.>", "t"].map((filter) => gather(reader, filter));
  await reader.flush();
  for (let i = 0; i < 3000; i++) writer.publish(["s.é", "s.b", "s.b.c"][i % 3], `${i}`);
  await writer.flush();
  await reader.flush();
  const all = times(3000, String);
  assertEquals(got, [all.filter((i) => i % 3 === 0), all.filter((i) => i % 3 < 2), all, []]);
});

Deno.test("A stock client's bytes and headers arrive intact, up to the payload limit", async () => {
  await using relay = await testRelay();
  await using client = await stock(relay);
  const got = gather(client, "a", {}, (m) => [new Uint8Array(m.data), m.headers?.values("Tag")]);
  const tags = headers();
  tags.append("Tag", "one");
  tags.append("Tag", "two");
  const payloads = [0, 1, 255, 70_000, 1 << 20]
    .map((size) => Uint8Array.from({ length: size }, (_, i) => i * 7 % 256));
  for (const payload of payloads) client.publish("a", payload);
  client.publish("a", payloads[2], { headers: tags });
  await client.flush();
  assertEquals(got, [...payloads.map((data) => [data, undefined]), [payloads[2], ["one", "two"]]]);
});

Deno.test("A stock request gets its reply, or is told at once that nobody listens", async () => {
  await using relay = await testRelay();
  await using service = await stock(relay);
  await using client = await stock(relay);
  gather(service, "shout", {}, (message) => message.respond(message.string().toUpperCase()));
  await service.flush();
  assertEquals((await client.request("shout", "hi", { timeout: 20_000 })).string(), "HI");
  const error = await assertRejects(() => client.request("nobody", "", { timeout: 20_000 }));
  assert(error.isNoResponders());
});

Deno.test("Stock clients share a queue, stop at a maximum and can turn echo off", async () => {
  await using relay = await testRelay();
  await using first = await stock(relay);
  await using second = await stock(relay);
  await using writer = await stock(relay, { noEcho: true, verbose: true, pedantic: true });
  const shares = [first, second].map((client) => gather(client, "job", { queue: "crew" }));
  const few = gather(first, "job", { max: 3 }), echoed = gather(writer, "job");
  await Promise.all([first.flush(), second.flush()]);
  for (let i = 0; i < 100; i++) writer.publish("job", `${i}`);
  await writer.flush();
  await Promise.all([first.flush(), second.flush()]);
  assertEquals(shares.flat().sort(), times(100, String).sort());
  assert(shares.every((share) => share.length > 0));
  assertEquals([few, echoed], [["0", "1", "2"], []]);
  const { inMsgs, outMsgs, subscriptions } = relay.stats();
  assertEquals([inMsgs, outMsgs, subscriptions], [100, 103, 3]);
});

Deno.test("A stock client logs in with a token or a password, and not without", async () => {
  const ways = [
    [{ token: "sésame" }, { token: "sésame" }, { token: "sesame" }],
    [{ user: "ann", password: "pw" }, { user: "ann", pass: "pw" }, { user: "ann", pass: "p" }],
  ];
  for (const [auth, right, wrong] of ways) {
    await using relay = await testRelay({ auth });
    await using client = await stock(relay, right);
    await client.flush();
    for (const options of [wrong, {}]) {
      assertMatch((await assertRejects(() => stock(relay, options))).message, /Authorization/);
    }
  }
});
