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
