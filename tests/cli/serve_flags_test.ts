import * as fc from "fast-check";
import { createProgram } from "../../src/cli/program.ts";
import { readServeFlags, SERVE_FLAGS } from "../../src/cli/serve_flags.ts";
import { assert, assertEquals } from "../support/assert.ts";
import { CLI, ROOT, spawn } from "../support/processes.ts";

function readByCommander(args) {
  const program = createProgram().exitOverride();
  let flags;
  program.commands.find((command) => command.name() === "serve").exitOverride()
    .action((given) => void (flags = given));
  program.parse(["serve", ...args], { from: "user" });
  return flags;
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
      const flags = readServeFlags(parts.flat());
      if (!flags) return;
      assertEquals(flags, readByCommander(parts.flat()));
      for (const key of Object.keys(flags)) seen.add(key);
    }),
    { seed: 1, numRuns: 3000 },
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
