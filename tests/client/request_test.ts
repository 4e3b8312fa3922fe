import { assertEquals, assertRejects } from "../support/assert.ts";
import { gather, numbers, rejectsCode, testEverywhere, texts } from "./servers.ts";

testEverywhere("Requests share one inbox, and each gets its own answer", async (server) => {
  const service = await server.connect(), client = await server.connect(), asked = [];
  service.subscribe("echo", (message) => {
    if (asked.push(message) < 300) return;
    for (const m of asked.toReversed()) m.respond(m.data, { headers: { Was: m.headers.get("N") } });
  });
  await service.flush();
  const answers = await Promise.all(
    numbers(300).map((N) => client.request("echo", N, { headers: { N }, timeoutMs: 30_000 })),
  );
  assertEquals(texts(answers), numbers(300));
  assertEquals(answers.map((answer) => answer.headers.get("Was")), numbers(300));
  assertEquals(new Set(asked.map((m) => m.reply.replace(/[^.]+$/, ""))).size, 1);
});

testEverywhere("A request that nobody hears fails without waiting", async (server) => {
  const client = await server.connect();
  await rejectsCode(client.request("nobody", "", { timeoutMs: 3_600_000 }), "no_responders");
});

testEverywhere(
  "Each request times out by its own limit, and a late answer is ignored",
  async (server) => {
    const client = await server.connect(), asked = await gather(client, "slow");
    const patient = client.request("slow", "", { timeoutMs: 3_600_000 });
    await Promise.all(
      [40, 5, 20].map((timeoutMs) =>
        rejectsCode(client.request("slow", "", { timeoutMs }), "timeout")
      ),
    );
    await client.flush();
    asked.toReversed().forEach((message, i) => message.respond(`${i}`));
    assertEquals((await patient).text(), "3");
    await rejectsCode(client.request("slow", "", { timeoutMs: NaN }), "invalid_options");
  },
);

testEverywhere("A request decodes its answer, and rejects if that fails", async (server) => {
  const client = await server.connect();
  client.subscribe("a", (message) => message.respond("four"));
  assertEquals((await client.request("a", "", { decode: (bytes) => bytes.length })).data, 4);
  await rejectsCode(client.request("a", "", { decode: (bytes) => bytes }), "borrowed_bytes");
  await rejectsCode(client.request("a", "", { decode: () => JSON.parse("{") }), "decode_failed");
});

testEverywhere("A request ends on its signal, and when the client closes", async (server) => {
  const client = await server.connect(), stop = new AbortController();
  await gather(client, "slow");
  const aborted = client.request("slow", "", { signal: stop.signal });
  stop.abort(new Error("enough"));
  await assertRejects(() => aborted, Error, "enough");
  await assertRejects(() => client.request("slow", "", { signal: stop.signal }), Error, "enough");
  await Promise.all([rejectsCode(client.request("slow"), "closed"), client.close()]);
});

testEverywhere("Draining waits for the answers to requests in flight", async (server) => {
  const service = await server.connect(), client = await server.connect({ closeTimeoutMs: 60_000 });
  service.subscribe("a", async (message) => {
    await service.flush();
    message.respond("late");
  });
  await service.flush();
  const [answer] = await Promise.all([client.request("a"), client.drain()]);
  assertEquals(answer.text(), "late");
});

testEverywhere("An endless ping-pong leaves timers their turn", async (server) => {
  const client = await server.connect();
  client.subscribe("a", (message) => message.respond());
  let fired = false;
  setTimeout(() => fired = true, 5);
  for (let i = 0; i < 50_000 && !fired; i++) await client.request("a");
  assertEquals(fired, true);
});
