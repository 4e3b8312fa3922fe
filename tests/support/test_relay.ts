import { startRelay } from "../../mod.ts";
import { assertEquals } from "./assert.ts";
import { msg, pub, RawClient } from "./raw_client.ts";

/** A relay on a free port that keeps its log, and closes the raw clients that it made. */
export async function testRelay(options = {}) {
  const log = [], clients = [];
  const logging = { write: (line) => log.push(line) };
  const relay = await startRelay({ hostname: "127.0.0.1", port: 0, logging, ...options });
  const keep = (client) => (clients.push(client), client);
  return {
    relay,
    log,
    url: relay.url,
    port: relay.port,
    stats: () => relay.stats(),
    open: () => RawClient.open(relay.port).then(keep),
    client: (commands?, connect?) => RawClient.connect(relay.port, commands, connect).then(keep),
    async [Symbol.asyncDispose]() {
      for (const client of clients) client.close();
      await relay.close();
    },
  };
}

export function times(count, make) {
  return Array.from({ length: count }, (_, i) => make(i));
}

/** A payload that tells its place in a flow. */
export function numbered(index, size) {
  return String(index).padEnd(size, ".");
}

/** Publishes `count` numbered messages, and resolves once the relay has handled them all. */
export async function sendFlow(client, subject, count, size) {
  const perWrite = Math.ceil(65_536 / size);
  for (let at = 0; at < count; at += perWrite) {
    const frames = times(
      Math.min(perWrite, count - at),
      (i) => pub(subject, numbered(at + i, size)),
    );
    await client.send(new TextEncoder().encode(frames.join("")));
    // Writes that never block would starve the test's own readers.
    await new Promise((resolve) => setImmediate(resolve));
  }
  assertEquals(await client.exchange(), []);
}

/** Reads that flow on sid 1, and fails on a gap, a repeat or a changed byte. */
export async function expectFlow(client, subject, count, size) {
  for (let i = 0; i < count; i++) {
    const frame = await client.next();
    if (frame === "PING\r\n") i--;
    else if (frame !== msg(subject, 1, numbered(i, size))) {
      throw new Error(`Expected message ${i} of ${count}, not ${frame?.slice(0, 60)}`);
    }
  }
}
