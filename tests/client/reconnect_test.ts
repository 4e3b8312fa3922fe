import { connect } from "../../mod.ts";
import { connectWith } from "../../src/client/connect.ts";
import { dialTcp } from "../../src/io/transport/tcp.ts";
import { FETCH_PREFIX } from "../../src/protocols/nats/wire/log_page.ts";
import { assert, assertEquals, assertStringIncludes } from "../support/assert.ts";
import { FaultProxy } from "../support/fault_proxy.ts";
import { natsTest } from "../support/nats_server.ts";
import { until } from "../support/wait.ts";
import {
  codes,
  connectThrough,
  gather,
  numbers,
  rejectsCode,
  settle,
  startServer,
  testOverTcp,
  texts,
  throwsCode,
} from "./servers.ts";

const QUICK = { reconnectDelayMs: 2, maxReconnectDelayMs: 20 };

async function goDown(server, client) {
  await server.stop();
  await until(() => client.status === "reconnecting");
}

testOverTcp(
  "100 publishes made while the server is down arrive after it returns",
  async (server) => {
    const statuses = [], onStatus = (status, cause) => statuses.push([status, cause?.code]);
    const client = await server.connect({ ...QUICK, onStatus }), got = await gather(client, "a");
    await goDown(server, client);
    for (const text of numbers(100)) client.publish("a", text);
    const scope = client.withBatch((batch) => batch.publish("a", "100")), flushed = client.flush();
    await using _again = await startServer(server.kind, { port: server.port });
    await Promise.all([scope, flushed]);
    assertEquals(texts(got), numbers(101));
    await client.close();
    assertEquals(statuses, [
      ["reconnecting", "connection_lost"],
      ["connected", undefined],
      ["closed", undefined],
    ]);
  },
);

testOverTcp(
  "The next server of the list takes over, with the subscriptions as they stand",
  async (server) => {
    await using spare = await startServer(server.kind);
    const broken = Promise.withResolvers(), options = { ...QUICK, onStatus: broken.resolve };
    await using client = await connect([server.url, spare.url], options);
    const limited = await gather(client, "a", { max: 3 }),
      gone = client.subscribe("gone", () => {});
    client.subscribe("echo", (message) => message.respond(message.data), { queue: "q" });
    client.publish("a", "before");
    await client.request("echo");
    await server.stop();
    await broken.promise;
    gone.unsubscribe();
    await client.flush();
    for (const text of numbers(5)) client.publish("a", text);
    assertEquals((await client.request("echo", "back")).text(), "back");
    assertEquals(texts(limited), ["before", "0", "1"]);
    await rejectsCode(client.request("gone"), "no_responders");
  },
);

testOverTcp(
  "Wherever a link breaks in a frame, each message arrives whole and once",
  async (server) => {
    const reader = await server.connect(), got = await gather(reader, "a");
    let budget = Infinity;
    await using client = await connectThrough(server.port, async (conn, bytes) => {
      if (budget > 0) {
        const count = await conn.write(bytes.subarray(0, budget));
        budget -= count;
        return count;
      }
      budget = Infinity;
      await conn.closeWrite();
      throw new Deno.errors.BrokenPipe();
    }, { reconnectDelayMs: 1, maxReconnectDelayMs: 1 });
    for (let cut = 0; cut < 64; cut++) {
      budget = cut;
      await client.withBatch((batch) => {
        batch.publish("a", "one");
        batch.publish("a", "two", { reply: "r", headers: { A: "b" } });
        batch.publish("a", "three");
      });
      await settle(client, reader);
      const seen = got.splice(0).map((m) => `${m.text()} ${m.reply} ${m.headers?.get("A")}`);
      assertEquals(
        seen,
        ["one undefined undefined", "two r b", "three undefined undefined"],
        `${cut}`,
      );
    }
  },
);

testOverTcp("Pings find a dead link, and a flush on it fails", async (server) => {
  await using proxy = new FaultProxy(server.port);
  const options = { ...QUICK, pingIntervalMs: 100 };
  await using client = await connect(`127.0.0.1:${proxy.port}`, options);
  proxy.blackHole();
  const { message } = await rejectsCode(client.flush(), "connection_lost");
  assertStringIncludes(message, "no pings");
  proxy.restore();
  // With pings this quick, a busy machine can make a good link look dead too.
  await until(() => client.flush().then(() => true, () => false));
});

testOverTcp(
  "While the server is down the buffer is bounded, and closing tells of the loss",
  async (server) => {
    const client = await server.connect({ ...QUICK, maxPendingBytes: 2000, closeTimeoutMs: 20 });
    await goDown(server, client);
    await rejectsCode(client.flush({ timeoutMs: 5 }), "timeout");
    client.publish("a", new Uint8Array(1500));
    throwsCode(() => client.publish("a", new Uint8Array(1500)), "buffer_full");
    const ready = client.ready;
    const scope = rejectsCode(client.withBatch((batch) => batch.publish("a")), "connection_lost");
    assertStringIncludes((await rejectsCode(client.close(), "connection_lost")).message, "unsent");
    await Promise.all([ready, scope]);
  },
);

testOverTcp(
  "Closing while the server is down waits only if something is pending",
  async (server) => {
    const options = { ...QUICK, closeTimeoutMs: 3_600_000 };
    const idle = await server.connect(options), busy = await server.connect(options);
    await using proxy = new FaultProxy(server.port);
    await using late = await connect(`127.0.0.1:${proxy.port}`, options);
    const got = await gather(busy, "a");
    proxy.outage();
    await until(() => late.status === "reconnecting");
    late.publish("a", "pending");
    const drained = late.drain();
    proxy.restore();
    await drained;
    await until(() => got.length === 1);
    await goDown(server, idle);
    await idle.close();
  },
);

testOverTcp("A client gives up if told not to reconnect, or after its attempts", async (server) => {
  const never = await server.connect({ reconnect: false });
  const twice = await server.connect({ ...QUICK, maxReconnectAttempts: 2 });
  const ends = [
    rejectsCode(never.messages("a").next(), "connection_lost"),
    rejectsCode(twice.messages("a").next(), "connect_failed"),
  ];
  await Promise.all([never.flush(), twice.flush()]);
  await server.stop();
  await Promise.all(ends);
  assertEquals((await never.closed).code, "connection_lost");
  assertEquals((await twice.closed).code, "connect_failed");
});

testOverTcp(
  "Credentials refused on a reconnection are reported, and tried again",
  async (server) => {
    const client = await server.connect(QUICK);
    await goDown(server, client);
    {
      await using _locked = await startServer(server.kind, {
        port: server.port,
        auth: { token: "t" },
      });
      await until(() => server.errors.length > 0);
    }
    await using _open = await startServer(server.kind, { port: server.port });
    await client.flush();
    assertEquals(new Set(codes(server.errors)), new Set(["auth_failed"]));
  },
);

Deno.test("The pauses between attempts grow", async () => {
  await using server = await startServer("relay");
  const times = [];
  const client = await connectWith(() => {
    if (times.push(performance.now()) === 1) return dialTcp("127.0.0.1", server.port);
    return Promise.reject(new Error("down"));
  }, { reconnectDelayMs: 10, maxReconnectAttempts: 5 });
  await server.stop();
  await client.closed;
  assertEquals(times.length, 6);
  // Jitter takes off up to half, and a timer may be a little early.
  for (let i = 1; i < 5; i++) assert(times[i + 1] - times[i] >= 10 * 2 ** i / 2 - 2, `pause ${i}`);
});

natsTest("A waiting envelope reaches a server without envelopes as ordinary messages", async () => {
  await using relay = await startServer("relay");
  const client = await relay.connect(QUICK), got = await gather(client, "a");
  await goDown(relay, client);
  const sent = numbers(50).map((n) => n.padEnd(100));
  const scope = client.withBatch((batch) => sent.forEach((text) => batch.publish("a", text)), {
    compression: "zstd",
  });
  await using _nats = await startServer("nats-server", { port: relay.port });
  await scope;
  await client.flush();
  assertEquals(texts(got), sent);
  await client.close();
});

Deno.test("A broken link fails a log's fetch at once, and other requests wait on", async () => {
  await using server = await startServer("relay");
  await using proxy = new FaultProxy(server.port);
  await using client = await connect(`127.0.0.1:${proxy.port}`, QUICK);
  const service = await server.connect(), asked = await gather(service, "slow");
  const answer = client.request("slow", "", { timeoutMs: 60_000 });
  await until(() => asked.length === 1);
  proxy.blackHole();
  const fetch = client.request(`${FETCH_PREFIX}a`, "", { timeoutMs: 60_000 });
  await until(() => proxy.dropped.up > 0);
  proxy.cut();
  proxy.restore();
  await rejectsCode(fetch, "connection_lost");
  await client.flush();
  asked[0].respond("still");
  assertEquals((await answer).text(), "still");
});

Deno.test("A write that is stuck is never repeated, and what waits behind it is sent", async () => {
  await using server = await startServer("relay");
  const got = await gather(await server.connect(), "a"), thaw = Promise.withResolvers();
  let frozen = false, links = 1;
  const write = (conn, bytes) => frozen ? thaw.promise : conn.write(bytes);
  const onStatus = (status) => status === "connected" ? links++ : frozen = false;
  const options = { ...QUICK, pingIntervalMs: 200, onStatus };
  await using client = await connectThrough(server.port, write, options);
  frozen = true;
  client.publish("a", "in doubt");
  await new Promise(setImmediate);
  client.publish("a", "behind it");
  await until(() => got.length > 0);
  thaw.resolve(1);
  await client.flush();
  assertEquals([links, texts(got)], [2, ["behind it"]]);
});
