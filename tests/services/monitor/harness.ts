import { startRelay } from "../../../mod.ts";
import { RawClient } from "../../support/raw_client.ts";

export const HTML_NAME = `<img src=x onerror="document.title='broken'"><b>till</b>`;

/** A relay with a monitor, and with `get` and `json` to read it. */
export async function monitored({ monitor = {}, ...options } = {}) {
  const relay = await startRelay({
    port: 0,
    monitor: { port: 0, ...monitor },
    logging: { level: "off" },
    ...options,
  });
  async function get(path, init) {
    const response = await fetch(relay.monitorUrl + path, init);
    return { status: response.status, headers: response.headers, text: await response.text() };
  }
  return Object.assign(relay, { get, json: async (path) => JSON.parse((await get(path)).text) });
}

export const TIGHT_LIMITS = { maxPayload: "64KiB", maxPending: "16MiB", maxStall: 0 };

/** Publishes on `flood`, 64 MB at most, until `done` holds. */
export async function flood(relay, done) {
  using publisher = await RawClient.connect(relay.port);
  const frames = `PUB flood 64000\r\n${"x".repeat(64000)}\r\n`.repeat(10);
  for (let round = 0; round < 100; round++) {
    await publisher.exchange(frames);
    if (await done()) return;
  }
  throw new Error(`The flood did not bring about ${done}`);
}

/** Every sample of a Prometheus page, by its name and labels. */
export function samples(text) {
  const lines = text.split("\n").filter((line) => line && !line.startsWith("#"));
  return Object.fromEntries(lines.map((line) => line.split(" ")).map(([key, n]) => [key, +n]));
}
