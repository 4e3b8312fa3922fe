// Makes docs/dashboard.png: `deno test -A --no-check tests/services/monitor/screenshot.ts -- FOLDER`.
// A site runs for a few minutes, or for the seconds given after FOLDER, and loses its uplink.
import { setTimeout as delay } from "node:timers/promises";
import { connect } from "../../../mod.ts";
import { chromiumTest } from "../../support/chromium.ts";
import { FaultProxy } from "../../support/fault_proxy.ts";
import { tempDir } from "../../support/processes.ts";
import { startHub } from "../uplink/forward/hub.ts";
import { monitored } from "./harness.ts";

const [folder, seconds = "300"] = Deno.args;
const TICK_MS = 100;

chromiumTest("Take screenshots of the dashboard", async (browser) => {
  await using stack = new AsyncDisposableStack();
  const hub = stack.use(await startHub()), dir = stack.use(await tempDir());
  await hub.addStream();
  const proxy = stack.use(new FaultProxy(hub.leafPort));
  const relay = stack.use(
    await monitored({
      name: "shop-17",
      dataDir: dir.path,
      logs: {
        telemetry: { subjects: ["sensor.>"], forward: true },
        state: { subjects: ["state.>"], compact: true },
      },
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

  function tick(now = Date.now()) {
    const count = 30 + 12 * Math.sin(now / 17_000) + 5 * Math.sin(now / 4100);
    for (let i = 0; i < count; i++) {
      sensors.publish(`sensor.${i % 2 ? "freezer" : "door"}.${i}`, JSON.stringify({ now, i }));
    }
    till.publish("state.till", "x".repeat(now % 60_000 < 15_000 ? 1500 : 200));
  }
  stack.adopt(setInterval(tick, TICK_MS), clearInterval);
  await delay(Number(seconds) * 750);
  proxy.outage();
  await delay(Number(seconds) * 250);

  for (const [device, width] of [["desktop", 1280], ["phone", 390]]) {
    for (const colorScheme of ["light", "dark"]) {
      await using page = await browser.newPage({ colorScheme, viewport: { width, height: 800 } });
      await page.goto(relay.monitorUrl);
      await page.locator("canvas").last().waitFor();
      await page.screenshot({ path: `${folder}/${device}-${colorScheme}.png`, fullPage: true });
    }
  }
});
