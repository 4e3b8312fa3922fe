import { fileURLToPath } from "node:url";
import mqtt from "mqtt";
import { connect } from "../../../mod.ts";
import { assert, assertEquals } from "../../support/assert.ts";
import { chromiumTest } from "../../support/chromium.ts";
import { spawn, tempDir } from "../../support/processes.ts";
import { times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import { Device, mqttRelay } from "./device.ts";
import { mosquittoTest, startMosquitto } from "./mosquitto.ts";

mosquittoTest("mosquitto_pub reaches mosquitto_sub in each version and QoS", async () => {
  await using dir = await tempDir();
  await using site = await mqttRelay({ dataDir: dir.path });
  for (const version of ["31", "311", "5"]) {
    for (const qos of [0, 1, 2]) {
      const args = (more) =>
        `-h 127.0.0.1 -p ${site.port} -V ${version} -q ${qos} ${more}`.split(" ");
      const before = site.relay.stats().subscriptions;
      await using sub = spawn(
        "mosquitto_sub",
        args(`-c -i s${version}${qos} -v -C 50 -W 20 -t ${version}${qos}/+`),
      );
      await until(() => site.relay.stats().subscriptions > before);
      const topic = `${version}${qos}/Küche Licht`;
      await using pub = spawn("mosquitto_pub", [...args("-m on --repeat 50 -t"), topic]);
      assertEquals(
        [(await pub.status).code, (await sub.status).code],
        [0, 0],
        pub.stderr + sub.stderr,
      );
      assertEquals(sub.stdout, `${topic} on\n`.repeat(50));
    }
  }
});

for (const version of ["mqttv311", "mqttv50"]) {
  mosquittoTest(`Mosquitto bridges to the relay both ways, with no echo (${version})`, async () => {
    await using dir = await tempDir();
    await using site = await mqttRelay();
    const here = await site.device();
    await here.publish("site/setting", "kept", { qos: 1, retain: true });
    await using bridge = await startMosquitto(dir.path, [
      "connection relay",
      `address 127.0.0.1:${site.port}`,
      `bridge_protocol_version ${version}`,
      "topic site/# both 2",
    ]);
    await until(() => site.relay.stats().subscriptions > 0 && site.relay.stats().outMsgs > 0);
    await until(() => site.stats().queued === 0);
    const there = await Device.open(bridge.port);
    await using _ = { [Symbol.asyncDispose]: () => there.close() };
    await there.connect();
    for (const each of [here, there]) {
      await each.subscribe("site/#", { nl: true });
      assertEquals(`${(await each.expect("publish")).payload}`, "kept");
    }
    for (const [from, to] of [[here, there], [there, here], [here, there]]) {
      for (let i = 0; i < 30; i++) await from.publish("site/a", `${i}`, { qos: 2 });
      assertEquals((await to.take(30)).map(({ payload }) => `${payload}`), times(30, String));
    }
    assertEquals([await here.heard(), await there.heard()], [[], []]);
  });
}

// MQTT.js keeps timers of its own past `end`.
const LEAKY = { sanitizeOps: false, sanitizeResources: false };

Deno.test(
  "MQTT.js publishes, subscribes and resumes its session in each version",
  LEAKY,
  async () => {
    await using site = await mqttRelay();
    for (const protocolVersion of [3, 4, 5]) {
      const protocolId = protocolVersion === 3 ? "MQIsdp" : "MQTT", heard = [];
      const options = { protocolVersion, protocolId, reconnectPeriod: 0 },
        topic = `v${protocolVersion}`;
      const session = { clientId: topic, clean: false, properties: { sessionExpiryInterval: 60 } };
      const listener = await mqtt.connectAsync(site.relay.mqttUrl, { ...options, ...session });
      await listener.subscribeAsync(topic, { qos: 2 });
      await listener.endAsync();
      const sender = await mqtt.connectAsync(site.relay.mqttUrl, options);
      await Promise.all(times(100, (i) => sender.publishAsync(topic, `${i}`, { qos: 2 })));
      const again = mqtt.connect(site.relay.mqttUrl, { ...options, ...session });
      again.on("message", (_, payload) => heard.push(`${payload}`));
      await until(() => heard.length >= 100 && site.stats().queued === 0);
      assertEquals(heard, times(100, String));
      await Promise.all([sender.endAsync(), again.endAsync()]);
    }
  },
);

chromiumTest("A page speaks MQTT over the WebSocket listener, beside NATS", async (browser) => {
  const script = await Deno.readTextFile(fileURLToPath(import.meta.resolve("mqtt/dist/mqtt.min")));
  await using pages = Deno.serve(
    { hostname: "127.0.0.1", port: 0, onListen() {} },
    () => new Response("<title>Lamp</title>", { headers: { "content-type": "text/html" } }),
  );
  const origin = `http://127.0.0.1:${pages.addr.port}`;
  await using site = await mqttRelay({ websocket: { port: 0, origins: [origin] } });
  await using client = await connect(site.relay.websocketUrl);
  client.subscribe("lamp.set", (message) => client.publish("lamp.state", `is ${message.text()}`));
  await client.flush();
  const page = await browser.newPage();
  await page.goto(origin);
  await page.addScriptTag({ content: script });
  const heard = await page.evaluate(async (url) => {
    const client = await globalThis.mqtt.connectAsync(`${url}/mqtt`, { protocolVersion: 5 });
    await client.subscribeAsync("lamp/state", { qos: 1 });
    client.publish("lamp/set", "on", { qos: 2 });
    return await new Promise((resolve) => client.on("message", (_, body) => resolve(`${body}`)));
  }, site.relay.websocketUrl);
  assertEquals(heard, "is on");
  assert(site.stats().connections === 1);
  await page.close();
});
