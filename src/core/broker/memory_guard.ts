import type { Broker } from "./broker.ts";
import type { Connections } from "./connections.ts";

/** How far below the budget garbage is collected, memory counts as short, and clients are cut off. */
const COLLECT_BYTES = 22 << 20, SHORT_BYTES = 14 << 20, CUT_OFF_BYTES = 8 << 20;
/** A collection stops the relay for 50 ms or more, so the next waits until there is this much to gain. */
const GROWTH_BYTES = 3 << 20;
const MIN_GAP_MS = 1, RETRY_MS = 1000;
/** Work on the disk and in the monitor comes with no input, so a timer looks too: often, if it is near. */
const TICK_MS = 25, NEAR_TICK_MS = 2, NEAR_BYTES = 36 << 20;

/**
 * Holds the whole process to `limits.memory`. The limits bound what the relay keeps, but V8 would
 * let many times that gather as garbage. So this watches resident memory, and collects in time.
 */
export class MemoryGuard implements Disposable {
  readonly #broker: Broker;
  readonly #connections: Connections;
  readonly #collect: () => void;
  #timer = setTimeout(() => this.#tick(), TICK_MS);
  #isNear = false;
  #checkedAt = 0;
  #collected = { at: 0, leftBytes: 0 };
  #isShort = false;

  constructor(broker: Broker, connections: Connections) {
    this.#broker = broker;
    this.#connections = connections;
    // The one way to the collector that needs no flag on the command line.
    const { setFlagsFromString } = process.getBuiltinModule("node:v8");
    setFlagsFromString("--expose-gc");
    this.#collect = process.getBuiltinModule("node:vm").runInNewContext("gc");
    setFlagsFromString("--no-expose-gc");
    broker.beforeInput = () => this.check();
  }

  check(): void {
    const now = performance.now(), budget = this.#broker.limits.memory!;
    if (now - this.#checkedAt < MIN_GAP_MS) return;
    this.#checkedAt = now;
    const { rss } = Deno.memoryUsage(), { at, leftBytes } = this.#collected;
    this.#isNear = rss > budget - NEAR_BYTES;
    if (rss < budget - COLLECT_BYTES) return this.#setShort(false);
    if (rss < leftBytes + GROWTH_BYTES && !(this.#isShort && now - at > RETRY_MS)) return;
    this.#collect();
    this.#broker.counters.memoryCollections++;
    this.#collected = { at: now, leftBytes: Deno.memoryUsage().rss };
    const roomBytes = budget - this.#collected.leftBytes;
    this.#setShort(roomBytes < SHORT_BYTES);
    if (roomBytes < CUT_OFF_BYTES) this.#connections.cutOffLargest();
  }

  [Symbol.dispose](): void {
    clearTimeout(this.#timer);
  }

  #tick(): void {
    this.check();
    this.#timer = setTimeout(() => this.#tick(), this.#isNear ? NEAR_TICK_MS : TICK_MS);
  }

  /** While memory is short, caches are emptied and publishers wait for every backlog. */
  #setShort(isShort: boolean): void {
    const { backpressure, registry, logger } = this.#broker;
    if (isShort) registry.clearCaches();
    if (isShort === this.#isShort) return;
    backpressure.setShort(this.#isShort = isShort);
    const fields = { residentBytes: this.#collected.leftBytes, limit: "memory" };
    if (isShort) logger.warn("Memory is short, so publishers are slowed", fields);
  }
}
