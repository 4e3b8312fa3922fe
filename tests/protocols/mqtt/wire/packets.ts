// Random packets of a client, and the relay's parser as a function.
import { Buffer } from "node:buffer";
import { Block } from "../../../../src/core/message/block.ts";
import { PACKET } from "../../../../src/protocols/mqtt/wire/codes.ts";
import { packetBytes, putHead } from "../../../../src/protocols/mqtt/wire/delivery.ts";
import { Parser } from "../../../../src/protocols/mqtt/wire/parser.ts";
import { putProperties } from "../../../../src/protocols/mqtt/wire/properties.ts";
import * as requests from "../../../../src/protocols/mqtt/wire/requests.ts";
import { putTopic } from "../../../../src/protocols/mqtt/wire/topic.ts";
import { connectPacket } from "../device.ts";

const TOPICS = ["a", "a/b", "/", "v1.2/x", "Küche Licht", "*/>", "$SYS/x"];
const FILTERS = [...TOPICS, "#", "+/a/#", "$share/g/a/+"];
const TEXTS = ["", "x", " x", "a: b", "a\r\nb", "ü", "%41=", "Content-Type", "Mqtt-Message-Expiry"];

function randomMessage({ below, oneIn, pick }, version) {
  const bytes = (most) => Buffer.from(Array.from({ length: below(most) }, () => below(256)));
  const properties = {
    payloadFormatIndicator: true,
    messageExpiryInterval: pick([1, 60, 2 ** 32 - 1]),
    contentType: pick(TEXTS.slice(1)),
    responseTopic: pick(TOPICS),
    correlationData: Buffer.concat([Buffer.of(0), bytes(6)]),
    userProperties: { [pick(TEXTS)]: pick(TEXTS), k: ["1", pick(TEXTS)] },
  };
  const some = Object.entries(properties).filter(() => version === 5 && oneIn(3));
  return {
    topic: pick(TOPICS),
    payload: bytes(oneIn(8) ? 300 : 8),
    qos: below(3),
    retain: oneIn(4),
    ...some.length > 0 && { properties: Object.fromEntries(some) },
  };
}

/** A CONNECT, and a few packets after it. */
export function randomPackets(random, version) {
  const { below, oneIn, pick } = random, id = () => ({ messageId: 1 + below(65_535) });
  const connect = connectPacket(version, {
    clientId: "c",
    keepalive: below(100),
    ...oneIn(2) && { username: "ü", password: Buffer.from("p") },
    ...oneIn(2) && { will: randomMessage(random, version) },
    ...oneIn(2) && { properties: { sessionExpiryInterval: 9, receiveMaximum: 3 } },
  });
  const publish = () => ({ cmd: "publish", ...id(), ...randomMessage(random, version) });
  const kinds = [
    publish,
    publish,
    publish,
    () => ({ cmd: pick(["puback", "pubrec", "pubrel", "pubcomp"]), ...id() }),
    () => ({ cmd: "subscribe", ...id(), subscriptions: [{ topic: pick(FILTERS), qos: below(3) }] }),
    () => ({ cmd: "unsubscribe", ...id(), unsubscriptions: [pick(FILTERS), pick(FILTERS)] }),
    () => ({ cmd: pick(["pingreq", "disconnect"]) }),
  ];
  return [connect, ...Array.from({ length: below(8) }, () => pick(kinds)())];
}

/** The PUBLISH that the relay would make of a message that it has read. */
function respelled(message, flags, id, version) {
  const topic = new Block(message.subjectEnd - message.subjectStart), payload = message.payload();
  topic.length = putTopic(topic.bytes, 0, message.bytes, message.subjectStart, message.subjectEnd);
  const properties = version === 5 ? new Block(0) : undefined;
  if (properties) putProperties(properties, message, 0);
  const head = { flags, id, topic, properties, payloadBytes: payload.length };
  const block = new Block(packetBytes(head));
  putHead(block, head);
  block.putBytes(payload);
  return Buffer.from(block.view());
}

const NAMES = Object.fromEntries(
  Object.entries(PACKET).map(([key, type]) => [type, key.toLowerCase()]),
);

/** Adds what it finds to `found`, and throws at a fault. It takes `most` messages at a time. */
export function parse(chunks, found = [], most = Infinity) {
  const parser = new Parser({ maxPayload: 4096, maxControlLine: 512 }, {
    onPublishes(list) {
      const taken = Math.min(list.count, most);
      for (let i = 0; i < taken; i++) {
        const bytes = respelled(list.at(i), list.flags, list.ids[i], parser.version);
        found.push({ cmd: "publish", bytes });
      }
      return taken;
    },
    onAck: (type, messageId) => found.push({ cmd: NAMES[type], messageId }),
    onAcksDone() {},
    onPacket(type, reader) {
      const cmd = NAMES[type], { version } = parser;
      if (cmd === "connect") {
        const { will, ...rest } = requests.readConnect(reader, parser);
        found.push({
          cmd,
          ...rest,
          will: will && respelled(will.message, will.flags, 1, parser.version),
        });
      } else if (cmd === "subscribe") {
        found.push({ cmd, ...requests.readSubscribe(reader, version) });
      } else if (cmd === "unsubscribe") {
        found.push({ cmd, ...requests.readUnsubscribe(reader, version) });
      } else if (cmd === "disconnect") {
        found.push({ cmd, ...requests.readDisconnect(reader, version) });
      } else found.push({ cmd, rest: reader.finish() });
    },
  });
  try {
    for (const chunk of chunks) {
      for (let at = 0; at < chunk.length || parser.hasWholeFrame;) at = parser.feed(chunk, at);
    }
  } finally {
    parser.release();
  }
  return found;
}
