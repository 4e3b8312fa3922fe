import { RelayError, startRelay } from "../../../mod.ts";
import { Gate } from "../../../src/services/monitor/gate.ts";
import { assertEquals, assertMatch, assertRejects } from "../../support/assert.ts";
import { CLI, freePort, spawn, started } from "../../support/processes.ts";
import { monitored } from "./harness.ts";

const DATA = [
  "healthz",
  "varz",
  "connz",
  "subsz",
  "leafz",
  "jsz",
  "metrics",
  "overview",
  "history",
];

async function send(relay, text) {
  const port = Number(new URL(relay.monitorUrl).port);
  const conn = await Deno.connect({ hostname: "127.0.0.1", port });
  await conn.write(new TextEncoder().encode(text));
  return conn;
}

/** `fetch` does not let its caller set Host. */
async function statusWithHost(relay, host, path = "/varz") {
  const conn = await send(
    relay,
    `GET ${path} HTTP/1.1\r\nHost: ${host}\r\nConnection: close\r\n\r\n`,
  );
  return Number((await new Response(conn.readable).text()).split(" ")[1]);
}

Deno.test("There is no monitor unless one is asked for, and it binds loopback", async () => {
  await using plain = await startRelay({ port: 0 });
  assertEquals(plain.monitorUrl, undefined);
  const lines = [];
  await using _relay = await monitored({ logging: { level: "info", write: (l) => lines.push(l) } });
  assertMatch(lines.join("\n"), /Monitoring url="http:\/\/127\.0\.0\.1:\d+"/);
});

Deno.test("With a token, every endpoint needs it", async () => {
  await using relay = await monitored({ monitor: { token: "s3cret" } });
  const status = async (path, authorization) =>
    (await relay.get(`/${path}`, { headers: authorization && { authorization } })).status;
  for (const path of DATA) {
    for (const wrong of [undefined, "Bearer", "Bearer s3cre", "Bearer s3crets", "s3cret"]) {
      assertEquals(await status(path, wrong), 401, `${path} with ${wrong}`);
    }
    assertEquals(await status(path, "Bearer s3cret"), 200);
  }
});

Deno.test("A foreign Host is refused, and a listed one is served", async () => {
  await using relay = await monitored({ monitor: { hosts: ["Relay.test"] } });
  for (const host of ["127.0.0.1", "localhost:9000", "[::1]:1", "relay.TEST:8222"]) {
    assertEquals(await statusWithHost(relay, host), 200, host);
  }
  for (const host of ["other.test", "127.0.0.1.other.test", "localhost.test", "192.0.2.1", "a b"]) {
    assertMatch(String(await statusWithHost(relay, host)), /^40[03]$/, host);
  }
  assertEquals(await statusWithHost(relay, "other.test", "//localhost/varz"), 403);
});

Deno.test("Beyond loopback any address is a right Host, and a missing token is noticed", () => {
  const options = { hostname: "0.0.0.0", hosts: [] }, gate = new Gate(options, false);
  const status = (host) => gate.checkHost(new Request(`http://${host}/`))?.status;
  assertEquals(["192.0.2.1", "[2001:db8::1]", "other.test"].map(status), [
    undefined,
    undefined,
    403,
  ]);
  assertEquals(gate.isOpenToNetwork, true);
  assertEquals(new Gate({ ...options, token: "t" }, false).isOpenToNetwork, false);
  assertEquals(new Gate(options, true).isOpenToNetwork, false);
});

Deno.test("The monitor only reads, and shares nothing with other origins", async () => {
  await using relay = await monitored();
  for (const method of ["POST", "PUT", "DELETE", "OPTIONS"]) {
    assertEquals((await relay.get("/varz", { method })).status, 405);
  }
  assertEquals((await relay.get("/deno.json")).status, 404);
  const { headers } = await relay.get("/varz", { headers: { origin: "http://other.test" } });
  assertEquals(headers.get("access-control-allow-origin"), null);
});

Deno.test("A request that is never finished does not hold up the shutdown", async () => {
  await using relay = await monitored();
  using _stalled = await send(relay, "GET /varz HTTP/1.1\r\nHo");
  await relay.get("/healthz");
  await relay.close();
  await assertRejects(() => relay.get("/healthz"));
});

Deno.test("A monitor port in use fails the start, and frees the relay's port", async () => {
  using taken = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const port = freePort();
  const start = () => startRelay({ port, monitor: { port: taken.addr.port } });
  assertEquals((await assertRejects(start, RelayError, "in use")).code, "listen_failed");
  await (await startRelay({ port })).close();
});

Deno.test("The monitor and skerry status need only the network permission", async () => {
  const run = (...args) =>
    spawn(Deno.execPath(), ["run", "--no-prompt", "--allow-net=127.0.0.1", CLI, ...args]);
  await using relay = run("serve", "--port", "0", "--http_port", "0");
  const [, url] = await started(relay, /Monitoring url="([^"]+)"/);
  for (const path of [...DATA, "", "dashboard.css", "dashboard.js", "charts.js", "uplot.js"]) {
    const response = await fetch(`${url}/${path}`);
    assertEquals([response.status, (await response.text()).length > 0], [200, true], path);
  }
  await using status = run("status", url);
  assertEquals((await status.status).code, 0, status.stderr);
  assertEquals((await relay.stop()).code, 0);
});
