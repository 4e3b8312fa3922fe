// Three relays and a real hub under every kind of traffic and fault at once.
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "../../mod.ts";
import { startHub } from "../services/uplink/forward/hub.ts";
import { startUnpack } from "../services/uplink/forward/site.ts";
import { makeCertificates } from "../support/certificates.ts";
import { FaultProxy } from "../support/fault_proxy.ts";
import { tempDir } from "../support/processes.ts";
import { seededRandom } from "../support/random.ts";
import { until } from "../support/wait.ts";
import { kindsAt } from "./clients.ts";
import { within } from "./deadline.ts";
import { Books } from "./durable.ts";
import { churn, frozenReaders, garbage, intruders, linkFaults } from "./faults.ts";
import { holdings, isBackTo, judgeMemory } from "./growth.ts";
import { hubKills, StreamReader } from "./hub.ts";
import { Ledger } from "./ledger.ts";
import { Life } from "./life.ts";
import { acrossLink, fanOut, meter } from "./live.ts";
import { MIRRORED_STREAMS, Orders } from "./mirrored.ts";
import { Roamer } from "./roamer.ts";
import { Site } from "./site.ts";

/** A kill would hide a leak, so only one site is killed, and the others are watched for growth. */
const SITES = [
  { name: "plain", packed: false },
  { name: "secure", packed: true, usesTls: true, token: "secret" },
  { name: "killed", packed: false, isKilled: true, token: "secret" },
];
const SAMPLE_MS = 4000;

/** `random` makes a source for each activity, so that their timing cannot change their choices. */
function activitiesAt(site, atHub, random) {
  const seeded = (activity, ...args) => (life) => activity(life, random(), ...args);
  return Object.fromEntries([
    ...kindsAt(site).map((kind) => [`fanOut from ${kind}`, seeded(fanOut, kind)]),
    ["fanOut in zstd", seeded(fanOut, "skerry", "zstd")],
    ["fanOut in gzip", seeded(fanOut, "skerry-ws", "gzip")],
    ...["up", "down"].map((way) => [`acrossLink ${way}`, (life) => acrossLink(life, atHub, way)]),
    ...[meter, churn, garbage, frozenReaders, linkFaults].map((f) => [f.name, seeded(f)]),
    ...site.token ? [["intruders", seeded(intruders)]] : [],
    ["roamer", (life) => site.roamer.run(life, random())],
    ["orders", (life) => site.orders.run(life)],
    ["books", (life) => site.books.run(life, random)],
  ]);
}

async function runKilled(site, activities, random, seconds, ledger) {
  const end = performance.now() + 1000 * seconds;
  for (let number = 0; !ledger.failure; number++) {
    const leftMs = end - performance.now(), kills = number === 0 || leftMs > 2000;
    const ms = kills ? Math.min(500 + random.below(12_000), leftMs - 1000) : 2000;
    await new Life(site, number, ledger).run(activities, ms, kills);
    if (!kills || ledger.failure) return;
    await site.start();
  }
}

async function runSteady(site, activities, seconds, ledger) {
  const before = await holdings(site), samples = [];
  const sample = (life) =>
    life.repeat(
      SAMPLE_MS,
      async () => samples.push(ledger.usage[site.name] = await site.ask("usage")),
    );
  await new Life(site, 0, ledger).run({ ...activities, sample }, 1000 * seconds, false);
  if (ledger.failure) return;
  site.memory = judgeMemory(samples, site.name, ledger) ?? "too short a run to judge";
  let after;
  await until(async () => {
    after = await holdings(site);
    if (isBackTo(before, after)) return true;
    await sleep(200);
  }).catch((cause) => {
    const change = `${JSON.stringify(before)} to ${JSON.stringify(after)}`;
    throw new Error(`With its clients gone, ${site.name} went from ${change}`, { cause });
  });
}

/** The relay's own account must agree that nothing was lost, and the hub's that nothing is extra. */
async function checkCounters(site, ledger) {
  const { forward: { sensor }, logs, rollups, mirrors } = await until(async () => {
    const stats = await site.ask("stats");
    return stats.forward.sensor.state === "idle" ? stats : sleep(200);
  }, `${site.name} to forward its backlog`);
  const { dropped, setAside, unverified } = sensor, { late, unreadable, saveFailures } = rollups;
  const losses = { dropped, setAside, unverified, late, unreadable, saveFailures };
  for (const [name, { refused, failed, damaged }] of Object.entries(logs)) {
    losses[name] = refused + failed + damaged;
  }
  for (const [name, { missed, replacements }] of Object.entries(mirrors)) {
    losses[name] = missed + replacements;
  }
  const isClean = Object.values(losses).every((count) => count === 0);
  ledger.expect(isClean, `${site.name} reports losses: ${JSON.stringify(losses)}`);
}

/**
 * Rejects at the first broken promise, and otherwise tells what it went through. The seed decides
 * the traffic and the faults, but not how the processes interleave.
 */
export async function soak({ seconds, seed, ledger = new Ledger() }) {
  await using stack = new AsyncDisposableStack();
  const own = async (starting, what) => {
    const part = await within(starting, `${what} to start`);
    stack.defer(() => within(part[Symbol.asyncDispose](), `${what} to end`));
    return part;
  };
  const dir = stack.use(await tempDir()), certificates = await own(makeCertificates(), "openssl");
  const hub = await own(startHub(), "the hub");
  await hub.addStream({ max_bytes: 256 << 20 });
  for (const stream of MIRRORED_STREAMS) await hub.addStream(stream);
  // It would try to reconnect after a kill, which no stock client here may do.
  await within(hub.nc.close(), "the hub's first client to close");
  const onError = (cause) => ledger.fail(new Error("The client at the hub failed", { cause }));
  const atHub = await own(connect(hub.url, { onError }), "the client at the hub");
  await own(startUnpack(hub), "unpack");

  const sites = [];
  for (const settings of SITES) {
    const site = new Site({
      ...settings,
      dataDir: `${dir.path}/${settings.name}`,
      proxy: await own(new FaultProxy(hub.leafPort), `the link of ${settings.name}`),
      certificates: settings.usesTls ? certificates : undefined,
    });
    stack.defer(() => site.kill());
    const roamer = new Roamer(
      site,
      await own(new FaultProxy(0), `the roamer's link at ${site.name}`),
      ledger,
    );
    stack.defer(() => roamer.close());
    sites.push(
      Object.assign(site, {
        books: new Books(site, ledger),
        orders: new Orders(site, atHub, ledger),
        roamer,
      }),
    );
  }
  const reader = new StreamReader(hub.url, (subject, text) => {
    sites.find(({ name }) => name === subject.split(".")[1]).books.read(subject, text);
  });
  stack.defer(() => reader.stop());
  await reader.start();

  await Promise.all(sites.map(async (site, i) => {
    let sources = 0;
    const random = () => seededRandom(seed, i, sources++);
    const activities = activitiesAt(site, atHub, random);
    if (i === 0) activities.hubKills = (life) => hubKills(life, random(), { hub, reader, sites });
    try {
      await site.start();
      await until(
        async () => (await site.ask("stats")).mirrors.ORDERS.state === "current",
        `${site.name} to link`,
      );
      if (site.isKilled) await runKilled(site, activities, random(), seconds, ledger);
      else await runSteady(site, activities, seconds, ledger);
      if (!ledger.failure) await checkCounters(site, ledger);
    } catch (error) {
      ledger.fail(error);
    }
  }));
  if (!ledger.failure) {
    const stored = await reader.stored(), { forwarded } = ledger.counts;
    ledger.expect(stored === forwarded, `The hub stored ${stored} messages, not ${forwarded}`);
  }
  if (ledger.failure) {
    const logs = sites.map(({ name, process }) => `--- ${name}\n${process?.stderr.slice(-1500)}`);
    const message = `The soak with seed ${seed} failed. The relays' logs end:\n${logs.join("\n")}`;
    throw new Error(message, { cause: ledger.failure });
  }
  const watched = sites.filter(({ memory }) => memory).map(({ name, memory }) => [name, memory]);
  return { counts: ledger.counts, memory: Object.fromEntries(watched) };
}
