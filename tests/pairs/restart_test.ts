// A stored session asks the hub for its subjects from the relay's first moment to its last.
import { Faithful } from "../protocols/mqtt/faithful.ts";
import { kept, mqttRelay } from "../protocols/mqtt/device.ts";
import { startHub } from "../services/uplink/forward/hub.ts";
import { assertEquals } from "../support/assert.ts";
import { natsTest } from "../support/nats_server.ts";
import { tempDir } from "../support/processes.ts";
import { times } from "../support/test_relay.ts";
import { until } from "../support/wait.ts";

const RESTARTS = 10, MAX_COMMANDS = 20_000;

for (const subjects of [undefined, ["cmd.>"]]) {
  const which = subjects ? "some subjects" : "a whole stream";
  natsTest(`A mirror of ${which} gives a session each command once across restarts`, async () => {
    await using dir = await tempDir();
    await using hub = await startHub();
    await hub.addStream({ name: "CMD", subjects: ["cmd.>"] });
    const options = {
      name: "shop",
      dataDir: dir.path,
      uplink: { urls: [`nats-leaf://127.0.0.1:${hub.leafPort}`] },
      // It starts between the link and the mirrors.
      logs: { tele: { subjects: ["tele.>"], forward: true } },
      mirrors: [{ stream: "CMD", subjects, publish: true }],
    };
    {
      await using site = await mqttRelay(options);
      await until(() => site.relay.stats().mirrors.CMD.state === "current");
      const valve = await site.device(4, kept("valve"));
      await valve.subscribe("cmd/#", { qos: 1 });
      await valve.leave();
    }
    let sent = 0, isSending = true;
    const sending = (async () => {
      for (; isSending && sent < MAX_COMMANDS; sent++) await hub.js.publish("cmd.a", `${sent}`);
    })();
    for (let i = 0; i < RESTARTS; i++) {
      await using site = await mqttRelay(options);
      await until(() => site.relay.stats().mirrors.CMD.published > 0 || sent === MAX_COMMANDS);
    }
    isSending = false;
    await sending;
    await hub.js.publish("cmd.a", "end");

    await using site = await mqttRelay(options);
    await using valve = new Faithful("valve", 4, site.port);
    await until(() => valve.heard.includes("end"));
    assertEquals(valve.heard, [...times(sent, String), "end"]);
  });
}
