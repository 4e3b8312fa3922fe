// A relay that forwards `sensor.>` to a hub through a fault proxy.
import { createHash } from "node:crypto";
import { startRelay } from "../../../../mod.ts";
import { FaultProxy } from "../../../support/fault_proxy.ts";
import { skerry, started, tempDir } from "../../../support/processes.ts";
import { until } from "../../../support/wait.ts";

/** The texts of readings `from` up to, but without, `to`. */
export function readings(from, to) {
  return Array.from({ length: to - from }, (_, i) => `reading ${from + i}`);
}

/** Readings that compress poorly, so that packed they still take a while to cross. */
export function noisyReadings(from, to) {
  const noise = (text) => createHash("sha256").update(text).digest("base64").slice(0, 32);
  return readings(from, to).map((text) => `${text} ${noise(text)}`);
}

/** Publishes on five subjects in turn. The last is acknowledged, so all are on disk. */
export async function publishAll(client, texts) {
  texts.slice(0, -1).forEach((text, i) => client.publish(`sensor.d${i % 5}`, text));
  await client.append("sensor.last", texts.at(-1));
}

export async function startSite(hub, first = {}) {
  await using stack = new AsyncDisposableStack();
  const dir = stack.use(await tempDir()), proxy = stack.use(new FaultProxy(hub.leafPort));
  const site = {
    dir: dir.path,
    proxy,
    relay: undefined,
    client: undefined,
    lines: [],
    async start({ name = "shop", forward = true, log = {}, uplink = {}, ...more } = first) {
      site.relay = await startRelay({
        name,
        port: 0,
        dataDir: dir.path,
        logs: { data: { subjects: ["sensor.>"], forward, ...log } },
        uplink: { urls: [`nats-leaf://127.0.0.1:${proxy.port}`], ...uplink },
        logging: { level: "info", write: (line) => site.lines.push(line) },
        ...more,
      });
      site.client = await site.relay.connect();
    },
    async stop() {
      await site.client?.close();
      await site.relay?.close();
    },
    stats: () => site.relay.stats().forward.data,
    publish: (texts) => publishAll(site.client, texts),
    reaches: (state) => until(() => site.stats().state === state, `the state ${state}`, 60_000),
    drained: () => site.reaches("idle"),
    async goOffline() {
      proxy.outage();
      await site.reaches("offline");
    },
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
  stack.defer(site.stop);
  await site.start();
  const owned = stack.move();
  return site;
}

export async function startUnpack(hub, args = []) {
  const run = skerry(["unpack", "--server", hub.url, ...args]);
  await started(run, /INFO Unpacking/);
  return run;
}

/** Resolves once `skerry unpack` has finished with every parcel. */
export function unpacked(hub) {
  const isDone = async () => await hub.count("SKERRY_PACKED") === 0;
  return until(isDone, "every parcel to be unpacked", 60_000);
}

/** Has the hub store messages whose acknowledgements never arrive, and then forget their ids. */
export async function loseAcknowledgements(hub, proxy, publish) {
  const before = await hub.count();
  proxy.drop("down");
  await publish();
  await until(async () => await hub.count() > before);
  proxy.outage();
  await hub.outlastDuplicateWindow();
}
