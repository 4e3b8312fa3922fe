// Runs a server in a process of its own, on the loopback address.
import { fileURLToPath } from "node:url";
import { freePort } from "../../tests/support/processes.ts";

export const HOSTNAME = "127.0.0.1";

const CLI = fileURLToPath(import.meta.resolve("../../src/cli/main.ts"));
const LOCK = `--lock=${fileURLToPath(import.meta.resolve("../../deno.lock"))}`;
/** With the lock file, as `deno run server` and the installed command are. */
export const SKERRY: string[] = [Deno.execPath(), "run", LOCK, "--allow-net", CLI, "serve"];

/** Linux counts a process's CPU time in hundredths of a second. */
const TICKS_PER_SECOND = 100;

export interface ServerProcess extends AsyncDisposable {
  port: number;
  url: string;
  /** These read /proc, and give NaN on a system other than Linux. */
  cpuSeconds(): number;
  residentKiB(): number;
  peakKiB(): number;
  openFiles(): number;
}

/** A command that does not take nats-server's flags for its address is a function of the port. */
export async function startServer(
  command: string[] | ((port: number) => string[]),
  patienceSeconds: number = 20,
): Promise<ServerProcess> {
  const port = freePort();
  const [program, ...args] = Array.isArray(command)
    ? [...command, "--addr", HOSTNAME, "--port", `${port}`]
    : command(port);
  const child = new Deno.Command(program, {
    args,
    stdout: "null",
    stderr: "null",
  }).spawn();
  let running = true;
  const exited = child.status.then(() => running = false);
  const proc = (file: string): string =>
    Deno.build.os === "linux" ? Deno.readTextFileSync(`/proc/${child.pid}/${file}`) : "";
  const server: ServerProcess = {
    port,
    url: `nats://${HOSTNAME}:${port}`,
    cpuSeconds(): number {
      const fields = proc("stat").replace(/^.*\) /, "").split(" ");
      return (Number(fields[11]) + Number(fields[12])) / TICKS_PER_SECOND;
    },
    residentKiB: () => Number(/VmRSS:\s*(\d+)/.exec(proc("status"))?.[1]),
    peakKiB: () => Number(/VmHWM:\s*(\d+)/.exec(proc("status"))?.[1]),
    openFiles: () =>
      Deno.build.os === "linux" ? [...Deno.readDirSync(`/proc/${child.pid}/fd`)].length : NaN,
    async [Symbol.asyncDispose](): Promise<void> {
      if (running) child.kill("SIGKILL");
      await exited;
    },
  };
  for (
    const deadline = performance.now() + 1000 * patienceSeconds;
    running && performance.now() < deadline;
  ) {
    try {
      (await Deno.connect({ hostname: HOSTNAME, port })).close();
      return server;
    } catch {
      await new Promise((resolve) => setTimeout(resolve, 2));
    }
  }
  await server[Symbol.asyncDispose]();
  throw new Error(`${program} did not listen on port ${port}`);
}
