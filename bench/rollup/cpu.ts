// The relay's share of one core at a steady rate of readings, with rollups and without.
import { connect } from "@nats-io/transport-node";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { formatFigure, printRow } from "../support/report.ts";
import { startServer } from "../support/servers.ts";
import { SCALE, subjectOf, THREE_TIERS, valueOf } from "./setup.ts";

const READINGS_PER_SECOND = 20_700, SERIES = 2070;
const WARM_UP_MS = 2000 * SCALE, RUN_MS = 8000 * SCALE, BURST_MS = 5;
const RELAY = [Deno.execPath(), "run", "-A", fileURLToPath(import.meta.resolve("./relay.ts"))];

async function cpuPercent(...args: string[]): Promise<number> {
  await using server = await startServer([...RELAY, ...args]);
  const client = await connect({ servers: server.url });
  async function load(durationMs: number): Promise<number> {
    const start = performance.now(), cpuBefore = server.cpuSeconds();
    for (let sent = 0, ms = 0; ms < durationMs; await sleep(BURST_MS)) {
      ms = performance.now() - start;
      for (; sent < READINGS_PER_SECOND * ms / 1000; sent++) {
        client.publish(subjectOf(sent % SERIES), valueOf(sent));
      }
    }
    await client.flush();
    return 100_000 * (server.cpuSeconds() - cpuBefore) / (performance.now() - start);
  }
  await load(WARM_UP_MS);
  const percent = await load(RUN_MS);
  await client.close();
  return percent;
}

const rollups = JSON.stringify([{ subjects: ["sensor.>"], windows: THREE_TIERS }]);
printRow(`${formatFigure(READINGS_PER_SECOND)} readings a second`, "% of a core");
printRow("Without rollups", formatFigure(await cpuPercent()));
printRow("With rollups", formatFigure(await cpuPercent(rollups)));
