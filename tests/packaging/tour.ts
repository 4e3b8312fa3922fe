// Uses each part of Skerry that is loaded on demand, in the single file.
import { hashSync } from "bcryptjs";
import mqtt from "mqtt";
import { connect } from "../../mod.ts";
import { stockClient } from "../services/jetstream/harness.ts";
import { startHub } from "../services/uplink/forward/hub.ts";
import { assert, assertEquals, assertMatch, assertRejects } from "../support/assert.ts";
import { makeCertificates } from "../support/certificates.ts";
import { freePort, ROOT } from "../support/processes.ts";
import { until } from "../support/wait.ts";
import { runSingleFile } from "./single_file.ts";

const hostname = "127.0.0.1";
const HEADERS = { authorization: `Basic ${btoa("ann:secret")}` };

function configOf(ports, hub, certificates) {
  return {
    name: "shop",
    hostname,
    port: ports.nats,
    dataDir: "./data",
    auth: { user: "ann", password: hashSync("secret", 4) },
    websocket: { hostname, port: ports.websocket, tls: certificates.server },
    mqtt: { hostname, port: ports.mqtt },
    rest: { hostname, port: ports.rest },
    monitor: { hostname, port: ports.monitor },
    jetstream: true,
    uplink: { urls: [`nats-leaf://${hostname}:${hub.leafPort}`], status: true },
    logs: { readings: { subjects: ["sensor.>"], forward: { keep: true } } },
    mirrors: [{ bucket: "prices" }],
    rollups: [{ subjects: ["meter.>"], windows: ["1s"] }],
  };
}

async function textAt(url, init = {}) {
  const response = await fetch(url, init), text = await response.text();
  assertEquals(response.status, 200, `${url}: ${text}`);
  return text;
}

/** Fetches the page and all that it leads to. A bundler must not have rewritten the scripts. */
async function assertServesPage(origin, script) {
  const paths = new Set(["/"]);
  for (const path of paths) {
    const text = await textAt(origin + path);
    const links = text.matchAll(/(?:src=|href=|from )"(?:\.?\/)?([\w-]+\.(?:js|css))"/g);
    for (const [, name] of links) paths.add(`/${name}`);
  }
  assert(paths.has(`/${script}`) && paths.has("/dashboard.css"), [...paths].join());
  const source = await Deno.readTextFile(`${ROOT}src/services/monitor/page/${script}`);
  assertEquals(await textAt(`${origin}/${script}`), source);
}

/** Each part is a step of the test `t`. `deno` is the program that runs the file. */
export async function tour(t, box, deno?) {
  await using certificates = await makeCertificates();
  await using hub = await startHub();
  await using office = await stockClient(hub.url);
  await hub.addStream();
  await (await office.kvm.create("prices")).put("tea", "3.50");

  const names = ["nats", "websocket", "mqtt", "rest", "monitor", "fleet"];
  const ports = Object.fromEntries(names.map((name) => [name, freePort()]));
  const config = configOf(ports, hub, certificates);
  await Deno.writeTextFile(`${box.path}/relay.jsonc`, JSON.stringify(config));
  const skerry = (...args) =>
    runSingleFile(
      box,
      [
        `--allow-net=${hostname}`,
        `--allow-read=.,${certificates.path}`,
        "--allow-write=.",
        "--allow-env=NATS_URL,WS_NO_BUFFER_UTIL,WS_NO_UTF_8_VALIDATE",
      ],
      args,
      deno,
    );
  async function outputOf(...args) {
    await using run = skerry(...args);
    assertEquals((await run.status).code, 0, run.stderr);
    return run.stdout;
  }
  await using relay = skerry("serve", "--config", "relay.jsonc");
  await relay.logged(/Monitoring/);
  const url = `nats://ann:secret@${hostname}:${ports.nats}`;
  await using client = await connect(url);
  await using stock = await stockClient(`${hostname}:${ports.nats}`, {
    user: "ann",
    pass: "secret",
  });

  await t.step("bcrypt", async () => {
    await assertRejects(() => connect(url.replace("secret", "wrong")), Error, "Authorization");
  });
  await t.step("TLS and WebSocket", async () => {
    const address = `wss://ann:secret@${hostname}:${ports.websocket}`;
    await using browser = await connect(address, { tls: { caFile: certificates.caFile } });
    assertEquals((await browser.append("sensor.wss", "1")).offset, 1);
  });
  await t.step("TLS on the NATS port, and the command as its client", async () => {
    const options = { hostname, port: 0, tls: certificates.server };
    await Deno.writeTextFile(`${box.path}/tls.jsonc`, JSON.stringify(options));
    await using secure = skerry("serve", "--config", "tls.jsonc");
    const [, server] = await secure.logged(/Listening url="(tls:[^"]+)"/);
    await using pump = await connect(server, { tls: { caFile: certificates.caFile } });
    pump.subscribe("pump", (message) => message.respond("1450"));
    await pump.flush();
    const flags = ["--server", server, "--tlsca", certificates.caFile];
    assertEquals(await outputOf("request", ...flags, "pump"), "1450");
  });
  await t.step("MQTT", async () => {
    const device = await mqtt.connectAsync(`mqtt://ann:secret@${hostname}:${ports.mqtt}`, {
      reconnectPeriod: 0,
    });
    try {
      await device.publishAsync("sensor/mqtt", "2", { qos: 1, retain: true });
      const heard = [];
      device.on("message", (topic, payload) => heard.push(`${topic} ${payload}`));
      await device.subscribeAsync("sensor/mqtt");
      assertEquals(await until(() => heard[0]), "sensor/mqtt 2");
    } finally {
      await device.endAsync();
    }
  });
  await t.step("HTTP", async () => {
    const init = { method: "POST", body: "3", headers: HEADERS };
    const answer = await textAt(`http://${hostname}:${ports.rest}/v1/pub/sensor.http`, init);
    assertEquals(JSON.parse(answer), { log: "readings", offset: 3, duplicate: false });
  });
  await t.step("Logs", async () => {
    assertMatch(await outputOf("last", "--server", url, "sensor.>"), /http 3\n.*mqtt 2\n.*wss 1/);
  });
  await t.step("JetStream", async () => {
    const bucket = await stock.kvm.create("local");
    await bucket.put("door", "open");
    assertEquals((await bucket.get("door")).string(), "open");
  });
  await t.step("The uplink", async () => {
    client.subscribe("till", (message) => message.respond("here"));
    const answer = await until(() => office.nc.request("till").catch(() => false));
    assertEquals(answer.string(), "here");
  });
  await t.step("Forwarding", async () => {
    await until(async () => await hub.count() >= 3);
    assertEquals(await hub.texts(), ["1", "2", "3"]);
  });
  await t.step("Mirrors", async () => {
    const prices = await stock.kvm.open("prices");
    assertEquals((await until(() => prices.get("tea"))).string(), "3.50");
  });
  await t.step("Rollups", async () => {
    const summaries = [];
    client.subscribe("rollup.1s.meter.a", (message) => summaries.push(message.json()));
    client.publish("meter.a", "7");
    assertEquals((await until(() => summaries[0])).sum, 7);
  });
  await t.step("The monitor", async () => {
    const origin = `http://${hostname}:${ports.monitor}`;
    await assertServesPage(origin, "dashboard.js");
    assertMatch(await textAt(`${origin}/uplot.js`), /uPlot/);
    assertMatch(await textAt(`${origin}/metrics`), /^skerry_\w+.* \d+$/m);
  });
  await t.step("The fleet", async () => {
    const flags = ["--server", hub.url, "--timeout", "5s", "--http_port", `${ports.fleet}`];
    await using fleet = skerry("fleet", ...flags);
    const [, origin] = await fleet.logged(/Serving the fleet url="([^"]+)"/);
    await assertServesPage(origin, "fleet.js");
    await until(async () => /"name":"shop"/.test(await textAt(`${origin}/sites`)));
  });
  await t.step("Backup and restore", async () => {
    await outputOf("backup", "--data", "data", "backup");
    await outputOf("restore", "--data", "restored", "backup");
    const flags = ["--port", "0", "--data", "restored", "--log", "readings=sensor.>"];
    await using restored = skerry("serve", "--addr", hostname, ...flags);
    const [, server] = await restored.logged(/Listening url="([^"]+)"/);
    await using reader = await connect(server);
    assertEquals((await reader.append("sensor.more", "4")).offset, 4);
  });
  await client.close();
  assertEquals((await relay.stop()).code, 0, relay.stderr);
}
