import { utf8Encoder } from "../../src/core/message/text.ts";

/** `count` PUB frames side by side, as one read from a busy publisher holds them. */
export function publishChunk(count: number, payloadBytes: number): Uint8Array {
  const frame = `PUB sensor.temperature ${payloadBytes}\r\n${"x".repeat(payloadBytes)}\r\n`;
  return utf8Encoder.encode(frame.repeat(count));
}
