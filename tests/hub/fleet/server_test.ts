import { get as httpGet } from "node:http";
import { startHub } from "../../services/uplink/forward/hub.ts";
import { assert, assertEquals, assertMatch, assertStringIncludes } from "../../support/assert.ts";
import { chromiumTest } from "../../support/chromium.ts";
import { FaultProxy } from "../../support/fault_proxy.ts";
import { HAS_NATS_SERVER, natsTest } from "../../support/nats_server.ts";
import { until } from "../../support/wait.ts";
import { ASK, fakeSite, fleet, serveFleet, SITE, startSite, statusWith } from "./harness.ts";

const MARKUP = '<img src=x onerror="document.title=1">';

natsTest("It follows an outage, a restart of the hub and a forgotten site", async () => {
  await using hub = await startHub();
  await using proxy = new FaultProxy(hub.leafPort);
  await using _near = await startSite("near", hub.leafPort);
  await using _far = await startSite("far", proxy.port);
  await using server = await serveFleet(hub.url, "--interval", "200ms", "--timeout", "500ms");
  const shows = (...lines) =>
    until(async () => {
      const all = (await server.text("/metrics")).split("\n");
      return lines.every((line) => all.includes(line));
    }, lines.join());
  const online = (name, value) => `skerry_site_online{site="${name}"} ${value}`;
  await shows("skerry_fleet_up 1", online("near", 1), online("far", 1));
  proxy.outage();
  await shows(online("near", 1), online("far", 0), 'skerry_site_healthy{site="far"} 0');

  await hub.nodes[0].stop();
  await shows("skerry_fleet_up 0");
  assertEquals((await server.json("/overview")).headline, "The list is out of date");
  assertEquals(await server.json("/sites"), { error: "The hub cannot be reached" });
  await hub.nodes[0].start();
  await shows("skerry_fleet_up 1", online("near", 1), online("far", 0));

  await fleet(hub.url, "--forget", "far");
  await shows("skerry_fleet_sites 1");
  assertEquals((await server.json("/sites")).map(({ name }) => name), ["near"]);
  assertEquals((await server.stop()).code, 0);
});

natsTest("Readers reuse the answers, and an announcement shows with nobody asked", async () => {
  await using hub = await startHub();
  const asks = hub.nc.subscribe(ASK, { callback() {} });
  await fakeSite(hub, "shop", statusWith());
  await using server = await serveFleet(hub.url);
  hub.nc.publish(`${SITE}shop`, statusWith({ version: 'a"} 1\nforged 2', backlogAgeMs: 1500 }));
  await until(async () => (await server.json("/sites"))[0].backlogAgeMs === 1500);
  await server.json("/overview");
  const text = await server.text("/metrics");
  assertStringIncludes(text, 'skerry_site_backlog_age_seconds{site="shop"} 1.5\n');
  assertStringIncludes(text, String.raw`{site="shop",version="a\"} 1\\nforged 2"} 1`);
  await hub.nc.flush();
  assertEquals(asks.getReceived(), 1);
});

natsTest("It has the monitor's rules of access", async () => {
  await using hub = await startHub();
  const flags = ["--http_token", "s3cret", "--http_name", "fleet.example", "--timeout", "10ms"];
  await using server = await serveFleet(hub.url, ...flags);
  assertMatch(server.url, /^http:\/\/127\.0\.0\.1:/);
  const statusOf = (path, headers = {}, method = "GET") =>
    new Promise((resolve, reject) =>
      httpGet(server.url + path, { headers, method, agent: false }, (response) => {
        const isGuarded = /default-src 'none'/.test(response.headers["content-security-policy"]);
        response.resume().on("end", () => resolve(isGuarded && response.statusCode));
      }).on("error", reject)
    );
  const authorization = "Bearer s3cret";
  for (const path of ["/overview", "/sites", "/metrics"]) {
    assertEquals(
      [
        await statusOf(path),
        await statusOf(path, { authorization: "Bearer wrong" }),
        await statusOf(path, { authorization }),
        await statusOf(path, { authorization, host: "other.example" }),
        await statusOf(path, { authorization, host: "fleet.example" }),
        await statusOf(path, { authorization }, "POST"),
      ],
      [401, 401, 200, 403, 200, 405],
      path,
    );
  }
  assertEquals([await statusOf("/"), await statusOf("/varz")], [200, 404]);
});

(HAS_NATS_SERVER ? chromiumTest : natsTest)(
  "The fleet's page asks for the token, lists the worst first, searches and fits a phone",
  async (browser) => {
    await using hub = await startHub();
    const failing = { health: "error", problems: [{ level: "error", text: MARKUP }] };
    await fakeSite(hub, "oslo-2", statusWith({ ...failing, backlog: 5200, backlogAgeMs: 9e6 }));
    for (let i = 0; i < 260; i++) await fakeSite(hub, `bergen-${i}`, statusWith());
    await using _site = await startSite("oslo-1", hub.leafPort);
    await using server = await serveFleet(hub.url, "--http_token", "s3cret");
    const page = await browser.newPage(), errors = [];
    page.on("pageerror", (error) => errors.push(error.message));
    await page.goto(server.url);
    await page.getByLabel("Token").fill("s3cret");
    await page.getByRole("button", { name: "Open" }).click();
    await page.getByText("262 sites: 1 unhealthy").waitFor();
    await page.getByText("The worst 250 of 262").waitFor();
    const names = () => page.locator("tbody td:first-child").allTextContents();
    assertEquals((await names())[0], "oslo-2");
    assertEquals(await page.locator('td[data-label="Why"]').first().textContent(), MARKUP);
    assertEquals(await page.locator("img").count(), 0);

    await page.getByLabel("Search").fill("OSLO");
    await until(async () => (await names()).join() === "oslo-2,oslo-1");
    await (await startSite("oslo-3", hub.leafPort)).relay.close();
    await page.getByText(/^Stopped \d+s ago/).waitFor();
    assertEquals(await names(), ["oslo-3", "oslo-2", "oslo-1"]);
    const shots = Deno.env.get("SCREENSHOTS");
    if (shots) await page.screenshot({ path: `${shots}/fleet_wide.png` });
    await page.setViewportSize({ width: 360, height: 900 });
    assert(await page.evaluate(() => document.documentElement.scrollWidth <= 360));
    if (shots) await page.screenshot({ path: `${shots}/fleet_phone.png` });

    await server.stop();
    await page.getByText("skerry fleet does not answer").waitFor();
    assertEquals(errors, []);
  },
);
