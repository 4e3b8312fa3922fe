import { RelayError } from "../../../mod.ts";
import { checkOptions } from "../../../src/relay/options/options.ts";
import { assertEquals, assertThrows } from "../../support/assert.ts";

const check = (logs) =>
  checkOptions({ name: "shop", dataDir: "data", uplink: { urls: ["127.0.0.1"] }, logs });

Deno.test("Logs that cannot stand together are refused by the options alone, as --check needs", () => {
  const plain = { subjects: ["x.>"] }, forwarded = { subjects: ["*.y"], forward: true };
  assertThrows(() => check({ a: plain, A: plain }), RelayError, "logs.A: it is a folder");
  assertThrows(
    () => check({ a: { ...plain, forward: true }, b: forwarded }),
    RelayError,
    'logs.b.subjects: they overlap those of "a"',
  );
  assertEquals(Object.keys(check({ a: plain, b: forwarded }).logs), ["a", "b"]);
});
