// Many relays with one config on a hub of three nodes: what each costs the hub, and whether all come
// through its restart. It fails if a reading is lost or repeated. Memory and CPU need Linux.
//
//   deno run -A bench/fleet.ts [--sites 50,200] [--idle SECONDS]
import { Kvm } from "@nats-io/kv";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { listed } from "../tests/hub/fleet/harness.ts";
import { startHub } from "../tests/services/uplink/forward/hub.ts";
import { assertEquals } from "../tests/support/assert.ts";
import { tempDir } from "../tests/support/processes.ts";
import { until } from "../tests/support/wait.ts";
import { formatFigure, positive, printRow } from "./support/report.ts";

const PROCESSES = 4, PRICES = 100, READINGS_EACH_PHASE = 20, PHASES = 3;
const PATIENCE_MS = 60_000, POLL_MS = 100, TARGET_MS = 2000;
const WORKER = fileURLToPath(import.meta.resolve("./support/fleet_sites.ts"));

type Hub = Awaited<ReturnType<typeof startHub>>;
type SiteStats = { isUp: boolean } & Record<"connects" | "bytes" | "backlog" | "price", number>;

const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));
const sum = (values: number[]): number => values.reduce((total, each) => total + each, 0);
const patiently = <T>(ask: () => Promise<T>): Promise<T> =>
  until(() => ask().catch(() => sleep(POLL_MS)), String(ask), PATIENCE_MS);

async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** Of the hub's three nodes together, which are among this process's children. */
function hubUse(): { kiB: number; cpuMs: number } {
  if (Deno.build.os !== "linux") return { kiB: NaN, cpuMs: NaN };
  const read = (path: string): string => Deno.readTextFileSync(`/proc/${path}`);
  const nodes = read(`self/task/${Deno.pid}/children`).trim().split(" ")
    .filter((pid) => read(`${pid}/comm`).startsWith("nats-server"));
  const ticks = (pid: string): number[] =>
    read(`${pid}/stat`).replace(/^.*\) /, "").split(" ").slice(11, 13).map(Number);
  return {
    kiB: sum(nodes.map((pid) => Number(/VmRSS:\s*(\d+)/.exec(read(`${pid}/status`))![1]))),
    cpuMs: 10 * sum(nodes.flatMap(ticks)),
  };
}

function startSites(names: string[], hub: Hub, folder: string) {
  const urls = hub.nodes.map(({ leafPort }) => `nats-leaf://127.0.0.1:${leafPort}`);
  const workers = Array.from({ length: Math.min(PROCESSES, names.length) }, (_, worker) => {
    const job = { names: names.filter((_, i) => i % PROCESSES === worker), urls, folder };
    const child = spawn(Deno.execPath(), ["run", "-A", WORKER, JSON.stringify(job)], {
      stdio: ["pipe", "pipe", "inherit"],
    });
    const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
    return { child, lines, exited: once(child, "exit") };
  });
  async function tell(...command: unknown[]): Promise<SiteStats[]> {
    for (const { child } of workers) child.stdin.write(`${JSON.stringify(command)}\n`);
    const answers = await Promise.all(workers.map(({ lines }) => lines.next()));
    if (answers.some(({ done }) => done)) throw new Error("A process of relays has ended");
    return answers.flatMap(({ value }) => JSON.parse(value));
  }
  return {
    processes: workers.length,
    tell,
    bytes: async () => sum((await tell("stats")).map(({ bytes }) => bytes)),
    all: (test: (site: SiteStats) => boolean) =>
      until(
        async () => (await tell("stats")).every(test) || await sleep(POLL_MS),
        `all sites to have ${test}`,
        PATIENCE_MS,
      ),
    async [Symbol.asyncDispose](): Promise<void> {
      for (const { child } of workers) child.kill("SIGKILL");
      await Promise.all(workers.map(({ exited }) => exited));
    },
  };
}

async function assertEachReadingOnce(hub: Hub, names: string[]): Promise<void> {
  const stored = Object.groupBy(await hub.messages(), ({ subject }) => subject);
  const expected = Array.from({ length: PHASES * READINGS_EACH_PHASE }, (_, i) => String(i));
  assertEquals(Object.keys(stored).length, names.length);
  for (const name of names) {
    assertEquals(stored[`site.${name}.sensor.temp`]?.map((each) => each.string()), expected);
  }
}

async function run(count: number, idleSeconds: number): Promise<Map<string, number>> {
  const figures = new Map<string, number>();
  const names = Array.from({ length: count }, (_, i) => `shop-${i}`);
  await using hub = await startHub({ size: 3 });
  await using dir = await tempDir();
  await hub.addStream({ subjects: ["site.*.sensor.>"] });
  const prices = await patiently(() => new Kvm(hub.js).create("prices", { replicas: 3 }));
  await Promise.all(Array.from({ length: PRICES }, (_, i) => prices.put(`item.${i}`, "9.90")));
  await listed(hub.url, "--replicas", "3", "--timeout", "10ms");

  const empty = hubUse();
  await using sites = startSites(names, hub, dir.path);
  await sites.all(({ isUp, price }) => isUp && price === PRICES);
  /** Notes what `work` costs the hub and the links, for each of `units`. */
  async function cost(label: string, units: number, work: () => Promise<unknown>): Promise<void> {
    const bytes = await sites.bytes(), { cpuMs } = hubUse();
    await work();
    figures.set(`${label}: hub CPU, ms`, (hubUse().cpuMs - cpuMs) / units);
    figures.set(`${label}: link, B`, (await sites.bytes() - bytes) / units);
  }
  async function list(label: string, online: number): Promise<void> {
    const time = await timed(async () => {
      const list: { online: boolean }[] = await listed(hub.url);
      assertEquals([list.length, list.filter((site) => site.online).length], [count, online]);
    });
    figures.set(`${label}, ms`, time);
    if (time > TARGET_MS) console.error(`${label} took over ${TARGET_MS} ms`);
  }

  figures.set("A site's first join: link, B", await sites.bytes() / count);
  await cost("A site's idle minute", count * idleSeconds / 60, () => sleep(idleSeconds * 1000));
  // A shorter wait falls between the pings.
  if (idleSeconds < 60) figures.delete("A site's idle minute: link, B");
  figures.set("Hub memory with no site, MiB", empty.kiB / 1024);
  figures.set("Hub memory for a site, KiB", (hubUse().kiB - empty.kiB) / count);
  await cost("Asking a site", count, () => list("skerry fleet, all online", count));
  const forward = (label: string, readings: number): Promise<void> =>
    cost(label, count * readings, async () => {
      await sites.tell("measure", readings);
      await sites.all(({ backlog }) => backlog === 0);
    });
  await forward("A site's first reading", 1);
  await forward("A later reading", READINGS_EACH_PHASE - 1);

  // The hub goes while readings are on their way, and more are taken while it is away.
  const stored = await hub.count(), measuring = sites.tell("measure", READINGS_EACH_PHASE);
  await until(async () => await hub.count() > stored);
  await Promise.all([measuring, ...hub.nodes.map((node) => node.stop())]);
  await sites.all(({ isUp }) => !isUp);
  await sites.tell("measure", READINGS_EACH_PHASE);
  const bytes = await sites.bytes(), restartedAt = performance.now();
  await Promise.all(hub.nodes.map((node) => node.start()));
  await sites.all(({ isUp }) => isUp);
  figures.set("Restart: all sites back, ms", performance.now() - restartedAt);
  const revision = await patiently(() => prices.put("item.0", "7.90"));
  const reach = async (label: string, test: (site: SiteStats) => boolean): Promise<void> => {
    await sites.all(test);
    figures.set(`Restart: ${label}, ms`, performance.now() - restartedAt);
  };
  // Set first, so that the rows have one order whichever comes first.
  figures.set("Restart: the bucket takes a put, ms", performance.now() - restartedAt)
    .set("Restart: all backlogs empty, ms", NaN).set("Restart: all mirrors current, ms", NaN);
  await Promise.all([
    reach("all backlogs empty", ({ backlog }) => backlog === 0),
    reach("all mirrors current", ({ price }) => price >= revision),
  ]);
  figures.set("Restart, a site: hub CPU, ms", hubUse().cpuMs / count);
  figures.set("Restart, a site: link, B", (await sites.bytes() - bytes) / count);
  await assertEachReadingOnce(hub, names);
  figures.set("Readings, each stored once", count * PHASES * READINGS_EACH_PHASE);

  await sites.tell("stopOne");
  await hub.info("SKERRY_FLEET");
  await list("skerry fleet, some offline", count - sites.processes);
  return figures;
}

const { values } = parseArgs({
  args: Deno.args,
  options: { sites: { type: "string", default: "50,200" }, idle: { type: "string", default: "5" } },
});
const sizes = values.sites.split(",").map((text) => Math.ceil(positive("sites", text)));
const idleSeconds = positive("idle", values.idle), results: Map<string, number>[] = [];
for (const size of sizes) results.push(await run(size, idleSeconds));
printRow("Sites", ...sizes.map(String));
for (const label of results[0].keys()) {
  const format = (value: number): string => value < 10 ? value.toFixed(2) : formatFigure(value);
  printRow(label, ...results.map((figures) => format(figures.get(label)!)));
}
