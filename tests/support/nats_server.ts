import { spawn, started } from "./processes.ts";

function installedVersion() {
  try {
    const { stdout } = new Deno.Command("nats-server", { args: ["--version"] }).outputSync();
    return /\d+\.\d+\.\d+/.exec(new TextDecoder().decode(stdout))?.[0];
  } catch {
    return undefined;
  }
}

export const NATS_SERVER_VERSION = installedVersion();
export const HAS_NATS_SERVER = NATS_SERVER_VERSION !== undefined;
const HINT = "needs nats-server on the PATH: apt-get install nats-server";

/** A test that needs nats-server. Without one it is skipped by name, or fails when CI is set. */
export function natsTest(name, fn) {
  if (HAS_NATS_SERVER) return Deno.test(name, fn);
  Deno.test(`${name} (${HINT})`, { ignore: !Deno.env.get("CI") }, () => {
    throw new Error(`This test ${HINT}`);
  });
}

/**
 * Starts nats-server on 127.0.0.1, as a process from `spawn` with `url` and `port` added. `config`
 * is the text of a config file; any further listener in it must name 127.0.0.1 itself.
 */
export async function startNatsServer({ port = -1, args = [], config = "" } = {}) {
  const file = await Deno.makeTempFile({ suffix: ".conf" });
  try {
    await Deno.writeTextFile(file, config);
    const run = spawn("nats-server", ["-a", "127.0.0.1", "-p", `${port}`, "-c", file, ...args]);
    const [, bound] = await started(run, /client connections on [\d.]+:(\d+)[^]*Server is ready/);
    return Object.assign(run, { url: `nats://127.0.0.1:${bound}`, port: Number(bound) });
  } finally {
    await Deno.remove(file);
  }
}
