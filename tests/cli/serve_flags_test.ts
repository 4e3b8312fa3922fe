import { Command, InvalidArgumentError, Option } from "commander";
import * as fc from "fast-check";
import { readServeFlags, SERVE_FLAGS, usageOf } from "../../src/cli/serve_flags.ts";
import { assert, assertEquals } from "../support/assert.ts";
import { CLI, ROOT, spawn } from "../support/processes.ts";

/** What commander makes of the same table: the flags, an error's text, or undefined for the rest. */
function readByCommander(args) {
  const command = new Command().exitOverride().configureOutput({ outputError() {} });
  for (const [name, { choices, parse }] of Object.entries(SERVE_FLAGS)) {
    const option = new Option(usageOf(name));
    if (choices) option.choices(choices);
    if (parse) {
      option.argParser((text, earlier) => {
        try {
          return parse(text, earlier);
        } catch (error) {
          throw new InvalidArgumentError(error.message);
        }
      });
    }
    command.addOption(option);
  }
  try {
    return command.parse(args, { from: "user" }).opts();
  } catch ({ code, message }) {
    return /unknownOption|excessArguments/.test(code) ? undefined : message;
  }
}

function read(args) {
  try {
    return readServeFlags(args);
  } catch (error) {
    return `error: ${error.message}`;
  }
}

Deno.test("A serve line that is read without commander means the same with it", () => {
  const value = fc.constantFrom("4222", "70000", "a=b.>", "warn", "json", "", "-x", "-", "--", "=");
  const flag = fc.tuple(fc.constantFrom(...Object.entries(SERVE_FLAGS)), value, fc.nat(4))
    .map(([[name, { short = "v" }], text, form]) =>
      [[`--${name}`, text], [`--${name}=${text}`], [`-${short}`, text], [`-${short}${text}`], [
        `--${name}`,
      ]][form]
    );
  const seen = new Set();
  fc.assert(
    fc.property(fc.array(flag, { maxLength: 4 }), (parts) => {
      const flags = read(parts.flat()), expected = readByCommander(parts.flat());
      // What one of them leaves to the help, the other must not accept.
      if (flags && expected) assertEquals(flags, expected);
      else assert(typeof (flags ?? expected) !== "object");
      if (typeof flags === "object") { for (const key of Object.keys(flags)) seen.add(key); }
    }),
    { seed: 1, numRuns: 12_000 },
  );
  assertEquals(seen.size, Object.keys(SERVE_FLAGS).length);
});

Deno.test("serve starts without loading commander, the client or an optional part", async () => {
  await using info = spawn(Deno.execPath(), ["info", "--json", CLI], { cwd: ROOT });
  assert((await info.status).success, info.stderr);
  const { roots, modules } = JSON.parse(info.stdout), loaded = new Set(roots);
  for (const specifier of loaded) {
    const { dependencies = [] } = modules.find((one) => one.specifier === specifier) ?? {};
    for (const { code, isDynamic } of dependencies) {
      if (code && !isDynamic) loaded.add(code.specifier);
    }
  }
  const packages = [...loaded].filter((name) => name.startsWith("npm:"));
  assertEquals(packages.map((name) => /\w+(?=@)/.exec(name)[0]), ["valibot"]);
  const optional =
    /\/src\/(client|log|hub|services\/(logs|monitor|uplink\/forward))\/|^node:(crypto|fs|http|tls|zlib)/;
  assertEquals([...loaded].filter((name) => optional.test(name)), []);
});
