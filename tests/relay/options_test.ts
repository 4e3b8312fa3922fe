import { RelayError, startRelay } from "../../mod.ts";
import { checkOptions } from "../../src/relay/options/options.ts";
import {
  assertEquals,
  assertMatch,
  assertNotMatch,
  assertRejects,
  assertThrows,
} from "../support/assert.ts";

function refusal(options) {
  const error = assertThrows(() => checkOptions(options), RelayError);
  assertEquals(error.code, "invalid_options");
  return error.message;
}

Deno.test("The defaults are the loopback address and the protocol's usual limits", () => {
  const { hostname, port, limits } = checkOptions({});
  assertEquals([hostname, port], ["127.0.0.1", 4222]);
  assertEquals([limits.maxPayload, limits.maxControlLine], [1 << 20, 4096]);
});

Deno.test("An unknown key is an error that names the nearest right one", () => {
  assertMatch(refusal({ prot: 1 }), /^Option prot: .*"port"/);
  assertMatch(refusal({ host: "a" }), /"hostname"/);
  assertMatch(refusal({ limits: { max_payload: 1 } }), /limits\.max_payload: .*"maxPayload"/);
  assertMatch(refusal({ auth: { user: "a", pass: "b" } }), /auth\.pass: .*"password"/);
});

Deno.test("Sizes and durations may be numbers or carry a unit", () => {
  const size = (maxPayload) => checkOptions({ limits: { maxPayload } }).limits.maxPayload;
  const time = (pingInterval) => checkOptions({ limits: { pingInterval } }).limits.pingInterval;
  assertEquals([7, "7B", "2kb", "1.5 KiB", "1MiB"].map(size), [7, 7, 2000, 1536, 1 << 20]);
  assertEquals([7, "7ms", "1.5s", "10m", "2h", "1d"].map(time), [7, 7, 1500, 6e5, 72e5, 864e5]);
});

Deno.test("A wrong value is an error that names its option and says what to give", () => {
  const cases = [
    [null, /^Options: give an object/],
    [{ limits: 5 }, /limits: give an object/],
    ...[-1, 65_536, 1.5, NaN, "", " ", "-1", "65536", "1.5", "0x10", "42 22", "4,222", true].map((
      port,
    ) => [{ port }, /port: .*0 to 65535/]),
    ...["", "0.5", "1 lot", "-1KiB", 0.5, NaN, Infinity, true]
      .map((maxPayload) => [{ limits: { maxPayload } }, /limits\.maxPayload: .*"64MiB"/]),
    [{ limits: { maxPayload: 0 } }, /at least 1 /],
    [{ limits: { pingInterval: "soon" } }, /pingInterval: .*"30s"/],
    [{ limits: { pingInterval: "30d" } }, /at most/],
    [{ limits: { maxConnections: 0 } }, /maxConnections: .*from 1/],
    [{ limits: { maxPending: "1MiB" } }, /twice maxPayload/],
    [{ limits: { maxTotalPending: "4MiB" } }, /at least maxPending/],
    [{ name: "a b" }, /name: .*letters/],
    [{ hostname: "" }, /hostname: .*empty/],
    [{ logging: { level: "debug" } }, /logging\.level: .*"warn"/],
  ];
  for (const [options, pattern] of cases) assertMatch(refusal(options), pattern);
});

Deno.test("Auth that is half given is refused, so that the relay never starts open", () => {
  const halves = [{}, [], "t", null, { token: "" }, { token: undefined }, { user: "a" }];
  for (const auth of [...halves, { password: "b" }, { token: "t", user: "a", password: "b" }]) {
    assertMatch(refusal({ auth }), /^Option auth/);
  }
});

Deno.test("An option error quotes no secret and no control character", () => {
  for (const auth of ["hunter2", { token: ["hunter2"] }, { pasword: "hunter2" }]) {
    assertNotMatch(refusal({ auth }), /hunter2/);
  }
  assertNotMatch(refusal({ "a\n\x1b": 1 }), /\p{Cc}/u);
});

Deno.test("startRelay rejects a wrong option", async () => {
  const error = await assertRejects(() => startRelay({ port: 0, nmae: "a" }), RelayError, '"name"');
  assertEquals(error.code, "invalid_options");
});

Deno.test("A duration's unit is in lower case, so that 1M is not taken for a minute", () => {
  const logs = { kept: { subjects: ["a"], maxAge: "1M" } };
  assertMatch(refusal({ dataDir: "data", logs }), /^Option logs\.kept\.maxAge: .*"10m"/);
});

Deno.test("An option with two forms names both, and finds a misspelt key inside", () => {
  const websocket = (tls) => refusal({ websocket: { port: 0, tls } });
  assertMatch(websocket({ certfile: "a", keyFile: "b" }), /tls\.certfile: .*"certFile"/);
  assertMatch(websocket({ certFile: "a" }), /tls\.keyFile: it is required/);
  for (const tls of [true, "true", "off", 0]) {
    assertMatch(websocket(tls), /tls: give false, or certFile and keyFile/);
  }
  const uplink = (more) => refusal({ uplink: { urls: ["nats-leaf://127.0.0.1"], ...more } });
  assertMatch(uplink({ tls: "maybe" }), /tls: give true or false/);
  assertMatch(uplink({ allow: null }), /allow: give a list of subjects/);
});

Deno.test("An origin that no browser could send is refused", () => {
  for (const origin of ["https://a.test?x=1", "https://a.test/#x", "https://me@a.test"]) {
    assertMatch(refusal({ websocket: { port: 0, origins: [origin] } }), /origins\.0: /, origin);
  }
});
