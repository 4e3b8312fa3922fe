import * as fc from "fast-check";
import { Block } from "../../../../src/core/message/block.ts";
import { composeMessage } from "../../../../src/core/message/message_view.ts";
import { deliveryOverhead, putDeliveries } from "../../../../src/protocols/nats/wire/delivery.ts";
import { FROM_CLIENT } from "../../../../src/protocols/nats/wire/dialect.ts";
import { Parser } from "../../../../src/protocols/nats/wire/parser.ts";
import { bytesOf, textOf } from "../../../core/message/batch/envelopes.ts";
import { assertEquals } from "../../../support/assert.ts";
import { runOf } from "../../../support/broker.ts";

const LIMITS = { maxPayload: 1 << 20, maxControlLine: 4096 };

function frame(op, fields, headers, payload, gap = " ") {
  const sizes = [...headers ? [headers.length] : [], headers.length + payload.length];
  const line = [headers ? `H${op}` : op, ...fields.filter(Boolean), ...sizes].join(gap);
  return `${line}\r\n${headers}${payload}\r\n`;
}

/** Into a block with just the room that `deliveryOverhead` asks for. */
function deliver(view, [sid, takesHeaders]) {
  const block = new Block(deliveryOverhead(runOf(view), sid) + view.size);
  putDeliveries(block, runOf(view), sid, takesHeaders);
  return textOf(block.view());
}

Deno.test("Each subscriber's frame is exact, whatever the sizes and its place in a fan-out", () => {
  const run = (min, max) =>
    fc.integer({ min, max }).map((size) => "abcdefghijk\xff".repeat(100).slice(0, size));
  const message = fc.tuple(
    run(1, 20),
    fc.oneof(fc.constant(""), run(1, 12)),
    fc.constantFrom("", "NATS/1.0\r\nA: b\r\n\r\n"),
    fc.oneof(run(0, 20), run(0, 1100), fc.nat(40).map((size) => "\xff".repeat(size))),
    fc.constantFrom(" ", " ", "\t "),
  );
  const sid = fc.oneof(fc.nat(120).map(String), run(1, 12));
  const subscribers = fc.array(fc.tuple(sid, fc.boolean()), { minLength: 1 });
  fc.assert(
    fc.property(fc.array(message, { minLength: 1 }), subscribers, (messages, subscribers) => {
      const got = [], wanted = [];
      const fanOut = (view) => got.push(...subscribers.map((to) => deliver(view, to)));
      const parser = new Parser(FROM_CLIENT, LIMITS, { onMessage: fanOut });
      for (const [subject, reply, headers, payload, gap] of messages) {
        parser.feed(bytesOf(frame("PUB", [subject, reply], headers, payload, gap)));
        fanOut(composeMessage(subject, bytesOf(payload), { reply, headers: bytesOf(headers) }));
        const frames = subscribers.map(([sid, takesHeaders]) =>
          frame("MSG", [subject, sid, reply], takesHeaders ? headers : "", payload)
        );
        wanted.push(...frames, ...frames);
      }
      assertEquals(got, wanted);
    }),
    { seed: 2, numRuns: 300 },
  );
});

Deno.test("A composed message holds its text as UTF-8", () => {
  for (const text of ["", "plain", "é", "😀".repeat(30), "\ud800", "x".repeat(100)]) {
    assertEquals(composeMessage("a", text).payload(), new TextEncoder().encode(text));
  }
});
