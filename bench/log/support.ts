// What the log's benchmarks share.
import { fileURLToPath } from "node:url";
import type { Client } from "../../mod.ts";
import { type ServerProcess, startServer } from "../support/servers.ts";

const RELAY = fileURLToPath(import.meta.resolve("./relay.ts"));

export const PAYLOAD_BYTES = 128;

/** A relay in a process of its own, with the log "bench" on `filter`. */
export function startLogRelay(dataDir: string, filter: string = "load.>"): Promise<ServerProcess> {
  return startServer([Deno.execPath(), "run", "-A", RELAY, "--data", dataDir, "--log", filter]);
}

/** JSON readings of 128 bytes, all different, so that they compress as real ones do. */
export function readings(count: number): Uint8Array[] {
  let seed = 1;
  const random = (): number => (seed = Math.imul(seed, 1664525) + 1013904223 >>> 0) / 2 ** 32;
  return Array.from({ length: count }, (_, i) =>
    new TextEncoder().encode(
      JSON.stringify({
        ts: new Date(1.77e12 + i * 137).toISOString(),
        device: `sensor-${i % 50}`,
        temp: +(18 + 8 * random()).toFixed(2),
        humidity: +(40 + 20 * random()).toFixed(1),
        battery: +(3 + random()).toFixed(3),
        status: "ok",
      }).padEnd(PAYLOAD_BYTES),
    ));
}

/** Keeps `inFlight` durable zstd batches going, and returns how many messages were acknowledged. */
export async function sendBatches(
  client: Client,
  subjects: string[],
  { size, inFlight, seconds }: { size: number; inFlight: number; seconds: number },
): Promise<number> {
  const payloads = readings(16_384), deadline = performance.now() + 1000 * seconds;
  let sent = 0;
  await Promise.all(Array.from({ length: inFlight }, async () => {
    while (performance.now() < deadline) {
      await client.withBatch((batch) => {
        for (let i = 0; i < size; i++) {
          batch.publish(subjects[i % subjects.length], payloads[sent++ % payloads.length]);
        }
      }, { compression: "zstd", durable: true });
    }
  }));
  return sent;
}

/** Throws unless the log holds just `expected` messages. */
export async function checkStored(client: Client, expected: number): Promise<void> {
  const stored = (await client.log("bench").info()).nextOffset - 1;
  if (stored !== expected) throw new Error(`The log holds ${stored} messages, not ${expected}`);
}
