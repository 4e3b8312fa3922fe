import { fileURLToPath } from "node:url";
import { until } from "./wait.ts";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const CLI = `${ROOT}src/cli/main.ts`;

export function freePort() {
  using listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  return listener.addr.port;
}

/** A folder that is removed at the end of an `await using` scope. */
export async function tempDir() {
  const path = await Deno.makeTempDir({ prefix: "skerry-" });
  return { path, [Symbol.asyncDispose]: () => Deno.remove(path, { recursive: true }) };
}

/** Starts a program and gathers its output. It is killed at the end of an `await using` scope. */
export function spawn(program, args, options = {}) {
  const child = new Deno.Command(program, {
    args,
    stdin: "null",
    stdout: "piped",
    stderr: "piped",
    ...options,
    env: { NO_COLOR: "1", ...options.env },
  }).spawn();
  const gather = async (name) => {
    for await (const text of child[name].pipeThrough(new TextDecoderStream())) run[name] += text;
  };
  const run = {
    child,
    pid: child.pid,
    stdout: "",
    stderr: "",
    exited: false,
    /** Resolves once it has ended and all its output is in. */
    status: undefined,
    /** Waits until standard error matches, and returns the match. */
    logged: (pattern) =>
      until(() => {
        const match = pattern.exec(run.stderr);
        if (!match && run.exited) throw new Error(`${program} ended early:\n${run.stderr}`);
        return match;
      }, `${program} to log ${pattern}`),
    stop(signal = "SIGTERM") {
      try {
        child.kill(signal);
      } catch { /* It has ended already. */ }
      return run.status;
    },
    [Symbol.asyncDispose]: () => run.stop("SIGKILL"),
  };
  run.status = Promise.all([child.status, gather("stdout"), gather("stderr")]).then(([status]) => {
    run.exited = true;
    return status;
  });
  return run;
}

/** Waits for `pattern` in a process's log, and does not leave the process behind on failure. */
export function started(run, pattern) {
  return run.logged(pattern).catch(async (error) => {
    await run.stop("SIGKILL");
    throw error;
  });
}

/** Runs `skerry` with `args`. */
export function skerry(args, options = {}) {
  return spawn(Deno.execPath(), ["run", "-A", CLI, ...args], options);
}

/** Runs `skerry serve` on a free port, unless `args` names one, and adds `url` and `port`. */
export async function serve(args = [], options = {}) {
  const run = skerry(["serve", "--port", "0", ...args], options);
  const [, url, port] = await started(run, /Listening url="(nats:\/\/[^"]+:(\d+))"/);
  return Object.assign(run, { url, port: Number(port) });
}
