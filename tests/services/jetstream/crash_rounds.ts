// Ends a relay under load again and again, and checks its streams and consumers after each start.
import { seeded } from "../../log/harness.ts";
import { SimulatedDisk } from "../../log/simulated_disk.ts";
import { serve, tempDir } from "../../support/processes.ts";
import { seededRandom } from "../../support/random.ts";
import { until } from "../../support/wait.ts";
import { startSite, stockClient } from "./harness.ts";
import { Witness } from "./witness.ts";

const MAX_CONFIRMED_PER_ROUND = 500, MAX_OPERATIONS_PER_ROUND = 2500;
const isFullQueue = (error) => /maximum bytes exceeded/.test(error.message);

/** With SIGKILL, on the real disk. It throws at the first broken promise, or counts the promises. */
export async function killRounds(rounds, seed) {
  await using dir = await tempDir();
  const witness = new Witness(), random = seededRandom(seed);
  for (let round = 0;; round++) {
    await using relay = await serve(["--jetstream", "--data", dir.path]);
    await using client = await stockClient(relay.url);
    witness.isCrashed = false;
    await (round === 0 ? witness.setUp(client) : witness.check(client));
    if (round === rounds) return await witness.drain(client).then(() => witness.confirmed);
    const goal = witness.confirmed + 1 + random.below(MAX_CONFIRMED_PER_ROUND);
    let isKilled = false;
    await Promise.all([
      witness.work(client, random, () => isKilled, (error) => isKilled || isFullQueue(error)),
      until(() => witness.confirmed >= goal).then(() => (isKilled = true, relay.stop("SIGKILL"))),
    ]);
  }
}

/** On a disk that forgets what was not synced. Before every third cut, it is full for a while. */
export async function powerCutRounds(rounds, seed) {
  const witness = new Witness(), random = seededRandom(seed), fates = seeded(seed);
  let disk = new SimulatedDisk();
  for (let round = 0;; round++) {
    const running = disk;
    await using site = await startSite({ disk: running, dataDir: "/data" });
    witness.isCrashed = false;
    await (round === 0 ? witness.setUp(site) : witness.check(site));
    if (round === rounds) return await witness.drain(site).then(() => witness.confirmed);
    const fills = round % 3 === 2, { promise: cut, resolve } = Promise.withResolvers();
    let left = 1 + random.below(MAX_OPERATIONS_PER_ROUND);
    running.before = () => {
      if (fills && left % 400 === 0) running.capacity = left % 800 ? running.used + 500 : Infinity;
      if (--left === 0) {
        disk = running.afterPowerCut(fates);
        witness.isCrashed = true;
        resolve();
      }
      // A real disk lets other things happen meanwhile.
      return random.oneIn(4) ? new Promise((done) => setImmediate(done)) : undefined;
    };
    const mayFail = (error) => witness.isCrashed || fills || isFullQueue(error);
    await Promise.all([
      witness.work(site, random, () => witness.isCrashed, mayFail),
      cut.then(() => site.nc.close()),
    ]);
  }
}

if (import.meta.main) {
  const [rounds = 200, seed = Date.now() % 2 ** 31] = Deno.args.map(Number);
  console.log(`${rounds} rounds of each kind with seed ${seed}`);
  console.log("Promises kept through power cuts:", await powerCutRounds(rounds, seed));
  console.log("Promises kept through kills:", await killRounds(rounds, seed));
}
