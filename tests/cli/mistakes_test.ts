import { startRelay } from "../../mod.ts";
import { checkOptions } from "../../src/relay/options/options.ts";
import { assertEquals, assertMatch, assertThrows } from "../support/assert.ts";
import { skerry } from "../support/processes.ts";

async function assertFails(args, pattern) {
  await using command = skerry(args);
  assertEquals((await command.status).code, 1, command.stderr);
  assertMatch(command.stderr, /^error: [^\n]+\n$/);
  assertMatch(command.stderr, pattern);
}

Deno.test("An argument too many is answered with its usual remedy", async () => {
  await assertFails(["serve", "relay.jsonc"], /with --config/);
  // What a shell leaves of: sub sensor.> --count 1
  await assertFails(["sub", "sensor.", "1"], /in quotes, as in 'sensor\.>'/);
  await assertFails(["pub", "a", "hello", "world"], /payload that has blanks in quotes/);
});

Deno.test("A malformed --server is explained in the command's own terms", async () => {
  await assertFails(
    ["pub", "--server", "127.0.0.1:port", "a", "b"],
    /Invalid --server or NATS_URL: give one or more URLs, such as nats:\S+\n/,
  );
});

Deno.test("status on the client port says which port it wants, and gives only the cause", async () => {
  await using relay = await startRelay({ port: 0, logging: { level: "off" } });
  await assertFails(
    ["status", new URL(relay.url).port],
    /--http_port, .* that port \((?!error sending)/,
  );
});

Deno.test("A key that belongs in a section is sent there, not to the nearest spelling", () => {
  assertThrows(() => checkOptions({ http_port: 8222 }), Error, '"monitor": { "port"');
  assertThrows(() => checkOptions({ max_payload: 1 }), Error, 'inside "limits"');
  assertThrows(() => checkOptions({ forward: ["a"] }), Error, '"logs"');
});

Deno.test("With MQTT on, a topic filter in place of a subject is refused, and its place named", () => {
  const logs = { dataDir: "data", logs: { tele: { subjects: ["a.>", "tele/#"] } } };
  const auth = { anonymous: { permissions: { subscribe: { deny: ["+/secret"] } } } };
  const mqtt = { port: 0 };
  assertThrows(() => checkOptions({ mqtt, ...logs }), Error, "logs.tele.subjects.1: it is an MQTT");
  assertThrows(() => checkOptions({ mqtt, auth }), Error, "subscribe.deny.0: it is an MQTT filter");
  assertEquals(checkOptions(logs).logs.tele.subjects, ["a.>", "tele/#"]);
  assertEquals(checkOptions({ mqtt, auth: { user: "a", password: "a/#" } }).auth.length, 1);
});

Deno.test("A command whose user may not have an inbox says so with no stack trace", async () => {
  const auth = {
    anonymous: { permissions: { subscribe: { allow: ["cmnd.>"] }, publish: { allow: ["a"] } } },
  };
  await using relay = await startRelay({ port: 0, auth, logging: { level: "off" } });
  for (const command of ["last", "replay"]) {
    await using run = skerry([command, "a", "--server", relay.url]);
    assertEquals((await run.status).code, 1);
    assertMatch(run.stderr, /^(warning: .*\n)*error: .*\n$/);
  }
});
