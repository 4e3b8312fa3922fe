import { cp } from "node:fs/promises";
import { assertEquals } from "../support/assert.ts";
import { ROOT, spawn, tempDir } from "../support/processes.ts";

const FILES = ["mod.ts", "src", "docs", "tools", "deno.json", "deno.lock", "LICENSE", ".gitignore"];

/** The working tree as it is now, without the tests. */
export async function copyCheckout(to) {
  for (const name of FILES) await cp(ROOT + name, `${to}/${name}`, { recursive: true });
}

/** Builds `skerry.js` in a new folder, and deletes its sources. `change` may edit them first. */
export async function buildSingleFile(change = (_clone) => {}) {
  await using clone = await tempDir();
  await copyCheckout(clone.path);
  await change(clone.path);
  await using build = spawn(Deno.execPath(), ["task", "build"], { cwd: clone.path });
  assertEquals((await build.status).code, 0, build.stderr);
  const box = await tempDir(), file = `${box.path}/skerry.js`;
  await Deno.copyFile(`${clone.path}/dist/skerry.js`, file);
  return { ...box, file };
}

/** Runs the file in its folder, with a cache that has no package and a Deno that may fetch none. */
export function runSingleFile(box, permissions, args, deno = Deno.execPath()) {
  const flags = ["--no-prompt", "--cached-only", ...permissions];
  return spawn(deno, ["run", ...flags, box.file, ...args], {
    cwd: box.path,
    env: { DENO_DIR: `${box.path}/cache`, DENO_NO_UPDATE_CHECK: "1" },
  });
}
