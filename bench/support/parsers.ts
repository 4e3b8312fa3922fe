// The relay's parser, and the plain one that it replaces. Each returns the payload bytes it saw.
import { utf8Decoder } from "../../src/core/message/text.ts";
import { FROM_CLIENT } from "../../src/protocols/nats/wire/dialect.ts";
import { Parser } from "../../src/protocols/nats/wire/parser.ts";

const LF = 10;
let seenBytes = 0;

const parser = new Parser(FROM_CLIENT, { maxPayload: 1 << 20, maxControlLine: 4096 }, {
  onMessage(message): void {
    seenBytes += message.size;
  },
  onControl(op): void {
    throw new Error(`Unexpected ${op}`);
  },
});

export function parseWithViews(chunk: Uint8Array): number {
  seenBytes = 0;
  parser.feed(chunk);
  return seenBytes;
}

/** Stored so that the optimiser cannot leave the copies out. */
export let lastCopy: { subject: string; payload: Uint8Array } | undefined;

/** Makes a string, a copy and an object for each message. It takes whole PUB frames only. */
export function parseWithCopies(chunk: Uint8Array): number {
  let bytes = 0;
  for (let at = 0; at < chunk.length;) {
    const start = chunk.indexOf(LF, at) + 1;
    const [, subject, size] = utf8Decoder.decode(chunk.subarray(at, start - 2)).split(" ");
    lastCopy = { subject, payload: chunk.slice(start, start + Number(size)) };
    bytes += lastCopy.payload.length;
    at = start + lastCopy.payload.length + 2;
  }
  return bytes;
}
