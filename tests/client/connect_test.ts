import { connect, startRelay } from "../../mod.ts";
import { assert, assertEquals, assertStringIncludes } from "../support/assert.ts";
import { natsTest, startNatsServer } from "../support/nats_server.ts";
import { freePort } from "../support/processes.ts";
import { until } from "../support/wait.ts";
import { connectToScript } from "./scripted_server.ts";
import { codes, QUIET, rejectsCode, testOverTcp } from "./servers.ts";

Deno.test("A refused first connection fails with its cause, and hides the password", async () => {
  const address = `127.0.0.1:${freePort()}`;
  const { message } = await rejectsCode(connect(`nats://me:secret@${address}`), "connect_failed");
  assertStringIncludes(message, address);
  assertStringIncludes(message, "refused");
  assert(!message.includes("secret"));
});

testOverTcp("A list is tried until a server accepts", async (server) => {
  await using client = await connect(`127.0.0.1:${freePort()}, ${server.url}`);
  assertEquals(client.status, "connected");
});

testOverTcp("A token comes from the options or the URL, and a wrong one fails", async (server) => {
  await (await connect(server.url, { token: "s3 cret" })).close();
  await (await connect(`nats://s3%20cret@127.0.0.1:${server.port}`)).close();
  await rejectsCode(connect(server.url, { token: "wrong" }), "auth_failed");
  await rejectsCode(connect([`127.0.0.1:${freePort()}`, server.url]), "auth_failed");
}, { auth: { token: "s3 cret" } });

testOverTcp(
  "A password comes from the options or the URL, and a wrong one fails",
  async (server) => {
    await (await connect(server.url, { user: "me", password: "pä@ss", name: "a\r\nb" })).close();
    await (await connect(`nats://me:p%C3%A4%40ss@127.0.0.1:${server.port}`)).close();
    await rejectsCode(connect(server.url, { user: "me", password: "no" }), "auth_failed");
  },
  { auth: { user: "me", password: "pä@ss" } },
);

Deno.test("Bad URLs and options are refused before any dialing", async () => {
  const url = `127.0.0.1:${freePort()}`;
  for (const servers of ["", [], `http://${url}`, "nats://127.0.0.1:port", `nats://%@${url}`, 7]) {
    await rejectsCode(connect(servers), "invalid_options");
  }
  const bad = [{ pasword: "x" }, { token: 7 }, { pingIntervalMs: 0 }, { maxPendingBytes: -1 }];
  for (const options of bad) await rejectsCode(connect(url, options), "invalid_options");
});

Deno.test("A server that says nothing, or needs TLS, is a failure to connect", async () => {
  using listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const silent = connect(`127.0.0.1:${listener.addr.port}`, { connectTimeoutMs: 30 });
  assertStringIncludes((await rejectsCode(silent, "connect_failed")).message, "within 30 ms");
  const secure = connectToScript({ tls_required: true });
  assertStringIncludes((await rejectsCode(secure, "connect_failed")).message, "TLS");
});

Deno.test("A short or malformed frame is an error, never a message", async () => {
  const frames = {
    "MSG a 1 5\r\nabc": "connection_lost",
    "MSG a 1 2\r\nabc\r\n": "protocol_error",
    "MSG a 1 -1\r\n\r\n": "protocol_error",
    "MSG a 3\r\nabc\r\n": "protocol_error",
    "MSG a 1 999999999\r\n": "protocol_error",
    "HMSG a 1 9 3\r\nabc\r\n": "protocol_error",
    "HTTP/1.1 400\r\n": "protocol_error",
    "-ERR 'Slow Consumer'\r\n": "connection_lost",
  };
  for (const [frame, code] of Object.entries(frames)) {
    await using script = await connectToScript();
    const first = rejectsCode(script.client.messages("a").next(), code);
    await until(() => script.heard.includes("SUB a 1"));
    await script.say(frame);
    script.hangUp();
    await first;
    assertEquals((await script.client.closed).code, code, frame);
  }
});

natsTest("What permissions forbid is an error for the call, and the link stays up", async () => {
  await using server = await startNatsServer({
    config: `authorization { users = [{ user: me, password: pw, permissions: {
      publish: { deny: "no.>" }, subscribe: { deny: "no.>" } } }] }`,
  });
  const errors = [], onError = (error) => errors.push(error);
  await using client = await connect(server.url, { user: "me", password: "pw", onError });
  await rejectsCode(client.messages("no.a").next(), "permission_denied");
  await rejectsCode(client.messages("no.a", { queue: "q" }).next(), "permission_denied");
  await rejectsCode(client.request("no.a", "", { timeoutMs: 60_000 }), "permission_denied");
  client.publish("no.b");
  await client.subscribe("no.c", () => {}).closed;
  await client.flush();
  assertEquals(codes(errors), ["permission_denied", "permission_denied"]);
});

Deno.test("An in-process client closes with its relay", async () => {
  const relay = await startRelay({ port: 0, logging: QUIET }), client = await relay.connect();
  await relay.close();
  await client.closed;
  assertEquals(client.status, "closed");
});
