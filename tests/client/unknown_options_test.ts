import { connect } from "../../mod.ts";
import { assertFails, offsetsOf, startSite } from "../services/logs/helpers.ts";
import { assertEquals, assertMatch } from "../support/assert.ts";
import { captureWarnings } from "../support/warnings.ts";

/** Each call that takes options, as a function of them that shows whether the call worked. */
async function callsOf({ client }) {
  await client.append("e.first", "1");
  client.subscribe("echo", (m) => m.respond(m.data));
  const log = client.log("events"), [batch] = await Array.fromAsync(log.batches());
  const heard = async (send) => {
    using messages = client.messages("live");
    await send();
    return (await messages.next()).value.text() === "x";
  };
  return {
    publish: (options) => heard(() => client.publish("live", "x", options)),
    "batch.publish": (options) =>
      heard(() => client.withBatch((batch) => batch.publish("live", "x", options))),
    withBatch: (options) =>
      heard(() => client.withBatch((batch) => batch.publish("live", "x"), options)),
    sink: (options) => heard(() => ReadableStream.from(["x"]).pipeTo(client.sink("live", options))),
    flush: (options) => client.flush(options).then(() => true),
    async subscribe(options) {
      const { promise, resolve } = Promise.withResolvers();
      using _subscription = client.subscribe("live", resolve, options);
      client.publish("live", "x");
      return (await promise).text() === "x";
    },
    async messages(options) {
      using messages = client.messages("live", options);
      client.publish("live", "x");
      return (await messages.next()).value.text() === "x";
    },
    request: async (options) => (await client.request("echo", "x", options)).text() === "x",
    async respond(options) {
      using _service = client.subscribe("ask", (m) => m.respond("x", options));
      return (await client.request("ask")).text() === "x";
    },
    append: async (options) => (await client.append("e.a", "x", options)).offset > 1,
    async publishBatch(options) {
      using messages = client.messages("e.first");
      await client.publishBatch(batch, options);
      return (await messages.next()).value.text() === "1";
    },
    replay: async (options) => offsetsOf(await Array.fromAsync(log.replay(options)))[0] === 1,
    batches: async (options) => offsetsOf(await Array.fromAsync(log.batches(options)))[0] === 1,
  };
}

Deno.test("A misspelt option of any call is warned of once, and the call works", async () => {
  await using site = await startSite();
  using warnings = captureWarnings();
  const slips = {
    publish: ["header", "headers"],
    "batch.publish": ["header", "headers"],
    withBatch: ["durabel", "durable"],
    sink: ["Headers", "headers"],
    flush: ["timeout", "timeoutMs"],
    subscribe: ["queueGroup", "queue"],
    messages: ["max_pending_bytes", "maxPendingBytes"],
    request: ["timeoutMS", "timeoutMs"],
    respond: ["replyTo", "reply"],
    append: ["ID", "id"],
    publishBatch: ["durabel", "durable"],
    replay: ["form", "from"],
    batches: ["folow", "follow"],
  };
  for (const [name, call] of Object.entries(await callsOf(site))) {
    const [given, meant] = slips[name];
    assertEquals([await call({ [given]: 2 }), await call({ [given]: 2 })], [true, true], name);
    assertEquals(warnings.lines.splice(0), [
      `Skerry warning: ${name} ignores the unknown option "${given}". Did you mean "${meant}"?`,
    ]);
  }
  assertEquals(site.errors, []);
});

Deno.test("A call with no options, or with all of its own, warns of nothing", async () => {
  await using site = await startSite();
  using warnings = captureWarnings();
  const headers = { Unit: "C" }, timeoutMs = 9000, { signal } = new AbortController();
  const decode = (bytes) => bytes.slice(), onError = (error) => site.errors.push(error);
  const publish = { headers, reply: "r" },
    subscribe = { queue: "q", max: 1, decode, onError, signal };
  const read = { from: 1, follow: false, signal, timeoutMs, onError };
  const right = {
    publish,
    "batch.publish": publish,
    withBatch: { compression: "zstd", durable: false, timeoutMs },
    sink: publish,
    flush: { timeoutMs },
    subscribe,
    messages: { ...subscribe, maxPendingMessages: 9, maxPendingBytes: 99 },
    request: { headers, timeoutMs, decode, signal },
    respond: publish,
    append: { id: "1", headers, timeoutMs },
    publishBatch: { durable: true, id: "2", timeoutMs },
    replay: { ...read, decode },
    batches: read,
  };
  for (const [name, call] of Object.entries(await callsOf(site))) {
    assertEquals([await call(undefined), await call(right[name])], [true, true], name);
  }
  assertEquals([warnings.lines, site.errors], [[], []]);
});

Deno.test("An option that is near to none, or options that are no object, get the list", async () => {
  await using site = await startSite();
  using warnings = captureWarnings();
  await site.client.append("e.a", "x", { "msgID\x1b[2J": "1" });
  await site.client.flush(9000);
  site.client.publish("live", "x", new Uint8Array(5000));
  assertEquals(warnings.lines.length, 3);
  assertMatch(warnings.lines[0], /"msgID\\u001b\[2J"\. It takes id, headers, timeoutMs$/);
  assertMatch(warnings.lines[1], /flush ignores its last argument.* timeoutMs$/);
  assertMatch(warnings.lines[2], /publish ignores its last argument.* headers, reply$/);
});

Deno.test("connect refuses a misspelt option, and names the right one", async () => {
  await using site = await startSite();
  await assertFails(() => connect(site.relay.url, { tsl: {} }), "invalid_options", 'mean "tls"?');
  await assertFails(() => site.relay.connect({ pass: "x" }), "invalid_options", 'mean "password"?');
});
