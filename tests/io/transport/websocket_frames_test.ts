import { Buffer } from "node:buffer";
// @ts-types="@types/ws"
import { Sender } from "ws";
import { WebSocketSplitter } from "../../../src/io/transport/websocket_frames.ts";
import { assert } from "../../support/assert.ts";

const HEAD = Buffer.from("GET / HTTP/1.1\r\nHost: a\r\n\r\n");
const CONTINUATION = 0, BINARY = 2, PING = 9;

const bytesOf = (size) => Buffer.from(Array.from({ length: size }, (_, i) => i % 251));

for (const peer of ["client", "server"]) {
  Deno.test(`A ${peer}'s WebSocket input splits the same wherever it is cut`, () => {
    const frame = (opcode, fin, data) =>
      Buffer.concat(Sender.frame(data, { opcode, fin, mask: peer === "client", readOnly: true }));
    const payloads = [7, 0, 125, 126, 65_535, 65_536, 1].map(bytesOf);
    const pings = payloads.map((_, i) => frame(PING, true, bytesOf(i)));
    const frames = payloads.flatMap((data, i) => [
      frame(i % 3 === 0 ? BINARY : CONTINUATION, i % 3 === 2, data),
      pings[i],
    ]);
    for (const size of [1, 2, 3, 5, 7, 13, 127, 4099, Infinity]) {
      const wire = Buffer.concat([HEAD, ...frames]), data = [], other = [];
      const splitter = new WebSocketSplitter(peer, 1 << 20, {
        onData: (bytes) => data.push(bytes),
        onOther: (bytes) => other.push(bytes),
      });
      for (let at = 0; at < wire.length; at += size) splitter.feed(wire.subarray(at, at + size));
      assert(Buffer.concat(data).equals(Buffer.concat(payloads)), `data, in reads of ${size}`);
      assert(Buffer.concat(other).equals(Buffer.concat([HEAD, ...pings])), `rest, by ${size}`);
    }
  });
}
