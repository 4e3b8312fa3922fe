// One site in which some takers share a subject, and every source sends on it.
import { connect as connectStock } from "@nats-io/transport-node";
import { connect, startRelay } from "../../mod.ts";
import { isDeepStrictEqual } from "node:util";
import { Device, portOf } from "../protocols/mqtt/device.ts";
import { callsTo, LOCAL } from "../protocols/rest/harness.ts";
import { assertEquals } from "../support/assert.ts";
import { FaultProxy } from "../support/fault_proxy.ts";
import { tempDir } from "../support/processes.ts";
import { until } from "../support/wait.ts";
import { messagesOf, SOURCES } from "./sources.ts";

/** Starts the relay and its clients. What it gives ends them. */
async function open(site) {
  await using stack = new AsyncDisposableStack();
  const relay = site.relay = stack.use(await startRelay(site.options));
  site.client = stack.use(await connect(relay.url, { reconnect: false }));
  const nc = site.nc = await connectStock({ servers: relay.url, reconnect: false });
  stack.defer(() => nc.close());
  site.http = callsTo(relay.restUrl);
  site.device = async (fields = {}) => {
    const device = await Device.open(portOf(relay.mqttUrl));
    site.stack.defer(() => device.close());
    await device.connect({ properties: { sessionExpiryInterval: 3600 }, ...fields });
    return device;
  };
  return site.stack = stack.move();
}

/** Order is promised for each source, and each has subjects of its own. */
function bySubject(messages, isEchoed) {
  const groups = {};
  for (const { subject, text } of messages) {
    (groups[subject] ??= []).push(text.length === 200 ? text.trimEnd() : `${text}.`);
  }
  // An echo may come before or after the next message, and one with an id is stored only once.
  const settled = (subject, texts) =>
    isEchoed && !subject.includes(".hub.") ? [...new Set(texts)].sort() : texts;
  return Object.fromEntries(Object.entries(groups).map(([key, all]) => [key, settled(key, all)]));
}

async function expectOwed(site, look, isEchoed = false) {
  let found, owed;
  await until(
    async () => {
      [found, owed] = (await look(site)).map((messages) => bySubject(messages, isEchoed));
      return isDeepStrictEqual(found, owed);
    },
    "what is owed",
    10_000,
  ).catch((error) => {
    if (!error.message.includes("what is owed")) throw error;
  });
  assertEquals(found, owed);
}

async function send(site, proxy, isEchoed) {
  const { root, options, relay } = site;
  for (const [source, publish] of Object.entries(SOURCES)) {
    if (source === "hub" && root.startsWith("$") || source === "acked" && !site.isStored) continue;
    const messages = messagesOf(root, source);
    await publish(site, messages);
    site.sent.push(...messages);
    site.published.push(...messages, ...isEchoed && source !== "hub" ? messages : []);
    // All that follows is a backlog, which the purge and the restart then meet.
    if (source === "hub" && options.logs.up) {
      proxy.outage();
      await until(() => relay.stats().uplink.state !== "up");
    }
  }
}

/** Asserts that each of `takers` has all that it is owed and no more. `name` is new to the hub. */
export async function meet(hub, name, takers) {
  await using dir = await tempDir();
  await using proxy = new FaultProxy(hub.leafPort);
  const root = takers.find((each) => each.root)?.root ?? "x", prefix = `site.${name}`;
  const stores = [...new Set(takers.flatMap(({ store }) => store ?? []))];
  const options = {
    ...LOCAL,
    name,
    dataDir: dir.path,
    mqtt: LOCAL,
    rest: LOCAL,
    logs: {},
    uplink: { urls: [`nats-leaf://127.0.0.1:${proxy.port}`], prefix },
    logging: { level: "off" },
  };
  const site = { hub, name, prefix, root, filter: `${root}.>`, options, stores };
  Object.assign(site, { isStored: stores.length > 0, sent: [], published: [], heard: [] });
  for (const taker of takers) taker.configure?.(site);
  if (takers.some(({ needsHubStream }) => needsHubStream)) {
    await hub.addStream({ name, subjects: [`${prefix}.${site.filter}`], storage: "memory" });
  }
  // What goes up live into a stream that is mirrored with `publish` is heard a second time.
  const isEchoed = options.mirrors !== undefined && !options.logs.up;
  {
    await using _ = await open(site);
    site.client.subscribe(
      site.filter,
      (m) => site.heard.push({ subject: m.subject, text: m.text() }),
    );
    await site.client.flush();
    for (const taker of takers) await taker.prepare?.(site);
    if (options.mirrors) await until(() => site.relay.stats().mirrors[name].state === "current");
    await send(site, proxy, isEchoed);
    await expectOwed(site, ({ heard, published }) => [heard, published], isEchoed);
    await until(() => site.heard.length >= site.published.length, "the echoes");
    for (const { live } of takers) if (live) await expectOwed(site, live, isEchoed);
    for (const taker of takers) await taker.act?.(site);
  }
  proxy.restore();
  await using _ = await open(site);
  // Only an empty backlog shows that nothing more will reach the hub.
  if (options.logs.up) await until(() => site.relay.stats().forward.up.state === "idle");
  for (const { kept } of takers) if (kept) await expectOwed(site, kept, isEchoed);
}
