// WebSocket frames that `ws` has made, cut anywhere, beside a slow reader of RFC 6455.
import { Sender } from "ws";
import { ProtocolError } from "../../../src/core/message/errors.ts";
import { WebSocketSplitter } from "../../../src/io/transport/websocket_frames.ts";
import { assertInstanceOf } from "../../support/assert.ts";
import { mutate } from "../mutate.ts";
import { assertSame } from "../same.ts";
import { bytesOf, cursor, textOf, unlessRefused } from "./reading.ts";

const HEAD = "GET / HTTP/1.1\r\nA: b\r\n\r\n", MAX_BYTES = 400;
const WORDS = ["\x80", "\x82", "\x89", "\x7e", "\xfe", "\x82\x7f\0\0\0\0\0\0\0\x01", "\r\n\r\n"];
const MESSAGES = [
  [[2, true, "PING\r\n"]],
  [[1, false, "PUB a"], [9, true, "hi"], [0, false, ""], [0, true, " 1\r\nx\r\n"]],
  [[2, false, "x".repeat(126)], [0, true, "y".repeat(125)]],
  [[8, true, "\x03\xe8"]],
];
const generateMask = (mask) => mask.set([0x91, 2, 0xf3, 0x44]);
const SOUND = [false, true].map((mask) =>
  MESSAGES.map((frames) =>
    frames.flatMap(([opcode, fin, text]) =>
      Sender.frame(bytesOf(text), { opcode, fin, mask, generateMask })
    ).map(textOf).join("")
  )
);

function split(peer, chunks) {
  const found = { data: "", other: "", isRefused: false };
  const splitter = new WebSocketSplitter(peer, MAX_BYTES, {
    onData: (bytes) => found.data += textOf(bytes),
    onOther: (bytes) => found.other += textOf(bytes),
  });
  try {
    for (const chunk of chunks) splitter.feed(bytesOf(chunk));
  } catch (error) {
    assertInstanceOf(error, ProtocolError);
    found.isRefused = true;
  }
  return found;
}

function read(peer, wire) {
  const { take, bigEndian, left } = cursor(wire), headEnd = wire.indexOf("\r\n\r\n");
  const found = { data: "", other: take(headEnd < 0 ? left() : headEnd + 4), isRefused: false };
  // It ends at a bad frame, or where the input runs out.
  unlessRefused(() => {
    for (let isOpen = false, total = 0;; total = isOpen ? total : 0) {
      const start = wire.length - left(), first = bigEndian(1), second = bigEndian(1);
      const short = second % 128, size = short < 126 ? short : bigEndian(short === 126 ? 2 : 8);
      const mask = take(second < 128 ? 0 : 4), header = wire.slice(start, wire.length - left());
      const isControl = first % 16 >= 8, kinds = isOpen ? [0] : [1, 2];
      total += header.length + size;
      found.isRefused = total > MAX_BYTES || (mask !== "") !== (peer === "client") ||
        !(isControl || kinds.includes(first % 128));
      if (found.isRefused) return;
      const body = take(Math.min(size, left()));
      if (isControl) found.other += header + body;
      else {
        found.data += textOf(bytesOf(body).map((byte, i) => byte ^ mask.charCodeAt(i % 4)));
        isOpen = first < 128;
      }
    }
  });
  return found;
}

export const websocketTarget = {
  /** The first character says who the peer is. */
  generate(random) {
    const side = random.below(2), message = () => random.pick(SOUND[side]);
    const head = random.oneIn(10) ? mutate(random, HEAD, WORDS) : HEAD;
    return side + head + mutate(random, message() + message(), WORDS) + message();
  },
  check(input, { below }) {
    const peer = input[0] === "1" ? "client" : "server", wire = input.slice(1);
    const first = below(wire.length + 1), second = first + below(8);
    const found = split(peer, [
      wire.slice(0, first),
      wire.slice(first, second),
      wire.slice(second),
    ]);
    assertSame(found, read(peer, wire));
    return found.isRefused ? "refused" : "accepted";
  },
};
