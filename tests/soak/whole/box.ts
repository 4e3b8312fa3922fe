// The machine at the site: its relay, its clock and its disk.
import { globSync } from "node:fs";
import { CLI, freePort, skerry, spawn, started } from "../../support/processes.ts";
import { within } from "../deadline.ts";

export const BUDGET_MIB = 160;
export const [FAKETIME] = globSync("/usr/lib/*/faketime/libfaketimeMT.so.1");
export const PREFIX = "site.shop";

function succeeds(program, ...args) {
  try {
    return new Deno.Command(program, { args }).outputSync().success;
  } catch {
    return false;
  }
}

function configOf({ dataDir, ports, proxy }) {
  const at = (port) => ({ hostname: "127.0.0.1", port }), segmentBytes = "256KiB";
  return {
    name: "shop",
    ...at(ports.nats),
    dataDir,
    limits: { memory: `${BUDGET_MIB}MiB` },
    mqtt: at(ports.mqtt),
    rest: at(ports.rest),
    monitor: at(ports.monitor),
    jetstream: true,
    uplink: { urls: [`nats-leaf://127.0.0.1:${proxy.port}`], prefix: PREFIX, status: true },
    mirrors: [{ stream: "CMD", publish: true }, { bucket: "prices" }],
    logs: {
      tele: { subjects: ["tele.>"], segmentBytes, forward: { keep: true } },
      bulk: { subjects: ["bulk.>"], segmentBytes, forward: { packed: true } },
      sums: { subjects: ["rollup.>"], segmentBytes },
    },
    rollups: [{ subjects: ["meter"], windows: ["200ms"] }],
  };
}

export class Box {
  process = undefined;
  peakMiB = 0;
  /** The ports outlast the relay, as its devices expect. */
  ports = { nats: freePort(), mqtt: freePort(), rest: freePort(), monitor: freePort() };
  url = `nats://127.0.0.1:${this.ports.nats}`;
  restUrl = `http://127.0.0.1:${this.ports.rest}/v1`;

  /** With `diskMiB`, and the right to mount, its data is on a file system of that size. */
  constructor(dir, proxy, ledger, diskMiB) {
    const disk = `${dir}/disk`;
    Object.assign(this, { dir, proxy, ledger, disk, dataDir: `${disk}/data` });
    Deno.mkdirSync(disk);
    this.hasOwnDisk = diskMiB > 0 &&
      succeeds("mount", "-t", "tmpfs", "-o", `size=${diskMiB}m`, "tmpfs", disk);
    Deno.writeTextFileSync(`${dir}/config.json`, JSON.stringify(configOf(this)));
    this.setClock(0);
  }

  async start() {
    const env = {
      LD_PRELOAD: FAKETIME,
      FAKETIME_TIMESTAMP_FILE: `${this.dir}/time`,
      FAKETIME_CACHE_DURATION: "1",
      DONT_FAKE_MONOTONIC: "1",
    };
    const serve = [Deno.execPath(), "run", "-A", CLI, "serve", "-c", `${this.dir}/config.json`];
    // Unless it is ignored, the signal for a write over the limit on file size ends the process.
    const shell = ["-c", 'trap "" XFSZ; exec env "$@"', "sh"];
    const variables = Object.entries(env).map((pair) => pair.join("="));
    const run = this.process = spawn("sh", [...shell, ...variables, ...serve]);
    run.status.then(({ code }) => {
      this.ledger.expect(run.isStopping, `The relay ended by itself, with status ${code}`);
    });
    await started(run, /Listening url="nats:/);
  }

  /** Judges this run of the relay, and ends it. */
  async stop(signal) {
    await this.judge();
    this.process.isStopping = true;
    const { success } = await within(this.process.stop(signal), `the relay to end on ${signal}`);
    this.ledger.expect(success || signal === "SIGKILL", "The relay did not stop cleanly");
  }

  /** The peak is the kernel's figure, which misses nothing between samples. */
  async judge() {
    const status = await Deno.readTextFile(`/proc/${this.process.pid}/status`);
    const peakMiB = Math.round(Number(/VmHWM:\s+(\d+)/.exec(status)[1]) / 102.4) / 10;
    this.ledger.usage.peakMiB = this.peakMiB = Math.max(this.peakMiB, peakMiB);
    this.ledger.expect(peakMiB <= BUDGET_MIB, `The relay's memory peaked at ${peakMiB} MiB`);
    const { forward, logs, mirrors } = await this.stats();
    const losses = [
      ...Object.values(forward).flatMap(({ dropped, setAside }) => [dropped, setAside]),
      ...Object.values(logs).map(({ damaged }) => damaged),
      ...Object.values(mirrors).map(({ missed }) => missed),
    ];
    const report = JSON.stringify({ forward, logs, mirrors });
    this.ledger.expect(losses.every((count) => count === 0), `The relay reports losses: ${report}`);
  }

  async varz() {
    const url = `http://127.0.0.1:${this.ports.monitor}/varz`;
    return await (await fetch(url, { signal: AbortSignal.timeout(30_000) })).json();
  }

  async stats() {
    return (await this.varz()).skerry;
  }

  setClock(seconds) {
    Deno.writeTextFileSync(`${this.dir}/time.new`, `${seconds < 0 ? "" : "+"}${seconds}`);
    Deno.renameSync(`${this.dir}/time.new`, `${this.dir}/time`);
  }

  async fillDisk() {
    if (!this.hasOwnDisk) return this.#limitFiles(1);
    using file = await Deno.open(`${this.disk}/ballast`, { append: true, create: true });
    const block = new Uint8Array(1 << 20);
    try {
      while (true) await file.write(block);
    } catch (error) {
      if (error.code !== "ENOSPC") throw error;
    }
  }

  async freeDisk() {
    if (this.hasOwnDisk) await Deno.remove(`${this.disk}/ballast`);
    else if (!this.process.exited) this.#limitFiles("unlimited");
  }

  #limitFiles(bytes) {
    if (!succeeds("prlimit", `--pid=${this.process.pid}`, `--fsize=${bytes}:`)) {
      throw new Error("A full disk needs prlimit, or the right to mount");
    }
  }

  /** Runs `skerry backup` or `skerry restore`. */
  async maintain(command) {
    await using run = skerry([command, "--data", this.dataDir, `${this.dir}/backup`]);
    const { success } = await within(run.status, `the ${command}`, 120_000);
    if (!success) throw new Error(`The ${command} failed: ${run.stderr}`);
  }

  async [Symbol.asyncDispose]() {
    if (this.process) this.process.isStopping = true;
    await this.process?.stop("SIGKILL");
    if (this.hasOwnDisk) succeeds("umount", this.disk);
  }
}
