import mqttPacket from "mqtt-packet";
import { V311 } from "../src/protocols/mqtt/wire/codes.ts";
import { Parser } from "../src/protocols/mqtt/wire/parser.ts";
import { Packets } from "./compare/mqtt.ts";

const MESSAGES = 1024, group = "parse 1,024 MQTT messages of 128 B", { bytes } = new Packets(1);
let seen = 0;

function unexpected(): void {
  throw new Error("A packet was no message");
}

const ours = new Parser({ maxPayload: 1 << 20, maxControlLine: 4096 }, {
  onPublishes: ({ count }) => (seen += count, count),
  onAck: unexpected,
  onAcksDone: unexpected,
  onPacket: unexpected,
});
ours.version = V311;
const theirs = mqttPacket.parser().on("packet", () => seen++);

const WAYS = { "into subjects": () => ours.feed(bytes), "mqtt-packet": () => theirs.parse(bytes) };
for (const [name, parse] of Object.entries(WAYS)) {
  Deno.bench(name, { group, baseline: name === "into subjects" }, () => {
    seen = 0;
    parse();
    if (seen !== MESSAGES) throw new Error("Messages were missed");
  });
}
