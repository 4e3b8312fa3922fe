// Deno keeps a socket that is closed in mid-handshake, so attempts on a silent server are spaced.
import { startRelay } from "../../../mod.ts";
import { toEndpoints } from "../../../src/client/dial.ts";
import { closeQuietly } from "../../../src/io/transport/socket.ts";
import { assert, assertEquals, assertMatch, assertRejects } from "../../support/assert.ts";
import { until } from "../../support/wait.ts";
import { LOCAL } from "./helpers.ts";

/** Calls `onHello` when a client has begun its handshake, and never answers. */
function silentServer(onHello = () => {}) {
  const listener = Deno.listen(LOCAL), sockets = [];
  const accepting = (async () => {
    for await (const socket of listener) {
      sockets.push(socket);
      socket.read(new Uint8Array(1)).then(onHello, () => {});
    }
  })();
  return {
    sockets,
    url: `tls://127.0.0.1:${listener.addr.port}`,
    async [Symbol.asyncDispose]() {
      listener.close();
      await accepting;
      sockets.forEach(closeQuietly);
    },
  };
}

Deno.test("A client leaves a server alone for a while after three stalled handshakes", async () => {
  let attempt;
  await using server = silentServer(() => attempt.abort());
  const [endpoint] = toEndpoints(server.url, { first: true });
  const dial = () => assertRejects(() => endpoint.dial((attempt = new AbortController()).signal));
  for (let i = 0; i < 3; i++) await dial();
  assertMatch((await dial()).message, /TLS handshakes stall/);
  assertEquals(server.sockets.length, 3);
  await until(async () => await dial() && server.sockets.length === 4, "another attempt");
});

Deno.test("The uplink backs off from a hub that stalls its handshakes", async () => {
  await using server = silentServer();
  const uplink = { urls: [server.url], tls: { first: true } };
  await using relay = await startRelay({ ...LOCAL, uplink, logging: { level: "off" } });
  const problem = await until(() => relay.stats().uplink.lastError, "a timeout", 40_000);
  assertMatch(problem, /No answer in the TLS handshake/);
  // Only time can show that nothing happens. Without the pause, there is an attempt each second.
  const before = server.sockets.length;
  await new Promise((resolve) => setTimeout(resolve, 2500));
  assert(server.sockets.length <= before + 1, `${before}, then ${server.sockets.length}`);
});
