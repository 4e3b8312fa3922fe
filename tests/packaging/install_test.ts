// Runs the commands of docs/guides/install.md as they are written, in a folder outside the checkout.
import { readdirSync } from "node:fs";
import { dirname } from "node:path";
import { pathToFileURL } from "node:url";
import { assert, assertEquals, assertMatch } from "../support/assert.ts";
import { ROOT, spawn, started, tempDir } from "../support/processes.ts";
import { until } from "../support/wait.ts";
import { copyCheckout } from "./single_file.ts";

const PAGE = await Deno.readTextFile(`${ROOT}docs/guides/install.md`);
const { scopes } = JSON.parse(await Deno.readTextFile(`${ROOT}deno.json`));
const FOR_TESTS = Object.keys(scopes["/"]);

function codeIn(text, language) {
  const blocks = [...text.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, "gms"))];
  assert(blocks.length > 0, `docs/guides/install.md lacks a block of ${language}`);
  return blocks.map(([, code]) => code).join("");
}

async function shell(script, cwd, env = {}) {
  // Under npx, the Deno that runs this test is not the one on the PATH.
  const PATH = `${dirname(Deno.execPath())}:${Deno.env.get("PATH")}`;
  await using run = spawn("sh", ["-ec", script], { cwd, env: { PATH, ...env } });
  assertEquals((await run.status).code, 0, run.stderr);
  return run.stdout;
}

function assertNoTestPackages(cache) {
  const paths = readdirSync(`${cache}/npm`, { recursive: true });
  // The first folder is the registry's.
  const has = (name) => paths.some((path) => path.slice(path.indexOf("/") + 1) === name);
  assert(FOR_TESTS.includes("playwright-core"), "the tests' packages were not found");
  assert(has("valibot"), "the cache was not used");
  assertEquals(FOR_TESTS.filter(has), []);
}

/** Follows one section from an empty cache, with a repository of the working tree as it is now. */
async function follow(heading, dir) {
  await copyCheckout(`${dir}/origin`);
  await shell(
    "git init -q && git add . && git -c user.name=Test -c user.email=test@example.com commit -qm Test",
    `${dir}/origin`,
    { GIT_CONFIG_GLOBAL: "/dev/null" },
  );
  await Deno.mkdir(`${dir}/project`);
  await Deno.writeTextFile(`${dir}/project/app.ts`, codeIn(PAGE, "ts"));
  const section = PAGE.split(/^## /m).find((text) => text.startsWith(`${heading}\n`));
  const output = await shell(codeIn(section, "sh"), `${dir}/project`, {
    REPOSITORY: pathToFileURL(`${dir}/origin`).href,
    DENO_INSTALL_ROOT: `${dir}/installed`,
    DENO_DIR: `${dir}/cache`,
  });
  assertNoTestPackages(`${dir}/cache`);
  return output;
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
  const DENO_DIR = `${dir.path}/cache`;
  const installed = (args, env = {}) =>
    spawn(`${dir.path}/installed/bin/skerry`, args, {
      cwd: dir.path,
      env: { PATH, DENO_DIR, ...env },
    });

  await using relay = installed(["serve", "--port", "0"]);
  const [, NATS_URL] = await started(relay, /Listening url="([^"]+)"/);
  await using sub = installed(["sub", "greet"], { NATS_URL });
  await sub.logged(/Subscribed/);
  await using pub = installed(["pub", "greet", "Hello, edge"], { NATS_URL });
  assertEquals((await pub.status).code, 0, pub.stderr);
  await until(() => sub.stdout.includes("Hello, edge"));
  assertEquals((await relay.stop()).code, 0);
  assertNoTestPackages(DENO_DIR);
});

Deno.test("The page builds one file that runs, with none of the tests' packages", async () => {
  await using dir = await tempDir();
  assertMatch(await follow("A single file", dir.path), /^\d+\.\d+\.\d+$/m);
});

Deno.test("A clone runs a relay, and downloads none of the tests' packages", async () => {
  await using dir = await tempDir();
  await copyCheckout(dir.path);
  const DENO_DIR = `${dir.path}/cache`;
  await shell("deno run server --check", dir.path, { DENO_DIR });
  assertNoTestPackages(DENO_DIR);
});

Deno.test("The cache that the systemd guide fills is enough for the command", async () => {
  await using dir = await tempDir();
  await copyCheckout(dir.path);
  const [fill] = /deno install --lock[^)]+/.exec(
    await Deno.readTextFile(`${ROOT}docs/guides/deploy.md`),
  );
  const DENO_DIR = `${dir.path}/cache`;
  await shell(
    `${fill} && deno run --lock=deno.lock --cached-only -A src/cli/main.ts --version`,
    dir.path,
    {
      DENO_DIR,
    },
  );
  assertNoTestPackages(DENO_DIR);
});
