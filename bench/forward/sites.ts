// Three ways to get a site's readings into a hub's stream, each with its own hub and proxy.
import { fileURLToPath } from "node:url";
import { type Client, connect } from "../../mod.ts";
import { startHub } from "../../tests/services/uplink/forward/hub.ts";
import { startUnpack } from "../../tests/services/uplink/forward/site.ts";
import { FaultProxy } from "../../tests/support/fault_proxy.ts";
import { startNatsServer } from "../../tests/support/nats_server.ts";
import { tempDir } from "../../tests/support/processes.ts";
import { until } from "../../tests/support/wait.ts";
import { startServer } from "../support/servers.ts";

const RELAY = fileURLToPath(import.meta.resolve("./relay.ts"));
const DEVICES = 20, READING_BYTES = 100;

export type Kind = "skerry packed" | "skerry plain" | "nats-server leaf";
export const KINDS: Kind[] = ["skerry packed", "skerry plain", "nats-server leaf"];

/** JSON readings of 100 bytes from 20 devices. Every value is drawn anew, with no trend to exploit. */
export function* readings(count: number): Generator<[subject: string, text: string]> {
  let seed = 1;
  const random = (): number => (seed = Math.imul(seed, 1664525) + 1013904223 >>> 0) / 2 ** 32;
  for (let i = 0, ts = 1.77e12; i < count; i++) {
    const device = `dev-${String(Math.floor(DEVICES * random())).padStart(2, "0")}`;
    const text = JSON.stringify({
      device,
      ts: ts += Math.floor(100 * random()),
      temp: +(18 + 8 * random()).toFixed(2),
      humidity: +(40 + 20 * random()).toFixed(1),
      battery: +(3 + random()).toFixed(2),
      status: "ok",
    });
    yield [`sensor.${device}`, text.padEnd(READING_BYTES)];
  }
}

/** Plain publishes. The last is a request, which both kinds of site answer once it is stored. */
export async function publishReadings(client: Client, count: number): Promise<void> {
  let sent = 0;
  for (const [subject, text] of readings(count)) {
    if (++sent === count) await client.request(subject, text, { timeoutMs: 30_000 });
    else client.publish(subject, text);
    if (sent % 1000 === 0) await client.flush();
  }
}

/** Resolves once a first reading has crossed, so that the link and all behind it are up. */
export async function startSite(kind: Kind) {
  await using stack = new AsyncDisposableStack();
  const proxy = stack.use(new FaultProxy(0)), dir = stack.use(await tempDir());
  const hub = stack.use(await startHub({ advertisedPort: proxy.port }));
  proxy.targetPort = hub.leafPort;
  const uplink = `nats-leaf://127.0.0.1:${proxy.port}`;
  const isLeaf = kind === "nats-server leaf", packed = kind === "skerry packed";
  const options = {
    name: "shop-17",
    dataDir: dir.path,
    logs: { readings: { subjects: ["sensor.>"], forward: { packed } } },
    uplink: { urls: [uplink] },
  };
  const server = stack.use(
    isLeaf
      ? await startNatsServer({
        config: `jetstream { store_dir: "${dir.path}", domain: edge }
          leafnodes { remotes: [{ url: "${uplink}" }] }`,
      })
      : await startServer([Deno.execPath(), "run", "-A", RELAY, JSON.stringify(options)]),
  );
  const client = stack.use(await connect(server.url));
  if (packed) stack.use(await startUnpack(hub));
  if (isLeaf) {
    await client.request(
      "$JS.edge.API.STREAM.CREATE.EDGE",
      '{"name":"EDGE","subjects":["sensor.>"]}',
    );
    await until(() => hub.nc.request("$JS.edge.API.INFO").catch(() => false), "the leaf to join");
  }
  const source = { subjects: [], sources: [{ name: "EDGE", external: { api: "$JS.edge.API" } }] };
  await hub.addStream({ duplicate_window: 120e9, ...isLeaf && source });
  await publishReadings(client, 1);
  await until(async () => await hub.count() === 1, `a first reading from the ${kind}`);

  const owned = stack.move();
  return {
    kind,
    proxy,
    client,
    server,
    /** Readings in the hub's stream, after the first. */
    arrived: async (): Promise<number> => await hub.count() - 1,
    /** TCP payload over the link, both ways. */
    linkBytes: (): number => proxy.bytes.up + proxy.bytes.down,
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

export function sleep(seconds: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
}
