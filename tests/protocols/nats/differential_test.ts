import { assertEquals } from "../../support/assert.ts";
import { NATS_SERVER_VERSION, natsTest, startNatsServer } from "../../support/nats_server.ts";
import { RawClient } from "../../support/raw_client.ts";
import { testRelay } from "../../support/test_relay.ts";
import { OPEN_CASES, TOKEN_CASES } from "./wire_cases.ts";

/** What a server answers, up to the PONG that shows it has carried on, or to its hang-up. */
async function play(port, input) {
  using client = await RawClient.open(port);
  await client.send(`${input}PING\r\n`);
  const frames = [];
  while (!["PONG\r\n", "hang-up"].includes(frames.at(-1))) {
    const frame = await client.next() ?? "hang-up";
    // Where nats-server hangs up on bad syntax without a word, the relay says why first.
    if (/^(PING|INFO|-ERR 'Parser Error)/.test(frame)) continue;
    frames.push(frame.startsWith("-ERR") ? frame.toLowerCase() : frame);
  }
  return frames;
}

async function differences(cases, token?) {
  await using nats = await startNatsServer({ args: token ? ["--auth", token] : [] });
  await using relay = await testRelay({ auth: token && { token } });
  const found = [];
  for (const input of cases) {
    const [theirs, ours] = await Promise.all([play(nats.port, input), play(relay.port, input)]);
    if (theirs.join("") !== ours.join("")) found.push({ input, theirs, ours });
  }
  return found;
}

/** The relay follows 2.9. By 2.14 a second CONNECT ends subscriptions, and a 503 names its subject. */
const CHANGED_SINCE = /SUB [^]*CONNECT|no_responders[^]*PUB \S+ r/;

natsTest("The relay answers the protocol's edge cases as nats-server does", async () => {
  const isLater = !NATS_SERVER_VERSION.startsWith("2.9.");
  const cases = OPEN_CASES.filter((input) => !(isLater && CHANGED_SINCE.test(input)));
  assertEquals(await differences(cases), []);
});

natsTest("The relay treats a client without the token as nats-server does", async () => {
  assertEquals(await differences(TOKEN_CASES, "sesame"), []);
});
