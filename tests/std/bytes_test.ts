import { assert, assertEquals } from "@std/assert";
import { concat, endsWith, equals, indexOfNeedle, repeat } from "@std/bytes";
import { connect, startRelay } from "../../mod.ts";
import { FROM_CLIENT } from "../../src/protocols/nats/wire/dialect.ts";
import { Parser } from "../../src/protocols/nats/wire/parser.ts";

const encode = (text) => new TextEncoder().encode(text);
const CRLF = encode("\r\n");
// It holds line ends, which must not be taken for the end of the frame.
const PAYLOAD = repeat(Uint8Array.of(0, 13, 10, 255), 8);
const FRAME = concat([encode(`PUB raw ${PAYLOAD.length}`), CRLF, PAYLOAD, CRLF]);

Deno.test("Frames joined with concat parse alike wherever they are cut", () => {
  const wire = concat([FRAME, FRAME]);
  for (let cut = 1; cut < wire.length; cut++) {
    const payloads = [];
    const parser = new Parser(FROM_CLIENT, { maxPayload: 1024, maxControlLine: 1024 }, {
      onMessage: (message) => payloads.push(message.payload().slice()),
      onControl: (op) => payloads.push(op),
    });
    parser.feed(wire.slice(0, cut));
    parser.feed(wire.slice(cut));
    assertEquals(payloads, [PAYLOAD, PAYLOAD], `cut at ${cut}`);
  }
});

Deno.test("A delivery read from a socket is cut up with indexOfNeedle", async () => {
  await using relay = await startRelay({ port: 0 });
  using conn = await Deno.connect({ hostname: "127.0.0.1", port: relay.port });
  await conn.write(concat([encode('CONNECT {"verbose":false}\r\nSUB raw 1\r\n'), FRAME]));

  let wire = new Uint8Array(0);
  for (const buffer = new Uint8Array(16); !endsWith(wire, concat([PAYLOAD, CRLF]));) {
    const count = await conn.read(buffer);
    assert(count, "The relay closed the connection");
    wire = concat([wire, buffer.subarray(0, count)]);
  }
  const start = indexOfNeedle(wire, encode("MSG ")), lineEnd = indexOfNeedle(wire, CRLF, start);
  assertEquals(wire.subarray(start, lineEnd), encode(`MSG raw 1 ${PAYLOAD.length}`));
  assert(equals(wire.subarray(lineEnd + 2, -2), PAYLOAD));
});

Deno.test("A decoder can search the read buffer with indexOfNeedle", async () => {
  await using relay = await startRelay({ port: 0 });
  await using client = await connect(relay.url);
  using _echo = client.subscribe("echo", (message) => message.respond(message.data));
  const answer = await client.request("echo", PAYLOAD, {
    decode: (bytes) => indexOfNeedle(bytes, CRLF),
  });
  assertEquals(answer.data, 1);
});
