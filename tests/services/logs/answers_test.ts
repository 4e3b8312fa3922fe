// Who hears a log's answers, and what they say.
import { jetstream } from "@nats-io/jetstream";
import { connect as connectStock } from "@nats-io/transport-node";
import { textOf } from "../../core/message/batch/envelopes.ts";
import { assertEquals } from "../../support/assert.ts";
import { msg, RawClient } from "../../support/raw_client.ts";
import { assertFails, pack, readings, startSite } from "./helpers.ts";

const ack = (reply, sid, seq) => msg(reply, sid, `{"stream":"events","seq":${seq}}`);

for (const filter of [">", "_INBOX.>", "_INBOX.*.*", "*.*.*"]) {
  Deno.test(`A client that also subscribes to ${filter} gets its acknowledgements`, async () => {
    await using site = await startSite();
    const stock = await connectStock({ servers: site.relay.url }), js = jetstream(stock);
    stock.subscribe(filter, { callback() {} });
    site.client.subscribe(filter, () => {});
    for (let seq = 1; seq < 7; seq += 2) {
      assertEquals((await js.publish("e.a", "stock")).seq, seq);
      assertEquals((await site.client.append("e.a", "ours")).offset, seq + 1);
    }
    assertEquals((await site.read()).length, 6);
    await stock.close();
  });
}

Deno.test("An answer goes to each of the asker's subscriptions, as they come and go", async () => {
  await using site = await startSite();
  using raw = await RawClient.connect(site.relay.port, "SUB in.* 1\r\n", { echo: false });
  let seq = 0;
  const sidsAfter = async (commands, reply) => {
    await raw.send(`${commands}PUB e.a ${reply} 0\r\n\r\n`);
    const frames = [await raw.next(), ...await raw.exchange()];
    const sids = frames.map((frame) => Number(frame.split(" ")[2]));
    assertEquals(frames, sids.map((sid) => ack(reply, sid, seq + 1)));
    seq++;
    return sids.sort();
  };
  assertEquals(await sidsAfter("", "in.a"), [1]);
  assertEquals(await sidsAfter("SUB > 2\r\n", "in.b"), [1, 2]);
  assertEquals(await sidsAfter("SUB in.d 3\r\n", "in.c"), [1, 2]);
  assertEquals(await sidsAfter("", "in.d"), [1, 2, 3]);
  assertEquals(await sidsAfter("UNSUB 3\r\nUNSUB 1\r\n", "in.d"), [2]);
});

Deno.test("A catch-all of the asker's does not keep an answer from another connection", async () => {
  await using site = await startSite();
  using listener = await RawClient.connect(site.relay.port, "SUB acks 1\r\n");
  using asker = await RawClient.connect(site.relay.port, "SUB > 1\r\n");
  await asker.send("PUB e.a acks 0\r\n\r\n");
  assertEquals(await listener.next(), ack("acks", 1, 1));
});

Deno.test("A client that subscribes to _INBOX.> still hears of no responders", async () => {
  await using site = await startSite();
  site.client.subscribe("_INBOX.>", () => {});
  await assertFails(() => site.client.request("nobody", ""), "no_responders");
});

Deno.test("A durable batch that is denied says so, and stores nothing", async () => {
  const permissions = { publish: { deny: ["e.b"] } };
  await using site = await startSite(undefined, {
    auth: { users: [{ user: "till", password: "secret", permissions }] },
  }, { user: "till", password: "secret" });
  for (const compression of ["zstd", undefined]) {
    const send = () =>
      site.client.withBatch((batch) => {
        for (const [subject, text] of readings(50)) batch.publish(subject, text);
      }, { compression, durable: true });
    await assertFails(send, "permission_denied", "e.b");
  }
  assertEquals((await site.read()).filter(({ subject }) => subject === "e.b"), []);
});

Deno.test("A durable batch that is damaged says so", async () => {
  await using site = await startSite();
  const damaged = pack(readings(50));
  damaged[damaged.length - 1] ^= 1;
  using raw = await RawClient.connect(site.relay.port, "SUB in 1\r\n", { no_responders: true });
  const frames = await raw.exchange(
    `PUB $SKERRY.BATCH in ${damaged.length}\r\n${textOf(damaged)}\r\n`,
  );
  assertEquals(JSON.parse(frames[1].split("\r\n")[1]).error.skerry_code, "bad_batch");
});
