import { Buffer } from "node:buffer";
import mqttPacket from "mqtt-packet";
import { fromWire } from "../../../../src/core/message/text.ts";
import { MqttError } from "../../../../src/protocols/mqtt/wire/codes.ts";
import { assertEquals, assertThrows } from "../../../support/assert.ts";
import { seededRandom } from "../../../support/random.ts";
import { connectPacket, encode } from "../device.ts";
import { parse, randomPackets } from "./packets.ts";

function readByOracle(bytes, protocolVersion) {
  let found;
  mqttPacket.parser({ protocolVersion }).on("packet", (packet) => found = packet).parse(bytes);
  const { topic, payload, qos, retain, messageId, properties } = found;
  return { topic, payload, qos, retain, messageId, properties };
}

function* sessions(count) {
  for (let seed = 0; seed < count; seed++) {
    const version = 3 + seed % 3, packets = randomPackets(seededRandom(seed), version);
    yield { version, packets, wire: Buffer.concat(packets.map((each) => encode(each, version))) };
  }
}

Deno.test("The MQTT parser and encoder agree with mqtt-packet", () => {
  for (const { version, packets, wire } of sessions(1500)) {
    const found = parse([wire]), [connect] = packets;
    const assertSame = (bytes, sent) =>
      assertEquals(readByOracle(bytes, version), readByOracle(encode(sent, version), version));
    assertEquals(found.map(({ cmd }) => cmd), packets.map(({ cmd }) => cmd));
    const { clientId, keepAliveS, user, password, will } = found[0];
    assertEquals(
      [clientId, keepAliveS, user, password, !will],
      ["c", connect.keepalive, connect.username, connect.password?.toString(), !connect.will],
    );
    if (will) assertSame(will, { cmd: "publish", messageId: 1, ...connect.will });
    packets.forEach((sent, i) => {
      const { bytes, id, messageId = id, wishes, texts } = found[i];
      if (bytes) return assertSame(bytes, sent);
      assertEquals(messageId, sent.messageId);
      assertEquals(texts?.map(fromWire), sent.unsubscriptions);
      assertEquals(
        wishes?.map(({ text, options }) => ({ topic: fromWire(text), qos: options })),
        sent.subscriptions,
      );
    });
  }
});

Deno.test("The MQTT parser gives the same packets wherever the input is cut", () => {
  for (const { wire } of sessions(40)) {
    const whole = parse([wire]);
    assertEquals(parse([...wire].map((byte) => Uint8Array.of(byte))), whole);
    for (let cut = 1; cut < wire.length; cut++) {
      assertEquals(
        parse([wire.subarray(0, cut), wire.subarray(cut)], [], 1),
        whole,
        `cut at ${cut}`,
      );
    }
  }
});

Deno.test("A topic alias stands for what it did when its message was sent", () => {
  const publish = (topic) => ({
    cmd: "publish",
    topic,
    payload: "",
    properties: { topicAlias: 1 },
  });
  const packets = [connectPacket(5), ...["a", "", "", "b", ""].map(publish)];
  const found = parse([Buffer.concat(packets.map((each) => encode(each, 5)))], [], 1).slice(1);
  assertEquals(found.map(({ bytes }) => readByOracle(bytes, 5).topic), ["a", "a", "a", "b", "b"]);
});

Deno.test("A faulty MQTT packet is refused with its reason code, after those before it", () => {
  const cases = {
    "36 04 0001 61 00": 0x81, // QoS 3
    "30 04 0001 2b 00": 0x90, // a wildcard
    "30 04 0001 ff 00": 0x81, // not UTF-8
    "30 04 0009 61 00": 0x81, // a topic past the end
    "30 03 0000 00": 0x82, // no topic
    "32 06 0001 61 0000 00": 0x82, // packet id 0
    "30 07 0001 61 03 23 0021": 0x94, // too high an alias
    "30 08 0001 61 04 0100 0100": 0x82, // a property twice
    "30 06 0001 61 02 0b01": 0x82, // a subscription id
    "30 ff ff ff ff 01": 0x81, // five bytes of length
    "30 ff ff 01": 0x95, // too large, before its body comes
    "60 02 0001": 0x81, // PUBREL without its flag
    "82 03 0001 00": 0x81, // no filter
    "c0 01 00": 0x81, // a ping with a body
    "10 00": 0x82, // a second CONNECT
    "f0 00": 0x82, // AUTH
  };
  const good = [encode(connectPacket(5), 5), Buffer.from("300400016100", "hex")];
  for (const [hex, reason] of Object.entries(cases)) {
    const found = [], wire = Buffer.concat([...good, Buffer.from(hex.replaceAll(" ", ""), "hex")]);
    assertEquals(assertThrows(() => parse([wire], found), MqttError).reason, reason, hex);
    assertEquals(found.length, 2, hex);
  }
});
