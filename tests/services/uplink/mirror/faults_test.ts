import { SimulatedDisk } from "../../../log/simulated_disk.ts";
import { assert, assertEquals } from "../../../support/assert.ts";
import { natsTest } from "../../../support/nats_server.ts";
import { freePort, serve } from "../../../support/processes.ts";
import { seededRandom } from "../../../support/random.ts";
import { until } from "../../../support/wait.ts";
import { stockClient } from "../../jetstream/harness.ts";
import { assertCopied, dump, inTurns, listen, startScene } from "./harness.ts";

const SEED = Number(Deno.env.get("SEED") ?? 1);
const AGAIN = {
  reconnect: true,
  reconnectTimeWait: 20,
  reconnectJitter: 0,
  maxReconnectAttempts: -1,
};

for (const size of [1, 3]) {
  natsTest(
    `Mirrors end equal to a hub of ${size}, through cuts and kills of everything`,
    async () => {
      await using scene = await startScene({ size });
      const { hub, proxy } = scene, random = seededRandom(SEED, size), port = freePort();
      const patiently = (call) => until(() => call().catch(() => false), String(call), 60_000);
      await hub.addStream({ name: "CMD", subjects: ["cmd.*"], duplicate_window: 120e9 });
      await hub.addStream({
        name: "KV_prices",
        subjects: ["$KV.prices.>"],
        max_msgs_per_subject: 1,
      });
      const config = `${scene.dataDir}/relay.json`,
        mirrors = [{ stream: "CMD", publish: true }, { bucket: "prices" }];
      await Deno.writeTextFile(config, JSON.stringify({ mirrors, monitor: { port: 0 } }));
      const flags = [
        "-c",
        config,
        "-p",
        `${port}`,
        "--data",
        `${scene.dataDir}/data`,
        "--uplink",
        scene.url,
      ];
      let relay = await serve(flags), sent = 0, kills = 0;
      await using _ = { [Symbol.asyncDispose]: () => relay[Symbol.asyncDispose]() };
      await using till = await stockClient(relay.url, AGAIN);
      const heard = await listen(till, "cmd.*"),
        numbers = () => heard.map((each) => Number(each.split(" ")[1]));
      await until(async () => (await till.jsm.streams.info("CMD")).mirror.active >= 0);

      async function work() {
        for (let i = 0; i < 40; i++) {
          const text = `${++sent}`, key = `$KV.prices.${random.below(30)}`;
          await patiently(() => hub.js.publish("cmd.do", text, { msgID: text, timeout: 500 }));
          await patiently(() => hub.js.publish(key, text, { timeout: 500 }));
        }
      }
      const caughtUp = () => until(() => numbers().at(-1) === sent, `command ${sent}`, 45_000);
      const faults = {
        cut: () => proxy.cutAfter(random.pick(["down", "up"]), random.below(300)),
        async relay() {
          proxy.outage();
          await work();
          const had = heard.length;
          proxy.restore();
          await until(() => heard.length > had);
          await relay.stop("SIGKILL");
          kills++;
          await work();
          relay = await serve(flags);
        },
        /** In turn, so that the leader and the consumer's host each die with the link up. */
        async node(which) {
          const { cluster } = await hub.info("CMD");
          const { consumers } = await patiently(async () =>
            (await hub.nc.request("$JS.API.CONSUMER.NAMES.CMD")).json()
          );
          const infos = consumers.map((name) =>
            hub.jsm.consumers.info("CMD", name).catch(() => {})
          );
          const consumer = (await Promise.all(infos)).find((info) => info?.num_waiting > 0);
          const name = { leader: cluster?.leader, host: consumer?.cluster?.leader }[which] ?? "n0";
          const node = hub.nodes.find((each) => each.name === name) ?? hub.nodes[0];
          proxy.targetPort = (hub.nodes.find((each) => each !== node) ?? node).leafPort;
          await node.kill();
          if (size > 1) await work().then(caughtUp);
          await node.start();
          await until(async () =>
            (await hub.info("CMD")).cluster?.replicas?.every((each) => each.current) ?? true
          );
        },
      };
      const steps = size === 1
        ? ["cut", "relay", "node", "cut", "relay", "cut"]
        : ["node leader", "cut", "node host", "relay"];
      for (const step of steps) {
        const [fault, which] = step.split(" ");
        await faults[fault](which);
        await work();
        await caughtUp();
      }
      proxy.outage();
      await patiently(() => hub.jsm.streams.purge("KV_prices", { filter: "$KV.prices.7" }));
      proxy.restore();
      for (const stream of ["CMD", "KV_prices"]) {
        const theirs = await patiently(() => dump(hub, stream));
        await until(
          async () => (await till.state(stream)).messages === theirs.length,
          `${stream} to be equal`,
        );
        assertEquals(await dump(till, stream), theirs);
      }
      // Only a kill of the relay may break the count, by repeating or by losing what was in a socket.
      const all = numbers(), breaks = all.filter((number, i) => number !== (all[i - 1] ?? 0) + 1);
      assert(breaks.length <= kills, `The commands' order breaks at ${breaks}`);
    },
  );
}

natsTest("A mirror waits on a full disk, and loses nothing to that or to a power cut", async () => {
  await using scene = await startScene();
  const { office } = scene, mirrors = [{ stream: "CMD", publish: true }], dataDir = "/data";
  const send = (from) =>
    inTurns(100, (i) => office.js.publish("cmd.do", `${from + i}`.padEnd(500)));
  await office.jsm.streams.add({ name: "CMD", subjects: ["cmd.*"] });
  let disk = new SimulatedDisk();
  {
    await using site = await scene.start(mirrors, { disk, dataDir });
    const heard = await listen(site, "cmd.*");
    await site.current();
    disk.capacity = 20_000;
    await send(0);
    await until(() => site.mirror().state === "waiting");
    assert(heard.length < 100, "what is not on disk was published");
    disk.capacity = Infinity;
    await until(() => heard.length >= 100);
    assertEquals(heard.map((each) => Number(each.split(" ")[1])), [...Array(100).keys()]);
    await send(100);
    await until(() => heard.length > 100);
    disk = disk.afterPowerCut();
  }
  await using site = await scene.start(mirrors, { disk, dataDir });
  await listen(site, "cmd.*");
  await site.current();
  await assertCopied(site, office, "CMD");
  assertEquals([site.mirror().missed, site.mirror().replacements], [0, 0]);
});
