import { type Clock, Moment, systemClock } from "../../io/storage/clock.ts";
import { Timeline } from "../rollup/timeline.ts";
import { type Level, type Reading, readings } from "./catalogue.ts";
import { type FullLog, FullLogs } from "./full_logs.ts";
import { History } from "./history.ts";
import { type Pace, Progress } from "./progress.ts";
import type { Identity, Source, Stats } from "./source.ts";

const SAMPLE_MS = 1000;

export interface Drop extends Reading {
  drop: Level;
  /** How long ago it last grew. Unset while it is 0. */
  grewMsAgo: number | undefined;
}

/** The relay at one moment. Every answer of the monitor is made from one of these. */
export interface Snapshot {
  identity: Identity;
  now: number;
  startedAt: number;
  uptimeMs: number;
  memoryBytes: number;
  laggingClients: number;
  stats: Stats;
  readings: Reading[];
  drops: Drop[];
  pace: Pace;
  fullLogs: ReadonlyMap<string, FullLog>;
}

/** Reads the relay's counters once a second and when asked. */
export class Monitor {
  readonly source: Source;
  readonly clock: Clock;
  history: History = new History();
  /** Called at each sample, for whatever else goes by seconds. */
  onSample: (() => void) | undefined = undefined;

  readonly #time: Timeline;
  readonly #started: Moment;
  readonly #progress = new Progress();
  readonly #fullLogs = new FullLogs();
  /** The drop counters that are above 0, and when each last grew. */
  #growth = new Map<string, { value: number; elapsed: number }>();
  #timer: ReturnType<typeof setInterval> | undefined;

  constructor(source: Source, clock: Clock = systemClock) {
    this.source = source;
    this.clock = clock;
    this.#time = new Timeline(clock);
    this.#started = new Moment(clock);
  }

  /** The time on the plots, which does not follow a system clock that is set back. */
  get plotTime(): number {
    return this.#time.now;
  }

  start(): void {
    this.sample();
    this.#timer = setInterval(() => this.sample(), SAMPLE_MS);
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  sample(): void {
    this.source.clients.sample();
    const stats = this.source.stats(true);
    this.#time.update();
    if (this.#time.rewindIfFarAhead()) this.history = new History();
    this.#drops(readings(stats));
    this.history.add(this.#time.now, this.#time.elapsed, stats);
    this.#progress.add(this.#time.elapsed, stats);
    this.#fullLogs.update(stats, this.source);
    this.onSample?.();
  }

  snapshot(): Snapshot {
    const stats = this.source.stats(), all = readings(stats);
    this.#time.update();
    return {
      identity: this.source.identity(),
      now: this.clock.wall(),
      startedAt: this.#started.time,
      uptimeMs: this.#started.ageMs,
      memoryBytes: Deno.memoryUsage().rss,
      laggingClients: this.source.clients.lagging,
      stats,
      readings: all,
      drops: this.#drops(all),
      pace: this.#progress.pace(this.#time.elapsed, stats, this.source.logs?.()),
      fullLogs: this.#fullLogs.update(stats, this.source),
    };
  }

  /** Picks out the drop counters, and notes which have grown. */
  #drops(all: Reading[]): Drop[] {
    const { elapsed } = this.#time, before = this.#growth;
    this.#growth = new Map();
    return all.filter(({ drop }) => drop).map((reading) => {
      const key = `${reading.metric} ${reading.log}`, { value } = reading;
      let growth = before.get(key);
      // Clients can delete a mirror, and one that takes its name counts from 0 again.
      if (growth && value < growth.value && reading.label === "stream") growth = undefined;
      if (value > (growth?.value ?? 0)) growth = { value, elapsed };
      if (growth) this.#growth.set(key, growth);
      return { ...reading, drop: reading.drop!, grewMsAgo: growth && elapsed - growth.elapsed };
    });
  }
}
