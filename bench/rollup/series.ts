// The memory of many series, and how long the event loop is held when all their windows close.
import { MessageList } from "../../src/core/message/message_list.ts";
import { toWire } from "../../src/core/message/text.ts";
import { INTERNAL } from "../../src/core/registry/origin.ts";
import { yieldToEventLoop } from "../../src/core/time/waiting.ts";
import { systemClock } from "../../src/io/storage/clock.ts";
import { RollupService } from "../../src/services/rollup/service.ts";
import { formatFigure, percentile, printRow } from "../support/report.ts";
import { Counter, newBroker } from "../support/subscribers.ts";
import { readingOf, rulesFor, SCALE, THREE_TIERS, valueOf } from "./setup.ts";

const SERIES = Math.ceil(100_000 * SCALE), SUMMARIES = THREE_TIERS.length * SERIES;
const SIX_HOURS_MS = 6 * 36e5, PATIENCE_MS = 30_000;

function usedMiB(): number {
  const { gc } = globalThis as unknown as { gc(): void };
  gc();
  gc(); // Array buffers are let go one collection later.
  const { heapUsed, external } = Deno.memoryUsage();
  return (heapUsed + external) / 2 ** 20;
}

let skippedMs = 0;
const clock = { ...systemClock, wall: () => Date.now() + skippedMs };
const broker = newBroker(), { registry } = broker, subscriber = new Counter();
registry.subscribe(subscriber, toWire("rollup.>"));
const rules = rulesFor(THREE_TIERS, { maxSeries: SERIES });
const service = await RollupService.start({ rules, broker, clock });

const before = usedMiB();
// One route for all, since the registry caches the readings' routes with or without rollups.
const route = registry.routeOf(readingOf(0, "").subject());
for (let i = 0; i < SERIES; i++) {
  broker.send(route, MessageList.of(readingOf(i, valueOf(i))), 0, INTERNAL);
}
const seriesMiB = usedMiB() - before;

skippedMs = SIX_HOURS_MS;
const holds: number[] = [], deadline = performance.now() + PATIENCE_MS;
while (subscriber.delivered < SUMMARIES) {
  const start = performance.now(), delivered = subscriber.delivered;
  if (start > deadline) throw new Error(`Only ${delivered} of ${SUMMARIES} summaries came`);
  await yieldToEventLoop();
  if (subscriber.delivered > 0) holds.push(performance.now() - start);
}
const closedMiB = usedMiB() - before;
await service.close();

printRow(`${formatFigure(SERIES)} series, 3 tiers`, "measured", "target");
printRow("Memory, MiB", formatFigure(seriesMiB), "under 60");
printRow("After closing all windows, MiB", formatFigure(closedMiB));
printRow("Closing all windows, ms", formatFigure(holds.reduce((sum, ms) => sum + ms)));
printRow("Longest hold of the event loop, ms", formatFigure(percentile(holds, 1)), "at most 10");
printRow("99th percentile, ms", formatFigure(percentile(holds, 0.99)));
