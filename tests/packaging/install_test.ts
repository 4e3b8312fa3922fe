// Runs the commands of docs/install.md as they are written, in a folder outside the checkout.
import { cp } from "node:fs/promises";
import { dirname } from "node:path";
import { pathToFileURL } from "node:url";
import { assert, assertEquals, assertMatch } from "../support/assert.ts";
import { ROOT, spawn, started, tempDir } from "../support/processes.ts";
import { until } from "../support/wait.ts";

const PAGE = await Deno.readTextFile(`${ROOT}docs/install.md`);
const FILES = ["mod.ts", "src", "docs", "deno.json", "deno.lock", "LICENSE", ".gitignore"];

function codeIn(text, language) {
  const blocks = [...text.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, "gms"))];
  assert(blocks.length > 0, `docs/install.md lacks a block of ${language}`);
  return blocks.map(([, code]) => code).join("");
}

async function shell(script, cwd, env = {}) {
  // Under npx, the Deno that runs this test is not the one on the PATH.
  const PATH = `${dirname(Deno.execPath())}:${Deno.env.get("PATH")}`;
  await using run = spawn("sh", ["-ec", script], { cwd, env: { PATH, ...env } });
  assertEquals((await run.status).code, 0, run.stderr);
  return run.stdout;
}

/** Follows one section, with a repository that holds the working tree as it is now. */
async function follow(heading, dir) {
  for (const name of FILES) await cp(ROOT + name, `${dir}/origin/${name}`, { recursive: true });
  await shell(
    "git init -q && git add . && git -c user.name=Test -c user.email=test@example.com commit -qm Test",
    `${dir}/origin`,
    { GIT_CONFIG_GLOBAL: "/dev/null" },
  );
  await Deno.mkdir(`${dir}/project`);
  await Deno.writeTextFile(`${dir}/project/app.ts`, codeIn(PAGE, "ts"));
  const section = PAGE.split(/^## /m).find((text) => text.startsWith(`${heading}\n`));
  return await shell(codeIn(section, "sh"), `${dir}/project`, {
    REPOSITORY: pathToFileURL(`${dir}/origin`).href,
    DENO_INSTALL_ROOT: `${dir}/installed`,
  });
}

Deno.test("A clone imported as a module runs a relay and passes a message", async () => {
  await using dir = await tempDir();
  assertMatch(await follow("A linked clone", dir.path), /^Hello, edge$/m);
});

Deno.test("The tarball from deno pack runs a relay and passes a message", async () => {
  await using dir = await tempDir();
  assertMatch(await follow("A tarball", dir.path), /^Hello, edge$/m);
});

Deno.test("The globally installed command runs a relay and passes a message", async () => {
  await using dir = await tempDir();
  await follow("The command", dir.path);
  const PATH = `${dirname(Deno.execPath())}:${Deno.env.get("PATH")}`;
  const installed = (args, env = {}) =>
    spawn(`${dir.path}/installed/bin/skerry`, args, { cwd: dir.path, env: { PATH, ...env } });

  await using relay = installed(["serve", "--port", "0"]);
  const [, NATS_URL] = await started(relay, /Listening url="([^"]+)"/);
  await using sub = installed(["sub", "greet"], { NATS_URL });
  await sub.logged(/Subscribed/);
  await using pub = installed(["pub", "greet", "Hello, edge"], { NATS_URL });
  assertEquals((await pub.status).code, 0, pub.stderr);
  await until(() => sub.stdout.includes("Hello, edge"));
  assertEquals((await relay.stop()).code, 0);
});
