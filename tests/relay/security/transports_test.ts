// What holds over TCP holds over TLS and WebSocket too.
import { Buffer } from "node:buffer";
import { hashSync } from "bcryptjs";
import { assert, assertEquals, assertStringIncludes } from "../../support/assert.ts";
import { err, pub } from "../../support/raw_client.ts";
import { until } from "../../support/wait.ts";
import {
  assertCode,
  join,
  listenerFor,
  openSocket,
  pattern,
  SECURE_TRANSPORTS,
  start,
  urlOf,
} from "./helpers.ts";

const HELLO = 'CONNECT {"verbose":false}\r\n';

for (const transport of SECURE_TRANSPORTS) {
  const startWith = (more = {}) => start({ ...listenerFor(transport), ...more });

  Deno.test(`Messages of all sizes cross ${transport} byte for byte and in order`, async () => {
    await using relay = await startWith();
    await using client = await join(urlOf(relay));
    const sizes = [0, 1, 125, 126, 2048, 16_384, 65_535, 65_536, 800_000, 1 << 20, 7];
    const messages = client.messages("a", { max: sizes.length });
    for (const size of sizes) client.publish("a", pattern(size, size));
    for await (const { data } of messages) {
      const size = sizes.shift();
      assertEquals(Buffer.compare(data, pattern(size, size)), 0, `at ${size} bytes`);
    }
    assertEquals(sizes, []);
  });

  Deno.test(`All that a ${transport} client sent before closing is handled`, async () => {
    await using relay = await startWith();
    const client = await join(urlOf(relay)), payload = pattern(1000);
    for (let i = 0; i < 5000; i++) client.publish("a", payload);
    await client.close();
    await until(() => relay.stats().connections === 0);
    assertEquals(relay.stats().inMsgs, 5000);
  });

  Deno.test(`A closing relay sends what is pending over ${transport}`, async () => {
    await using relay = await startWith();
    await using local = await relay.connect();
    using reader = await openSocket(urlOf(relay));
    await reader.send(`${HELLO}SUB a 1\r\nPING\r\n`);
    await reader.read("PONG");
    for (let i = 0; i < 600; i++) local.publish("a", "x".repeat(10_000));
    await local.flush();
    const [text] = await Promise.all([reader.read(), relay.close()]);
    assertEquals(text.length, 600 * "MSG a 1 10000\r\n\r\n".length + 600 * 10_000);
  });

  Deno.test(`Auth, permissions and limits apply over ${transport}`, async () => {
    const users = [{ token: "t", permissions: { publish: { deny: ["no"] } } }];
    await using relay = await startWith({ auth: { users }, limits: { maxConnections: 2 } });
    await assertCode(join(urlOf(relay), { token: "wrong" }), "auth_failed");
    await using client = await join(urlOf(relay), { token: "t" });
    client.publish("no", "x");
    await client.flush();
    assertEquals(client.errors.map((error) => error.code), ["permission_denied"]);

    using large = await openSocket(urlOf(relay));
    await large.send('CONNECT {"auth_token":"t"}\r\nPING\r\n');
    await large.read("PONG");
    using surplus = await openSocket(urlOf(relay));
    assertStringIncludes(await surplus.read(), err("Maximum Connections Exceeded"));
    await large.send("PUB a 2000000\r\n");
    assertStringIncludes(await large.read(), "Maximum Payload");
  });

  Deno.test(`A ${transport} client may send on behind a CONNECT that is slow to check`, async () => {
    const password = hashSync("p", 8);
    await using relay = await startWith({ auth: { user: "u", password } });
    using peer = await openSocket(urlOf(relay));
    await peer.send('CONNECT {"verbose":false,"user":"u","pass":"p"}\r\n');
    await peer.send(`${pub("a", "x".repeat(800_000))}PING\r\n`);
    assertStringIncludes(await peer.read("PONG"), "PONG");
    assertEquals(relay.stats().inBytes, 800_000);
  });

  Deno.test(`A client reconnects over ${transport}, with its subscriptions`, async () => {
    await using first = await startWith();
    await using client = await join(urlOf(first), { reconnect: true });
    const messages = client.messages("a", { max: 1 });
    await first.close();
    await until(() => client.status === "reconnecting");
    client.publish("a", "later");
    const port = Number(new URL(urlOf(first)).port), { websocket } = listenerFor(transport);
    await using second = await startWith(
      websocket ? { websocket: { ...websocket, port } } : { port },
    );
    assertEquals((await Array.fromAsync(messages))[0].text(), "later");
    assert(second.stats().connections === 1);
    await client.close();
  });
}
