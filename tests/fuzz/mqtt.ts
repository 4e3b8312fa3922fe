import { Buffer } from "node:buffer";
import mqttPacket from "mqtt-packet";
import { MqttError } from "../../src/protocols/mqtt/wire/codes.ts";
import { encode } from "../protocols/mqtt/device.ts";
import { parse, randomPackets } from "../protocols/mqtt/wire/packets.ts";
import { assertEquals, assertInstanceOf } from "../support/assert.ts";
import { mutate } from "./mutate.ts";

function outcomeOf(chunks, most?) {
  const found = [];
  try {
    return { found: parse(chunks, found, most) };
  } catch (error) {
    assertInstanceOf(error, MqttError);
    return { found, fault: error.message };
  }
}

/** The messages in `bytes` by `mqtt-packet`, as far as that can read them. */
function messagesIn(bytes, protocolVersion) {
  const found = [], parser = mqttPacket.parser({ protocolVersion }).on("error", () => {});
  parser.on("packet", ({ cmd, topic, payload, qos, properties }) => {
    if (cmd === "publish") found.push({ topic: properties?.topicAlias ? "" : topic, payload, qos });
  }).parse(bytes);
  return found;
}

export const mqttTarget = {
  generate(random) {
    const version = random.pick([3, 4, 5, 5]);
    const packets = randomPackets(random, version).map((each) =>
      encode(each, version).toString("latin1")
    );
    const at = random.below(packets.length);
    return packets.with(at, mutate(random, packets[at])).join("");
  },

  /** It must read the same in pieces, and its messages must be those that `mqtt-packet` reads. */
  check(input, { below }) {
    const wire = Buffer.from(input, "latin1"), cut = below(wire.length + 1);
    const { found, fault } = outcomeOf([wire]), level = wire[wire.indexOf("MQTT") + 4] & 127;
    assertEquals(outcomeOf([wire.subarray(0, cut), wire.subarray(cut)], 2), outcomeOf([wire]));
    const version = wire.subarray(0, 12).includes("MQTT") ? level : 3;
    const ours = messagesIn(Buffer.concat(found.flatMap(({ bytes }) => bytes ?? [])), version);
    assertEquals(ours.length, found.filter(({ bytes }) => bytes).length);
    messagesIn(wire, version).slice(0, ours.length).forEach((theirs, i) =>
      assertEquals(ours[i], { ...theirs, topic: theirs.topic || ours[i].topic })
    );
    return fault ? "refused" : "accepted";
  },
};
