import { connect } from "../../../mod.ts";
import { assert, assertEquals } from "../../support/assert.ts";
import { freePort, serve, tempDir } from "../../support/processes.ts";
import { seededRandom } from "../../support/random.ts";
import { times } from "../../support/test_relay.ts";
import { until } from "../../support/wait.ts";
import { Device, kept, mqttRelay } from "./device.ts";
import { Faithful } from "./faithful.ts";

async function subscribe(port, id, filter) {
  const device = await Device.open(port);
  await device.connect(kept(id));
  await device.subscribe(filter, { qos: 2 });
  await device.leave();
}

async function stored(url, subject) {
  await using client = await connect(url);
  const texts = [];
  for await (const message of client.log("tele").replay()) {
    if (message.subject === subject) texts.push(message.text());
  }
  return texts;
}

/** QoS 2 is exactly once. QoS 1 may repeat, but loses nothing, and first copies are in order. */
function assertArrived(texts, count, qos, what) {
  assertEquals(qos === 2 ? texts : [...new Set(texts)], times(count, String), what);
}

for (const qos of [1, 2]) {
  Deno.test(`QoS ${qos} holds across a cut at every packet of either client`, async () => {
    await using dir = await tempDir();
    await using site = await mqttRelay({
      dataDir: dir.path,
      logs: { tele: { subjects: ["tele.>"] } },
    });
    for (let cutAt = 0, hasCut = true; hasCut; cutAt++) {
      const topic = `tele/${cutAt}`, version = 4 + cutAt % 2;
      let packets = 0;
      await subscribe(site.port, `sub${cutAt}`, topic);
      await using sender = new Faithful(`pub${cutAt}`, version, site.port);
      await using listener = new Faithful(`sub${cutAt}`, version, site.port);
      sender.shouldCut = listener.shouldCut = () => packets++ === cutAt;
      for (let i = 0; i < 3; i++) sender.publish(topic, `${i}`, qos);
      await until(() => sender.unfinished + listener.unfinished + site.stats().queued === 0);
      assertArrived(listener.heard, 3, qos, `heard with a cut at ${cutAt}`);
      assertArrived(
        await stored(site.relay.url, `tele.${cutAt}`),
        3,
        qos,
        `stored with a cut at ${cutAt}`,
      );
      hasCut = packets > cutAt;
      assert(hasCut || cutAt >= 12 * qos);
    }
  });
}

Deno.test("QoS 2 is exactly once, and QoS 1 loses nothing, across kills", async () => {
  await using dir = await tempDir();
  await using stack = new AsyncDisposableStack();
  const port = freePort(),
    { below } = seededRandom(17),
    rounds = Number(Deno.env.get("MQTT_KILLS") ?? 8);
  const start = () => serve(["--data", dir.path, "--mqtt_port", `${port}`, "--log", "tele=tele.>"]);
  let relay = await start();
  stack.defer(() => relay.stop("SIGKILL"));
  const pairs = [];
  for (const [qos, version] of [[1, 4], [2, 4], [2, 5]]) {
    const name = `q${qos}v${version}`;
    await subscribe(port, `sub-${name}`, `tele/${name}`);
    const [sender, listener] = ["pub", "sub"].map((role) =>
      stack.use(new Faithful(`${role}-${name}`, version, port))
    );
    pairs.push({ name, qos, sender, listener, sent: 0 });
  }
  for (let round = 0; round < rounds; round++) {
    const goal = pairs[1].listener.heard.length + 20 + below(100);
    await until(() => {
      for (const pair of pairs) {
        while (pair.sender.unfinished < 40) {
          pair.sender.publish(`tele/${pair.name}`, `${pair.sent++}`, pair.qos);
        }
      }
      return pairs[1].listener.heard.length >= goal;
    });
    await new Promise((resolve) => setTimeout(resolve, below(4)));
    await relay.stop("SIGKILL");
    relay = await start();
  }
  for (const { name, qos, sender, listener, sent } of pairs) {
    await until(() =>
      sender.unfinished + listener.unfinished === 0 && listener.heard.includes(`${sent - 1}`)
    );
    assertArrived(listener.heard, sent, qos, `heard by ${name}`);
    assertArrived(await stored(relay.url, `tele.${name}`), sent, qos, `stored of ${name}`);
  }
});
