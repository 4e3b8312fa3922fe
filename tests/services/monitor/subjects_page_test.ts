import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import { Kvm } from "@nats-io/kv";
import { assert, assertEquals } from "../../support/assert.ts";
import { chromiumTest } from "../../support/chromium.ts";
import { freePort } from "../../support/processes.ts";
import { times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import { leafUrl, World } from "../uplink/link/hub.ts";
import { fitsWidth, labelsOf, open, refresh, sees } from "./browser.ts";
import { clocked } from "./clocked.ts";
import { HTML_NAME, monitored } from "./harness.ts";

const PHONE = { viewport: { width: 340, height: 700 } };
const labels = (page) => page.locator("#tree bdi").allTextContents();
const lists = (page, expected) =>
  until(async () => `${await labels(page)}` === `${expected}`, `the rows ${expected}`);

chromiumTest("The dashboard shows the data, in Chromium", async (browser, t) => {
  await t.step("as a tree in which a silent sensor stands out, by keyboard alone", async () => {
    await using relay = await clocked();
    for (let minute = 0; minute < 10; minute++) {
      await relay.publish(["door", "sensor.a", ...minute < 5 ? ["sensor.z"] : []]);
      relay.pass(60, 30);
    }
    await using page = await open(browser, relay);
    const press = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    await sees(page, "#health.ok");
    await press("Tab", "Tab", "Enter");
    await lists(page, ["sensor", "door"]);
    await sees(page, "#tree mark", "1 silent");
    await press(...times(6, () => "Tab"), "ArrowRight");
    await lists(page, ["sensor", "z", "a", "door"]);
    await sees(page, "#tree .silent", "zsilent–5m 30s ago");
    await sees(page, "#tree .subject", "a1/min30s ago");
    await press("ArrowDown", "Enter");
    await sees(page, "#subject-name", "sensor.zsilent");
    await sees(page, "#no-payloads", "monitor.payloads");

    await relay.publish(["sensor.z"]);
    await refresh(page);
    await lists(page, ["door", "sensor", "a", "z"]);
    assertEquals(await page.locator("#tree :focus bdi").textContent(), "z");
    assertEquals(await page.locator("mark").count(), 0);
    await press("ArrowLeft", "ArrowLeft");
    await lists(page, ["door", "sensor"]);
  });

  await t.step("with search and more rows on demand, among 100,000 subjects", async () => {
    await using relay = await clocked();
    for (let i = 0; i < 20; i++) await relay.publish(times(5000, (j) => `m${5000 * i + j}.kwh`));
    await using page = await open(browser, relay, "#subjects", PHONE);
    await page.getByText("99,950 more").click();
    await sees(page, "#tree .more", "99,900 more");
    await page.getByLabel("Search subjects").fill("m73519");
    await lists(page, ["m73519.kwh"]);
    await page.getByLabel("Only silent").check();
    await sees(page, "#no-subjects");
  });

  await t.step("with a subject's last value, plot and live messages, all as text", async () => {
    await using world = new World();
    await using relay = await monitored({
      dataDir: await world.dir(),
      logs: { data: { subjects: [">"] } },
      monitor: { payloads: true },
    });
    await using client = await relay.connect();
    const subject = `<b>kühl&%#${"x".repeat(100)}</b>`;
    const body = (n) => JSON.stringify({ "<i>t</i>": n, by: HTML_NAME });
    for (const n of [100, 300, 200]) await client.append(subject, body(n));
    await using page = await open(browser, relay, "#subjects", PHONE);
    await page.getByRole("treeitem", { name: subject }).click();
    await sees(page, "#last-value", body(200));
    await sees(page, "#plot-note", 'From the log "data"');
    await sees(page, "#lines .u-title", "<i>t</i>");
    await until(async () => (await labelsOf(page, "#lines")).includes("300"));

    await client.append(subject, body(250));
    await page.reload();
    await sees(page, "#live li", body(250));
    await sees(page, "#lines .u-series", "Value250");
    assertEquals(await page.locator("#subjects-view :is(img, b, i)").count(), 0);
    assert(await fitsWidth(page));
    await page.getByRole("link", { name: "Close" }).click();
    await page.locator("#subject").waitFor({ state: "hidden" });
  });

  await t.step("with a place for streams, buckets, consumers and mirrors", async () => {
    await using world = new World();
    await using relay = await monitored({
      name: "shop",
      dataDir: await world.dir(),
      uplink: { urls: [leafUrl(freePort())] },
      mirrors: [{ bucket: "prices" }],
    });
    const client = await world.client(relay), manager = await jetstreamManager(client);
    for (let i = 0; i < 25; i++) await manager.streams.add({ name: `S${i}`, storage: "memory" });
    await manager.consumers.add("S7", { durable_name: "billing", ack_policy: "explicit" });
    await (await new Kvm(jetstream(client)).create("settings")).put("colour", "red");
    await using page = await open(browser, relay, "#streams", PHONE);
    await sees(page, '[aria-label="Streams"]', "1 to 20 of 25");
    await sees(page, '[aria-label="Buckets"] tr', "settingskeysfile1");
    await sees(page, '[aria-label="Consumers"] tr', "S7billing");
    await sees(page, '[aria-label="Mirrors"] tr', "KV_pricesoffline");
    assert(await fitsWidth(page));
    await page.getByLabel("Search streams").fill("billing");
    await until(async () => await page.locator("tbody tr").count() === 1);
  });
});
