import { Block } from "../../../../src/core/message/block.ts";
import { FROM_CLIENT } from "../../../../src/protocols/nats/wire/dialect.ts";
import { Parser } from "../../../../src/protocols/nats/wire/parser.ts";
import { Train } from "../../../../src/protocols/nats/wire/train.ts";
import { bytesOf, textOf } from "../../../core/message/batch/envelopes.ts";
import { assertEquals } from "../../../support/assert.ts";

const LIMITS = { maxPayload: 1000, maxControlLine: 100 }, MAX_SIZE = 10;
const HI = "PUB a 2\r\nhi\r\n";

/** What a subscriber gets from the train behind the first message of `wire`. */
function trainOf(wire, roomBytes = 1000) {
  const train = new Train(MAX_SIZE, LIMITS.maxControlLine), block = new Block(roomBytes);
  const parser = new Parser(FROM_CLIENT, LIMITS, {
    onMessage(leader) {
      parser.halt();
      if (train.follows(leader)) train.gather(leader, roomBytes, 1);
      if (train.count > 0) train.put(block, leader, "7");
    },
  });
  const rest = wire.slice(parser.feed(bytesOf(wire)));
  return { delivered: textOf(block.view()), rest };
}

Deno.test("A train takes the PUBs that repeat a subject, whatever their sizes", () => {
  assertEquals(trainOf(`${HI}PUB a 0\r\n\r\nPUB a 10\r\nPUB a 0\r\n.\r\nPING\r\n`), {
    delivered: "MSG a 7 0\r\n\r\nMSG a 7 10\r\nPUB a 0\r\n.\r\n",
    rest: "PING\r\n",
  });
});

Deno.test("A train leaves every other frame to the parser", () => {
  const others = [
    "PUB b 2\r\nhi\r\n",
    "PUB a.b 2\r\nhi\r\n",
    "PUB a 1 2\r\nhi\r\n",
    "PUB a 11\r\nhello world\r\n",
    "PUB a \r\n\r\nPING\r\n",
    "PUB a 2\r\nhi\r",
    "PUB a 1\r\nhi\r\n",
    "HPUB a 2 2\r\nhi\r\n",
  ];
  for (const rest of others) {
    assertEquals(trainOf(HI + HI + rest), { delivered: "MSG a 7 2\r\nhi\r\n", rest });
  }
});

Deno.test("A message with odd blanks leads no train", () => {
  for (const [leader, rest] of [["PUB  a 2", "UB  a 2"], ["PUB a\t2", "PUB a\t2"]]) {
    assertEquals(trainOf(`${leader}\r\nhi\r\n${rest}\r\nhi\r\n`).delivered, "");
  }
});

Deno.test("A train ends where its room does", () => {
  const delivered = "MSG a 7 2\r\nhi\r\n".repeat(2);
  assertEquals(trainOf(HI.repeat(4), delivered.length), { delivered, rest: HI });
});
