// A restore takes the relay back in time, and leaves its devices where they are.
import { connect } from "../../mod.ts";
import { Device, kept } from "../protocols/mqtt/device.ts";
import { assertEquals } from "../support/assert.ts";
import { freePort, serve, skerry, tempDir } from "../support/processes.ts";

Deno.test("After a restore, a QoS 2 message with a packet id that was open is stored", async () => {
  await using dir = await tempDir();
  await using stack = new AsyncDisposableStack();
  const port = freePort(), backup = `${dir.path}/backup`;
  async function start(data) {
    const flags = ["--data", `${dir.path}/${data}`, "--mqtt_port", `${port}`, "--log", "t=t.>"];
    const relay = stack.use(await serve(flags)), device = await Device.open(port);
    stack.defer(() => device.close());
    await device.connect(kept("meter"));
    return [relay, device];
  }
  async function maintain(command, data) {
    await using run = skerry([command, "--data", `${dir.path}/${data}`, backup]);
    assertEquals((await run.status).code, 0, run.stderr);
  }

  const [lost, before] = await start("lost");
  before.send(before.message("t/a", "old", { qos: 2, messageId: 7 }));
  await before.expect("pubrec");
  await maintain("backup", "lost");
  before.send({ cmd: "pubrel", messageId: 7 });
  await before.expect("pubcomp");
  await lost.stop("SIGKILL");

  await maintain("restore", "restored");
  const [relay, after] = await start("restored");
  assertEquals(await after.publish("t/a", "new", { qos: 2, messageId: 7 }), 0);
  await using client = await connect(relay.url);
  assertEquals(await Array.fromAsync(client.log("t").replay(), (r) => r.text()), ["old", "new"]);
});
