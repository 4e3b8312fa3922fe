import { Ajv } from "ajv";
import { Command } from "commander";
import { parse } from "jsonc-parser";
import { addServeCommand } from "../../src/cli/serve_command.ts";
import { checkOptions } from "../../src/relay/options/options.ts";
import { assert, assertEquals, assertFalse, assertThrows } from "../support/assert.ts";
import { ROOT } from "../support/processes.ts";
import { makeSchema, SCHEMA_FILE } from "./config_schema.ts";

const SHIPPED = Deno.readTextFileSync(SCHEMA_FILE);
const MANUAL = Deno.readTextFileSync(`${ROOT}docs/reference/configuration.md`);
const fits = new Ajv({ strict: false }).compile(JSON.parse(SHIPPED));
const withLog = (log) => ({
  name: "a",
  dataDir: "d",
  uplink: { urls: ["nats-leaf://hub"] },
  logs: { a: log },
});
const withUplink = (more) => ({ uplink: { urls: ["nats-leaf://hub"], ...more } });

Deno.test("The shipped JSON Schema is the one that the validator gives", () => {
  assert(SHIPPED === makeSchema(), "The options have changed. Run: deno task schema");
});

Deno.test("The schema and the validator both take each form of an option", () => {
  const good = [
    {},
    { limits: { maxPayload: "2MiB", pingInterval: 500 } },
    ...[true, false, "true", { packed: true }].map((forward) =>
      withLog({ subjects: ["a"], forward })
    ),
    ...[true, { caFile: "ca.pem" }].map((tls) => withUplink({ tls })),
    ...[["a"], { out: ["a"] }].map((allow) => withUplink({ allow })),
    ...[false, "false"].map((tls) => ({ websocket: { port: "1", tls } })),
    { port: "4222", limits: { maxPayload: "1024", maxPingsOut: " 3\r", pingInterval: "1e3" } },
    withUplink({ tls: "true", discover: "False" }),
  ];
  for (const options of good) {
    checkOptions(options);
    assert(fits(options), JSON.stringify([options, fits.errors]));
  }
  assert(fits({ $schema: "x", name: "shop-${SITE}", logging: { level: "${LEVEL}" } }));
  assert(fits({ port: "42${N}", ...withUplink({ tls: "${TLS}", discover: "${DISCOVER}" }) }));
});

Deno.test("The schema and the validator both refuse wrong keys, kinds and ranges", () => {
  const bad = [
    { prot: 1 },
    { port: 65_536 },
    { port: "http" },
    { websocket: { port: 1, tls: true } },
    withUplink({ discover: "maybe" }),
    { name: "a b" },
    { limits: [] },
    { tls: { certFile: "a" } },
    { logging: { level: "debug" } },
    { logging: { write: "a" } },
    { auth: { users: [{ token: "a", permissions: { publish: { alow: ["a"] } } }] } },
    { rollups: [{ subjects: ["a"], windows: [] }] },
    { dataDir: "d", logs: { "a.b": { subjects: ["a"] } } },
    withLog({ subjects: [] }),
    withLog({ subjects: ["a"], forward: { paced: true } }),
    withUplink({ allow: { up: ["a"] } }),
  ];
  for (const options of bad) {
    assertThrows(() => checkOptions(options));
    assertFalse(fits(options), JSON.stringify(options));
  }
});

Deno.test("The manual names every option and flag, and its example is valid", () => {
  const names = new Set<string>();
  JSON.parse(SHIPPED, (key, value) => {
    if (key === "properties") Object.keys(value).forEach((name) => names.add(name));
    return value;
  });
  const program = new Command();
  addServeCommand(program);
  for (const { short, long } of program.commands[0].options) names.add(long).add(short ?? long);
  assertEquals(
    [...names].filter((name) => !new RegExp(`[\`.]${RegExp.escape(name)}[\` ]`).test(MANUAL)),
    [],
  );

  const { $schema: _, ...example } = parse(/```jsonc\n([^`]+)```/.exec(MANUAL)[1]);
  assertEquals(checkOptions(example).name, "shop-17");
  assert(fits(example));
});
