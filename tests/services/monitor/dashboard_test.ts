import { connect } from "../../../mod.ts";
import { assert, assertEquals, assertNotEquals } from "../../support/assert.ts";
import { chromiumTest } from "../../support/chromium.ts";
import { FaultProxy } from "../../support/fault_proxy.ts";
import { HAS_NATS_SERVER } from "../../support/nats_server.ts";
import { tempDir } from "../../support/processes.ts";
import { startHub } from "../uplink/forward/hub.ts";
import { sees } from "./browser.ts";
import { HTML_NAME, monitored } from "./harness.ts";

chromiumTest("The dashboard, in Chromium", async (browser, t) => {
  await t.step("plots live traffic, keeps clients' text as text, and fits a phone", async () => {
    await using relay = await monitored();
    await using client = await connect(relay.url, { name: HTML_NAME });
    client.subscribe("<script>alert(1)</script>", () => {});
    client.subscribe("long".repeat(200), () => {});
    await using page = await browser.newPage({ colorScheme: "light" });
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (entry) => entry.type() === "error" && faults.push(entry.text()));
    page.on("request", (r) => r.url().startsWith(relay.monitorUrl) || faults.push(r.url()));
    await page.goto(relay.monitorUrl);

    await sees(page, "#health.ok", "Healthy");
    await page.getByRole("link", { name: "Clients" }).click();
    await sees(page, "td", HTML_NAME);
    await sees(page, "td", "<script>alert(1)</script>");
    assertEquals(await page.locator("main img, main script, td b").count(), 0);
    await page.getByRole("link", { name: "Overview" }).click();

    {
      using traffic = new DisposableStack();
      traffic.adopt(setInterval(() => client.publish("tick", "12345"), 20), clearInterval);
      await sees(page, ".figure", /^Messages in[1-9]/);
      await sees(page, ".u-series", /^In[1-9]/);
    }
    const history = page.waitForResponse(/history\?range=6h/);
    await page.getByRole("button", { name: "6 h" }).click();
    assertEquals((await history).status(), 200);

    const background = () => page.evaluate("getComputedStyle(document.body).backgroundColor");
    const light = await background();
    await page.emulateMedia({ colorScheme: "dark" });
    assertNotEquals(await background(), light);
    await page.setViewportSize({ width: 340, height: 700 });
    await page.waitForFunction(() => document.querySelector("canvas").clientWidth < 340);
    assert(await page.evaluate(() => document.documentElement.scrollWidth <= 340));
    assertEquals(faults, []);
  });

  await t.step("asks for the token, and keeps it across a reload", async () => {
    await using relay = await monitored({ name: "shop", monitor: { token: "s3cret" } });
    await using page = await browser.newPage();
    await page.goto(relay.monitorUrl);
    for (const [token, outcome] of [["wrong", "That token is wrong"], ["s3cret", "Healthy"]]) {
      await page.getByLabel("Token").fill(token);
      await page.keyboard.press("Enter");
      await sees(page, "#health", outcome);
    }
    await page.reload();
    await sees(page, "h1", "shop");
  });

  await t.step({
    name: "shows an uplink outage, its backlog, and the recovery (needs nats-server)",
    ignore: !HAS_NATS_SERVER,
    async fn() {
      await using hub = await startHub();
      await hub.addStream();
      await using dir = await tempDir();
      await using stack = new AsyncDisposableStack();
      const proxy = stack.use(new FaultProxy(hub.leafPort));
      await using relay = await monitored({
        name: "shop",
        dataDir: dir.path,
        logs: { data: { subjects: ["sensor.>"], forward: true } },
        uplink: { urls: [`nats-leaf://127.0.0.1:${proxy.port}`] },
      });
      await using client = await relay.connect();
      await using page = await browser.newPage();
      await page.goto(relay.monitorUrl);
      await sees(page, ".figure.ok", "UplinkUp");

      proxy.outage();
      for (let i = 0; i < 25; i++) await client.append("sensor.a", "1");
      await sees(page, "#health.error", "The uplink has been down");
      await sees(page, ".figure.warning", /Backlog25oldest/);
      assertEquals(await page.title(), "Unhealthy · shop");

      proxy.restore();
      await sees(page, ".figure.ok", "Backlog0");
      await sees(page, "#headline", /^Healthy/);
    },
  });
});
