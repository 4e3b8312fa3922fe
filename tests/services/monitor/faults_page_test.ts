import { assert, assertEquals, assertMatch } from "../../support/assert.ts";
import { chromiumTest } from "../../support/chromium.ts";
import { FaultProxy } from "../../support/fault_proxy.ts";
import { HAS_NATS_SERVER } from "../../support/nats_server.ts";
import { freePort, tempDir } from "../../support/processes.ts";
import { RawClient } from "../../support/raw_client.ts";
import { times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import { leafUrl, World } from "../uplink/link/hub.ts";
import { labelsOf, open, refresh, sees } from "./browser.ts";
import { clocked } from "./clocked.ts";
import { monitored } from "./harness.ts";

chromiumTest("The dashboard tells what is wrong, in Chromium", async (browser, t) => {
  await t.step({
    name: "with a hub that is slow, then frozen, then stopped (needs nats-server)",
    ignore: !HAS_NATS_SERVER,
    async fn() {
      await using world = new World();
      const hub = await world.hub({ jetstream: true }), spare = freePort();
      const stream = JSON.stringify({ name: "S", subjects: ["sensor.>"] });
      await (await world.client(hub)).request("$JS.API.STREAM.CREATE.S", stream);
      const proxy = world.use(new FaultProxy(hub.leafPort));
      proxy.limitRate(200_000);
      await using relay = await monitored({
        name: "shop",
        dataDir: await world.dir(),
        logs: { data: { subjects: ["sensor.>"], forward: true } },
        uplink: { urls: [leafUrl(proxy.port), leafUrl(spare)], discover: false },
      });
      await using client = await relay.connect();
      await Promise.all(times(2000, () => client.append("sensor.a", "x".repeat(500))));
      await using page = await open(browser, relay);
      await sees(page, ".figure", /^Backlog[\d,]+oldest \d+s, about \d+[ms].* left$/);
      await sees(page, ".figure", /^UplinkUpfor \d+s, sending [12]?\d\.\d KiB\/s$/);

      hub.child.kill("SIGSTOP");
      await sees(page, "#health.warning", `127.0.0.1:${proxy.port} has confirmed nothing`);
      await sees(page, "tr.warning", "unconfirmed");

      await hub.stop("SIGKILL");
      await until(() => relay.stats().uplink.failedAttempts > 1);
      await refresh(page);
      await sees(page, "#health.error", `127.0.0.1:${proxy.port}`);
      await sees(page, "tr.error", `127.0.0.1:${spare}downConnection refused`);
    },
  });

  await t.step("with an outage from before its start, and a full log", async () => {
    await using dir = await tempDir();
    const since = Date.now() - 3 * 3_600_000;
    await Deno.writeTextFile(`${dir.path}/outage.json`, JSON.stringify({ version: 1, since }));
    await using relay = await monitored({
      dataDir: dir.path,
      logs: {
        sales: { subjects: ["sale"], maxBytes: "8KiB", whenFull: "refuse" },
        roomy: { subjects: ["big"], maxBytes: "8KiB", whenFull: "refuse" },
      },
      uplink: { urls: [leafUrl(freePort())] },
    });
    await using client = await relay.connect();
    await Promise.allSettled(times(20, () => client.append("sale", "x".repeat(1000))));
    await client.append("big", "x".repeat(9000)).catch(() => {});
    await using page = await open(browser, relay);
    await sees(page, "#health.error", "The uplink has been down for 3h 0m");
    await sees(page, "#problems li", /^Log "sales" is full at 8.0 KiB, .* Raise its maxBytes/);
    await sees(page, "tr.error", "salesFull");
    await sees(page, "tr.ok", "roomyok");
  });

  await t.step("with one message a minute, and axes that fit a young relay's range", async () => {
    await using relay = await clocked();
    await using page = await open(browser, relay);
    async function hasAxes() {
      const spans = { "24 h": 1440, "1 h": 60, "6 h": 360, "5 min": 5 };
      for (const [name, minutes] of Object.entries(spans)) {
        await page.getByRole("button", { name, exact: true }).click();
        await until(async () => {
          const ticks = (await labelsOf(page, "#charts")).filter((label) => label.includes(":"))
            .map((label) => 60 * label.slice(0, 2) + +label.slice(3, 5));
          const shown = (ticks.length - 1) * ((ticks[1] - ticks[0] + 1440) % 1440);
          return shown > minutes / 2 && shown <= minutes;
        }, `an axis of ${name}`);
      }
    }
    await hasAxes();
    for (let i = 0; i < 3; i++) {
      await relay.publish(["a"]);
      relay.pass(60);
    }
    await hasAxes();
    await sees(page, ".figure", "Messages in1/min");
    await page.getByRole("button", { name: "24 h" }).click();
    await sees(page, ".u-series", /^In0\.01\d+$/);
  });

  await t.step("with 200 clients, one of which has a long name", async () => {
    await using relay = await monitored();
    using clients = new DisposableStack();
    for (let i = 1; i <= 200; i++) {
      const name = i === 2 ? `${"W".repeat(196)}tail` : `till-${i}`;
      clients.use(await RawClient.connect(relay.port, `SUB price.shelf${i}.new 1\r\n`, { name }));
    }
    await using page = await open(browser, relay, "#clients", {
      viewport: { width: 900, height: 700 },
    });
    const names = () => page.locator("tbody td:first-child").allTextContents();
    await sees(page, ".title", "1 to 20 of 200");
    const lineCounts = await page.locator("tbody tr:nth-child(2) td + td").evaluateAll((cells) =>
      cells.map((cell) => {
        const range = new Range();
        range.selectNodeContents(cell);
        return range.getClientRects().length;
      })
    );
    assertEquals(lineCounts, times(7, () => 1));
    assert(await page.locator("table").evaluate((all) => all.getBoundingClientRect().right < 900));
    assertEquals(await page.locator('td[data-label="Protocol"]').first().textContent(), "NATS");

    const seen = new Set(await names());
    await page.getByRole("button", { name: "Next" }).focus();
    for (let at = 2; at <= 10; at++) {
      await page.keyboard.press("Enter");
      await sees(page, ".pager", `Page ${at} of 10`);
      for (const name of await names()) seen.add(name);
    }
    assertEquals(seen.size, 200);
    for (
      const [search, found] of [["TILL-137", /^#137/], ["tail", /^#2 W/], ["shelf99.", /^#99/]]
    ) {
      await page.getByLabel("Search clients").fill(search);
      await until(async () => found.test((await names())[0]));
      assertEquals((await names()).length, 1);
    }
  });

  await t.step("with a pasted token, and a relay that stops", async () => {
    await using relay = await monitored({ monitor: { token: "s3cret" } });
    await using page = await open(browser, relay);
    await page.getByLabel("Token").fill(" s3cret ");
    await page.keyboard.press("Enter");
    await sees(page, "#health.ok");
    await relay.close();
    await refresh(page);
    await sees(page, "#health.error", "The relay does not answer");
    await sees(page, "main.stale");
    assertMatch(
      await page.locator("#problems").textContent(),
      /^It may have stopped, or the network to it may be down\. This page keeps trying\. The fig/,
    );
  });
});
