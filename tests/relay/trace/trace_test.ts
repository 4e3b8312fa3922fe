import { connect } from "../../../mod.ts";
import { checkOptions } from "../../../src/relay/options/options.ts";
import { tracePage } from "../../../src/relay/trace/page.ts";
import { Connections } from "../../../src/core/broker/connections.ts";
import { Broker } from "../../../src/core/broker/broker.ts";
import { newPassName } from "../../../src/protocols/nats/wire/admin.ts";
import { createLogger } from "../../../src/relay/logger.ts";
import { toLimits } from "../../../src/relay/options/limits.ts";
import { Query } from "../../../src/services/monitor/query.ts";
import { kept, mqttRelay } from "../../protocols/mqtt/device.ts";
import { fitsWidth, open, sees } from "../../services/monitor/browser.ts";
import { HTML_NAME, monitored } from "../../services/monitor/harness.ts";
import { startHub } from "../../services/uplink/forward/hub.ts";
import { leafUrl } from "../../services/uplink/link/hub.ts";
import {
  assert,
  assertEquals,
  assertMatch,
  assertNotMatch,
  assertRejects,
} from "../../support/assert.ts";
import { chromiumTest } from "../../support/chromium.ts";
import { natsTest } from "../../support/nats_server.ts";
import { skerry, tempDir } from "../../support/processes.ts";
import { RawClient } from "../../support/raw_client.ts";
import { testRelay, times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import { login, steps, trace, user } from "./harness.ts";

const AUTH = {
  users: [
    user("admin", { publish: { allow: ["$SKERRY.ADMIN.TRACE"] } }),
    user("wide", { publish: { allow: [">"] } }),
    user("till", { publish: { deny: ["price.*"] }, subscribe: { deny: ["staff.>"] } }),
  ],
  anonymous: { permissions: { publish: { allow: ["tele.>"] } } },
};

async function run(...args) {
  await using command = skerry(["trace", ...args]);
  return { code: (await command.status).code, out: command.stdout + command.stderr };
}

Deno.test("A trace names the rule that stops a publisher, or keeps it from a subscriber", async () => {
  await using site = await testRelay({ auth: AUTH });
  await site.client("SUB > 1\r\n", login("till"));
  const admin = await site.relay.connect();
  assertEquals(
    await steps(admin, "price.tea", { user: "till" }),
    'User till: no. permissions.publish.deny has "price.*"',
  );
  assertMatch(await steps(admin, "a", { user: "anonymous" }), /publish.allow has no filter for it/);
  assertMatch(
    await steps(admin, "staff.pay"),
    /#1 till \(NATS, till\): no.*subscribe.deny has "staff.>"/,
  );
  assertEquals((await trace(admin, "staff.pay")).verdict, "It reaches nobody");
  const mistakes = [
    ["a.*"],
    [""],
    ["a".repeat(4097)],
    ["a", { user: "x" }],
    ["a", { as: "topic" }],
    [1],
  ];
  for (const [subject, more] of mistakes) {
    const { code } = await assertRejects(() => trace(admin, subject, more));
    assertEquals(code, "invalid_options");
  }
});

Deno.test("Only an administrator is shown clients and rules, and nobody overhears it", async () => {
  await using dir = await tempDir();
  await using site = await testRelay({
    auth: AUTH,
    dataDir: dir.path,
    logs: { a: { subjects: ["a"] } },
  });
  const listener = await site.client("SUB > 1\r\n", login("wide"));
  const as = (name) => site.url.replace("//", `//${name}:p@`);
  await using wide = await connect(as("wide")), admin = await connect(as("admin"));
  assertEquals((await assertRejects(() => trace(wide, "a"))).code, "permission_denied");
  assertMatch(await steps(admin, "a"), /Log a: yes[^]*#1 wide/);
  assertNotMatch((await listener.exchange()).join(), /verdict|error/);

  const pass = newPassName();
  await Deno.writeTextFile(`${dir.path}/${pass}`, "");
  const uses = await Promise.allSettled(times(2, () => trace(wide, "a", { pass })));
  assertEquals(uses.map(({ status }) => status), ["fulfilled", "rejected"]);
  await assertRejects(() => trace(wide, "a", { pass }));

  const [refused, shown] = await Promise.all([
    run("a", "-s", as("wide")),
    run("price.tea", "--user", "till", "-s", as("wide"), "--data", dir.path),
  ]);
  assertEquals([refused.code, shown.code], [1, 0]);
  assertMatch(shown.out, /^The relay refuses it \(subject price.tea\)\n.*\n! User +till +no +perm/);
});

Deno.test("With no users, a client on the same machine gets a trace that names no client", async () => {
  await using site = await testRelay({ websocket: { port: 0 } });
  await site.client(times(150, (i) => `SUB secret.* ${i}\r\n`).join(""), { name: "till" });
  const { out } = await run("secret.a", "-s", site.url, "--json"), answer = JSON.parse(out);
  assertEquals([answer.arrives, answer.steps.length, answer.steps[100].name], [
    true,
    101,
    "50 more",
  ]);
  assertNotMatch(out, /till|secret\.\*/);
  await using page = await connect(site.relay.websocketUrl);
  assertEquals((await assertRejects(() => trace(page, "a"))).code, "permission_denied");
  const request = new Request("http://127.0.0.1/v1/request/$SKERRY.ADMIN.TRACE", {
    method: "POST",
    body: '{"subject":"a"}',
  });
  const remoteAddr = { transport: "tcp", hostname: "127.0.0.1", port: 1 };
  assertMatch(await (await site.relay.fetch(request, { remoteAddr })).text(), /permission_denied/);
});

Deno.test("The monitor's trace needs its token, and one that is open to a network shows no rule", async () => {
  await using relay = await monitored({ auth: AUTH, monitor: { token: "t" } });
  assertEquals((await relay.get("/trace?subject=a")).status, 401);

  const settings = checkOptions({ auth: AUTH, logging: { level: "off" } });
  const broker = new Broker(toLimits(settings.limits, true), createLogger(settings.logging));
  const connections = new Connections(broker, settings.auth);
  const traced = { context: { settings, broker }, connections, parts: {} };
  const ask = (name, isOpenToNetwork) =>
    tracePage(traced, new Query(new URLSearchParams({ subject: "price.a", user: name })), {
      isOpenToNetwork,
    });
  assertMatch(JSON.stringify(await ask("till", false)), /price\.\*/);
  assertMatch((await ask("till", true)).mistake, /needs monitor.token/);
  assertEquals(await ask("till", true), await ask("nobody", true));
  await connections.close();
});

Deno.test("A trace takes an MQTT topic, and counts as no message on it", async () => {
  await using site = await mqttRelay({ monitor: { port: 0 }, jetstream: { inMemory: true } });
  const admin = await site.relay.connect(), away = await site.device(5, kept("pump"));
  await away.subscribe("tele/#", { qos: 0 });
  await away.leave();
  await (await site.device(4, { clientId: "screen" })).subscribe("tele/+/v1.2");
  await admin.request("$JS.API.STREAM.CREATE.T", '{"name":"T","subjects":["tele.>"]}');
  assertEquals((await trace(admin, "tele/Living Room/v1.2")).subject, "tele.Living/20Room.v1//2");
  const text = await steps(admin, "tele.Living/20Room.v1//2", { as: "subject" });
  for (const step of [/Stream T: yes/, /screen \(MQTT\): yes/, /pump \(MQTT, away\): no.*QoS 0/]) {
    assertMatch(text, step);
  }
  await assertRejects(() => trace(admin, "tele/+"), Error, "Invalid MQTT topic");
  assertEquals((await (await fetch(`${site.relay.monitorUrl}/subjects`)).json()).rows, []);
});

natsTest(
  "A trace follows a forwarded log to the hub, and says why it would not get there",
  async () => {
    await using hub = await startHub(), dir = await tempDir();
    await hub.addStream({ subjects: ["shop.sensor.a"] });
    await using site = await testRelay({
      name: "shop",
      dataDir: dir.path,
      logs: { up: { subjects: ["sensor.>"], forward: true, maxBytes: 4096 } },
      uplink: { urls: [leafUrl(hub.leafPort)], prefix: "shop", deny: { out: ["*.secret"] } },
    });
    const admin = await site.relay.connect();
    await until(async () => /Forwarding shop.sensor.a: yes/.test(await steps(admin, "sensor.a")));
    await admin.append("sensor.a", "1");
    await until(async () => await hub.count() === 1);
    assertMatch(await steps(admin, "sensor.b"), /sensor.b: later.*no stream at the hub takes it/);
    assertMatch(await steps(admin, "sensor.secret"), /no. uplink.deny.out has "\*.secret"/);

    await hub.nodes[0].kill();
    await until(async () =>
      /Uplink shop.live: no. The link is down/.test(await steps(admin, "live"))
    );
    await admin.append("sensor.a", "x".repeat(3000));
    await assertRejects(() => admin.append("sensor.a", "x".repeat(3000)));
    assertMatch(
      await steps(admin, "sensor.a"),
      /Log up: no.*is full[^]*Forwarding shop.sensor.a: no/,
    );
  },
);

chromiumTest("The dashboard traces by keyboard on a phone, in Chromium", async (browser) => {
  await using relay = await monitored({ auth: AUTH, mqtt: { port: 0 } });
  using _till = await RawClient.connect(relay.port, "SUB > 1\r\n", {
    ...login("till"),
    name: HTML_NAME,
  });
  await using page = await open(browser, relay, "#trace", {
    viewport: { width: 340, height: 700 },
  });
  const ask = async (subject, name = "") => {
    await page.getByLabel("Subject or topic").fill(subject);
    await page.keyboard.press("Tab");
    await page.keyboard.type(name);
    await page.keyboard.press("Enter");
  };
  await ask(`tele/${"long".repeat(30)} room`);
  await sees(page, "#trace-view .title", /It reaches a subscriber.*subject tele.long.*\/20room/);
  await sees(page, "#trace-view td", HTML_NAME);
  assert(await fitsWidth(page));
  await ask("a.*");
  await sees(page, "#trace-view p", "no wildcard");
  await sees(page, "#health.ok");
  await ask("price.tea", "till");
  await sees(page, "#trace-view tr.warning", 'permissions.publish.deny has "price.*"');
  await relay.reload({ port: 0, mqtt: { port: 0 }, auth: { users: [user("till")] } });
  await sees(page, "#trace-view td", "It may publish there");
});
