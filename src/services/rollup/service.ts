import type { Broker } from "../../core/broker/broker.ts";
import type { Logger } from "../../core/logger.ts";
import { describe } from "../../core/message/errors.ts";
import { yieldToEventLoop } from "../../core/time/waiting.ts";
import { type Clock, systemClock } from "../../io/storage/clock.ts";
import { RollupEngine } from "./engine.ts";
import { Outlet } from "./outlet.ts";
import type { Rule } from "./rule.ts";
import { StateStore } from "./state_store.ts";
import type { RollupStats } from "./stats.ts";

/** How long a job over all series runs before the sockets get a turn. */
const SLICE_MS = 1;
const MIN_TICK_MS = 10, MAX_TICK_MS = 1000, TICKS_PER_WINDOW = 10;
/** A crash loses the readings since the last save, and repeats the summaries: those hurry it. */
const SAVE_AFTER_READINGS_MS = 30_000, SAVE_AFTER_SUMMARIES_MS = 2000;
/** However large the state, saving takes no more than this share of the time. */
const MAX_SAVING_SHARE = 1 / 20;
const NOTABLE_JUMP_MS = 1000;

interface RollupServiceOptions {
  readonly rules: readonly Rule[];
  readonly broker: Broker;
  /** Where open windows are kept across restarts. */
  readonly directory?: string;
  readonly clock?: Clock;
}

/** Runs the rollups of a relay: their tap, their timer and their saved state. */
export class RollupService {
  readonly #engine: RollupEngine;
  readonly #logger: Logger;
  readonly #store: StateStore | undefined;
  readonly #outlet: Outlet;
  #untap: (() => void) | undefined;
  #timer: ReturnType<typeof setInterval> | undefined;
  #sweeping: Promise<void> | undefined;
  #saving: Promise<void> | undefined;
  #saved = { at: 0, tookMs: 0, readings: 0, summaries: 0 };
  #aheadMs = 0;

  private constructor(options: RollupServiceOptions, store: StateStore | undefined) {
    const { rules, broker, clock = systemClock } = options, { logger } = broker;
    this.#outlet = new Outlet(broker);
    this.#engine = new RollupEngine(rules, this.#outlet, logger, clock);
    this.#logger = logger;
    this.#store = store;
  }

  static async start(options: RollupServiceOptions): Promise<RollupService> {
    const { rules, broker: { registry }, directory } = options;
    const store = directory === undefined ? undefined : await StateStore.open(directory);
    const service = new RollupService(options, store);
    if (store) await service.#recover(store);
    service.#untap = registry.tap(service.#engine);
    const tickMs = Math.min(...rules.map(({ windows }) => windows[0].ms)) / TICKS_PER_WINDOW;
    service.#timer = setInterval(
      () => service.#tick(),
      Math.max(MIN_TICK_MS, Math.min(tickMs, MAX_TICK_MS)),
    );
    return service;
  }

  stats(): RollupStats {
    return this.#engine.stats();
  }

  /** Saves the open windows. With nowhere to save them, it publishes them as partial. */
  async close(): Promise<void> {
    this.#untap?.();
    clearInterval(this.#timer);
    await this.#sweeping;
    await this.#saving;
    const saved = this.#store && await this.#save(this.#store, { clean: true });
    if (!saved) await this.#run(this.#engine.flush());
    await this.#outlet.close();
    this.#store?.close();
  }

  async #recover(store: StateStore): Promise<void> {
    const { state, lossy } = await store.recover(this.#logger);
    if (state) await this.#run(this.#engine.restore(state));
    if (lossy) {
      this.#engine.markLoss();
      this.#logger.warn("The rollups may have lost readings, so current windows will be partial");
    }
    // From here on there is a file by which the next run can tell that this one crashed.
    await this.#save(store);
  }

  #tick(): void {
    this.#sweeping ??= this.#run(this.#engine.sweep()).then(() => {
      this.#sweeping = undefined;
      this.#reportJump();
      if (!this.#store || this.#saving || !this.#isSaveDue()) return;
      this.#saving = this.#save(this.#store).then(() => this.#saving = undefined);
    });
  }

  async #run(job: Iterator<void>): Promise<void> {
    for (let deadline = performance.now() + SLICE_MS; !job.next().done;) {
      if (!this.#outlet.backlog && performance.now() < deadline) continue;
      await (this.#outlet.backlog ?? yieldToEventLoop());
      deadline = performance.now() + SLICE_MS;
    }
  }

  #reportJump(): void {
    const { aheadMs } = this.#engine.time;
    if (aheadMs - this.#aheadMs >= NOTABLE_JUMP_MS) {
      const message = "The system clock went back, so rollup time runs slow until it catches up";
      this.#logger.warn(message, { aheadMs });
    }
    this.#aheadMs = aheadMs;
  }

  #isSaveDue(): boolean {
    const { counts } = this.#engine.tally, saved = this.#saved;
    const sinceMs = this.#engine.time.elapsed - saved.at;
    if (sinceMs < saved.tookMs / MAX_SAVING_SHARE) return false;
    return (counts.summaries !== saved.summaries && sinceMs >= SAVE_AFTER_SUMMARIES_MS) ||
      (counts.readings !== saved.readings && sinceMs >= SAVE_AFTER_READINGS_MS);
  }

  /** Tells whether it worked. A failure is logged, and tried again when the next save is due. */
  async #save(store: StateStore, { clean = false } = {}): Promise<boolean> {
    const { tally: { counts }, time } = this.#engine;
    const { readings, summaries } = counts, startedAt = performance.now();
    try {
      await store.prepare(this.#engine.save());
      // The new state lacks the windows that have closed, so their summaries must be out first.
      await this.#outlet.backlog;
      await store.commit();
      if (clean) await store.markClean();
      this.#saved = {
        at: time.elapsed,
        tookMs: performance.now() - startedAt,
        readings,
        summaries,
      };
      return true;
    } catch (error) {
      counts.saveFailures++;
      this.#saved.at = time.elapsed;
      this.#logger.error("Could not save the rollups' open windows", { cause: describe(error) });
      return false;
    }
  }
}
