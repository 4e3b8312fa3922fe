// The first release, taken from the history, and today's code behind the same face.
import { pathToFileURL } from "node:url";
import * as current from "../../mod.ts";
import { HAS_NATS_SERVER } from "../support/nats_server.ts";
import { ROOT, spawn, started } from "../support/processes.ts";

const COMMIT = "501ff7b";

function run(program, ...args) {
  try {
    return new Deno.Command(program, { args, cwd: ROOT }).outputSync().success;
  } catch {
    return false;
  }
}

const HAS_COMMIT = run("git", "cat-file", "-e", `${COMMIT}^{commit}`);

function releaseIn(root, module) {
  const skerry = (args, options?) => {
    const program = ["run", "-A", "--config", `${root}/deno.json`, `${root}/src/cli/main.ts`];
    return spawn(Deno.execPath(), [...program, ...args], options);
  };
  return {
    root,
    module,
    skerry,
    /** Serves `config` on a free port, from a file in `dir`, where relative paths start too. */
    async serve(dir, config, { args = [], env = {} } = {}) {
      const text = typeof config === "string" ? config : JSON.stringify(config);
      await Deno.writeTextFile(`${dir}/relay.jsonc`, text);
      const flags = ["--config", "relay.jsonc", "--addr", "127.0.0.1", "--port", "0", ...args];
      const relay = skerry(["serve", ...flags], { cwd: dir, env });
      const [, url] = await started(relay, /Listening url="((?:nats|tls):[^"]+)"/);
      return Object.assign(relay, { url });
    },
  };
}

export const today = releaseIn(ROOT, current);

let first;

async function extract() {
  const root = Deno.makeTempDirSync({ prefix: "skerry-first-" }), tar = `${root}/code.tar`;
  addEventListener("unload", () => Deno.removeSync(root, { recursive: true }));
  const paths = ["mod.ts", "src", "deno.json", "deno.lock", "docs"];
  if (!run("git", "archive", "-o", tar, COMMIT, ...paths) || !run("tar", "xf", tar, "-C", root)) {
    throw new Error(`Could not take commit ${COMMIT} out of the history`);
  }
  return releaseIn(root, await import(pathToFileURL(`${root}/mod.ts`).href));
}

/** A test that is given the first release. If it cannot be, it is skipped by name, or fails in CI. */
export function releaseTest(name, fn, { needsHub = false } = {}) {
  const lack = !HAS_COMMIT
    ? `needs commit ${COMMIT}: git fetch --unshallow`
    : needsHub && !HAS_NATS_SERVER && "needs nats-server on the PATH";
  if (!lack) return Deno.test(name, async () => await fn(await (first ??= extract())));
  Deno.test(`${name} (${lack})`, { ignore: !Deno.env.get("CI") }, () => {
    throw new Error(`This test ${lack}`);
  });
}
