// A bucket's way down to a site, beside a nats-server leaf with a mirror. Each has its own hub.
//   deno run -A bench/mirror.ts [--keys 100000] [--rounds 3] [--outage 60] [--idle SECONDS]
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { connect } from "../mod.ts";
import { startHub } from "../tests/services/uplink/forward/hub.ts";
import { FaultProxy } from "../tests/support/fault_proxy.ts";
import { startNatsServer } from "../tests/support/nats_server.ts";
import { tempDir } from "../tests/support/processes.ts";
import { until } from "../tests/support/wait.ts";
import { sleep } from "./forward/sites.ts";
import { formatFigure, positive, printComparison, printRow } from "./support/report.ts";
import { startServer } from "./support/servers.ts";

const RELAY = fileURLToPath(import.meta.resolve("./forward/relay.ts"));
const SECONDS_PER_MONTH = 30 * 86_400, CHANGED_KEYS = 1000;
const STREAMS = [
  { name: "KV_prices", subjects: ["$KV.prices.>"], max_msgs_per_subject: 1 },
  { name: "OBJ_firmware", subjects: ["$O.firmware.>"] },
  { name: "CMD", subjects: ["cmd.>"] },
];

const { values: flags } = parseArgs({
  args: Deno.args,
  options: {
    keys: { type: "string", default: "100000" },
    rounds: { type: "string", default: "3" },
    outage: { type: "string", default: "60" },
    idle: { type: "string" },
  },
});
const keys = positive("keys", flags.keys);

/** The site is up, and its link is not. `streams` is how many of the three it copies. */
async function startSite(isLeaf: boolean, streams: number) {
  await using stack = new AsyncDisposableStack();
  const proxy = stack.use(new FaultProxy(0)), dir = stack.use(await tempDir());
  const hub = stack.use(await startHub({ advertisedPort: proxy.port, domain: "hub" }));
  const url = `nats-leaf://127.0.0.1:${proxy.port}`, copied = STREAMS.slice(0, streams);
  for (const stream of copied) await hub.addStream(stream);
  proxy.targetPort = hub.leafPort;
  const mirrors = copied.map(({ name }) => ({ stream: name, publish: name === "CMD" }));
  const options = {
    name: "shop-17",
    dataDir: dir.path,
    uplink: { urls: [url], status: true },
    mirrors,
  };
  const config = `jetstream { store_dir: "${dir.path}", domain: edge }
    leafnodes { remotes: [{ url: "${url}" }] }`;
  let written = 0, client;
  const owned = stack.move(),
    api = async (endpoint: string, body = "") =>
      (await client.request(`$JS.API.${endpoint}`, body, { timeoutMs: 30_000 })).json();
  return {
    proxy,
    linkBytes: (): number => proxy.bytes.up + proxy.bytes.down,
    async write(count: number): Promise<void> {
      for (let i = 0; i < count; i++) {
        const subject = `$KV.prices.sku.${i}`, value = `{"price":${++written},"currency":"EUR"}`;
        if (i % 1000 === 999 || i === count - 1) await hub.js.publish(subject, value);
        else hub.nc.publish(subject, value);
      }
    },
    /** Resolves with the time at which the link was up and the mirrors existed. */
    async join(): Promise<number> {
      const command = [Deno.execPath(), "run", "-A", RELAY, JSON.stringify(options)];
      const server = owned.use(
        isLeaf ? await startNatsServer({ config }) : await startServer(command),
      );
      let joinedAt = performance.now();
      client = owned.use(await connect(server.url));
      if (!isLeaf) return joinedAt;
      await until(
        () => client.request("$JS.hub.API.INFO", "").catch(() => false),
        "the leaf to join",
      );
      joinedAt = performance.now();
      for (const { name, max_msgs_per_subject } of copied) {
        const mirror = { name, external: { api: "$JS.hub.API" } };
        await api(`STREAM.CREATE.${name}`, JSON.stringify({ name, mirror, max_msgs_per_subject }));
      }
      return joinedAt;
    },
    async caughtUp(): Promise<void> {
      const ask = () => api("STREAM.MSG.GET.KV_prices", JSON.stringify({ seq: written }));
      await until(async () => (await ask()).message ?? sleep(0.01), "the copy", 300_000);
    },
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

async function firstCopy(isLeaf: boolean): Promise<{ ms: number; bytes: number }> {
  await using site = await startSite(isLeaf, 1);
  await site.write(keys);
  const started = await site.join();
  await site.caughtUp();
  return { ms: performance.now() - started, bytes: site.linkBytes() / keys };
}

/** Both wait out the same outage, and then each has the machine to itself. */
async function catchUp(seconds: number): Promise<void> {
  await using ours = await startSite(false, 1), theirs = await startSite(true, 1);
  const sites = [ours, theirs], results = [];
  for (const site of sites) {
    await site.write(keys);
    await site.join();
    await site.caughtUp();
    site.proxy.outage();
    await site.write(CHANGED_KEYS);
  }
  await sleep(seconds);
  for (const site of sites) {
    const started = performance.now(), before = site.linkBytes();
    site.proxy.restore();
    await site.caughtUp();
    results.push([performance.now() - started, site.linkBytes() - before]);
  }
  const [[ms, bytes], [theirMs, theirBytes]] = results, lowerIsBetter = true;
  printComparison(`${CHANGED_KEYS} keys after ${seconds} s, ms`, [[ms, theirMs]], {
    lowerIsBetter,
  });
  printComparison("  bytes on the link", [[bytes, theirBytes]], { lowerIsBetter });
}

/** A mirror checks its stream every 55 minutes, so a true figure needs twice that. */
async function idle(seconds: number): Promise<void> {
  await using ours = await startSite(false, 3), theirs = await startSite(true, 3);
  for (const site of [ours, theirs]) {
    await site.write(100);
    await site.join();
    await site.caughtUp();
  }
  await sleep(3);
  const before = [ours.linkBytes(), theirs.linkBytes()];
  await sleep(seconds);
  const monthly = [ours, theirs].map((site, i) =>
    formatFigure((site.linkBytes() - before[i]) / seconds * SECONDS_PER_MONTH / 1e6)
  );
  printRow(`Idle for ${seconds} s, MB a month`, ...monthly, "", "under 10");
}

printRow("", "skerry", "nats-server", "times better", "target");
if (flags.idle) await idle(positive("idle", flags.idle));
else {
  const rounds = [];
  for (let i = 0; i < positive("rounds", flags.rounds); i++) {
    rounds.push([await firstCopy(false), await firstCopy(true)]);
  }
  const pairs = (key: "ms" | "bytes") => rounds.map(([a, b]): [number, number] => [a[key], b[key]]);
  printComparison(`First copy of ${keys} keys, ms`, pairs("ms"), {
    target: 2,
    lowerIsBetter: true,
  });
  printComparison("  bytes on the link for each", pairs("bytes"), { lowerIsBetter: true });
  await catchUp(positive("outage", flags.outage));
}
