// Makes docs/dashboard.png, as overview-desktop-light.png, and the other views:
// `deno test -A --no-check tests/services/monitor/screenshot.ts -- FOLDER`.
// A site runs for a few minutes, or for the seconds given after FOLDER, and loses its uplink.
import { setTimeout as delay } from "node:timers/promises";
import { connect } from "../../../mod.ts";
import { chromiumTest } from "../../support/chromium.ts";
import { FaultProxy } from "../../support/fault_proxy.ts";
import { tempDir } from "../../support/processes.ts";
import { startHub } from "../uplink/forward/hub.ts";
import { open, sees } from "./browser.ts";
import { monitored } from "./harness.ts";

const [folder, seconds = "300"] = Deno.args;
const TICK_MS = 100;
/** Each with its address, and what it ends by drawing. */
const VIEWS = {
  overview: ["", "#charts canvas"],
  subjects: ["#subjects/key=sensor.freezer.3", "#lines canvas"],
  clients: ["#clients", ".pager"],
  streams: ["#streams", "td"],
};

chromiumTest("Take screenshots of the dashboard", async (browser) => {
  await using stack = new AsyncDisposableStack();
  const hub = stack.use(await startHub()), dir = stack.use(await tempDir());
  await hub.addStream();
  await hub.addStream({ name: "KV_prices", subjects: ["$KV.prices.>"] });
  const proxy = stack.use(new FaultProxy(hub.leafPort));
  const relay = stack.use(
    await monitored({
      name: "shop-17",
      dataDir: dir.path,
      logs: {
        telemetry: { subjects: ["sensor.>"], forward: { keep: true } },
        state: { subjects: ["state.>"], compact: true },
      },
      mirrors: [{ bucket: "prices" }],
      rollups: [{ subjects: ["sensor.>"], windows: ["10s", "10m"], fields: ["temp"] }],
      mqtt: { port: 0 },
      monitor: { payloads: true },
      uplink: { urls: [`nats-leaf://127.0.0.1:${proxy.port}`] },
    }),
  );
  const join = async (name, ...subjects) => {
    const client = stack.use(await connect(relay.url, { name }));
    for (const subject of subjects) client.subscribe(subject, () => {});
    return client;
  };
  const sensors = await join("sensor-gateway"), till = await join("till-1", "price.>");
  await join("wall-display", "sensor.>", "state.>");
  await join("freezer-alarm", "sensor.freezer.*");

  await join("a-name-that-goes-on-".repeat(10), "price.>");
  for (let i = 2; i < 24; i++) await join(`till-${i}`, "price.>");
  const consumer = JSON.stringify({ stream_name: "telemetry", config: { durable_name: "report" } });
  await till.request("$JS.API.CONSUMER.CREATE.telemetry.report", consumer);

  let isBroken = false;
  function tick(now = Date.now()) {
    const count = 30 + 12 * Math.sin(now / 17_000) + 5 * Math.sin(now / 4100);
    for (let i = 0; i < count; i++) {
      const subject = `sensor.${i % 2 ? "freezer" : "door"}.${i % 12}`;
      const temp = +(Math.sin(now / 9000 + i % 12) - 18).toFixed(2), rh = 60 + (now >>> 13) % 5;
      if (!isBroken || i % 12 !== 7) sensors.publish(subject, JSON.stringify({ temp, rh }));
    }
    till.publish("state.till", "x".repeat(now % 60_000 < 15_000 ? 1500 : 200));
  }
  stack.adopt(setInterval(tick, TICK_MS), clearInterval);
  await delay(Number(seconds) * 750);
  proxy.outage();
  isBroken = true;
  await delay(Number(seconds) * 250);

  for (const [device, width] of [["desktop", 1280], ["phone", 390]]) {
    for (const colorScheme of ["light", "dark"]) {
      for (const [view, [hash, last]] of Object.entries(VIEWS)) {
        const viewport = { width, height: 800 };
        await using page = await open(browser, relay, hash, { colorScheme, viewport });
        await sees(page, last);
        for (const name of view === "subjects" ? ["sensor", "freezer"] : []) {
          await page.getByRole("treeitem", { name, expanded: false }).click();
          await page.getByRole("treeitem", { name, expanded: true }).waitFor();
        }
        const path = `${folder}/${view}-${device}-${colorScheme}.png`;
        await page.screenshot({ path, fullPage: true });
      }
    }
  }
});
