import { VERSION } from "../../src/protocols/nats/wire/handshake.ts";
import { assertEquals } from "../support/assert.ts";
import { runGuide } from "../support/guide.ts";
import { natsTest } from "../support/nats_server.ts";
import { tempDir } from "../support/processes.ts";
import { buildSingleFile, copyCheckout } from "./single_file.ts";

const OLD = "0.0.9";

natsTest("The guide upgrades a site through a mirror, and rolls it back in both ways", async () => {
  await using old = await buildSingleFile(async (clone) => {
    const file = `${clone}/src/protocols/nats/wire/handshake.ts`;
    await Deno.writeTextFile(file, (await Deno.readTextFile(file)).replace(VERSION, OLD));
  });
  await using clone = await tempDir();
  await copyCheckout(clone.path);
  const env = { SKERRY: clone.path, OLD: old.file };
  const output = await runGuide("guides/upgrade.md", [4222, 4333, 7422, 8222], env);
  const seen = output.match(/(?<="version":")[^"]+|\b2\d\.\d$/gm);
  assertEquals(seen, [OLD, VERSION, OLD, "22.0", OLD, "21.5"], output);
});
