import { Buffer } from "node:buffer";
import * as fc from "fast-check";
import { ProtocolError } from "../../../../src/core/message/errors.ts";
import { FROM_CLIENT, FROM_HUB, FROM_SERVER } from "../../../../src/protocols/nats/wire/dialect.ts";
import { Parser } from "../../../../src/protocols/nats/wire/parser.ts";
import { bytesOf, textOf } from "../../../core/message/batch/envelopes.ts";
import { assert, assertEquals, assertStrictEquals } from "../../../support/assert.ts";
import { garbage } from "./garbage.ts";

const LIMITS = { maxPayload: 1000, maxControlLine: 100 };

function describeMessage(view) {
  const headers = textOf(view.headers()), payload = textOf(view.payload());
  return { subject: view.subject(), reply: view.reply(), headers, payload };
}

/** The frames in `wire`, fed in pieces through one buffer, and last the error if there is one. */
function parse(wire, cuts = [], { dialect = FROM_CLIENT, describe = describeMessage } = {}) {
  const frames = [], buffer = new Uint8Array(wire.length + 1);
  const parser = new Parser(dialect, LIMITS, {
    onMessage: (view) => frames.push(describe(view)),
    onControl: (op, argument) => frames.push({ op, argument }),
  });
  const ends = [...cuts.map((cut) => cut % (wire.length + 1)), wire.length].sort((a, b) => a - b);
  try {
    ends.forEach((end, i) => {
      const piece = bytesOf(wire.slice(ends[i - 1] ?? 0, end));
      // Stale bytes around the piece show a parser that looks outside it, or keeps a view.
      buffer.fill(10).set(piece, 1);
      parser.feed(buffer.subarray(1, 1 + piece.length));
    });
  } catch (error) {
    if (!(error instanceof ProtocolError)) throw error;
    frames.push({ error: error.message });
  }
  return frames;
}

const everyByte = (wire) => Array.from(wire, (_, i) => i);

const field = fc.array(fc.constantFrom(..."ab.*>1\x01\x80\xff!"), { minLength: 1, maxLength: 20 })
  .map((chars) => chars.join(""));
const blank = fc.constantFrom(" ", " ", " ", "\t", "  ", " \t");
const lineEnd = fc.constantFrom("\r\n", "\r\n", "\n", " \r\n");
const body = fc.oneof(
  fc.uint8Array({ maxLength: 400, size: "medium" }).map(textOf),
  fc.constantFrom("", "\r\n", "PING\r\n", "x".repeat(300)),
);
const message = fc.tuple(field, fc.option(field, { freq: 2 }), fc.option(body, { freq: 2 }), body)
  .chain(([subject, reply, headers, payload]) =>
    fc.tuple(blank, lineEnd, fc.constantFrom("PUB", "pub", "Pub")).map(([gap, end, op]) => {
      const all = (headers ?? "") + payload;
      const fields = [
        headers === null ? op : `H${op}`,
        subject,
        reply,
        headers?.length,
        all.length,
      ];
      return {
        wire: `${fields.filter((value) => value != null).join(gap)}${end}${all}\r\n`,
        frame: { subject, reply: reply ?? "", headers: headers ?? "", payload },
      };
    })
  );
const control = fc.tuple(
  fc.constantFrom(["PING", ""], ["pong", ""], ["SUB", "a.* q 1"], ["UnSub", "1"], [
    "CONNECT",
    "{}",
  ]),
  blank,
  lineEnd,
).map(([[op, argument], gap, end]) => ({
  wire: op + (argument && gap + argument) + end,
  frame: { op: op.toUpperCase(), argument },
}));
const cuts = fc.array(fc.nat(5000), { maxLength: 30 });

Deno.test("Parser gives the frames that were sent, however the stream is cut", () => {
  fc.assert(
    fc.property(fc.array(fc.oneof(message, control)), cuts, (sent, cuts) => {
      const wire = sent.map(({ wire }) => wire).join(""), frames = sent.map(({ frame }) => frame);
      for (const way of [[], cuts, everyByte(wire)]) assertEquals(parse(wire, way), frames);
    }),
    { seed: 2, numRuns: 200 },
  );
});

Deno.test("Parser gives the same frames and error for garbage, however it is cut", () => {
  const dialect = fc.constantFrom(FROM_CLIENT, FROM_SERVER, FROM_HUB);
  fc.assert(
    fc.property(garbage, cuts, dialect, (input, cuts, dialect) => {
      // The padding ends any frame that is left open.
      const wire = input + "\n".repeat(LIMITS.maxPayload + 3), whole = parse(wire, [], { dialect });
      assert(whole.at(-1).error);
      assertEquals(parse(wire, cuts, { dialect }), whole);
      assertEquals(parse(wire, everyByte(input), { dialect }), whole);
    }),
    { seed: 2, numRuns: 1500 },
  );
});

Deno.test("Parser applies each limit at the same byte wherever the input is cut", () => {
  const tooLong = "Maximum Control Line Exceeded";
  const cases = [
    [`PUB ${"s".repeat(98)} 0\r\n\r\n`, undefined],
    [`PUB ${"s".repeat(99)} 0\r\n\r\n`, tooLong],
    [`SUB ${"s".repeat(98)} 1\r\n`, undefined],
    [`SUB ${"s".repeat(99)} 1\r\n`, tooLong],
    [`PUB${" ".repeat(200)}`, tooLong],
    [`PUB a 1000\r\n${"x".repeat(1000)}\r\n`, undefined],
    ["PUB a 1001\r\n", "Maximum Payload Violation"],
  ];
  for (const [wire, error] of cases) {
    for (const cut of everyByte(wire)) {
      assertEquals(parse(wire, [cut]).map((frame) => frame.error), [error], `cut at ${cut}`);
    }
  }
});

Deno.test("Parser reads a server's sids and a hub's queue groups", () => {
  const describe = (view) => [view.subject(), view.reply(), view.queues(), view.size];
  const hub =
    "LMSG a 1\r\nx\r\nLMSG a r 0\r\n\r\nLMSG a | q 0\r\n\r\nHMSG a + r q1 q2 1 2\r\nhx\r\n";
  const server = "MSG a 7 1\r\nx\r\nMSG a 80 r 0\r\n\r\nHMSG a 9 r 1 2\r\nhx\r\n";
  for (const cut of everyByte(hub)) {
    assertEquals(parse(hub, [cut], { dialect: FROM_HUB, describe }), [
      ["a", "", [], 1],
      ["a", "r", [], 0],
      ["a", "", ["q"], 0],
      ["a", "r", ["q1", "q2"], 2],
    ]);
    const options = { dialect: FROM_SERVER, describe: (view) => [view.sid, view.reply()] };
    assertEquals(parse(server, [cut], options), [[7, ""], [80, "r"], [9, "r"]]);
  }
});

Deno.test("Parser hands out a view of the chunk, not a copy", () => {
  const chunk = bytesOf("PUB a 2\r\nhi\r\n"), payloads = [];
  new Parser(FROM_CLIENT, LIMITS, { onMessage: (view) => payloads.push(view.payload()) })
    .feed(chunk);
  assertStrictEquals(payloads[0].buffer, chunk.buffer);
});

Deno.test("A halted Parser stops after one frame, and goes on from there", () => {
  const seen = [];
  const parser = new Parser(FROM_CLIENT, LIMITS, {
    onMessage(view) {
      seen.push(view.subject());
      parser.halt();
    },
  });
  parser.feed(Buffer.from("PUB a"));
  const chunk = Buffer.from(" 0\r\n\r\nPUB b 0\r\n\r\nPUB c 0\r\n\r\n");
  assertEquals([parser.feed(chunk), seen.join("")], [6, "a"]);
  assertEquals([parser.feed(chunk, 6), seen.join("")], [17, "ab"]);
});

Deno.test("Parsers with cut frames at the same time keep them apart", () => {
  const seen = [], handler = { onMessage: (view) => seen.push(textOf(view.payload())) };
  const parsers = [0, 1].map(() => new Parser(FROM_CLIENT, LIMITS, handler));
  const wires = ["PUB a 3\r\none\r\n".repeat(2), "PUB b 3\r\ntwo\r\n".repeat(2)];
  for (const at of everyByte(wires[0])) parsers.forEach((p, i) => p.feed(bytesOf(wires[i][at])));
  assertEquals(seen, ["one", "two", "one", "two"]);
});

Deno.test("A message that is put back comes again, wherever the input is cut", () => {
  const wire = "PUB a 2\r\nhi\r\nPING\r\nHPUB b r 12 13\r\nNATS/1.0\r\n\r\n!\r\n";
  for (let cut = 1; cut < wire.length; cut++) {
    const frames = [];
    let offers = 0;
    const parser = new Parser(FROM_CLIENT, LIMITS, {
      onMessages(list) {
        parser.halt();
        if (++offers % 3) return 0;
        frames.push(describeMessage(list.frameAt(0, FROM_CLIENT)));
        return 1;
      },
      onControl: (op, argument) => frames.push({ op, argument }),
    });
    for (const chunk of [wire.slice(0, cut), wire.slice(cut)].map(bytesOf)) {
      for (let at = 0; at < chunk.length || parser.hasWholeFrame;) at = parser.feed(chunk, at);
    }
    assertEquals([frames, offers], [parse(wire), 6], `cut at ${cut}`);
  }
});

Deno.test("The parser stops at a message that is not taken, though nobody halts it", () => {
  const parser = new Parser(FROM_CLIENT, LIMITS, { onMessages: () => 0, onControl() {} });
  assertEquals(parser.feed(bytesOf("PING\r\nPUB a 0\r\n\r\nPING\r\n")), "PING\r\n".length);
});
