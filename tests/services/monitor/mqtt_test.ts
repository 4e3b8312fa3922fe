import { checkOptions } from "../../../src/relay/options/options.ts";
import { sessions } from "../../../src/services/monitor/mqtt_tables.ts";
import { Query } from "../../../src/services/monitor/query.ts";
import { SimulatedDisk } from "../../log/simulated_disk.ts";
import { kept, mqttRelay } from "../../protocols/mqtt/device.ts";
import { assert, assertEquals, assertMatch, assertThrows } from "../../support/assert.ts";
import { chromiumTest } from "../../support/chromium.ts";
import { until } from "../../support/wait.ts";
import { fitsWidth, open, sees } from "./browser.ts";
import { HTML_NAME, samples } from "./harness.ts";

async function monitoredMqtt(options = {}) {
  const site = await mqttRelay({ monitor: { port: 0 }, ...options });
  const get = (path) => fetch(site.relay.monitorUrl + path);
  return Object.assign(site, {
    json: async (path) => (await get(path)).json(),
    metrics: async () => samples(await (await get("/metrics")).text()),
    async park(clientId, filter) {
      const device = await site.device(5, kept(clientId));
      await device.subscribe(filter, { qos: 1 });
      await device.leave();
    },
  });
}

Deno.test("Each of MQTT's numbers is a metric, and a full queue makes the relay unhealthy", async () => {
  await using site = await monitoredMqtt({ mqtt: { maxQueued: 2 } });
  await site.park("pump", "cmd");
  const sender = await site.device();
  for (let i = 0; i < 2; i++) await sender.publish("cmd", "on", { qos: 1, retain: true });
  assertEquals(await site.json("/healthz"), { status: "ok" });
  await sender.publish("cmd", "on", { qos: 1 });
  assertMatch(
    (await site.json("/healthz?local=true")).error,
    /MQTT: Messages not queued.*1 in all/,
  );

  const all = await site.metrics(), of = (name) => all[`skerry_mqtt_${name}`];
  const names = ["offline_sessions", "queued_messages", "retained_messages", "dropped_total"];
  assertEquals(names.map(of), [1, 2, 1, 1]);
  const listed = Object.keys(all).filter((name) => name.startsWith("skerry_mqtt_"));
  assertEquals(listed.length, Object.keys(site.stats()).length);
});

Deno.test("The relay is unhealthy while MQTT's sessions cannot be stored", async () => {
  const disk = new SimulatedDisk();
  await using site = await monitoredMqtt({ disk, dataDir: "/data" });
  await site.park("pump", "cmd");
  const sender = await site.device();
  disk.capacity = 0;
  await sender.publish("cmd", "on", { qos: 1 });
  assertMatch((await site.json("/healthz")).error, /MQTT cannot store.*the disk is full/);
  assertEquals((await site.metrics()).skerry_mqtt_disk_error, 1);
  disk.capacity = Infinity;
  await until(async () => (await site.json("/healthz")).status === "ok");
});

Deno.test("MQTT and HTTP clients are listed, and /connz finds one by its client id", async () => {
  await using site = await monitoredMqtt({ rest: { port: 0 } });
  for (const clientId of ["pump", "fan"]) await site.device(4, { clientId });
  const headers = { "user-agent": "pump" };
  const events = await fetch(`${site.relay.restUrl}/v1/sub/a.b`, { headers });
  const [{ rows }] = (await site.json("/overview?view=clients")).tables;
  assertEquals(rows.map(({ cells }) => `${cells[0].split(" ")[1]} ${cells[1]} ${cells[3]}`), [
    "pump MQTT –",
    "fan MQTT –",
    "pump HTTP a.b",
  ]);
  const { connections } = await site.json("/connz?mqtt_client=pump");
  assertEquals(connections.map((each) => [each.protocol, each.mqtt_client]), [["mqtt", "pump"]]);
  await events.body.cancel();
});

Deno.test("The tree of subjects has a share of the budget, and makes no budget too small", () => {
  const plan = (memory, monitor) => checkOptions({ monitor, limits: { memory } }).limits;
  const bare = plan("156MiB"), watched = plan("160MiB", { payloads: true });
  assert(watched.maxTotalPending < bare.maxTotalPending);
  assert(watched.shares.subjectBytes > 1 << 20 && watched.shares.subjectBytes < 8 << 20);
  // The monitor's code takes 4 MiB, and that is all that it insists on.
  assertThrows(() => plan("100MiB"), Error, "need 105MiB");
  assertThrows(() => plan("100MiB", { payloads: true }), Error, "need 109MiB");
});

Deno.test("The pages of MQTT's sessions hold each once, the longest queue first", () => {
  const all = Array.from({ length: 205 }, (_, i) => ({
    clientId: `meter-${i}`,
    offlineMs: i % 3 === 0 ? 1000 : undefined,
    queued: i % 2 === 0 ? 0 : i * 7 % 31,
    queuedBytes: 0,
  }));
  for (const [search, found] of [["", all], ["away", all.filter((each) => each.offlineMs)]]) {
    const pageAt = (at) => {
      const query = new Query(new URLSearchParams({ search, "MQTT sessions": at }));
      return sessions({ stats: {} }, query, { sessions: () => all }).rows;
    };
    const pages = Array.from({ length: Math.ceil(found.length / 20) }, (_, at) => pageAt(at));
    assertEquals(
      pages.flat().map(({ cells }) => cells[0]),
      found.toSorted((a, b) => b.queued - a.queued).map(({ clientId }) => clientId),
    );
    assertEquals(pageAt(999), pages.at(-1));
  }
});

chromiumTest("The dashboard searches and pages MQTT's sessions, in Chromium", async (browser) => {
  await using site = await monitoredMqtt();
  for (let i = 0; i < 44; i++) await site.park(`meter-${i}`, `cmd/${i}`);
  await (await site.device(5, kept(HTML_NAME))).publish("cmd/43", "on", { qos: 1 });
  await using page = await open(browser, site.relay, "", { viewport: { width: 340, height: 700 } });
  await page.getByRole("link", { name: "MQTT" }).click();
  const list = '[aria-label="MQTT sessions"]';
  await sees(page, list, "1 to 20 of 45");
  await sees(page, `${list} tbody tr:first-child`, /^meter-43away for/);
  await page.getByRole("button", { name: "Next" }).click();
  await sees(page, list, "21 to 40 of 45");
  await page.getByLabel("Search sessions").fill("connected");
  await sees(page, `${list} tbody tr:only-child`, HTML_NAME);
  assert(await fitsWidth(page));
});
