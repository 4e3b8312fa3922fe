import { connect } from "@nats-io/transport-node";
import { assert, assertEquals, assertMatch, assertStringIncludes } from "../../support/assert.ts";
import { msg, pub } from "../../support/raw_client.ts";
import { expectFlow, numbered, testRelay, times } from "../../support/test_relay.ts";
import {
  BAD_INSIDE,
  BAD_OUTSIDE,
  forge,
  pack,
  record,
  textOf,
} from "../message/batch/envelopes.ts";

const BATCH = "$SKERRY.BATCH", SKERRY = { skerry_envelope: 1 };
const MESSAGES = times(6, (i) => ({ subject: `s.${"ab"[i % 2]}`, payload: numbered(i, 50) }));
const ENVELOPE = textOf(pack(MESSAGES, "zstd")), PUBLISH = pub(BATCH, ENVELOPE);

const whole = (sid) => msg(BATCH, sid, ENVELOPE);
const opened = (sid, messages = MESSAGES) => messages.map((m) => msg(m.subject, sid, m.payload));
const ON_A = MESSAGES.filter(({ subject }) => subject === "s.a");

Deno.test("Subscribers that cover the table get the same bytes, with no expansion", async () => {
  await using relay = await testRelay();
  const star = await relay.client("SUB s.* 1\r\n", SKERRY);
  const tail = await relay.client("SUB > 2\r\nSUB s.> 3\r\n", SKERRY);
  const elsewhere = await relay.client("SUB t.> 1\r\n");
  assertEquals(star.info.skerry_envelope, 1);
  assertEquals(await (await relay.client()).exchange(PUBLISH), []);

  assertEquals(await star.exchange(), [whole(1)]);
  assertEquals((await tail.exchange()).sort(), [whole(2), whole(3)]);
  assertEquals(await elsewhere.exchange(), []);
  const { batches, batchExpansions, inMsgs, outMsgs } = relay.stats();
  assertEquals([batches, batchExpansions, inMsgs, outMsgs], [1, 0, 6, 18]);
});

Deno.test("Everyone else gets ordinary messages, from one expansion", async () => {
  await using relay = await testRelay();
  const cases = [
    ["SUB s.* 1\r\n", SKERRY, [whole(1)]],
    ["SUB s.* 1\r\n", {}, opened(1)],
    ["SUB > 1\r\n", {}, opened(1)],
    ["SUB s.a 1\r\n", SKERRY, opened(1, ON_A)],
    ["SUB s.* 1\r\nUNSUB 1 4\r\n", SKERRY, opened(1).slice(0, 4)],
    ["SUB s.* crew 1\r\n", SKERRY, opened(1)],
    ["SUB s.c 1\r\n", SKERRY, []],
    [`SUB ${BATCH} 1\r\nSUB $SKERRY.> 2\r\n`, SKERRY, []],
  ];
  const clients = await Promise.all(cases.map(([sub, connect]) => relay.client(sub, connect)));
  await (await relay.client()).exchange(PUBLISH);
  for (const [i, [sub, , frames]] of cases.entries()) {
    assertEquals(await clients[i].exchange(), frames, sub);
  }
  assertEquals([relay.stats().batches, relay.stats().batchExpansions], [1, 1]);
});

Deno.test("A queue group shares an envelope's messages, each going to one member", async () => {
  await using relay = await testRelay();
  const members = await Promise.all(times(2, () => relay.client("SUB s.* crew 1\r\n", SKERRY)));
  await (await relay.client()).exchange(PUBLISH);
  const shares = await Promise.all(members.map((member) => member.exchange()));
  assertEquals(shares.flat().sort(), opened(1).sort());
  assert(shares.every((share) => share.length > 0));
});

Deno.test("Messages in a whole envelope count towards a maximum that is set later", async () => {
  await using relay = await testRelay();
  const client = await relay.client("SUB s.* 1\r\n", SKERRY);
  assertEquals(await client.exchange(`${PUBLISH}UNSUB 1 8\r\n${PUBLISH}`), [
    whole(1),
    ...opened(1).slice(0, 2),
  ]);
});

Deno.test("An envelope keeps its place among its publisher's other messages", async () => {
  await using relay = await testRelay();
  const skerry = await relay.client("SUB s.* 1\r\n", SKERRY);
  const stock = await relay.client("SUB s.* 1\r\n");
  await (await relay.client()).exchange(pub("s.a", "before") + PUBLISH + pub("s.a", "after"));
  const around = (frames) => [msg("s.a", 1, "before"), ...frames, msg("s.a", 1, "after")];
  assertEquals(await skerry.exchange(), around([whole(1)]));
  assertEquals(await stock.exchange(), around(opened(1)));
});

Deno.test("A publisher without echo gets nothing of its own envelope", async () => {
  await using relay = await testRelay();
  const subs = "SUB s.* 1\r\nSUB s.a 2\r\nSUB s.* crew 3\r\n";
  const client = await relay.client(subs, { ...SKERRY, echo: false });
  assertEquals(await client.exchange(PUBLISH), []);
});

Deno.test("A stock client gets the headers and reply subject of a batched message", async () => {
  await using relay = await testRelay();
  const stock = await connect({ servers: relay.url });
  const subscription = stock.subscribe("s.a", { max: 1 });
  await stock.flush();
  const headless = await relay.client("SUB s.a 1\r\n", { headers: false });
  const message = { subject: "s.a", reply: "r", headers: "NATS/1.0\r\nA: b\r\n\r\n", payload: "x" };
  await (await relay.client()).exchange(pub(BATCH, textOf(pack([message], "gzip"))));
  const [got] = await Array.fromAsync(subscription);
  await stock.close();
  assertEquals([got.reply, got.headers.get("A"), got.string()], ["r", "b", "x"]);
  assertEquals(await headless.exchange(), ["MSG s.a 1 r 1\r\nx\r\n"]);
});

Deno.test("An envelope that wants an answer gets a 503 when no log takes it", async () => {
  await using relay = await testRelay();
  await relay.client("SUB s.* 1\r\n", SKERRY);
  const client = await relay.client("SUB r 1\r\n", { no_responders: true });
  assertEquals(await client.exchange(`PUB ${BATCH} r ${ENVELOPE.length}\r\n${ENVELOPE}\r\n`), [
    "HMSG r 1 16 16\r\nNATS/1.0 503\r\n\r\n\r\n",
  ]);
});

async function assertRefused(relay, faults, subscriber) {
  const publisher = await relay.client();
  for (const [envelope, words] of faults) {
    const answers = await publisher.exchange(pub(BATCH, textOf(envelope)));
    assertMatch(answers.join(""), /^-ERR 'Invalid Batch: [^\r\n]*'\r\n$/);
    assertStringIncludes(answers[0], words);
  }
  assertEquals(relay.stats().badBatches, faults.length);
  assertMatch(relay.log[0], /damaged batch/);
  await publisher.exchange(pub("a", "still here"));
  assertEquals(await subscriber.exchange(), [msg("a", 1, "still here")]);
}

Deno.test("An envelope with a bad header is refused and counted, and reaches nobody", async () => {
  await using relay = await testRelay();
  await assertRefused(relay, BAD_OUTSIDE, await relay.client("SUB > 1\r\n", SKERRY));
  assertEquals(relay.stats().batchExpansions, 0);
});

Deno.test("An envelope that lies about its contents delivers none of its messages", async () => {
  await using relay = await testRelay();
  await assertRefused(relay, BAD_INSIDE, await relay.client("SUB > 1\r\n"));
});

Deno.test("Compression does not carry a message past the payload limit", async () => {
  await using relay = await testRelay({ limits: { maxPayload: 1000 } });
  const envelope = forge({ plain: record(0, "fine") + record(0, "x".repeat(1001)) });
  await assertRefused(relay, [[envelope, "maximum payload"]], await relay.client("SUB > 1\r\n"));
});

Deno.test("Expanding for many subscribers waits for them, and cuts none off", async () => {
  const limits = { maxPending: "4MiB", maxTotalPending: "4MiB", maxStall: "1m" };
  await using relay = await testRelay({ limits });
  const readers = await Promise.all(times(30, () => relay.client("SUB flow 1\r\n")));
  const flow = times(600, (i) => ({ subject: "flow", payload: numbered(i, 800) }));
  const input = pub(BATCH, textOf(pack(flow.slice(0, 300), "zstd"))) +
    pub(BATCH, textOf(pack(flow.slice(300, 599), undefined))) + pub("flow", flow[599].payload);
  const [answers] = await Promise.all([
    (await relay.client()).exchange(input),
    ...readers.map((reader) => expectFlow(reader, "flow", 600, 800)),
  ]);
  assertEquals(answers, []);
  assertEquals([relay.stats().slowConsumers, relay.stats().batchExpansions], [0, 2]);
});
