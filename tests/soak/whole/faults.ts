// What happens to the site. Each fault says which promises the manual lets it break.
import { setTimeout as sleep } from "node:timers/promises";
import { RawClient } from "../../support/raw_client.ts";
import { within } from "../deadline.ts";

const DAY_S = 86_400;
/** Far more than the budget leaves for output. */
const FLOOD_MESSAGES = 1000, FLOOD_BYTES = 64 << 10;

/**
 * Summaries, and what a mirror publishes, are live messages. Call this before a fault that may lose
 * those under way, and its result after.
 */
function riskLiveMessages({ shift, meter }) {
  const excuseCommands = shift.accounts["cmd.all heard by a session"].mark();
  const floor = shift.accounts["readings in summaries"].newest("meter") + 1;
  return () => {
    excuseCommands();
    for (let n = floor; n < meter.sent; n++) meter.forgiven.add(n);
  };
}

async function kill(site) {
  const excuse = riskLiveMessages(site);
  await site.box.stop("SIGKILL");
  await site.box.start();
  await site.shift.progress();
  excuse();
}

async function restart({ box, shift }) {
  await box.stop("SIGTERM");
  await box.start();
  await shift.progress();
}

async function fullDisk(site, random, isKilled = false) {
  const { box, shift } = site, excuse = riskLiveMessages(site);
  const failures = async () => (await box.stats()).logs.tele.failed, before = await failures();
  await box.fillDisk();
  await shift.until(async () => await failures() > before, "a write to fail");
  await sleep(500 + random.below(1500));
  if (isKilled) await box.stop("SIGKILL");
  await box.freeDisk();
  if (isKilled) await box.start();
  await shift.progress();
  excuse();
}

/** The backup is of a relay under load, which goes on for a while before its disk is lost. */
async function restore(site, random) {
  const { box, shift } = site, excuse = riskLiveMessages(site);
  const floors = shift.flows.map((flow) => [flow, flow.acknowledged]);
  const sessions = Object.values(shift.accounts).filter(({ name }) => /qos.*session/.test(name));
  const marks = sessions.map((account) => account.mark());
  await box.maintain("backup");
  await sleep(random.below(1000));
  await box.stop("SIGKILL");
  await Deno.remove(box.dataDir, { recursive: true });
  await box.maintain("restore");
  await Deno.remove(`${box.dir}/backup`, { recursive: true });
  for (const [flow, floor] of floors) flow.rewind(floor);
  for (const call of [...marks, ...shift.onRestore]) call();
  await box.start();
  await shift.progress();
  excuse();
}

async function hubKill({ hub: { nodes: [node] }, reader, shift }, random) {
  await within(node.kill(), "the hub to die");
  await reader.stop();
  await sleep(random.below(2000));
  await node.start();
  await reader.start();
  await shift.progress(shift.hubFlows);
}

/** No client may notice it. */
async function clockStep(site, random) {
  const { box, shift } = site, steps = [0, -30, 600, -14 * DAY_S, 400 * DAY_S];
  const seconds = site.clockS = random.pick(steps.filter((each) => each !== (site.clockS ?? 0)));
  box.setClock(seconds);
  const aheadS = async () => (Date.parse((await box.varz()).now) - Date.now()) / 1000;
  await shift.until(async () => Math.abs(await aheadS() - seconds) < 10, "the clock to move");
}

/** Large messages for a reader that has stopped, which only the budget keeps out of memory. */
async function flood({ box, shift }) {
  const cutOffs = async () => (await box.stats()).slowConsumers, before = await cutOffs();
  using _frozen = await RawClient.connect(box.ports.nats, "SUB flood 1\r\n");
  using writer = await RawClient.connect(box.ports.nats);
  const frame = new TextEncoder().encode(
    `PUB flood ${FLOOD_BYTES}\r\n${"x".repeat(FLOOD_BYTES)}\r\n`,
  );
  for (let i = 0; i < FLOOD_MESSAGES; i++) await within(writer.send(frame), "the flood");
  await shift.until(async () => await cutOffs() > before, "a frozen reader to be cut off");
}

const disturbing = (fault) => (site, random) => site.shift.disturb(() => fault(site, random));

/** Those that the relay's process outlasts. */
export const LIVE_FAULTS = {
  "full disks": disturbing(fullDisk),
  "clock steps": clockStep,
  "hub kills": disturbing(hubKill),
  floods: flood,
};

export const FAULTS = {
  ...LIVE_FAULTS,
  kills: disturbing(kill),
  "clean restarts": disturbing(restart),
  "kills on a full disk": disturbing((site, random) => fullDisk(site, random, true)),
  restores: disturbing(restore),
};

/** Goes on beside the other faults. It too must be noticed by no client. */
export function linkFault({ proxy, ledger }, random) {
  const way = () => random.pick(["up", "down"]);
  return async (goesOn) => {
    const pause = async (ms) => {
      for (const end = performance.now() + ms; goesOn() && performance.now() < end;) {
        await sleep(50);
      }
    };
    await pause(1000 + random.below(6000));
    if (!goesOn()) return;
    random.pick([
      () => proxy.outage(),
      () => proxy.blackHole(),
      () => proxy.drop(way()),
      () => proxy.cutAfter(way(), 1 + random.below(5000)),
      () => proxy.limitRate(64_000),
    ])();
    await pause(random.below(2000));
    // A link that has lost bytes would otherwise stay dead until its timeout.
    proxy.cut();
    proxy.restore();
    ledger.count("link faults");
  };
}
