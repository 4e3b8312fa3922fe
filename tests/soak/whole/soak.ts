// One site with every part switched on, within a memory budget, under one fault after another.
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "../../../mod.ts";
import { startHub } from "../../services/uplink/forward/hub.ts";
import { startUnpack } from "../../services/uplink/forward/site.ts";
import { FaultProxy } from "../../support/fault_proxy.ts";
import { tempDir } from "../../support/processes.ts";
import { seededRandom } from "../../support/random.ts";
import { StreamReader } from "../hub.ts";
import { Ledger } from "../ledger.ts";
import { Box, FAKETIME, PREFIX } from "./box.ts";
import { FAULTS, linkFault, LIVE_FAULTS } from "./faults.ts";
import { Account, Flow } from "./model.ts";
import { checkPrices, furnish, startReaders, under } from "./readers.ts";
import { Shift } from "./shift.ts";
import { planWriters, startMeter } from "./writers.ts";

async function startOffice(stack, ledger) {
  const hub = stack.use(await startHub()), duplicate_window = 120e9;
  await hub.addStream({ subjects: [`${PREFIX}.tele.>`, `${PREFIX}.bulk.>`] });
  await hub.addStream({ name: "CMD", subjects: [`${PREFIX}.cmd.>`], duplicate_window });
  const bucket = { name: "KV_prices", subjects: ["$KV.prices.>"], max_msgs_per_subject: 1 };
  await hub.addStream({ ...bucket, duplicate_window });
  // It would try to reconnect after a kill, which no stock client here may do.
  await hub.nc.close();
  const onError = (cause) => ledger.fail(new Error("The client at the hub failed", { cause }));
  const atHub = stack.use(await connect(hub.url, { onError }));
  stack.use(await startUnpack(hub));
  return { hub, atHub };
}

/** Each round has every fault once, in an order of its own. The first is finished in any case. */
async function runFaults(site, faults, seconds, random) {
  const { shift, ledger } = site, start = performance.now();
  const progress = () => (performance.now() - start) / (1000 * seconds);
  for (let round = 0; round === 0 || progress() < 1; round++) {
    // A restart would hide a leak, so one process lives through the middle of the run.
    const isLongLife = round > 0 && progress() > 0.3 && progress() < 0.7;
    const left = Object.entries(isLongLife ? LIVE_FAULTS : faults);
    while (left.length > 0 && (round === 0 || progress() < 1)) {
      const [[name, fault]] = left.splice(random.below(left.length), 1);
      await sleep(random.below(Math.min(10_000, 20 * seconds)));
      site.history.push(name);
      await fault(site, random);
      ledger.count(name);
      // The other half of the faults meet the backlog of the one before.
      if (random.oneIn(2)) await audit(site);
      if (ledger.failure) return;
    }
  }
  await shift.until(() => ledger.counts["link faults"] > 0, "a fault of the link");
  await shift.progress();
}

async function audit({ shift, box }) {
  await shift.settle();
  await checkPrices(shift);
  await box.judge();
}

/**
 * Rejects at the first broken promise, and otherwise tells what it went through. With `mayMount`
 * and the right to, the disk that fills is a real one. Else a limit on file size stands in.
 */
export async function soakSite(
  { seconds, seed, ledger = new Ledger(), mayMount = true, faults = FAULTS },
) {
  if (!FAKETIME) throw new Error("The soak needs faketime: apt-get install faketime");
  await using stack = new AsyncDisposableStack();
  let sources = 0;
  const random = () => seededRandom(seed, sources++), dir = stack.use(await tempDir());
  const { hub, atHub } = await startOffice(stack, ledger);
  const proxy = stack.use(new FaultProxy(hub.leafPort));
  const box = stack.use(new Box(dir.path, proxy, ledger, mayMount ? 64 + (seconds >> 3) : 0));
  const shift = stack.use(new Shift(box, ledger)), meter = new Flow("meter");
  const startWriters = planWriters(shift, atHub, random);
  shift.flows.push(meter);

  const forwarded = new Account(ledger, "stored at the hub", under(shift.flows, "tele", "bulk"));
  shift.accounts[forwarded.name] = forwarded;
  const reader = new StreamReader(hub.url, (subject, text) => {
    forwarded.read(subject.slice(PREFIX.length + 1), text);
  });
  stack.defer(() => reader.stop());
  const site = { box, shift, hub, reader, proxy, meter, ledger, history: [] };
  try {
    await reader.start();
    await box.start();
    await furnish(box);
    // What the hub stores before the mirror first reaches it is not published.
    await shift.until(async () => (await box.stats()).mirrors.CMD.state === "current", "the link");
    startReaders(shift, meter, random);
    startWriters();
    startMeter(shift, meter);
    shift.write("the link's faults", linkFault(site, random()));
    await shift.progress();
    await runFaults(site, faults, seconds, random());
    await shift.stopWriting();
    await audit(site);
  } catch (error) {
    ledger.fail(error);
  }
  if (ledger.failure) {
    const message = `The soak of a site with seed ${seed} failed after ${site.history.slice(-8)}.` +
      ` Its relay's log ends:\n${box.process?.stderr.slice(-2500)}`;
    throw new Error(message, { cause: ledger.failure });
  }
  const fullDisk = box.hasOwnDisk ? "a tmpfs" : "a limit on file size";
  return { counts: ledger.counts, peakMiB: box.peakMiB, fullDisk };
}
