import { Buffer } from "node:buffer";
import { Connections } from "../../../src/core/broker/connections.ts";
import { createPipe } from "../../../src/io/transport/pipe.ts";
import { NatsConnection } from "../../../src/protocols/nats/connection.ts";
import { assert, assertEquals } from "../../support/assert.ts";
import { newBroker } from "../../support/broker.ts";
import { seededRandom } from "../../support/random.ts";
import { msg, pub } from "../../support/raw_client.ts";
import { times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";

const LIMITS = {
  maxPayload: 8192,
  maxControlLine: 4096,
  maxConnections: 1000,
  maxSubscriptions: 1000,
  maxPending: 64 << 20,
  maxTotalPending: 128 << 20,
  connectTimeoutMs: 60_000,
  maxStallMs: 60_000,
  pingIntervalMs: 600_000,
  maxPingsOut: 2,
};
const USERS = [
  { token: "all" },
  { token: "muted", permissions: { publish: { deny: ["a.y"] } } },
  { token: "blind", permissions: { subscribe: { deny: ["a.y"] } } },
];
const turn = () => new Promise((resolve) => setImmediate(resolve));

/** A server on pipes, where a test decides what comes in one chunk, and in which order. */
function pipedServer(limits = {}) {
  const broker = newBroker(undefined, { ...LIMITS, ...limits });
  const connections = new Connections(broker, USERS);
  const clients = [];
  async function join(options = {}, commands = "") {
    const [near, far] = createPipe(), peer = { transport: "tcp", hostname: "127.0.0.1", port: 0 };
    const connection = new NatsConnection(broker, connections, far, {
      id: clients.length,
      ...peer,
    });
    connections.add(connection);
    let reading;
    const client = {
      connection,
      received: "",
      /** Resolves when the server has acted on it. */
      async send(text) {
        let rest = Buffer.from(text, "latin1");
        while (rest.length > 0) rest = rest.subarray(await near.write(rest).catch(() => Infinity));
        await turn();
      },
      /** Until this is called, it is frozen. */
      read: () =>
        reading ??= (async () => {
          const buffer = Buffer.alloc(64 << 10);
          for (let count; (count = await near.read(buffer)) !== null;) {
            client.received += buffer.toString("latin1", 0, count);
          }
          near.close();
        })(),
    };
    clients.push(client);
    await client.send(connect(options) + commands);
    return client;
  }
  const close = () => Promise.all([connections.close(), ...clients.map((client) => client.read())]);
  return { broker, connections, clients, join, close, [Symbol.asyncDispose]: close };
}

function connect(options) {
  const usual = { verbose: false, pedantic: false, headers: true, auth_token: "all" };
  return `CONNECT ${JSON.stringify({ ...usual, ...options })}\r\n`;
}

/** Clients, and the chunks that they send in turn. */
function scenario(seed) {
  const { below, oneIn, pick } = seededRandom(seed);
  // Whatever ends a run is rare, or there would be no long ones to test.
  const options = () => ({
    verbose: oneIn(12),
    pedantic: oneIn(2),
    echo: !oneIn(3),
    auth_token: oneIn(20) ? "blind" : oneIn(4) ? "muted" : "all",
    ...oneIn(12) ? { headers: false, no_responders: false } : { no_responders: oneIn(2) },
  });
  const sids = times(4, (i) => String(i).padEnd(oneIn(20) ? 17 : pick([1, 1, 2, 7, 16]), "\xe9"));
  // Each group has one member, since slices and single messages are dealt out differently.
  let groups = 0;
  const sub = (filter) =>
    `SUB ${filter} ${oneIn(25) ? `workers${groups++} ` : ""}${pick(sids)}\r\n`;
  const anyFilter = () => pick(["a.x", "a.x", "a.*", "a.>", "*.x", ">", "a.y", "b"]);
  const clients = times(1 + below(9), () => ({ options: options(), first: sub(anyFilter()) }));

  let serial = 0;
  function message(subject, hasHeaders, usualSize) {
    const size = oneIn(25) ? pick([0, 255, 2030, 2048, 2049, 5000]) : usualSize;
    const body = `${serial++}\r\n\xff`.padEnd(size, ".").slice(0, size);
    const gap = oneIn(15) ? pick(["  ", "\t"]) : " ", reply = oneIn(40) ? " b" : "";
    const start = `${subject}${reply}${gap}`, end = oneIn(30) ? "\n" : "\r\n";
    if (!hasHeaders) return `PUB ${start}${oneIn(30) ? "0" : ""}${size}${end}${body}\r\n`;
    const head = oneIn(8) ? "" : `NATS/1.0\r\nN: ${serial}\r\n\r\n`;
    return `HPUB ${start}${head.length} ${head.length + size}${end}${head}${body}\r\n`;
  }
  function run({ headers }) {
    const subjects = pick([["a.x"], ["a.x"], ["a.x", "a.y"], ["a.y", "a.zz"], ["b"], ["a.*"]]);
    const size = pick([0, 1, 16, 128, 300, 2000]), odds = pick([1, 5, 1e9, 1e9]);
    const one = () => message(pick(subjects), headers !== false && oneIn(odds), size);
    return times(pick([1, 2, 3, 10, 60]), one).join("");
  }
  function step(client) {
    if (oneIn(150)) return pick(["NONSENSE\r\n", "PUB a.x 9000\r\n", "PUB a.x 1\r\nxyz\r\n"]);
    if (!oneIn(3)) return run(client.options);
    return pick([
      () => "PING\r\n",
      () => "PING\r\n",
      () => sub(anyFilter()),
      () => "SUB a..x 9\r\n",
      () => `UNSUB ${pick(sids)}\r\n`,
      () => `UNSUB ${pick(sids)} ${below(150)}\r\n`,
      () => connect({ ...client.options, echo: oneIn(2) }),
    ])();
  }
  // A frame that is cut may be finished only after other clients have had their turns.
  const unsent = clients.map(() => "");
  const chunks = times(12, () => {
    const from = below(clients.length);
    const text = unsent[from] + times(1 + below(6), () => step(clients[from])).join("");
    const cut = oneIn(2) ? below(text.length) + 1 : text.length;
    unsent[from] = text.slice(cut);
    return { from, text: text.slice(0, cut) };
  });
  const limits = oneIn(3) ? { maxTotalPending: 16 << 20 } : {};
  return { clients, chunks, limits, hubWants: pick([[], ["a.y"], ["a.x", "a.y", "a.zz", "b"]]) };
}

/** All that can be seen of a scenario, and the number of its runs. */
async function play({ clients, chunks, limits, hubWants }, isOneByOne) {
  const relay = pipedServer(limits), { broker, connections } = relay, { registry } = broker;
  const offered = [];
  const beginFanOut = registry.beginFanOut.bind(registry);
  let runs = 0;
  registry.beginFanOut = () => (runs++, beginFanOut());
  if (isOneByOne) broker.backpressure.roomForRun = () => 0;
  // It drops half of what it wants, as a full uplink does, and must still be offered the rest.
  registry.setRemote({
    select: (subject) => hubWants.includes(subject) ? hubWants : undefined,
    splits: () => true,
    offer: (message, _, served) =>
      offered.push(`${message.subject()} ${message.size} ${served}`) % 2 === 0,
    onInterest() {},
  });
  for (const { options, first } of clients) (await relay.join(options, first)).read();
  for (const { from, text } of chunks) await relay.clients[from].send(text);
  const counts = relay.clients.map(({ connection: { traffic, subscriptions } }) => ({
    ...traffic,
    delivered: [...subscriptions.values()].map(({ delivered }) => delivered),
  }));
  await relay.close();
  assertEquals([broker.backpressure.pool.lentBytes, registry.stats().subscriptions], [0, 0]);
  const received = relay.clients.map((client) => client.received);
  const totals = { ...broker.counters, ...connections.traffic() };
  return { runs, seen: { received, offered, counts, totals } };
}

Deno.test("Runs give every connection the bytes and counts that single messages do", async () => {
  let runs = 0, singles = 0;
  for (let seed = 1; seed <= 200; seed++) {
    const script = scenario(seed);
    const actual = await play(script, false), expected = await play(script, true);
    assertEquals(actual.seen, expected.seen, `They differ for seed ${seed}`);
    runs += actual.runs;
    singles += expected.runs;
  }
  assert(runs < 0.7 * singles, `${singles} messages took ${runs} runs`);
});

/** Makes a client's read buffer grow, so that what it sends next is one chunk. */
const widen = (client) => client.send(pub("nobody", ".".repeat(8000)).repeat(40));

Deno.test("A publisher that its own run cuts off leaves no subscription behind", async () => {
  await using relay = pipedServer({ maxPending: 64 << 10, maxStallMs: 1 });
  const client = await relay.join({}, "SUB a own\r\n"), { counters, registry } = relay.broker;
  for (let i = 0; i < 200 && counters.slowConsumers === 0; i++) {
    await client.send(`${pub("a", "").repeat(2)}${pub("a", ".".repeat(400))}SUB b ${i}\r\n`);
  }
  assertEquals([counters.slowConsumers, registry.stats().subscriptions], [1, 0]);
});

Deno.test("Runs stay within the total limit, so that no reader is cut off for it", async () => {
  const maxTotalPending = 1 << 20;
  for (let seed = 1; seed <= 40; seed++) {
    const { below, pick } = seededRandom(seed);
    await using relay = pipedServer({ maxTotalPending });
    const readers = [], publisher = await relay.join();
    for (let left = pick([5, 9, 19, 38, 75, 150]); left > 0; left--) {
      readers.push(await relay.join({}, "SUB a 1\r\n"));
    }
    for (const reader of readers) reader.read();
    const body = ".".repeat(pick([500, 2040])), longest = 2 + (400_000 / readers.length / 500 | 0);
    const runs = times(6, () => 1 + below(Math.min(longest, 60)));
    await widen(publisher);
    publisher.read();
    await publisher.send(runs.map((count) => `${pub("a", body).repeat(count)}PING\r\n`).join(""));
    await until(() => publisher.received === "PONG\r\n".repeat(runs.length));
    assertEquals(relay.broker.counters.slowConsumers, 0, `A reader was cut off for seed ${seed}`);
    await relay.close();
    const count = runs.reduce((sum, run) => sum + run);
    const expected = `MSG a 1 ${body.length}\r\n${body}\r\n`.repeat(count);
    assert(readers.every(({ received }) => received === expected), `Loss for seed ${seed}`);
  }
});

Deno.test("A wide fan-out's late copies are exact, and all memory comes back", async () => {
  const relay = pipedServer({ maxPending: 512 << 10, maxStallMs: 1 }), readers = [];
  try {
    for (let i = 0; i < 140; i++) readers.push(await relay.join({}, `SUB a.* ${i * 7}\r\n`));
    const [frozen, ...others] = readers, publisher = await relay.join();
    for (const reader of others) reader.read();
    await widen(publisher);
    // Long runs and short ones, so that copies and plain frames follow each other in an outbox.
    const runs = times(
      40,
      (run) => times(run % 3 ? 60 : 1, (i) => [`a.${i % 3}`, `${run} ${i}`.padEnd(400)]),
    );
    for (const run of runs) {
      await publisher.send(`${run.map((each) => pub(...each)).join("")}${pub("b", "")}`);
    }
    const expectedBy = (sid) =>
      runs.flat().map(([subject, body]) => msg(subject, sid, body)).join("");
    await relay.close();
    for (const [i, { received }] of others.entries()) {
      assert(received === expectedBy(7 * (i + 1)), `reader ${i}`);
    }
    const [before, after] = frozen.received.split("-ERR 'Slow Consumer'\r\n");
    assert(after === "" && expectedBy(0).startsWith(before) && before.endsWith("\r\n"));
    assertEquals([relay.broker.counters.slowConsumers, relay.broker.backpressure.pool.lentBytes], [
      1,
      0,
    ]);
  } finally {
    await relay.close();
  }
});
