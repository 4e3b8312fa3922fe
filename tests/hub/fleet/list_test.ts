import { startHub } from "../../services/uplink/forward/hub.ts";
import { assert, assertEquals, assertFalse, assertMatch } from "../../support/assert.ts";
import { FaultProxy } from "../../support/fault_proxy.ts";
import { natsTest, startNatsServer } from "../../support/nats_server.ts";
import { until } from "../../support/wait.ts";
import { fakeSite, fleet, listed, SITE, startSite, statusWith } from "./harness.ts";

const states = (sites) => sites.map(({ name, online, stopped }) => [name, online, stopped]);

natsTest("The list has every site ever seen, worst first, until one is forgotten", async () => {
  await using hub = await startHub();
  await using proxy = new FaultProxy(hub.leafPort);
  await using _early = await startSite("early", hub.leafPort);
  assertEquals(states(await listed(hub.url)), [["early", true, false]]);

  // These come and go while no `skerry fleet` runs.
  const before = Date.now();
  await using lost = await startSite("lost", proxy.port);
  await until(async () => await hub.count("SKERRY_FLEET") === 2);
  proxy.blackHole();
  await (await startSite("closed", hub.leafPort)).relay.close();
  const after = Date.now();
  await fakeSite(hub, "warned", statusWith({ health: "warning" }));
  const problems = [{ level: "error", text: "The disk is full" }];
  await fakeSite(hub, "x-failing", statusWith({ health: "error", problems, backlog: 1200 }));

  const sites = await listed(hub.url);
  assertEquals(states(sites), [
    ["lost", false, false],
    ["closed", false, true],
    ["x-failing", true, false],
    ["warned", true, false],
    ["early", true, false],
  ]);
  const seen = sites.map(({ lastSeen }) => Date.parse(lastSeen));
  assert(
    before <= seen[0] && seen[0] <= seen[1] && seen[1] <= after && after <= seen[4],
    `${seen}`,
  );

  const { stdout } = await fleet(hub.url);
  assertMatch(stdout, /^5 sites: 2 offline, 1 unhealthy, 1 with warnings\n/);
  assertMatch(stdout, /✕ lost +Offline, seen \d+s ago.*\n✕ closed +Stopped \d+s ago/);
  assertMatch(
    stdout,
    /✕ x-failing +Unhealthy +0\.1\.0 +1,200 [^]*\nx-failing: The disk is full\n$/,
  );

  assertEquals((await fleet(hub.url, "--forget", "closed")).code, 0);
  const again = await fleet(hub.url, "--forget", "closed");
  assertEquals([again.code, again.stderr], [1, "error: No site is listed as closed\n"]);
  assertMatch((await fleet(hub.url, "--forget", "*")).stderr, /Give the name of one site/);
  proxy.restore();
  proxy.cut();
  await until(() => lost.stats().uplink.connects === 2);
  const names = (await listed(hub.url)).map(({ name, online }) => online && name);
  assertEquals(names, ["x-failing", "warned", "early", "lost"]);
});

natsTest("It does not wait out its timeout when all the sites have answered", async () => {
  await using hub = await startHub();
  assertEquals(await listed(hub.url, "--timeout", "10ms"), []);
  await using _site = await startSite("shop", hub.leafPort);
  await until(async () => await hub.count("SKERRY_FLEET") === 1);
  const start = performance.now();
  assertEquals(states(await listed(hub.url, "--timeout", "60s")), [["shop", true, false]]);
  assert(performance.now() - start < 30_000);
});

natsTest("What a site sends is checked and cut to size, and its text stays text", async () => {
  await using hub = await startHub();
  const text = "\x1b[2J\u009b\u202e\nforged line", long = { level: "error", text: "y".repeat(500) };
  const payloads = {
    text: statusWith({ name: "other", online: 7, version: text, problems: [{ ...long, text }] }),
    long: statusWith({ version: "9".repeat(99), problems: Array(9).fill(long) }),
    broken: "{",
    nothing: "null",
    negative: statusWith({ backlog: -1 }),
    future: statusWith({ v: 2 }),
    huge: statusWith({ more: "z".repeat(9000) }),
    "not/a/name": statusWith(),
  };
  for (const [name, payload] of Object.entries(payloads)) await fakeSite(hub, name, payload);
  const sites = Object.fromEntries((await listed(hub.url)).map((site) => [site.name, site]));
  assertEquals(Object.keys(sites).sort(), Object.keys(payloads).slice(0, -1).sort());
  assertEquals([sites.text.version, sites.text.online], [text, true]);
  assertEquals(sites.long.version.length, 32);
  assertEquals(sites.long.problems.map(({ text }) => text.length), Array(5).fill(240));
  const reasons = {
    broken: /not JSON/,
    nothing: /format is unknown/,
    negative: /"backlog" is wrong/,
    future: /format is unknown/,
    huge: /over 8192 bytes/,
  };
  for (const [name, reason] of Object.entries(reasons)) {
    assertMatch(sites[name].problems[0].text, reason);
  }
  for (const args of [[], ["--json"]]) {
    const { stdout } = await fleet(hub.url, ...args);
    assertMatch(stdout, /\\u001b\[2J\\u009b\\u202e\\nforged line/);
    assertFalse(["\x1b", "\u009b", "\u202e", "\nforged"].some((each) => stdout.includes(each)));
  }
});

natsTest("A cluster keeps the list in as many replicas as are asked for", async () => {
  await using hub = await startHub({ size: 3 });
  await hub.addStream();
  await listed(hub.url, "--replicas", "3", "--timeout", "10ms");
  assertEquals((await hub.info("SKERRY_FLEET")).config.num_replicas, 3);
  await Promise.all(Array.from({ length: 600 }, (_, i) => hub.js.publish(SITE + i, statusWith())));
  assertEquals((await listed(hub.url)).filter(({ online }) => !online).length, 600);
});

natsTest("It says what is wrong with a hub that has no JetStream, or with its flags", async () => {
  await using server = await startNatsServer();
  const cases = [
    [[], /JetStream does not answer|JetStream not enabled/],
    [["--interval", "1m"], /--interval needs --http_port/],
    [["--json", "--http_port", "0"], /cannot be used with/],
    [["--http_port", "70000"], /Give a port/],
    [["--http_port", "0", "--http_token", ""], /not empty/],
  ];
  for (const [args, complaint] of cases) {
    const { code, stdout, stderr } = await fleet(server.url, ...args);
    assertEquals([code, stdout], [1, ""]);
    assertMatch(stderr, complaint);
  }
});
