import { assertEquals, assertMatch, assertNotMatch } from "../../support/assert.ts";
import { natsTest, startNatsServer } from "../../support/nats_server.ts";
import { freePort, tempDir } from "../../support/processes.ts";
import { msg, pub, RawClient } from "../../support/raw_client.ts";
import { testRelay } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import { pack, textOf } from "../message/batch/envelopes.ts";

const BATCH = "$SKERRY.BATCH";
const envelopeOf = (...subjects) =>
  textOf(pack(subjects.map((subject) => ({ subject, payload: "x" })), undefined));
const OPEN = envelopeOf("s.open"), MIXED = envelopeOf("s.open", "s.secret");

const rule = { allow: ["s.>", "r"], deny: ["s.secret"] };
const users = [{ token: "all" }, {
  token: "some",
  permissions: { publish: rule, subscribe: rule },
}];
const as = (auth_token, more = {}) => ({ auth_token, skerry_envelope: 1, ...more });

Deno.test("A subscriber gets an envelope whole only if it may see every subject", async () => {
  await using relay = await testRelay({ auth: { users } });
  const reader = await relay.client("SUB s.* 1\r\n", as("some"));
  await (await relay.client("", as("all"))).exchange(pub(BATCH, OPEN) + pub(BATCH, MIXED));
  assertEquals(await reader.exchange(), [msg(BATCH, 1, OPEN), msg("s.open", 1, "x")]);
});

Deno.test("An envelope does not carry a subject past its publisher's permissions", async () => {
  await using relay = await testRelay({ auth: { users } });
  const reader = await relay.client("SUB > 1\r\n", as("all"));
  const writer = await relay.client("", as("some"));
  const answers = await writer.exchange(pub(BATCH, OPEN) + pub(BATCH, MIXED));
  assertMatch(answers.join(""), /^-ERR 'Permissions Violation for Publish to "s.secret"'\r\n$/);
  assertEquals(await reader.exchange(), [msg(BATCH, 1, OPEN), msg("s.open", 1, "x")]);
});

Deno.test("An envelope that wants an answer is refused whole for one denied subject", async () => {
  await using relay = await testRelay({ auth: { users } });
  const reader = await relay.client("SUB s.* 1\r\n", as("all"));
  const writer = await relay.client("SUB r 1\r\n", as("some", { no_responders: true }));
  const answers = await writer.exchange(`PUB ${BATCH} r ${MIXED.length}\r\n${MIXED}\r\n`);
  assertMatch(
    answers.join(""),
    /^-ERR 'Permissions Violation.*\r\nMSG r 1 .*\r\n.*"permission_denied"/,
  );
  assertEquals(await reader.exchange(), []);
});

natsTest("A hub's message on the envelope subject does not pass for an envelope", async () => {
  await using dir = await tempDir();
  const leafPort = freePort(), config = `leafnodes { listen: "127.0.0.1:${leafPort}" }`;
  await using hub = await startNatsServer({ config, args: ["-js", "-sd", dir.path] });
  const permissions = { subscribe: { deny: ["s.secret"] } };
  await using relay = await testRelay({
    auth: { users: [{ token: "most", permissions }] },
    uplink: { urls: [`nats-leaf://127.0.0.1:${leafPort}`] },
  });
  const reader = await relay.client("SUB > 1\r\nSUB in 2\r\n", as("most"));
  using sender = await RawClient.connect(hub.port, "SUB r 1\r\n", { no_responders: true });
  // The hub says that nobody listens until it has heard of the subscription.
  await until(async () => !(await sender.exchange("PUB hello r 0\r\n\r\n")).join().includes("503"));

  // It comes down twice: as it is, and from a stream, which names its subject inside the reply.
  const ask = async (api, request) => {
    const json = JSON.stringify(request);
    await sender.send(`PUB $JS.API.${api} r ${json.length}\r\n${json}\r\n`);
    const answer = await until(async () => /^H?MSG[^]*/.exec(await sender.next()));
    assertNotMatch(answer[0], /"error"|NATS\/1.0 503/);
  };
  await ask("STREAM.CREATE.S", { name: "S", subjects: [BATCH, "end"], storage: "memory" });
  await ask("CONSUMER.CREATE.S", { stream_name: "S", config: { deliver_subject: "in" } });
  await sender.exchange(pub(BATCH, MIXED) + pub("end", ""));
  for (let frame = ""; !frame.startsWith("MSG end 2 ");) {
    assertNotMatch(frame = await reader.next(), /s\.secret/);
  }
});
