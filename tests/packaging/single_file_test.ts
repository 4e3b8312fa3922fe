import { globSync } from "node:fs";
import { hashSync } from "bcryptjs";
import { connect } from "../../mod.ts";
import { assertEquals, assertMatch } from "../support/assert.ts";
import { natsTest } from "../support/nats_server.ts";
import { buildSingleFile, runSingleFile } from "./single_file.ts";
import { tour } from "./tour.ts";

const NET = "--allow-net=127.0.0.1";
const SERVE = ["serve", "--addr", "127.0.0.1", "--port", "0"];

natsTest("The single file runs every optional part with an empty cache", async (t) => {
  await using box = await buildSingleFile();
  await tour(t, box);
  assertEquals(globSync("cache/npm/*", { cwd: box.path }), []);
});

Deno.test("The single file evaluates an optional part only when it is used", async () => {
  const parts = ["jetstream", "logs", "monitor", "mqtt", "rest", "uplink"];
  await using box = await buildSingleFile(async (clone) => {
    for (const part of parts) {
      const mark = `console.log("${part}");\n`;
      await Deno.writeTextFile(`${clone}/src/relay/parts/${part}.ts`, mark, { append: true });
    }
  });
  for (const [flags, evaluated] of [[[], ""], [["--http_port", "0"], "monitor\n"]]) {
    await using relay = runSingleFile(box, [NET], [...SERVE, ...flags]);
    const [, url] = await relay.logged(/Listening url="([^"]+)"/);
    await (await connect(url)).close();
    assertEquals((await relay.stop()).code, 0, relay.stderr);
    assertEquals(relay.stdout, evaluated);
  }
});

Deno.test("For bcrypt, the single file asks to read itself, and needs no more", async () => {
  await using box = await buildSingleFile();
  const args = [...SERVE, "--user", "ann", "--pass", hashSync("secret", 4)];
  await using refused = runSingleFile(box, [NET], args);
  const [, flag] = await refused.logged(/deno run (--allow-read=\S+)/);
  assertMatch(flag, /\/skerry\.js$/);

  await using relay = runSingleFile(box, [NET, flag], args);
  const [, address] = await relay.logged(/Listening url="nats:\/\/([^"]+)"/);
  await (await connect(`nats://ann:secret@${address}`)).close();
  assertEquals((await relay.stop()).code, 0);
  assertEquals(relay.stderr.match(/Listening/g).length, 1, "the worker ran the command too");
});
