// A server that says only what a test tells it to, over an in-memory pipe.
import { Buffer } from "node:buffer";
import { connectWith } from "../../src/client/connect.ts";
import { createPipe } from "../../src/io/transport/pipe.ts";

/** Connects a client. `info` is added to the server's INFO, and `say` takes latin1 text. */
export async function connectToScript(info = {}, options = {}) {
  const [near, far] = createPipe(), errors = [];
  const say = async (text) => {
    const bytes = Buffer.from(text, "latin1");
    for (let at = 0; at < bytes.length;) at += await far.write(bytes.subarray(at));
  };
  const script = { say, errors, heard: "", hangUp: () => far.close() };
  const listen = async () => {
    const buffer = Buffer.alloc(1 << 16);
    for (let count; (count = await far.read(buffer)) !== null;) {
      const text = buffer.toString("latin1", 0, count);
      script.heard += text;
      if (text.startsWith("CONNECT")) await say("PONG\r\n");
    }
    far.close();
  };
  listen();
  say(`INFO ${JSON.stringify({ headers: true, max_payload: 1 << 20, ...info })}\r\n`);
  const client = await connectWith(() => Promise.resolve(near), {
    reconnect: false,
    onError: (error) => errors.push(error),
    ...options,
  });
  return Object.assign(script, { client, [Symbol.asyncDispose]: () => client.close() });
}
