import { runFlow } from "../../bench/compare/loads.ts";
import { Packets } from "../../bench/compare/mqtt.ts";
import { Frames, Ledger } from "../../bench/compare/wire.ts";
import { startRelay } from "../../mod.ts";
import { mosquittoTest } from "../protocols/mqtt/mosquitto.ts";
import {
  assert,
  assertEquals,
  assertMatch,
  assertRejects,
  assertThrows,
} from "../support/assert.ts";
import { natsTest } from "../support/nats_server.ts";
import { ROOT, spawn } from "../support/processes.ts";

Deno.test("The load generator notices a change to any byte of a delivery", () => {
  for (const size of [16, 128, 1024]) {
    const frame = Uint8Array.from(new Frames("MSG", 3, 3, size).stamp(0, 0, 1));
    const model = new Frames("MSG", 3, 3, size);
    const check = () => model.check(new DataView(frame.buffer), 0, new Ledger(1));
    check();
    for (let at = 0; at < frame.length; at++) {
      frame[at] ^= 1;
      assertThrows(check);
      frame[at] ^= 1;
    }
  }
});

Deno.test("The load generator notices a message that is missing, repeated or shared", () => {
  for (const wrong of [0, 2]) {
    const ledger = new Ledger(1);
    ledger.record(0, 0);
    assertThrows(() => ledger.record(0, wrong), Error, "in place of 1");
  }
  const taken = [new Uint8Array(8)];
  new Ledger(1, taken).record(0, 9);
  assertThrows(() => new Ledger(1, taken).record(0, 9), Error, "two queue members");
});

Deno.test("The load generator fails on a server that delivers nothing", async () => {
  const listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const answerPings = async (conn) => {
    for await (const chunk of conn.readable) {
      if (!new TextDecoder().decode(chunk).endsWith("PING\r\n")) continue;
      await conn.write(new TextEncoder().encode("PONG\r\n"));
    }
  };
  const served = Array.fromAsync(listener, (conn) => [answerPings(conn).catch(() => {})]);
  const server = { port: listener.addr.port, cpuSeconds: () => 0 };
  await assertRejects(() => runFlow(server, { perWrite: 1 }, 0.01, 100), Error, "never arrived");
  listener.close();
  await Promise.all((await served).flat());
});

Deno.test("The load generator's checks pass on a relay", async () => {
  await using relay = await startRelay({ port: 0 });
  const flows = [
    { size: 16, subscribers: 3, publishers: 2, perWrite: 10 },
    { publishers: 2, subscribers: 3, queue: true, perWrite: 10 },
    { size: 1024, subjects: 20, bystanders: 5, perWrite: 10 },
  ];
  for (const flow of flows) {
    const { perSecond } = await runFlow({ port: relay.port, cpuSeconds: () => 0 }, flow, 0.02);
    assert(perSecond > 0);
  }
});

natsTest("The comparison prints a row for each chosen scenario", async () => {
  const args = ["--only", "site,latency,js-stored,js-worked", "--seconds", "0.02"];
  await using run = spawn(Deno.execPath(), ["run", "-A", `${ROOT}bench/compare/main.ts`, ...args]);
  assertEquals((await run.status).code, 0, run.stderr);
  assertMatch(run.stdout, /^site \(acknowledged\/s\)( +[\d,.]+){4}$/m);
  assertMatch(run.stdout, /^js-worked \(jobs\/s\)( +[\d,.]+){4}$/m);
  assertMatch(run.stdout, /^latency \(p99 µs\)( +[\d,.]+){4}$/m);
});

Deno.test("The MQTT load generator notices a change to any byte but those of the packet id", () => {
  const packets = new Packets(1),
    model = new DataView(packets.bytes.buffer, packets.bytes.byteOffset);
  const packet = Uint8Array.from(packets.stamp(0, 0, 1));
  const check = () => assertEquals(packets.check(new DataView(packet.buffer), 0, model), 0);
  for (let at = 0; at < packet.length; at++) {
    packet[at] ^= 1;
    if (at === packets.idAt || at === packets.idAt + 1) check();
    else assertThrows(check);
    packet[at] ^= 1;
  }
});

mosquittoTest("The comparison runs its MQTT loads beside Mosquitto", async () => {
  const args = ["--only", "mqtt-kept", "--seconds", "0.02"];
  await using run = spawn(Deno.execPath(), ["run", "-A", `${ROOT}bench/compare/main.ts`, ...args]);
  assertEquals((await run.status).code, 0, run.stderr);
  assertMatch(run.stdout, /^mqtt-kept \(deliveries\/s\)( +[\d,.]+){4}$/m);
});
