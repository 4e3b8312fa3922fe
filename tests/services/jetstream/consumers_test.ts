import { cpSync } from "node:fs";
import { SimulatedDisk } from "../../log/simulated_disk.ts";
import { assert, assertEquals } from "../../support/assert.ts";
import { tempDir } from "../../support/processes.ts";
import { RawClient } from "../../support/raw_client.ts";
import { times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import {
  assertRefused,
  deliveryOf,
  MILLISECOND,
  SECOND,
  startSite,
  stockClient,
  textsOf,
} from "./harness.ts";

/** A stream "S" with `texts` on "s.<text>", and a consumer "c". */
async function startWith(texts, consumer = {}, stream = {}, options = {}) {
  const site = await startSite(options);
  await site.jsm.streams.add({ name: "S", subjects: ["s.*"], ...stream });
  await site.jsm.consumers.add("S", { durable_name: "c", ack_policy: "explicit", ...consumer });
  for (const text of texts) await site.js.publish(`s.${text}`, text);
  const next = async () =>
    (await site.pull("S", "c", 1, { no_wait: false, expires: 20 * SECOND }))[0];
  return { ...site, next, info: () => site.jsm.consumers.info("S", "c") };
}

const firstOf = async (subscription) => (await Array.fromAsync(subscription))[0];

Deno.test("A message comes again after its wait, by the back-off, until it is given up with an advisory", async () => {
  await using site = await startWith("a", {
    backoff: [20 * MILLISECOND, 60 * MILLISECOND],
    max_deliver: 3,
  }, {
    retention: "workqueue",
  });
  const advisories = site.nc.subscribe("$JS.EVENT.ADVISORY.CONSUMER.MAX_DELIVERIES.S.c", {
    max: 1,
  });
  const startedAt = performance.now();
  for (const deliveries of [1, 2, 3]) {
    assertEquals(deliveryOf(await site.next()).deliveries, deliveries);
  }
  assert(performance.now() - startedAt >= 78);
  const { stream_seq, deliveries } = (await firstOf(advisories)).json();
  assertEquals([stream_seq, deliveries, (await site.info()).num_ack_pending], [1, 3, 0]);
  assertEquals(await site.contents("S"), [[1, "s.a", "a"]]);
});

Deno.test("A nak may ask for a delay, and a term ends the message with an advisory", async () => {
  await using site = await startWith("ab", {}, { retention: "workqueue" });
  const advisories = site.nc.subscribe("$JS.EVENT.ADVISORY.CONSUMER.MSG_TERMINATED.>", { max: 1 });
  const [a, b] = await site.pull("S", "c"), startedAt = performance.now();
  await site.nc.request(a.reply, `-NAK {"delay":${80 * MILLISECOND}}`);
  await site.nc.request(b.reply, "+TERM cannot be read");
  assertEquals((await firstOf(advisories)).json().reason, "cannot be read");
  assertEquals((await site.next()).string(), "a");
  assert(performance.now() - startedAt >= 78);
  assertEquals(await site.contents("S"), [[1, "s.a", "a"]]);
});

Deno.test("What is removed under a consumer is counted as missed, and the rest is still delivered", async () => {
  await using site = await startWith("abcdef", { max_ack_pending: 3 }, { max_msgs: 6 });
  const [, b] = await site.pull("S", "c", 3);
  await site.nc.request(b.reply, "-NAK");
  await site.jsm.streams.deleteMessage("S", 3);
  await site.jsm.streams.purge("S", { filter: "s.e" });
  for (const text of "ghi") await site.js.publish(`s.${text}`, text);
  const { num_pending, num_ack_pending } = await site.info(), { missed, dropped } = site.stats("S");
  assertEquals([num_pending, num_ack_pending, missed, dropped], [5, 1, 3, 1]);
  assertEquals(textsOf(await site.pull("S", "c", 3)), ["b", "d", "f"]);
  await site.jsm.streams.purge("S");
  assertEquals(site.stats("S").consumers.c, {
    lag: 0,
    unacknowledged: 0,
    redelivered: 0,
    delivered: 6,
    missed: 9,
  });
});

Deno.test("A consumer's place, pause and unsettled messages outlast a power cut", async () => {
  const disk = new SimulatedDisk();
  await using first = await startWith("abc", {}, {}, { disk, dataDir: "/data" });
  const [a, b] = await first.pull("S", "c", 2);
  await first.nc.request(b.reply, "+ACK");
  await first.nc.request(a.reply, "-NAK");
  await first.jsm.consumers.pause("S", "c", new Date(Date.now() + 3_600_000));
  await using site = await startSite({ disk: disk.afterPowerCut(), dataDir: "/data" });
  assertEquals((await site.pull("S", "c", 1, { expires: 30 * MILLISECOND })).status, 408);
  await site.jsm.consumers.resume("S", "c");
  assertEquals((await site.pull("S", "c")).map(deliveryOf), [
    { seq: 1, deliveries: 2, number: 3, pending: 1 },
    { seq: 3, deliveries: 1, number: 4, pending: 0 },
  ]);
});

Deno.test("Each subject's last message is taken as it was at the start, also after a restart", async () => {
  const disk = new SimulatedDisk();
  await using first = await startWith("abacb", {}, {}, { disk, dataDir: "/data" });
  const config = {
    durable_name: "d",
    deliver_policy: "last_per_subject",
    filter_subjects: ["s.a", "s.b"],
  };
  assertEquals((await first.jsm.consumers.add("S", config)).num_pending, 2);
  await first.js.publish("s.a", "a");
  await using site = await startSite({ disk: disk.afterPowerCut(), dataDir: "/data" });
  assertEquals((await site.pull("S", "d")).map((each) => deliveryOf(each).seq), [3, 5, 6]);
});

Deno.test("Pulls end by time and by bytes, get heartbeats, and hear of a deletion", async () => {
  await using site = await startWith("ab", { max_waiting: 1, max_batch: 100 });
  const bySize = await site.pull("S", "c", 10, { max_bytes: 70 });
  assertEquals([textsOf(bySize), bySize.status], [["a"], 409]);
  assertEquals((await site.pull("S", "c", 101)).status, 409);
  assertEquals((await site.pull("S", "c", 1, { group: "a" })).status, 400);
  const wait = { no_wait: false, expires: 20 * SECOND };
  assertEquals(
    (await site.pull("S", "c", 5, { ...wait, idle_heartbeat: 20 * MILLISECOND })).status,
    100,
  );
  const waiting = site.pull("S", "c", 1, wait);
  assertEquals((await site.pull("S", "c", 1, wait)).status, 409);
  await site.jsm.consumers.delete("S", "c");
  assertEquals([(await waiting).status, site.relay.stats().jetstream.waitingPulls], [409, 0]);
});

Deno.test("Workers share a queue, and a worker that has left takes no message with it", async () => {
  await using site = await startWith("", {}, { retention: "workqueue" });
  await using gone = await stockClient(site.relay.url);
  const wait = { no_wait: false, expires: 20 * SECOND };
  gone.pull("S", "c", 10, wait);
  const workers = times(2, () => site.pull("S", "c", 3, wait));
  await until(async () => (await site.info()).num_waiting === 3);
  await gone.nc.close();
  await until(() => site.relay.stats().connections === 1);
  for (const text of "abcdef") await site.js.publish(`s.${text}`, text);
  assertEquals((await Promise.all(workers)).map((each) => textsOf(each).join("")), ["ace", "bdf"]);
});

Deno.test("A push consumer waits for its queue group, and shares its messages out", async () => {
  await using site = await startWith("abcd", { deliver_subject: "to.workers", deliver_group: "g" });
  const heard = [[], []];
  site.nc.subscribe("to.*");
  assertEquals((await site.info()).push_bound, undefined);
  for (const list of heard) {
    site.nc.subscribe("to.workers", {
      queue: "g",
      callback: (_, message) => list.push(message.subject),
    });
  }
  await until(() => heard.flat().length === 4);
  assertEquals([heard.flat().sort(), heard[0].length], [["s.a", "s.b", "s.c", "s.d"], 2]);
});

Deno.test("Flow control stops a push consumer until its client answers", async () => {
  const push = {
    deliver_subject: "to",
    ack_policy: "none",
    flow_control: true,
    idle_heartbeat: 100 * MILLISECOND,
  };
  await using site = await startWith("", push);
  for (let i = 0; i < 40; i++) await site.js.publish("s.a", new Uint8Array(100_000));
  let received = 0, stalled;
  site.nc.subscribe("to", {
    callback(_, { headers }) {
      if (!headers?.code) received++;
      stalled ||= headers?.get("Nats-Consumer-Stalled");
    },
  });
  await until(() => stalled);
  assertEquals(received, 21);
  site.nc.publish(stalled);
  await until(() => received === 40);
});

Deno.test("A client that pulls more than may be pending for it is paced, and not cut off", async () => {
  const limits = { maxPayload: "128KiB", maxPending: "2MiB", maxStall: 0 };
  await using site = await startWith("", { ack_policy: "none" }, {}, { limits });
  for (let i = 0; i < 300; i++) await site.js.publish("s.a", new Uint8Array(100_000));
  using frozen = await RawClient.connect(site.relay.port, "SUB in 1\r\n");
  await frozen.send("PUB $JS.API.CONSUMER.MSG.NEXT.S.c in 3\r\n299\r\n");
  await until(async () => (await site.info()).delivered.consumer_seq > 0);
  assertEquals((await site.pull("S", "c", 1)).length, 1);
  for (let i = 0; i < 299; i++) await frozen.next();
  assertEquals(site.relay.stats().slowConsumers, 0);
});

Deno.test("A consumer keeps to its rate limit, or to the gaps that its messages had", async () => {
  await using site = await startWith("a", {}, { max_msg_size: 1000 });
  await until(async () => Date.now() - Date.parse((await site.state("S")).last_ts) > 150);
  for (const text of "bcd") await site.js.publish("s.x", text.repeat(1000));
  for (const pace of [{ replay_policy: "original" }, { rate_limit_bps: 80_000 }]) {
    const deliver_subject = `to.${Object.keys(pace)}`, startedAt = performance.now();
    const messages = site.nc.subscribe(deliver_subject, { max: 4 });
    await site.jsm.consumers.add("S", { deliver_subject, ...pace });
    await Array.fromAsync(messages);
    assert(performance.now() - startedAt >= 148, deliver_subject);
  }
});

Deno.test("An inactive consumer is deleted, and with it what only it was interested in", async () => {
  await using site = await startWith("", { filter_subject: "s.a" }, { retention: "interest" });
  const listener = site.nc.subscribe("to");
  await site.jsm.consumers.add("S", {
    deliver_subject: "to",
    ack_policy: "explicit",
    inactive_threshold: 30 * MILLISECOND,
  });
  for (const text of "ab") await site.js.publish(`s.${text}`, text);
  assertEquals((await site.state("S")).messages, 2);
  listener.unsubscribe();
  await until(async () => (await site.state("S")).consumer_count === 1);
  assertEquals(await site.contents("S"), [[1, "s.a", "a"]]);
});

Deno.test("A change of filter keeps a consumer's place, and what may not change is refused", async () => {
  await using site = await startWith("abab", { filter_subject: "s.a" });
  await site.pull("S", "c", 1);
  assertEquals(
    (await site.jsm.consumers.update("S", "c", { filter_subject: "s.b" })).num_pending,
    2,
  );
  await assertRefused(site.jsm.consumers.update("S", "c", { ack_policy: "all" }), 10012);
  await assertRefused(
    site.jsm.consumers.add("S", { durable_name: "c", ack_policy: "explicit" }),
    10148,
  );
});

Deno.test("Permissions hold for the API's subjects, for its answers, and for what is delivered", async () => {
  const till = {
    publish: {
      allow: ["$JS.API.CONSUMER.MSG.NEXT.S.c", "$JS.ACK.S.c.>", "$JS.API.DIRECT.GET.S.s.a"],
    },
    subscribe: { allow: ["_INBOX.>"], deny: ["s.secret"] },
  };
  const auth = {
    users: [{ user: "admin", password: "a" }, { user: "till", password: "t", permissions: till }],
  };
  const options = { auth, login: { user: "admin", pass: "a" } };
  await using site = await startWith(["a", "secret", "b"], {}, { allow_direct: true }, options);
  await using client = await stockClient(site.relay.url, { user: "till", pass: "t" });
  const forged = site.nc.subscribe("orders");
  await site.nc.flush();
  client.nc.publish("$JS.API.CONSUMER.MSG.NEXT.S.c", "1", { reply: "orders" });
  assertEquals(textsOf(await client.pull("S", "c")), ["a", "b"]);
  assertEquals((await client.nc.request("$JS.API.DIRECT.GET.S.s.a")).string(), "a");
  for (const subject of ["$JS.API.DIRECT.GET.S.s.b", "$JS.API.STREAM.PURGE.S"]) {
    client.nc.publish(subject);
  }
  await until(() => site.relay.stats().permissionViolations === 2);
  assertEquals([(await site.state("S")).messages, forged.getReceived()], [3, 0]);
});

Deno.test("A bucket cannot be written through the domain by one who may not write it", async () => {
  const users = [{ user: "admin", password: "a" }, {
    user: "till",
    password: "t",
    permissions: { publish: { allow: ["$JS.>"] } },
  }];
  const jetstream = { inMemory: true, domain: "shop" };
  await using site = await startSite({
    jetstream,
    auth: { users },
    login: { user: "admin", pass: "a" },
  });
  await using till = await stockClient(site.relay.url, { user: "till", pass: "t" });
  await site.kvm.create("p");
  till.nc.publish("$JS.shop.API.$KV.p.tea", "0");
  await until(() => site.relay.stats().permissionViolations === 1);
  assertEquals((await site.state("KV_p")).messages, 0);
});

Deno.test("A pull that does not wait ends at its heartbeat when too much is unacknowledged", async () => {
  await using site = await startSite();
  await site.jsm.streams.add({ name: "S" });
  for (const text of ["1", "2", "3"]) await site.js.publish("S", text);
  await site.jsm.consumers.add("S", {
    durable_name: "c",
    ack_policy: "explicit",
    max_ack_pending: 2,
  });
  const messages = await site.pull("S", "c", 5, {
    expires: 60 * SECOND,
    idle_heartbeat: 20 * MILLISECOND,
  });
  assertEquals([textsOf(messages), messages.status], [["1", "2"], 404]);
});

Deno.test("A watcher's consumer is on disk once its creation is confirmed", async () => {
  await using dir = await tempDir();
  await using copy = await tempDir();
  await using site = await startSite({ dataDir: dir.path });
  await site.jsm.streams.add({ name: "S" });
  await site.jsm.consumers.add("S", {
    name: "w",
    ack_policy: "none",
    inactive_threshold: 60 * SECOND,
  });
  cpSync(`${dir.path}/streams`, `${copy.path}/streams`, { recursive: true });
  await using again = await startSite({ dataDir: copy.path });
  assertEquals((await again.jsm.consumers.info("S", "w")).name, "w");
});
