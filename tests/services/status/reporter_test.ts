import { ASK, overhear, SITE, startSite } from "../../hub/fleet/harness.ts";
import { assert, assertEquals, assertFalse, assertMatch } from "../../support/assert.ts";
import { FaultProxy } from "../../support/fault_proxy.ts";
import { natsTest } from "../../support/nats_server.ts";
import { tempDir } from "../../support/processes.ts";
import { until } from "../../support/wait.ts";
import { startHub } from "../uplink/forward/hub.ts";

const FORWARDED = { data: { subjects: ["sensor.>"], forward: true } };
const ask = (hub) => until(() => hub.nc.request(ASK).then((m) => m.json(), () => false));

natsTest("A relay tells of link-up, each change of health and its stop, and no more", async () => {
  await using hub = await startHub();
  await using dir = await tempDir();
  await using proxy = new FaultProxy(hub.leafPort);
  const heard = await overhear(hub);
  await using site = await startSite("shop", proxy.port, { dataDir: dir.path, logs: FORWARDED });
  await until(() => heard.length === 1);
  proxy.cut();
  await until(() => heard.length === 2);

  await using client = await site.relay.connect();
  await client.append("sensor.a", "21.5");
  await until(() => heard.length === 3);
  assertEquals(heard[2].backlog, 1);
  assert(heard[2].diskBytes > 0 && heard[2].backlogAgeMs > 0);
  assertMatch(heard[2].problems[0].text, /No stream at the hub takes sensor\.a/);

  // A backlog that grows and ages is no change of health.
  await client.append("sensor.a", "21.6");
  await until(() => site.stats().forward.data.oldestAgeMs > heard[2].backlogAgeMs + 2500);
  await hub.addStream();
  await until(() => heard.at(-1).health === "ok");
  await site.relay.close();
  await until(() => heard.at(-1).stopped);
  assertEquals(heard.map(({ health }) => health), ["ok", "ok", "error", "ok", "ok"]);
});

natsTest("A status is short, goes to the asker, and holds no secret or payload", async () => {
  const login = { user: "hub-user", pass: "hub-s3cret" };
  await using hub = await startHub({
    config: 'authorization { user: "hub-user", password: "hub-s3cret" }',
    login,
  });
  await using dir = await tempDir();
  const heard = await overhear(hub);
  await using site = await startSite("shop", hub.leafPort, {
    dataDir: dir.path,
    logs: FORWARDED,
    auth: { token: "site-s3cret" },
    monitor: { port: 0, token: "monitor-s3cret" },
    uplink: { user: login.user, password: login.pass, prefix: "site.shop" },
  });
  const healthy = await ask(hub);
  assert(JSON.stringify(healthy).length < 220);
  assertEquals(
    Object.keys(healthy).join(" "),
    "v name version health problems uptimeMs backlog backlogAgeMs mirrorLag diskBytes " +
      "sentBytes receivedBytes",
  );
  await hub.nc.flush();
  assertEquals(heard.length, 1);

  await using client = await site.relay.connect();
  await client.append("sensor.a", "payload-s3cret");
  await until(() => site.stats().forward.data.state === "waiting");
  const unhealthy = await ask(hub);
  assertEquals(unhealthy.health, "error");
  assertFalse(/s3cret|hub-user/.test(JSON.stringify([unhealthy, heard])));
});

natsTest("A relay without the option says nothing, and a site's client cannot speak", async () => {
  await using hub = await startHub();
  const heard = await overhear(hub);
  const marker = hub.nc.subscribe("marker", { max: 1 });
  await hub.nc.flush();
  await using site = await startSite("quiet", hub.leafPort, { uplink: { status: false } });
  await using client = await site.relay.connect();
  client.publish(`${SITE}quiet`, "{}");
  client.publish("marker");
  await Array.fromAsync(marker);
  assertEquals(heard, []);
  assertMatch(await hub.nc.request(ASK).catch(String), /no responders/i);
});

natsTest("A relay answers while a backlog fills its slow link", async () => {
  await using hub = await startHub();
  await hub.addStream();
  await using dir = await tempDir();
  await using proxy = new FaultProxy(hub.leafPort);
  await using site = await startSite("shop", proxy.port, { dataDir: dir.path, logs: FORWARDED });
  proxy.limitRate(256_000);
  await using client = await site.relay.connect();
  await Promise.all(Array.from({ length: 2000 }, () => client.append("sensor.a", "x".repeat(500))));
  await until(() => site.stats().forward.data.forwarded > 20);
  const { backlog } = (await hub.nc.request(ASK, "", { timeout: 10_000 })).json();
  assert(backlog > 1000, `It answered only at a backlog of ${backlog}`);
  proxy.restore();
});

natsTest("The hub's permissions bind a site to its name", async () => {
  const user = (name, subscribe) =>
    `{ user: "${name}", password: "p", permissions: {
      publish: { allow: ["site.${name}.>", "_INBOX.>", "${SITE}${name}"] }
      subscribe: { allow: ["site.${name}.>", "_INBOX.>"${subscribe}] } } }`;
  await using hub = await startHub({
    config: `authorization { users: [{ user: "admin", password: "p" }
      ${user("shop-1", `, "${ASK}"`)}
      ${user("deaf", "")}] }`,
    login: { user: "admin", pass: "p" },
  });
  const heard = await overhear(hub), as = (user) => ({ uplink: { user, password: "p" } });
  await using _honest = await startSite("shop-1", hub.leafPort, as("shop-1"));
  await using misnamed = await startSite("shop-2", hub.leafPort, as("shop-1"));
  await using deaf = await startSite("deaf", hub.leafPort, as("deaf"));
  await until(() => misnamed.log.some((line) => /Let its user publish.*SITE\.shop-2/.test(line)));
  await until(() => deaf.log.some((line) => /Let its user subscribe.*STATUS\.ASK/.test(line)));
  await until(() => heard.length === 2);
  hub.nc.publish(ASK);
  await until(() => heard.length === 3);
  assertEquals(heard.map(({ name }) => name).sort(), ["deaf", "shop-1", "shop-1"]);
  for (const site of [misnamed, deaf]) assertEquals(site.stats().uplink.connects, 1);
});

natsTest("A status has the mirrors' lag, and counts each log and stream on disk once", async () => {
  await using hub = await startHub();
  await hub.addStream({ name: "CMD", subjects: ["cmd"] });
  await Promise.all(Array.from({ length: 2000 }, () => hub.js.publish("cmd", "x".repeat(500))));
  await using dir = await tempDir();
  await using proxy = new FaultProxy(hub.leafPort);
  proxy.limitRate(256_000);
  await using site = await startSite("shop", proxy.port, {
    dataDir: dir.path,
    logs: { data: { subjects: ["sensor.>"] } },
    mirrors: [{ stream: "CMD" }],
  });
  await until(async () => (await ask(hub)).mirrorLag > 1000);
  proxy.restore();
  await until(() => site.stats().mirrors.CMD.lastSequence === 2000);
  const before = await until(async () => {
    const status = await ask(hub);
    return status.mirrorLag === 0 && status.diskBytes > 1e6 && status.diskBytes;
  });
  await using client = await site.relay.connect();
  await client.append("sensor.a", "x".repeat(500_000));
  assertEquals(Math.round(((await ask(hub)).diskBytes - before) / 1e5), 5);
});
