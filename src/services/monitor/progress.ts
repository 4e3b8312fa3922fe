import type { LogTerms, Stats } from "./source.ts";

/** A sound hub confirms far sooner, even over a satellite. */
const STALL_MS = 5000;
/** The link's rate is of the last few samples. Confirmations come in lumps, so they need more. */
const RATE_SAMPLES = 5, MAX_SAMPLES = 30;
/** A younger backlog is only what is in flight. */
const MIN_BACKLOG_AGE_MS = 2000;

/** How fast things leave for the hub. */
export interface Pace {
  /** In bytes a second. */
  sendRate: number;
  /** The logs that have a backlog on its way. */
  logs: Map<string, Drain>;
}

interface Drain {
  /** How long the hub has confirmed nothing, once that is too long. */
  stalledMs?: number;
  /** Infinity for a backlog that does not shrink. */
  leftMs?: number;
}

interface Sample {
  elapsedMs: number;
  sentBytes: number;
  forward: NonNullable<Stats["forward"]>;
}

/** Follows the link and its backlogs from sample to sample, while the link is up. */
export class Progress {
  #samples: Sample[] = [];
  /** For each log, its confirmed offset and since when that has stood. */
  readonly #confirmed = new Map<string, { offset: number; elapsedMs: number }>();

  add(elapsedMs: number, { uplink, forward = {} }: Stats): void {
    if (uplink?.state !== "up") {
      this.#samples = [];
      return this.#confirmed.clear();
    }
    this.#samples.push({ elapsedMs, sentBytes: uplink.sentBytes, forward });
    if (this.#samples.length > MAX_SAMPLES) this.#samples.shift();
    for (const [name, { state, confirmedOffset: offset }] of Object.entries(forward)) {
      if (state === "sending" && this.#confirmed.get(name)?.offset === offset) continue;
      this.#confirmed.set(name, { offset, elapsedMs });
    }
  }

  pace(elapsedMs: number, { uplink, forward = {} }: Stats, terms?: Record<string, LogTerms>): Pace {
    const pace: Pace = { sendRate: 0, logs: new Map() };
    const from = this.#samples.at(-RATE_SAMPLES) ?? this.#samples[0];
    if (uplink?.state !== "up" || !from || elapsedMs <= from.elapsedMs) return pace;
    pace.sendRate = 1000 * (uplink.sentBytes - from.sentBytes) / (elapsedMs - from.elapsedMs);
    for (const [name, log] of Object.entries(forward)) {
      // What lingers for a batch has not been sent, so the hub owes no answer yet.
      const lingerMs = terms?.[name]?.forward?.linger ?? 0, confirmed = this.#confirmed.get(name);
      if (log.state !== "sending" || log.oldestAgeMs < lingerMs + MIN_BACKLOG_AGE_MS) continue;
      const stoodMs = confirmed?.offset === log.confirmedOffset
        ? elapsedMs - confirmed.elapsedMs
        : 0;
      const stalledMs = Math.min(stoodMs, log.oldestAgeMs - lingerMs);
      const leftMs = this.#leftMs(name, log.backlogMessages, elapsedMs);
      pace.logs.set(name, stalledMs >= STALL_MS ? { stalledMs } : { leftMs });
    }
    return pace;
  }

  /** By how fast the backlog has shrunk since its peak, so that what still arrives is allowed for. */
  #leftMs(name: string, backlog: number, elapsedMs: number): number | undefined {
    const backlogAt = ({ forward }: Sample): number => forward[name]?.backlogMessages ?? 0;
    const peak = this.#samples.reduce((a, b) => backlogAt(b) > backlogAt(a) ? b : a);
    const shrunk = backlogAt(peak) - backlog, spanMs = elapsedMs - peak.elapsedMs;
    if (shrunk > 0 && spanMs >= MIN_BACKLOG_AGE_MS) {
      return Math.max(1000, backlog * spanMs / shrunk);
    }
    const hasGrown = this.#samples.length >= RATE_SAMPLES && backlog >= backlogAt(this.#samples[0]);
    return hasGrown ? Infinity : undefined;
  }
}
