import { assert, assertEquals, assertMatch, assertNotMatch } from "../../support/assert.ts";
import { FaultProxy } from "../../support/fault_proxy.ts";
import { natsTest } from "../../support/nats_server.ts";
import { freePort, ROOT, tempDir } from "../../support/processes.ts";
import { until } from "../../support/wait.ts";
import { startHub } from "../uplink/forward/hub.ts";
import { leafUrl, World } from "../uplink/link/hub.ts";
import { monitored } from "./harness.ts";

const REFUSED = "Connection refused. Check that the hub runs, and that this is its leafnodes port";
const exists = (path) => Deno.stat(path).then(() => true, () => false);

natsTest(
  "A black-holed hub is a warning while the link seems up, unless data only lingers",
  async () => {
    await using hub = await startHub();
    await hub.addStream();
    await using dir = await tempDir();
    await using proxy = new FaultProxy(hub.leafPort);
    await using relay = await monitored({
      name: "shop",
      dataDir: dir.path,
      logs: {
        data: { subjects: ["sensor.a"], forward: true },
        lazy: { subjects: ["sensor.b"], forward: { packed: true, linger: "1m" } },
      },
      uplink: { urls: [leafUrl(proxy.port)], discover: false },
    });
    await using client = await relay.connect();
    await client.append("sensor.a", "1");
    await until(() => relay.stats().forward.data.forwarded === 1);
    assertEquals((await relay.get("/healthz")).text, '{"status":"ok"}');

    proxy.blackHole();
    for (const subject of ["sensor.b", "sensor.a"]) await client.append(subject, "2");
    await until(async () => (await relay.json("/healthz")).warnings, "a warning", 15_000);
    const { status, text } = await relay.get("/healthz");
    assertEquals([status, relay.stats().uplink.state], [200, "up"]);
    assertEquals(
      text.replace(/for \d+s/, "for 5s"),
      `{"status":"ok","warnings":["The hub at 127.0.0.1:${proxy.port} has confirmed nothing of ` +
        `log \\"data\\" for 5s. It or the link may be stuck"]}`,
    );
    assertEquals((await relay.get("/healthz?local=true")).text, '{"status":"ok"}');

    proxy.restore();
    proxy.cut();
    await until(() => relay.stats().forward.data.backlogMessages === 0);
    assertNotMatch((await relay.get("/healthz")).text, /confirmed nothing/);
  },
);

natsTest("Each address of the hub is named, with what it said", async () => {
  await using world = new World();
  const hub = await world.hub({ leaf: "authorization { user: site, password: right }" });
  const mute = world.proxy(hub), closed = freePort();
  mute.blackHole();
  const ports = [closed, hub.port, hub.leafPort, mute.port];
  await using relay = await monitored({
    uplink: { urls: ports.map((port) => leafUrl(port, "site:wrong@")), discover: false },
  });
  const errors = () => ports.map((port) => relay.stats().uplink.addressErrors[`127.0.0.1:${port}`]);
  await until(() => errors().filter((error) => error !== "No answer yet").length === 3);
  const said = [
    /^Connection refused/,
    /^Wrong port/,
    /^The hub refused the cred/,
    /^No answer yet/,
  ];
  const { error } = await relay.json("/healthz");
  const [{ rows }] = (await relay.json("/overview?view=overview")).tables;
  for (const [i, text] of errors().entries()) {
    assertMatch(text, said[i]);
    assert(error.includes(`${text} (127.0.0.1:${ports[i]})`), error);
    assertEquals(rows[i].cells, [`127.0.0.1:${ports[i]}`, "down", text]);
  }
});

Deno.test("/healthz has the same body for an unhealthy relay", async () => {
  const port = freePort();
  await using relay = await monitored({ uplink: { urls: [leafUrl(port)] } });
  await until(() => relay.stats().uplink.lastError);
  const { status, headers, text } = await relay.get("/healthz");
  assertEquals([status, headers.get("content-type")], [503, "application/json"]);
  assertEquals(
    text.replace(/for \d+s/, "for 0s"),
    `{"status":"unavailable","error":"The uplink has been down for 0s: ${REFUSED} (127.0.0.1:${port})"}`,
  );
});

natsTest("An outage keeps its start across restarts, until the link is up again", async () => {
  await using world = new World();
  const proxy = world.proxy(await world.hub()), dataDir = await world.dir();
  const start = () => monitored({ dataDir, uplink: { urls: [proxy.leafUrl], discover: false } });
  const file = `${dataDir}/outage.json`;
  let since;
  {
    await using relay = await start();
    await until(() => relay.stats().uplink.state === "up");
    assertEquals(await exists(file), false);
    proxy.outage();
    // It is saved at once, since a power cut allows no farewell.
    await until(() => exists(file));
    since = relay.stats().uplink.since;
    const golden = await Deno.readTextFile(`${ROOT}tests/golden/outage_v1.json`);
    assertEquals(await Deno.readTextFile(file), golden.replace(/\d{13}/, since));
  }
  for (const isLast of [false, true]) {
    await using relay = await start();
    await until(() => relay.stats().uplink.failedAttempts > 0);
    assertEquals(relay.stats().uplink.since, since);
    if (!isLast) continue;
    proxy.restore();
    await until(async () => !await exists(file));
    assert(relay.stats().uplink.since > since);
    assertEquals(relay.stats().uplink.addressErrors, {});
  }
});

Deno.test("The outage's file is read in version 1, replaced if damaged, and left alone if newer", async () => {
  await using dir = await tempDir();
  const file = `${dir.path}/outage.json`, startedAt = Date.now();
  async function after(text) {
    await Deno.writeTextFile(file, text);
    await using relay = await monitored({
      dataDir: dir.path,
      uplink: { urls: [leafUrl(freePort())] },
    });
    await until(() => relay.stats().uplink.failedAttempts > 0);
    const { since } = relay.stats().uplink;
    await relay.close();
    return { since, saved: await Deno.readTextFile(file) };
  }
  const golden = await Deno.readTextFile(`${ROOT}tests/golden/outage_v1.json`);
  assertEquals(await after(golden), { since: Date.UTC(2026, 0), saved: golden });
  for (const text of ["{", "null", `{"version":1,"since":${2 * startedAt}}`]) {
    const { since, saved } = await after(text);
    assert(since >= startedAt && since <= Date.now(), text);
    assertEquals(JSON.parse(saved), { version: 1, since });
  }
  const newer = golden.replace('"version":1', '"version":2'), { since, saved } = await after(newer);
  assertEquals([since >= startedAt, saved], [true, newer]);
});
